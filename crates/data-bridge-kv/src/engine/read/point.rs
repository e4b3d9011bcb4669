//! Reads one key's newest version: from its shard, or else from the header.
//!
//! An entry is evicted only once a published header holds it. So after a miss, any header that is
//! loaded later has the answer. If that header is still the newest under the shard's lock, nothing
//! was written and evicted in between, and the answer may be cached.

use super::stored::{cache, read_base};
use crate::engine::{Call, FamilyState, TenantState, Unsynced};
use crate::model::{Expiry, Result, Value};
use crate::observe::Counter;
use crate::shard::Slot;

/// A live value, and when it expires.
pub type Found = Option<(Value, Expiry)>;

/// `take` turns a live value into the answer. It runs under the shard's lock.
#[inline]
pub fn get<T>(
    call: Call<'_>,
    tenant: &TenantState,
    family: &FamilyState,
    key: &[u8],
    take: impl Fn(Value, Expiry) -> T,
) -> Result<Option<T>> {
    let env = &*tenant.env;
    env.check_open()?;
    let address = env.memory.shards.address(family.cache_id(), key);
    let shard = env.read_shard(address.shard(), || tenant.place(family, &address));
    let must_wait = |slot: &Slot| slot.dirty && (env.syncs || tenant.long_write.hides(slot.seq));
    if let Some(slot) = shard.get(&address).filter(|slot| !must_wait(slot)) {
        slot.touch();
        family.counters.add(Counter::Hits, 1);
        let live = slot.expiry.is_live(|| env.clock.now_us());
        return Ok(live.then(|| take(slot.to_value(), slot.expiry)));
    }
    drop(shard);
    let (found, unsynced) = look_up(call, tenant, family, key)?;
    unsynced.wait(call, &tenant.name)?;
    Ok(found.map(|(value, expiry)| take(value, expiry)))
}

/// The whole read, except for the wait until the version that it found is durable.
#[inline(never)]
pub fn look_up(
    call: Call<'_>,
    tenant: &TenantState,
    family: &FamilyState,
    key: &[u8],
) -> Result<(Found, Unsynced)> {
    let (env, mut shared) = (&*tenant.env, None);
    env.check_open()?;
    let is_live = |expiry: Expiry| expiry.is_live(|| env.clock.now_us());
    loop {
        let address = env.memory.shards.address(family.cache_id(), key);
        let place = || tenant.place(family, &address);
        let hit = env.read_shard(address.shard(), place).get(&address).map(|slot| {
            slot.touch();
            (slot.to_value(), slot.expiry, slot.dirty.then_some(slot.seq))
        });
        if matches!(hit, Some((.., Some(seq))) if tenant.long_write.hides(seq)) {
            shared = Some(tenant.await_long_write(call)?);
            continue;
        }
        drop(shared.take());
        if let Some((value, expiry, dirty)) = hit {
            family.counters.add(Counter::Hits, 1);
            let unsynced = match dirty.filter(|_| env.syncs) {
                Some(seq) => Unsynced::of(&*tenant.pin(call)?, seq),
                None => Unsynced::default(),
            };
            return Ok((is_live(expiry).then_some((value, expiry)), unsynced));
        }
        tenant.check_alive()?;
        let (table, open) = (family.table()?, tenant.pin(call)?);
        let (entry, position) = read_base(call, tenant, &open, (table.id, key), place())?;
        // After a clear, a later header no longer has the table that was looked for.
        if family.cache_id() != address.cache_id {
            continue;
        }
        family.counters.add(Counter::Misses, 1);
        let live = entry.as_ref().filter(|entry| is_live(entry.expiry));
        let found = live.map(|entry| (entry.to_value(), entry.expiry));
        if open.header.load().has(table.id) {
            cache(&open, &address, entry, position);
        }
        return Ok((found, Unsynced::of(&open, table.born)));
    }
}
