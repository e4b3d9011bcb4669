//! A view is one tenant as of one record: a sequence, a header, and the deltas between the two.
//! Snapshots, scans and transactions all read through one, and it blocks no writer.

use super::stored::{Need, cache, on_miss, read_header, refresh_header, resolve, value_bytes};
use crate::base::Header;
use crate::engine::memory::gaps::{GapSet, Moment};
use crate::engine::memory::range_deletions::RangeDeletions;
use crate::engine::{Call, Delta, FamilyState, Generation, OpenVolume, TenantState, Unsynced};
use crate::model::{
    CacheId, Direction, Entry, Error, ErrorKind, Expiry, Key, Result, Row, Seq, Tombstones,
};
use crate::observe::{Access, Stage};
use crate::shard::{Address, OnMiss, PREFETCHED_KEYS};
use parking_lot::Mutex;
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The most that a view keeps of one table's gaps.
const OWN_GAP_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Snapshot,
    /// The tenant notes its writes from now on, and the view's reads do not wait for syncs.
    Transaction,
    /// The engine's own, which shows no row to a user and so waits for no sync.
    Count,
}

#[derive(Debug)]
pub struct View {
    pub tenant: Arc<TenantState>,
    pub open: Arc<OpenVolume>,
    pub seq: Seq,
    /// The time by which it judges expiry.
    pub now_us: u64,
    pub(super) header: Arc<Header>,
    /// Newest first.
    pub(super) deltas: SmallVec<[Arc<Delta>; 2]>,
    range_deletions: Option<Arc<RangeDeletions>>,
    purpose: Purpose,
    /// Whether the reads that are given no [`Call`] may block. A transaction keeps this from the
    /// call that runs it. A snapshot outlives that call, so its scans always may.
    may_block: bool,
    /// For a transaction: the newest record that its reads have seen.
    newest_seen: AtomicU64,
    /// For a transaction: when the first of the rows that it has read expires.
    first_expiry: AtomicU64,
    /// The gaps that it has found itself. No write cuts these, so they serve however old it is.
    gaps: Mutex<BTreeMap<CacheId, GapSet>>,
}

impl View {
    pub fn new(call: Call<'_>, tenant: &Arc<TenantState>, purpose: Purpose) -> Result<Arc<View>> {
        tenant.env.check_open()?;
        let open = Arc::clone(&*tenant.pin(call)?);
        refresh_header(call, tenant, &open)?;
        let mut log = tenant.lock_log(&open);
        if tenant.long_write.is_held() {
            drop(log);
            let _shared = tenant.await_long_write(call)?;
            log = tenant.lock_log(&open);
        }
        tenant.check_alive()?;
        let (seq, header) = (log.last_seq(), open.header.load_full());
        log.newest_snapshot = seq;
        open.add_reader_at(seq);
        let frozen = log.frozen.as_ref().filter(|_| header.position < log.cut);
        let deltas = [&log.active].into_iter().chain(frozen).cloned().collect();
        let range_deletions = open.range_deletions.load_full();
        // The time is read after the header, so that what the header has swept is expired here too.
        let now_us = tenant.env.clock.now_us();
        tenant.add_snapshot(Moment { seq, now_us });
        if purpose == Purpose::Transaction {
            tenant.recent_writes.begin(seq);
        }
        drop(log);
        Ok(Arc::new(View {
            tenant: tenant.clone(),
            open,
            seq,
            now_us,
            header,
            deltas,
            range_deletions,
            purpose,
            may_block: call.may_block || purpose == Purpose::Snapshot,
            newest_seen: AtomicU64::new(0),
            first_expiry: AtomicU64::new(Expiry::NEVER.0),
            gaps: Mutex::default(),
        }))
    }

    /// How its scans, and all reads of a transaction, may wait.
    #[inline]
    pub fn own_call(&self) -> Call<'static> {
        Call { may_block: self.may_block, ..Call::BLOCKING }
    }

    pub(super) fn on_miss(&self) -> OnMiss {
        on_miss(self.own_call())
    }

    #[inline]
    pub(super) fn tombstones(&self, table: CacheId) -> Option<&Tombstones> {
        self.range_deletions.as_ref()?.of(table)
    }

    /// A deletion, if a tombstone hides the key's version as of `seq`.
    #[inline]
    fn deletion(&self, call: Call<'_>, address: &Address<'_>, seq: Seq) -> Result<Option<Entry>> {
        let deleter = self.tombstones(address.cache_id).and_then(|it| it.deleter(address.key, seq));
        deleter
            .map(|seq| self.depend_on(call, seq).map(|()| Entry::new(Row::deleted(address.key))))
            .transpose()
    }

    /// What a transaction must wait for before it shows what it has read.
    pub fn unsynced(&self) -> Unsynced {
        Unsynced::of_read(&self.open, &self.open.sync_mark, Seq(self.newest_seen.load(Relaxed)))
    }

    /// A transaction must commit before this, as a row that expires is a change like any other.
    pub fn first_expiry(&self) -> Expiry {
        Expiry(self.first_expiry.load(Relaxed))
    }

    fn moment(&self) -> Moment {
        Moment { seq: self.seq, now_us: self.now_us }
    }

    /// Whether a row that was read is live. A transaction then depends on its staying so.
    #[inline]
    pub(super) fn is_live(&self, expiry: Expiry) -> bool {
        let live = expiry.is_live(|| self.now_us);
        if self.purpose == Purpose::Transaction && live && expiry != Expiry::NEVER {
            self.first_expiry.fetch_min(expiry.0, Relaxed);
        }
        live
    }

    /// The far edge of a gap that holds `key`, among its own gaps or else its volume's.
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
        let shared = self.tenant.lock_log(&self.open).gaps.of(table).and_then(cross);
        // Whoever found the gap may not have waited for its deletions to be durable.
        shared.map(|(edge, seq)| self.depend_on(self.own_call(), seq).map(|()| edge)).transpose()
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
        let limit_bytes = self.tenant.env.memory.shares.gap_bytes();
        let mut log = self.tenant.lock_log(&self.open);
        let times = (self.moment(), log.last_seq());
        log.gaps.report((table, keys), times, limit_bytes, |at| self.tenant.has_snapshot_in(at));
    }

    /// Fails if what was read before this call cannot be trusted.
    #[inline]
    pub(super) fn check(&self) -> Result<()> {
        self.tenant.check_usable()?;
        if self.deltas.iter().any(|delta| delta.is_lost()) {
            let message = "open snapshots held more than the memory budget, and this was the \
                           oldest; make a new one, and drop each when done with it";
            return Err(Error::new(ErrorKind::SnapshotLost, message));
        }
        Ok(())
    }

    /// An answer comes from the record `seq`. A snapshot waits now until that is durable, and a
    /// transaction when it commits.
    #[inline]
    pub(super) fn depend_on(&self, call: Call<'_>, seq: Seq) -> Result<()> {
        match self.purpose {
            Purpose::Transaction => _ = self.newest_seen.fetch_max(seq.0, Relaxed),
            Purpose::Count => {}
            Purpose::Snapshot => Unsynced::of_read(&self.open, &self.open.sync_mark, seq)
                .wait(call, &self.tenant.meter)?,
        }
        Ok(())
    }

    /// `None` if the family was made later.
    pub fn table(&self, call: Call<'_>, family: &FamilyState) -> Result<Option<Generation>> {
        self.check()?;
        let table = family.table_at(self.seq)?;
        self.depend_on(call, table.map_or(Seq(0), |table| table.born))?;
        Ok(table)
    }

    /// Refuses a family that was dropped before the view was made. It never waits.
    pub fn check_family(&self, family: &FamilyState) -> Result<()> {
        self.check()?;
        family.table_at(self.seq).map(drop)
    }

    /// About how many rows the family has. It reads none.
    #[cfg(feature = "documents")]
    pub fn rough_rows(&self, family: &FamilyState) -> usize {
        let Ok(Some(table)) = family.table_at(self.seq) else { return 0 };
        let stored =
            self.header.states.get(&table.id).map_or(0, |it| it.rows.saturating_add(it.run_rows()));
        let dirty = self.deltas.iter().filter_map(|delta| delta.keys(table.cache_id));
        dirty.map(|keys| keys.count()).fold(stored as usize, usize::saturating_add)
    }

    /// The key's version, unless only the header has it.
    pub(super) fn in_memory(&self, call: Call<'_>, address: &Address<'_>) -> Result<Option<Entry>> {
        let shard = self.tenant.env.memory.shards.get(address.shard()).read();
        // A cached absence may come from a later sweep, of a key that was still live for this view.
        let newest = (shard.get(address))
            .filter(|slot| {
                slot.seq <= self.seq && (slot.is_dirty() || slot.expiry != Expiry::DELETED)
            })
            .inspect(|slot| slot.touch())
            .map(|slot| slot.to_version());
        drop(shard);
        let kept = || self.deltas.iter().find_map(|delta| delta.kept(address, self.seq));
        let Some(version) = newest.or_else(kept) else { return Ok(None) };
        self.depend_on(call, version.seq)?;
        Ok(self.deletion(call, address, version.seq)?.or(Some(version.entry)))
    }

    /// Prepares the processor for reading these keys, so that their waits for memory overlap. It
    /// changes no answer.
    pub fn prefetch(&self, family: &FamilyState, keys: &[impl AsRef<[u8]>]) {
        let ([_, _, ..], Ok(Some(table))) = (keys, family.table_at(self.seq)) else { return };
        let shards = &self.tenant.env.memory.shards;
        let addresses = keys.iter().map(|key| shards.address(table.cache_id, key.as_ref()));
        let addresses = SmallVec::<[_; PREFETCHED_KEYS]>::from_iter(addresses);
        let missing = addresses.iter().filter(|address| !shards.prefetch_entry(address));
        let missing = SmallVec::<[_; PREFETCHED_KEYS]>::from_iter(missing.map(|it| it.key));
        self.header.prefetch(table.id, &missing);
    }

    pub fn get(
        &self,
        call: Call<'_>,
        family: &FamilyState,
        key: &[u8],
        need: Need,
    ) -> Result<Option<Entry>> {
        let Some(table) = self.table(call, family)? else { return Ok(None) };
        let address = self.tenant.env.memory.shards.address(table.cache_id, key);
        self.get_at(call, family, (table, &address), need)
    }

    /// The key's entry, if it is live.
    pub fn get_at(
        &self,
        call: Call<'_>,
        family: &FamilyState,
        (table, address): (Generation, &Address<'_>),
        need: Need,
    ) -> Result<Option<Entry>> {
        let (place, position) = (|| self.tenant.place(family, address), self.header.position);
        let read = || {
            let known = match self.in_memory(call, address)? {
                None => self.deletion(call, address, position)?,
                known => known,
            };
            if known.is_some() || !self.header.has(table.id) {
                self.tenant.count((family, address), Access::Hit, || value_bytes(known.as_ref()));
                return match known {
                    Some(it)
                        if it.is_pointer
                            && need == Need::Value
                            && it.expiry.is_live(|| self.now_us) =>
                    {
                        resolve(call, &self.open, it, place()).map(Some)
                    }
                    known => Ok(known),
                };
            }
            let read =
                || read_header(call, &self.header, (table.id, address.key, need), || self.now_us);
            let found = self.tenant.env.observer.time(Stage::BaseRead, place(), read)?;
            self.tenant.count((family, address), Access::Miss, || value_bytes(found.as_ref()));
            // If its header is still the newest, what it found may be cached, as by any read.
            found
                .iter()
                .for_each(|found| cache(&self.open, address, Some(found.clone()), position));
            Ok(found)
        };
        let entry = read();
        self.check()?;
        Ok(entry?.filter(|entry| self.is_live(entry.expiry)))
    }
}

impl Drop for View {
    fn drop(&mut self) {
        self.tenant.remove_snapshot(self.moment());
    }
}
