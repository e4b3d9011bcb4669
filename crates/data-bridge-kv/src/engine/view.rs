//! A view is one tenant as of one record: a sequence, a header, and the deltas between the two.
//! Snapshots, scans and transactions all read through one, and it blocks no writer.

use super::delta::Delta;
use super::family::Table;
use super::read::place;
use super::volume::OpenVolume;
use super::watch::Reads;
use super::write::Rider;
use super::{Engine, FamilyState, Found, Owed, TenantState, Write, call};
use crate::base::Header;
use crate::model::{Bounds, CacheId, Entry, Error, ErrorKind, Expiry, Result, Seq};
use crate::observe::{Counter, Stage};
use crate::shard::Address;
use smallvec::SmallVec;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Debug)]
pub(crate) struct View {
    pub engine: Arc<Engine>,
    pub tenant: Arc<TenantState>,
    /// The moment by which it judges expiry.
    pub now_us: u64,
    pub(super) header: Arc<Header>,
    /// Newest first.
    pub(super) deltas: SmallVec<[Arc<Delta>; 2]>,
    open: Arc<OpenVolume>,
    seq: Seq,
    /// A transaction's reads do not wait for syncs. This is the newest record that they saw.
    unsettled: Option<AtomicU64>,
}

impl Engine {
    pub fn view(self: &Arc<Engine>, tenant: &Arc<TenantState>) -> Result<View> {
        View::new(self, tenant, false)
    }
}

impl View {
    fn new(engine: &Arc<Engine>, tenant: &Arc<TenantState>, transaction: bool) -> Result<View> {
        engine.check_open()?;
        let open = Arc::clone(&*engine.pin(tenant)?);
        if open.header.load().is_stale() {
            engine.reopen_base(tenant, &open, |_| Ok(()))?;
        }
        let mut order = engine.lock_log(&open, tenant);
        if tenant.lock.is_held() {
            drop(order);
            let _shared = engine.share(tenant)?;
            order = engine.lock_log(&open, tenant);
        }
        tenant.check_alive()?;
        let (seq, header) = (order.cut().seq(), open.header.load_full());
        order.newest_snapshot = seq;
        open.watch_up_to(seq);
        let frozen = order.frozen.as_ref().filter(|_| header.position < order.cut);
        let deltas = [&order.active].into_iter().chain(frozen).cloned().collect();
        tenant.add_snapshot(seq);
        if transaction {
            tenant.watch.begin(seq);
        }
        drop(order);
        // Read after the header, so that all which the header has swept counts as expired here.
        let now_us = engine.clock.now_us();
        let (engine, tenant, unsettled) =
            (engine.clone(), tenant.clone(), transaction.then(AtomicU64::default));
        Ok(View { engine, tenant, now_us, header, deltas, open, seq, unsettled })
    }

    /// Whether what was read before this call can be trusted.
    #[inline]
    pub(super) fn check(&self) -> Result<()> {
        self.engine.check_open()?;
        self.tenant.check_alive()?;
        if self.deltas.iter().any(|delta| delta.is_lost()) {
            let message = "open snapshots held more than the memory budget, and this was the \
                           oldest; make a new one, and drop each when done with it";
            return Err(Error::new(ErrorKind::SnapshotLost, message));
        }
        Ok(())
    }

    /// Notes that an answer was drawn from the record `seq`.
    #[inline]
    fn saw(&self, seq: Seq) -> Result<()> {
        match &self.unsettled {
            Some(newest) => drop(newest.fetch_max(seq.0, Relaxed)),
            None => self.engine.settle(&self.tenant, self.engine.owe(&self.open, seq))?,
        }
        Ok(())
    }

    /// `None` if the family was made later.
    pub(super) fn table(&self, family: &FamilyState) -> Result<Option<Table>> {
        self.check()?;
        let table = family.table_at(self.seq)?;
        self.saw(table.map_or(Seq(0), |table| table.born))?;
        Ok(table)
    }

    /// Refuses a family that was dropped before the view was made. It never waits.
    pub fn check_family(&self, family: &FamilyState) -> Result<()> {
        self.check()?;
        family.table_at(self.seq).map(drop)
    }

    /// The key's version, unless only the header has it.
    pub(super) fn in_memory(&self, address: &Address<'_>) -> Result<Option<Entry>> {
        let shard = self.engine.shards.get(address.shard()).read();
        // A cached absence may come from a later sweep, of a key that was still live for this view.
        let newest = (shard.get(address))
            .filter(|slot| slot.seq <= self.seq && (slot.dirty || slot.expiry != Expiry::DELETED))
            .inspect(|slot| slot.touch())
            .map(|slot| slot.to_version());
        drop(shard);
        let kept = || self.deltas.iter().find_map(|delta| delta.kept(address, self.seq));
        let Some(version) = newest.or_else(kept) else { return Ok(None) };
        self.saw(version.seq)?;
        Ok(Some(version.entry))
    }

    pub fn get(&self, family: &FamilyState, key: &[u8]) -> Result<Found> {
        let Some(table) = self.table(family)? else { return Ok(None) };
        self.get_at(family, table, &self.engine.shards.address(table.cache_id, key))
    }

    fn get_at(&self, family: &FamilyState, table: Table, address: &Address<'_>) -> Result<Found> {
        let mut entry = self.in_memory(address);
        if matches!(entry, Ok(None)) && self.header.has(table.id) {
            call::may_block()?;
            family.counters.add(Counter::Misses, 1);
            let place = place(&self.tenant, family, address);
            entry = self
                .engine
                .observer
                .time(Stage::BaseRead, place, || self.header.get(table.id, address.key));
            // A snapshot that is still the present may cache what it found, like any read.
            if let Ok(Some(found)) = &entry {
                self.engine.fill(&self.open, address, Some(found.clone()), self.header.position);
            }
        } else {
            family.counters.add(Counter::Hits, 1);
        }
        self.check()?;
        let live = entry?.filter(|entry| entry.expiry.is_live(|| self.now_us));
        Ok(live.map(|entry| (entry.to_value(), entry.expiry)))
    }
}

impl Drop for View {
    fn drop(&mut self) {
        self.tenant.remove_snapshot(self.seq);
    }
}

/// Ends the tenant's watch for a transaction when dropped.
#[derive(Debug)]
struct Watching {
    tenant: Arc<TenantState>,
    seq: Seq,
    reads: Reads,
    engine: Arc<Engine>,
    /// When the first of the keys that it read expires, which is a change like any other.
    valid_until: Expiry,
}

impl Drop for Watching {
    fn drop(&mut self) {
        self.tenant.watch.end(self.seq);
    }
}

impl Rider for Watching {
    fn admit(&mut self) -> bool {
        self.valid_until.is_live(|| self.engine.clock.now_us())
            && self.tenant.watch.unchanged(&self.reads, self.seq)
    }
}

/// One attempt of a transaction: a view, and what has been read through it.
#[derive(Debug)]
pub(crate) struct Pending {
    pub view: Arc<View>,
    watching: Watching,
}

impl Pending {
    pub fn begin(engine: &Arc<Engine>, tenant: &Arc<TenantState>) -> Result<Pending> {
        let view = Arc::new(View::new(engine, tenant, true)?);
        let watching = Watching {
            tenant: tenant.clone(),
            seq: view.seq,
            reads: Reads::default(),
            engine: engine.clone(),
            valid_until: Expiry::NEVER,
        };
        Ok(Pending { view, watching })
    }

    /// Notes a read of the family. One that was made after the view always conflicts.
    fn table(&mut self, family: &Arc<FamilyState>) -> Result<Option<Table>> {
        let table = self.view.table(family)?;
        self.watching.reads.add_family(family, table.map_or(CacheId::NONE, |table| table.cache_id));
        Ok(table)
    }

    pub fn get(&mut self, family: &Arc<FamilyState>, key: &[u8]) -> Result<Found> {
        let Some(table) = self.table(family)? else { return Ok(None) };
        let address = self.view.engine.shards.address(table.cache_id, key);
        self.watching.reads.add_key(&address);
        let found = self.view.get_at(family, table, &address)?;
        if let Some((_, expiry)) = &found {
            self.watching.valid_until = self.watching.valid_until.min(*expiry);
        }
        Ok(found)
    }

    pub fn will_scan(&mut self, family: &Arc<FamilyState>, bounds: &Bounds) -> Result<()> {
        if let Some(table) = self.table(family)? {
            self.watching.reads.add_range(table.cache_id, bounds.clone());
        }
        Ok(())
    }

    /// With no writes it only gives what the reads owe. `None` on a conflict.
    pub fn commit(self, writes: &[Write<'_>]) -> Result<Option<Owed>> {
        let Pending { view, mut watching } = self;
        let (engine, tenant) = (view.engine.clone(), view.tenant.clone());
        if writes.is_empty() {
            let seen = view.unsettled.as_ref().map_or(0, |newest| newest.load(Relaxed));
            return Ok(Some(engine.owe(&view.open, Seq(seen))));
        }
        // The volume stays pinned, but the view goes, so that its own writes keep no history.
        let _pinned = view.open.clone();
        drop(view);
        tenant.ticket.give_way()?;
        engine.write_with(&tenant, writes, &mut watching)
    }
}
