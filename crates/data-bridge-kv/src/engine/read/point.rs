//! Reads one key's newest version: from its shard, or else from the header.
//!
//! An entry is evicted only once a published header holds it. So after a miss, any header that is
//! loaded later has the answer. If that header is still the newest under the shard's lock, nothing
//! was written and evicted in between, and the answer may be cached.

use super::stored::{Need, cache, read_base, resolve, value_bytes};
use crate::engine::{Call, FamilyState, TenantState, Unsynced};
use crate::model::{Entry, Expiry, Pointer, Result, Seq, Value};
use crate::observe::Access;
use crate::shard::Slot;

/// A live value, and when it expires.
pub type Found = Option<(Value, Expiry)>;

#[inline]
pub fn get(
    call: Call<'_>,
    tenant: &TenantState,
    family: &FamilyState,
    key: &[u8],
) -> Result<Option<Value>> {
    read(call, tenant, family, (key, Need::Value), Slot::to_value, |entry| entry.to_value())
}

/// The length of a live value, and when it expires. It reads no value file.
pub fn describe(
    call: Call<'_>,
    tenant: &TenantState,
    family: &FamilyState,
    key: &[u8],
) -> Result<Option<(usize, Expiry)>> {
    let of_slot = |slot: &Slot| (slot.row().value.len(), slot.expiry);
    let of_entry = |entry: Entry| (Pointer::value_len(entry.row()), entry.expiry);
    read(call, tenant, family, (key, Need::Description), of_slot, of_entry)
}

/// The common case is a slot that can be shown as it is. `of_slot` runs under its shard's lock.
#[inline]
fn read<T>(
    call: Call<'_>,
    tenant: &TenantState,
    family: &FamilyState,
    (key, need): (&[u8], Need),
    of_slot: impl FnOnce(&Slot) -> T,
    of_entry: impl FnOnce(Entry) -> T,
) -> Result<Option<T>> {
    let env = &*tenant.env;
    env.check_open()?;
    let address = env.memory.shards.address(family.cache_id(), key);
    let shard = env.read_shard(address.shard(), || tenant.place(family, &address));
    let is_durable =
        |seq| tenant.volume.open.load().as_ref().is_some_and(|it| it.log.durable() >= seq);
    let is_shown = |slot: &&Slot| {
        !slot.is_dirty()
            || (!slot.is_pointer()
                && !tenant.long_write.hides(slot.seq)
                && family.sync_mark.awaited(slot.seq, env.syncs).is_none_or(is_durable))
    };
    if let Some(slot) = shard.get(&address).filter(is_shown)
        && !family.may_have_tombstones()
    {
        slot.touch();
        tenant.count((family, &address), Access::Hit, || slot.row().value.len());
        return Ok(slot.expiry.is_live(|| env.clock.now_us()).then(|| of_slot(slot)));
    }
    drop(shard);
    let (found, unsynced) = look_up(call, tenant, family, (key, need))?;
    unsynced.wait(call, &tenant.meter)?;
    Ok(found.map(of_entry))
}

/// The whole read of a live entry, except for the wait until what it found is durable.
#[inline(never)]
pub fn look_up(
    call: Call<'_>,
    tenant: &TenantState,
    family: &FamilyState,
    (key, need): (&[u8], Need),
) -> Result<(Option<Entry>, Unsynced)> {
    let (env, mut shared, mut pinned) = (&*tenant.env, None, None);
    env.check_open()?;
    let is_live = |entry: &Entry| entry.expiry.is_live(|| env.clock.now_us());
    let unsynced = |seq: Seq| match family.sync_mark.awaited(seq, env.syncs) {
        Some(_) => Ok(Unsynced::of_read(&*tenant.pin(call)?, &family.sync_mark, seq)),
        None => Ok(Unsynced::default()),
    };
    loop {
        let address = env.memory.shards.address(family.cache_id(), key);
        let place = || tenant.place(family, &address);
        if family.may_have_tombstones() && pinned.is_none() {
            drop(shared.take());
            pinned = Some(tenant.pin(call)?);
        }
        let tombstones = pinned.as_ref().and_then(|open| family.tombstones(open, address.cache_id));
        let deleter = |seq| tombstones.as_ref().and_then(|it| it.deleter(key, seq));
        let hit = env.read_shard(address.shard(), place).get(&address).map(|slot| {
            slot.touch();
            let held = pinned.as_ref().and_then(|open| open.hold_file_of(slot.row()));
            (slot.to_version(), slot.is_dirty(), held)
        });
        if hit
            .as_ref()
            .is_some_and(|(version, is_dirty, _)| *is_dirty && tenant.long_write.hides(version.seq))
        {
            shared = Some(tenant.await_long_write(call)?);
            continue;
        }
        drop(shared.take());
        if let Some((version, is_dirty, _held)) = hit {
            if let Some(deleter) = deleter(version.seq) {
                return Ok((None, unsynced(deleter)?));
            }
            let mut found = Some(version.entry).filter(is_live);
            if let Some(entry) = found.take_if(|entry| entry.is_pointer && need == Need::Value) {
                // Its file must be held from under the shard's lock, which takes the volume.
                let Some(open) = &pinned else {
                    pinned = Some(tenant.pin(call)?);
                    continue;
                };
                found = Some(resolve(call, open, entry, place())?);
            }
            tenant.count((family, &address), Access::Hit, || value_bytes(found.as_ref()));
            return Ok((
                found,
                if is_dirty { unsynced(version.seq)? } else { Unsynced::default() },
            ));
        }
        tenant.check_alive()?;
        let (table, open) = (family.table()?, tenant.pin(call)?);
        if let Some(deleter) = deleter(open.position()) {
            return Ok((None, Unsynced::of_read(&open, &family.sync_mark, deleter)));
        }
        let stored = read_base(call, tenant, &open, (table.id, key, need), place())?;
        // After a clear, a later header no longer has the table that was looked for.
        if family.cache_id() != address.cache_id {
            continue;
        }
        let found = stored.entry.clone().filter(is_live);
        tenant.count((family, &address), Access::Miss, || value_bytes(found.as_ref()));
        if open.header.load().has(table.id) {
            cache(&open, &address, stored.entry, stored.position);
        }
        return Ok((found, Unsynced::of_read(&open, &family.sync_mark, table.born)));
    }
}
