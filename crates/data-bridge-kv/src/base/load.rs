//! Fills a new base that nobody reads yet: for a backup, a compaction or a repair.
//!
//! The list of tables and the position are written last, so a base that was not finished has none.

use super::error::{At, Raw};
use super::file::BaseFile;
use super::handle::{Handle, Resources};
use super::table::main::MainTable;
use super::table::runs::TableEdit;
use super::table::state::{self, Tables};
use crate::model::{Bounds, Entry, Result, Row, Seq, TableId};
use crate::values::ValueWriter;
use redb::{CompactionMode, WriteTransaction};
use std::sync::Arc;

/// redb keeps a note of each page that an open transaction has written; this bounds them.
const COMMIT_BYTES: usize = 64 << 20;
const BATCH_BYTES: usize = 1 << 20;

#[derive(derive_more::Debug)]
#[debug("Loader({:?})", handle.path)]
pub(crate) struct Loader {
    /// Declared before the handle, so that it ends first.
    transaction: Option<WriteTransaction>,
    handle: Handle,
    values: ValueWriter,
    tables: Tables,
    uncommitted_bytes: usize,
}

impl Loader {
    pub fn create(file: BaseFile, resources: &Resources) -> Result<Loader> {
        let ((handle, _), values) =
            (Handle::create(&file, resources)?, ValueWriter::new(resources.values.clone()));
        Ok(Loader {
            transaction: None,
            handle,
            values,
            tables: Tables::new(),
            uncommitted_bytes: 0,
        })
    }

    fn take_transaction(&mut self) -> Result<WriteTransaction> {
        self.transaction.take().map_or_else(|| self.handle.write(), Ok)
    }

    /// Applies entries that come in key order. An entry that is not live removes its key. Large values
    /// go into value files, and pointers are kept as they are.
    pub fn apply(
        &mut self,
        id: TableId,
        entries: impl Iterator<Item = Entry>,
        now_us: u64,
    ) -> Result<()> {
        let mut entries = entries.peekable();
        while entries.peek().is_some() {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while let Some(entry) = entries.next_if(|_| bytes < BATCH_BYTES) {
                bytes += entry.bytes.len() + size_of::<Entry>();
                let is_live = entry.expiry.is_live(|| now_us);
                batch.push(if is_live { entry } else { Entry::new(Row::deleted(entry.key())) });
            }
            self.values.separate(id, &mut batch)?;
            self.uncommitted_bytes += bytes;
            self.edit(id, now_us, |main| main.apply(batch.into_iter().map(Ok)))?;
        }
        Ok(())
    }

    pub fn remove_span(&mut self, id: TableId, bounds: &Bounds) -> Result<()> {
        if self.tables.contains_key(&id) {
            self.edit(id, 0, |main| main.remove_span(bounds))
        } else {
            Ok(())
        }
    }

    fn edit(
        &mut self,
        id: TableId,
        now_us: u64,
        change: impl FnOnce(&mut MainTable) -> Raw<()>,
    ) -> Result<()> {
        let transaction = self.take_transaction()?;
        let (path, state) = (&*self.handle.path, Arc::make_mut(self.tables.entry(id).or_default()));
        TableEdit { transaction: &transaction, path, id, state, now_us }
            .update_main(change)
            .at(path)?;
        if self.uncommitted_bytes < COMMIT_BYTES {
            self.transaction = Some(transaction);
            return Ok(());
        }
        self.uncommitted_bytes = 0;
        transaction.commit().at(path)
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
    /// the directory, and deletes no value file before it has opened the base.
    pub fn finish(mut self, position: Seq) -> Result<()> {
        let transaction = self.take_transaction()?;
        self.values.finish()?;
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
