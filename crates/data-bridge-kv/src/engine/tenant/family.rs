//! A family is a name for a succession of tables. Clearing it starts a new table, and dropping it
//! ends the last one.

use crate::model::{CacheId, Error, Kind, Result, Seq, TableId};
use crate::observe::Counters;
use parking_lot::RwLock;
use std::sync::atomic::{AtomicU64, Ordering};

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
    /// Copies of the live table's ids, so that hits and writes take no lock here. They change only
    /// under the log's mutex, where writers check them again.
    cache_id: AtomicU64,
    table_id: AtomicU64,
    /// Each table that a snapshot may read, oldest first, and the record that ended it.
    tables: RwLock<Vec<(Generation, Option<Seq>)>>,
}

impl FamilyState {
    pub fn new(name: &str, kind: Kind) -> FamilyState {
        let (cache_id, table_id) = (AtomicU64::new(CacheId::NONE.0), AtomicU64::new(0));
        let (counters, tables) = (Counters::default(), RwLock::default());
        FamilyState { name: name.to_owned(), kind, counters, cache_id, table_id, tables }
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
