//! A view is one tenant as of one record: a sequence, a header, and the deltas between the two.
//! Snapshots, scans and transactions all read through one, and it blocks no writer.

use super::delta::Delta;
use super::family::Table;
use super::gaps::{GapSet, Moment};
use super::read::place;
use super::volume::OpenVolume;
use super::watch::Reads;
use super::write::Rider;
use super::{Conflict, Engine, FamilyState, Found, Owed, TenantState, Write, call};
use crate::base::Header;
use crate::model::{Bounds, CacheId, Direction, Entry, Error, ErrorKind, Expiry, Key, Result, Seq};
use crate::observe::{Counter, Stage};
use crate::shard::Address;
use parking_lot::Mutex;
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::ops::Range;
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
    /// `None` for a snapshot.
    transaction: Option<TransactionReads>,
    /// The gaps that it has found itself. Nothing cuts these, so they serve however old it is.
    gaps: Mutex<BTreeMap<CacheId, GapSet>>,
}

/// The most that a view keeps of one table's gaps.
const OWN_GAP_BYTES: usize = 64 << 10;

/// What a transaction has learned from all of its reads, by key or by scan.
#[derive(Debug)]
struct TransactionReads {
    /// They do not wait for syncs. This is the newest record that they saw.
    unsettled: AtomicU64,
    /// When the first row that they found expires, which is a change like any other.
    valid_until: AtomicU64,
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
        // Read after the header, so that all which the header has swept counts as expired here.
        let now_us = engine.clock.now_us();
        tenant.add_snapshot(Moment { seq, now_us });
        if transaction {
            tenant.watch.begin(seq);
        }
        drop(order);
        let transaction = transaction.then(|| TransactionReads {
            unsettled: AtomicU64::new(0),
            valid_until: AtomicU64::new(Expiry::NEVER.0),
        });
        let (engine, tenant, gaps) = (engine.clone(), tenant.clone(), Mutex::default());
        Ok(View { engine, tenant, now_us, header, deltas, open, seq, transaction, gaps })
    }

    fn moment(&self) -> Moment {
        Moment { seq: self.seq, now_us: self.now_us }
    }

    /// Judges a row that was read. A transaction then depends on its staying so.
    #[inline]
    pub(super) fn is_live(&self, expiry: Expiry) -> bool {
        let live = expiry.is_live(|| self.now_us);
        if let Some(reads) = self.transaction.as_ref().filter(|_| live && expiry != Expiry::NEVER) {
            reads.valid_until.fetch_min(expiry.0, Relaxed);
        }
        live
    }

    /// The far edge of a gap that holds `key`, among its own or else its volume's.
    pub(super) fn cross_gap(
        &self,
        table: CacheId,
        key: &[u8],
        direction: Direction,
    ) -> Result<Option<Key>> {
        let cross = |set: &mut GapSet| set.cross(key, direction, self.moment());
        if let Some((edge, _)) = self.gaps.lock().get_mut(&table).and_then(cross) {
            return Ok(Some(edge));
        }
        let shared = self.engine.lock_log(&self.open, &self.tenant).gaps.of(table).and_then(cross);
        // Whoever found the gap may not have waited for its deletions to be durable.
        shared.map(|(edge, seq)| self.saw(seq).map(|()| edge)).transpose()
    }

    /// Notes that a scan has found all of `keys` dead.
    pub(super) fn report_gap(&self, table: CacheId, keys: Range<Key>) {
        if self.check().is_err() {
            return;
        }
        let mut own = self.gaps.lock();
        let set = own.entry(table).or_default();
        set.add(keys.clone(), self.moment(), |_| false);
        set.fit(OWN_GAP_BYTES);
        drop(own);
        let mut order = self.engine.lock_log(&self.open, &self.tenant);
        let (times, limit_bytes) =
            ((self.moment(), order.cut().seq()), self.engine.sizes.gap_bytes());
        order.gaps.report((table, keys), times, limit_bytes, |at| self.tenant.has_snapshot_in(at));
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
        match &self.transaction {
            Some(reads) => drop(reads.unsettled.fetch_max(seq.0, Relaxed)),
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
        let live = entry?.filter(|entry| self.is_live(entry.expiry));
        Ok(live.map(|entry| (entry.to_value(), entry.expiry)))
    }
}

impl Drop for View {
    fn drop(&mut self) {
        self.tenant.remove_snapshot(self.moment());
    }
}

/// Ends the tenant's watch for a transaction when dropped.
#[derive(Debug)]
struct Watching {
    tenant: Arc<TenantState>,
    seq: Seq,
    reads: Reads,
    engine: Arc<Engine>,
    valid_until: Expiry,
    /// Why the commit was refused, if it was.
    conflict: Conflict,
}

impl Drop for Watching {
    fn drop(&mut self) {
        self.tenant.watch.end(self.seq);
    }
}

impl Rider for Watching {
    fn admit(&mut self) -> bool {
        let is_unwritten = self.tenant.watch.unchanged(&self.reads, self.seq);
        self.conflict = if is_unwritten { Conflict::Expired } else { Conflict::Written };
        is_unwritten && self.valid_until.is_live(|| self.engine.clock.now_us())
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
            conflict: Conflict::Written,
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
        self.view.get_at(family, table, &address)
    }

    pub fn will_scan(&mut self, family: &Arc<FamilyState>, bounds: &Bounds) -> Result<()> {
        if let Some(table) = self.table(family)? {
            self.watching.reads.add_range(table.cache_id, bounds.clone());
        }
        Ok(())
    }

    /// With no writes it only gives what the reads owe.
    pub fn commit(self, writes: &[Write<'_>]) -> Result<Result<Owed, Conflict>> {
        let Pending { view, mut watching } = self;
        let (engine, tenant) = (view.engine.clone(), view.tenant.clone());
        if let Some(reads) = &view.transaction {
            if writes.is_empty() {
                return Ok(Ok(engine.owe(&view.open, Seq(reads.unsettled.load(Relaxed)))));
            }
            watching.valid_until = Expiry(reads.valid_until.load(Relaxed));
        }
        // The volume stays pinned, but the view goes, so that its own writes keep no history.
        let _pinned = view.open.clone();
        drop(view);
        tenant.ticket.give_way()?;
        engine.save_clock_for(writes)?;
        Ok(engine.write_with(&tenant, writes, &mut watching)?.ok_or(watching.conflict))
    }
}
