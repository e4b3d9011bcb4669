//! Fills a new base that nobody reads yet: for a backup, a compaction or a repair.
//!
//! The list of tables and the position are written last, so a base that was not finished has none.

use super::error::At;
use super::file::BaseFile;
use super::handle::Handle;
use super::table::runs::TableEdit;
use super::table::state::{self, Tables};
use crate::model::{Entry, Result, Seq, TableId};
use redb::{CompactionMode, WriteTransaction};
use std::sync::Arc;

/// redb keeps a note of each page that an open transaction has written; this bounds them.
const COMMIT_BYTES: usize = 64 << 20;

#[derive(derive_more::Debug)]
#[debug("Loader({:?})", handle.path)]
pub(crate) struct Loader {
    /// Declared before the handle, so that it ends first.
    transaction: Option<WriteTransaction>,
    handle: Handle,
    tables: Tables,
    uncommitted_bytes: usize,
}

impl Loader {
    pub fn create(file: BaseFile, cache_bytes: usize) -> Result<Loader> {
        let (handle, _) = Handle::create(&file, cache_bytes)?;
        Ok(Loader { transaction: None, handle, tables: Tables::new(), uncommitted_bytes: 0 })
    }

    fn take_transaction(&mut self) -> Result<WriteTransaction> {
        self.transaction.take().map_or_else(|| self.handle.write(), Ok)
    }

    /// Applies entries that come in key order. An entry that is not live removes its key.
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
            let (path, state) = (&*self.handle.path, Arc::make_mut(state));
            let mut table = TableEdit { transaction: &transaction, path, id, state, now_us };
            table.update_main(|main| main.apply(share)).at(path)?;
            if self.uncommitted_bytes < COMMIT_BYTES {
                self.transaction = Some(transaction);
            } else {
                transaction.commit().at(&self.handle.path)?;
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
        state.delete_trees(self.transaction.insert(transaction), id).at(&self.handle.path)
    }

    /// Makes the file durable, as of the log record `position`, and closes it. The caller syncs
    /// the directory.
    pub fn finish(mut self, position: Seq) -> Result<()> {
        let transaction = self.take_transaction()?;
        let states = self.tables.iter().map(|(id, state)| (*id, Some(&**state)));
        state::store(&transaction, states, Some(position)).at(&self.handle.path)?;
        transaction.commit().at(&self.handle.path)?;
        // redb fills a grown file from its end, which leaves a gap that compacting closes.
        if let Some(database) = &mut *self.handle.database.lock() {
            database.compact(CompactionMode::Balanced).at(&self.handle.path)?;
        }
        self.handle.close()
    }
}
