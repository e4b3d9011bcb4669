//! The read of one key's newest version: its shard, and then the header.
//!
//! An entry is evicted only once a published header holds it. So after a miss, any header that is
//! loaded later has the answer; and if that header is still the newest under the shard's lock,
//! nothing was written and evicted in between, and the answer may be cached.

use super::call::{self, Debt};
use super::volume::OpenVolume;
use super::{Engine, FamilyState, Owed, TenantState};
use crate::base::{Access, Header};
use crate::model::{Entry, Error, Expiry, Result, Row, Seq, TableId, Value};
use crate::observe::{Counter, Place, Stage};
use crate::shard::{Address, Shard, Slot, footprint};
use parking_lot::{RwLockReadGuard, RwLockWriteGuard};
use std::sync::Arc;

/// A live value, and when it expires.
pub(crate) type Found = Option<(Value, Expiry)>;

pub(super) fn place<'a>(
    tenant: &'a TenantState,
    family: &'a FamilyState,
    at: &Address<'a>,
) -> Place<'a> {
    Place { tenant: &tenant.name, key: Some((&family.name, at.key)), shard: Some(at.shard()) }
}

impl Engine {
    /// `take` turns a live value into the answer. It runs under the shard's lock.
    #[inline]
    pub fn get<T>(
        &self,
        tenant: &TenantState,
        family: &FamilyState,
        key: &[u8],
        take: impl Fn(Value, Expiry) -> T,
    ) -> Result<Option<T>> {
        self.check_open()?;
        let address = self.shards.address(family.cache_id(), key);
        let shard = self.read_shard(address.shard(), || place(tenant, family, &address));
        let must_wait = |slot: &Slot| slot.dirty && (self.syncs || tenant.lock.hides(slot.seq));
        if let Some(slot) = shard.get(&address).filter(|slot| !must_wait(slot)) {
            slot.touch();
            family.counters.add(Counter::Hits, 1);
            let live = slot.expiry.is_live(|| self.clock.now_us());
            return Ok(live.then(|| take(slot.to_value(), slot.expiry)));
        }
        drop(shard);
        let (found, owed) = self.look_up(tenant, family, key)?;
        self.settle(tenant, owed)?;
        Ok(found.map(|(value, expiry)| take(value, expiry)))
    }

    /// The whole read, but for the wait that makes its answer safe to show.
    #[inline(never)]
    pub fn look_up(
        &self,
        tenant: &TenantState,
        family: &FamilyState,
        key: &[u8],
    ) -> Result<(Found, Owed)> {
        self.check_open()?;
        let mut shared = None;
        loop {
            let address = self.shards.address(family.cache_id(), key);
            let place = || place(tenant, family, &address);
            let hit = self.read_shard(address.shard(), place).get(&address).map(|slot| {
                slot.touch();
                (slot.to_value(), slot.expiry, slot.dirty.then_some(slot.seq))
            });
            if hit.as_ref().is_some_and(|(.., dirty)| dirty.is_some_and(|at| tenant.lock.hides(at)))
            {
                shared = Some(self.share(tenant)?);
                continue;
            }
            drop(shared.take());
            if let Some((value, expiry, dirty)) = hit {
                family.counters.add(Counter::Hits, 1);
                let owed = match dirty.filter(|_| self.syncs) {
                    Some(seq) => self.owe(&*self.pin(tenant)?, seq),
                    None => Owed::default(),
                };
                return Ok((
                    expiry.is_live(|| self.clock.now_us()).then_some((value, expiry)),
                    owed,
                ));
            }
            tenant.check_alive()?;
            let (table, open) = (family.table()?, self.pin(tenant)?);
            let (entry, position) = self.read_base(tenant, &open, table.id, key, place())?;
            // After a clear, a later header no longer has the table that was looked for.
            if family.cache_id() != address.table {
                continue;
            }
            family.counters.add(Counter::Misses, 1);
            let live = entry.as_ref().filter(|entry| entry.expiry.is_live(|| self.clock.now_us()));
            let found = live.map(|entry| (entry.to_value(), entry.expiry));
            if open.header.load().has(table.id) {
                self.fill(&open, &address, entry, position);
            }
            return Ok((found, self.owe(&open, table.born)));
        }
    }

    pub(super) fn fill(
        &self,
        open: &OpenVolume,
        address: &Address<'_>,
        entry: Option<Entry>,
        position: Seq,
    ) {
        let entry = entry.unwrap_or_else(|| Entry::new(Row::deleted(address.key)));
        let share_bytes = self.shards.share_bytes();
        if footprint(entry.bytes.len()) <= share_bytes {
            let mut shard = self.shards.get(address.shard()).write();
            if open.position() == position {
                shard.fill(address, entry, position);
                shard.trim(share_bytes);
            }
        }
    }

    /// The key's entry in the newest header, and that header's position.
    pub(super) fn read_base(
        &self,
        tenant: &TenantState,
        open: &OpenVolume,
        table: TableId,
        key: &[u8],
        place: Place<'_>,
    ) -> Result<(Option<Entry>, Seq)> {
        let read = |header: &Header| Ok((header.get(table, key)?, header.position));
        let header = open.header.load();
        if !header.has(table) {
            return Ok((None, header.position));
        }
        call::may_block()?;
        self.observer.time(Stage::BaseRead, place, || match read(&header) {
            Err::<_, Error>(error) if error.is_stale() => {
                drop(header);
                self.reopen_base(tenant, open, read)
            }
            outcome => outcome,
        })
    }

    /// Another call's error has poisoned the base. This reads before it publishes the new header,
    /// so that callers who keep asking for a damaged page cannot starve the rest.
    #[cold]
    pub(super) fn reopen_base<T>(
        &self,
        tenant: &TenantState,
        open: &OpenVolume,
        read: impl Fn(&Header) -> Result<T>,
    ) -> Result<T> {
        call::may_block()?;
        let mut base = open.base.lock();
        self.check_open()?;
        tenant.check_alive()?;
        let base = base.as_mut().ok_or_else(Error::closed)?;
        let header = open.header.load();
        if !header.is_stale() {
            match read(&header) {
                Err(error) if error.is_stale() => {}
                outcome => return outcome,
            }
        }
        tracing::warn!(tenant = open.name, "reopening the base after an error");
        let header = if open.is_detached() {
            self.recover_again(open, base, Access::ReadOnly)?
        } else {
            let writable = open.failure.get().is_none();
            if !(writable && self.guarded(open, || base.reopen(Access::ReadWrite)).is_ok()) {
                base.reopen(Access::ReadOnly)?;
            }
            base.header()?
        };
        let outcome = read(&header);
        open.publish(header);
        outcome
    }

    /// What a result that was drawn from the record `seq` must wait for.
    #[inline]
    pub(super) fn owe(&self, open: &Arc<OpenVolume>, seq: Seq) -> Owed {
        Owed((self.syncs && open.log.durable() < seq).then(|| Debt { volume: open.clone(), seq }))
    }

    /// Makes all of the tenant's writes so far durable, whatever the store's durability.
    pub fn sync_tenant(&self, tenant: &TenantState) -> Result<()> {
        let volume = Arc::clone(&*self.pin(tenant)?);
        let seq = volume.log.cut().seq();
        self.settle(tenant, Owed(self.directory.is_some().then_some(Debt { volume, seq })))
    }

    #[inline]
    pub fn settle(&self, tenant: &TenantState, owed: Owed) -> Result<()> {
        let Some(debt) = owed.0.filter(|debt| !call::defer(debt)) else { return Ok(()) };
        let wait = || debt.volume.log.wait_durable(debt.seq).map_err(Error::log);
        let outcome = self.observer.time(Stage::Sync, Place::tenant(&tenant.name), wait);
        outcome.map_err(|error| self.fail(&debt.volume, &error))
    }

    #[inline]
    pub(super) fn read_shard<'a>(
        &self,
        shard: u8,
        place: impl FnOnce() -> Place<'a>,
    ) -> RwLockReadGuard<'_, Shard> {
        let lock = self.shards.get(shard);
        lock.try_read()
            .unwrap_or_else(|| self.observer.time(Stage::ShardLock, place(), || lock.read()))
    }

    #[inline]
    pub(super) fn write_shard<'a>(
        &self,
        shard: u8,
        place: impl FnOnce() -> Place<'a>,
    ) -> RwLockWriteGuard<'_, Shard> {
        let lock = self.shards.get(shard);
        lock.try_write()
            .unwrap_or_else(|| self.observer.time(Stage::ShardLock, place(), || lock.write()))
    }
}
