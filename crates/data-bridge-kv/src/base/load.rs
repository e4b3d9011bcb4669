//! Fills a new base that nobody reads yet: for a backup, a compaction or a repair.
//!
//! The list of tables and the position are written last, so a base that was not finished has none.

use super::table::main::MainTable;
use super::table::rows;
use super::table::state::{META, POSITION_KEY, Tables};
use super::{At, Base, BaseFile, Raw, commit};
use crate::model::{Entry, Result, Seq, TableId};
use redb::{CompactionMode, WriteTransaction};
use std::sync::Arc;

/// redb keeps a note of each page that an open transaction has written; this bounds them.
const COMMIT_BYTES: usize = 64 << 20;

pub(crate) struct Loader {
    /// Declared before the base, so that it ends first.
    transaction: Option<WriteTransaction>,
    base: Base,
    tables: Tables,
    uncommitted_bytes: usize,
}

impl Loader {
    pub fn create(file: BaseFile, cache_bytes: usize) -> Result<Loader> {
        let base = Base::create(file, cache_bytes)?;
        Ok(Loader { transaction: None, base, tables: Tables::new(), uncommitted_bytes: 0 })
    }

    fn take_transaction(&mut self) -> Result<WriteTransaction> {
        self.transaction.take().map_or_else(|| self.base.handle.write(), Ok)
    }

    /// Applies entries that come in key order. One that is not live removes its key.
    pub fn apply(
        &mut self,
        id: TableId,
        entries: impl Iterator<Item = Entry>,
        now_us: u64,
    ) -> Result<()> {
        let mut entries = entries.peekable();
        while entries.peek().is_some() {
            let transaction = self.take_transaction()?;
            let (state, bytes) = (self.tables.entry(id).or_default(), &mut self.uncommitted_bytes);
            let share = std::iter::from_fn(|| {
                let entry = entries.next_if(|_| *bytes < COMMIT_BYTES)?;
                *bytes += entry.bytes.len() + size_of::<Entry>();
                Some(Ok(entry))
            });
            MainTable::open(&transaction, id, Arc::make_mut(state), now_us)
                .and_then(|mut main| main.apply(share).and_then(|()| main.finish()))
                .at(&self.base.handle.path)?;
            if self.uncommitted_bytes < COMMIT_BYTES {
                self.transaction = Some(transaction);
            } else {
                transaction.commit().at(&self.base.handle.path)?;
                self.uncommitted_bytes = 0;
            }
        }
        Ok(())
    }

    /// As [`Loader::apply`], up to the source's first error, which leaves the loader usable.
    pub fn copy(
        &mut self,
        id: TableId,
        source: impl Iterator<Item = Result<Entry>>,
        now_us: u64,
    ) -> Result<()> {
        let mut read = Ok(());
        let entries = source.map_while(|entry| entry.map_err(|error| read = Err(error)).ok());
        self.apply(id, entries.fuse(), now_us).and(read)
    }

    pub fn drop_table(&mut self, id: TableId) -> Result<()> {
        let Some(state) = self.tables.remove(&id) else { return Ok(()) };
        let transaction = self.take_transaction()?;
        commit::drop_table(self.transaction.insert(transaction), id, &state)
            .at(&self.base.handle.path)
    }

    /// Makes the file durable, as of the log record `position`, and closes it. The caller syncs
    /// the directory.
    pub fn finish(mut self, position: Seq) -> Result<()> {
        let transaction = self.take_transaction()?;
        let commit = || -> Raw<()> {
            let mut meta = transaction.open_table(rows::table(META))?;
            for (id, state) in &self.tables {
                meta.insert(&id.0.to_be_bytes()[..], &*state.encode())?;
            }
            meta.insert(POSITION_KEY, &position.0.to_le_bytes()[..])?;
            drop(meta);
            Ok(transaction.commit()?)
        };
        commit().at(&self.base.handle.path)?;
        // redb fills the end of a file that has grown before its middle.
        if let Some(database) = &mut *self.base.handle.database.lock() {
            database.compact(CompactionMode::Balanced).at(&self.base.handle.path)?;
        }
        self.base.close()
    }
}

impl std::fmt::Debug for Loader {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Loader").field(&self.base.handle.path).finish()
    }
}
