//! A family is a name for a succession of tables. Clearing it starts a new table, and dropping it
//! ends the last one.

use crate::engine::OpenVolume;
use crate::engine::memory::feed::Feed;
use crate::engine::volume::attach::Listed;
use crate::engine::volume::sync_mark::SyncMark;
use crate::model::{CacheId, Error, Kind, Result, Seq, TableId, Tombstones};
use crate::observe::Counters;
use parking_lot::RwLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

/// One of the tables that a family has had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Generation {
    pub id: TableId,
    pub cache_id: CacheId,
    /// The record that made it, or 0 if that was before the store was opened.
    pub born: Seq,
}

#[derive(Debug)]
pub struct FamilyState {
    pub name: String,
    pub kind: Kind,
    pub counters: Counters,
    pub sync_mark: SyncMark,
    /// Set if it is the family that keeps its tenant's changes.
    pub feed: OnceLock<Arc<Feed>>,
    /// Copies of the live table's ids, so that hits and writes take no lock here. They change only
    /// under the log's mutex, where writers check them again.
    cache_id: AtomicU64,
    table_id: AtomicU64,
    /// The last record that has deleted a range of it.
    last_range_deletion: AtomicU64,
    /// The same, or 0 once a reader has found that its tombstones are gone.
    tombstones_up_to: AtomicU64,
    /// Each table that a snapshot may read, oldest first, and the record that ended it.
    tables: RwLock<Vec<(Generation, Option<Seq>)>>,
}

impl FamilyState {
    pub fn new(name: &str, kind: Kind) -> FamilyState {
        let (cache_id, table_id) = (AtomicU64::new(CacheId::NONE.0), AtomicU64::new(0));
        let (counters, tables) = (Counters::default(), RwLock::default());
        let (name, last_range_deletion, tombstones_up_to) = (name.to_owned(), 0.into(), 0.into());
        FamilyState {
            name,
            kind,
            counters,
            sync_mark: SyncMark::default(),
            feed: OnceLock::new(),
            cache_id,
            table_id,
            last_range_deletion,
            tombstones_up_to,
            tables,
        }
    }

    /// A family that was there before the store was opened.
    pub fn stored(name: &str, kind: Kind, id: TableId, cache_id: CacheId) -> FamilyState {
        let family = FamilyState::new(name, kind);
        family.succeed(Seq(0), Some(Generation { id, cache_id, born: Seq(0) }), None);
        family
    }

    #[inline]
    pub fn cache_id(&self) -> CacheId {
        CacheId(self.cache_id.load(Ordering::Acquire))
    }

    #[inline]
    pub fn table_id(&self) -> TableId {
        TableId(self.table_id.load(Ordering::Acquire))
    }

    /// The caller holds the log's mutex, and has added the tombstone to the volume.
    pub fn note_range_deletion(&self, seq: Seq) {
        self.tombstones_up_to.store(seq.0, Ordering::SeqCst);
        self.last_range_deletion.store(seq.0, Ordering::SeqCst);
    }

    #[inline]
    pub fn last_range_deletion(&self) -> Seq {
        Seq(self.last_range_deletion.load(Ordering::SeqCst))
    }

    #[inline]
    pub fn may_have_tombstones(&self) -> bool {
        self.tombstones_up_to.load(Ordering::Acquire) != 0
    }

    /// The tombstones of its table `cache_id`, in its volume `open`.
    #[inline]
    pub fn tombstones(&self, open: &OpenVolume, cache_id: CacheId) -> Option<Tombstones> {
        let up_to = Some(self.tombstones_up_to.load(Ordering::SeqCst)).filter(|seq| *seq != 0)?;
        let found = open.range_deletions.load().as_ref().and_then(|it| it.of(cache_id).cloned());
        if found.is_none() && cache_id == self.cache_id() {
            let _ = self.tombstones_up_to.compare_exchange(
                up_to,
                0,
                Ordering::SeqCst,
                Ordering::SeqCst,
            );
        }
        found
    }

    #[cold]
    pub fn dropped(&self) -> Error {
        Error::dropped(self.kind.noun(), &self.name)
    }

    pub fn check_alive(&self) -> Result<()> {
        if self.cache_id() == CacheId::NONE { Err(self.dropped()) } else { Ok(()) }
    }

    pub fn table(&self) -> Result<Generation> {
        match self.tables.read().last() {
            Some((table, None)) => Ok(*table),
            _ => Err(self.dropped()),
        }
    }

    /// The table as of `seq`; `None` if the family was made later.
    pub fn table_at(&self, seq: Seq) -> Result<Option<Generation>> {
        match self.tables.read().iter().rfind(|(table, _)| table.born <= seq) {
            Some((_, Some(ended))) if *ended <= seq => Err(self.dropped()),
            found => Ok(found.map(|(table, _)| *table)),
        }
    }

    /// Ends the live table at `seq`, and starts `next`. No snapshot is older than `oldest`.
    pub fn succeed(&self, seq: Seq, next: Option<Generation>, oldest: Option<Seq>) {
        if let Some((table, history)) = next.zip(self.kind.history(&self.name)) {
            self.feed.get_or_init(|| Feed::new(table.id, history));
        }
        let mut tables = self.tables.write();
        tables.retain(|(_, ended)| ended.is_none_or(|ended| oldest.is_some_and(|at| at < ended)));
        if let Some((_, ended @ None)) = tables.last_mut() {
            *ended = Some(seq);
        }
        tables.extend(next.map(|table| (table, None)));
        self.table_id.store(next.map_or(0, |table| table.id.0), Ordering::Release);
        self.cache_id
            .store(next.map_or(CacheId::NONE, |table| table.cache_id).0, Ordering::Release);
    }
}

impl Listed for FamilyState {
    fn cache_id(&self) -> CacheId {
        self.cache_id()
    }

    fn note_range_deletion(&self, seq: Seq) {
        self.note_range_deletion(seq);
    }

    fn feed(&self) -> Option<Arc<Feed>> {
        self.feed.get().cloned()
    }
}
