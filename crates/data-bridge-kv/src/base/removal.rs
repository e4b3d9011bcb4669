//! Makes room on a full disk: removes rows ahead of their checkpoint, and gives free pages back.
//!
//! A removal does not move the base's position. The log holds it durably already, so replay from
//! that position ends in the same state.

use super::pages::{self, file_offset};
use super::state::{META, Tables};
use super::sums::PAGE_BYTES;
use super::table::MainTable;
use super::{At, Base, Raw, commit, rows, salvage};
use crate::model::{Entry, Error, Key, Result, Row, TableId};
use redb::WriteTransaction;
use std::sync::Arc;

/// What one commit removes from a table.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Removal<'a> {
    Table,
    /// In key order.
    Keys(&'a [Key]),
    /// At most this many of the rows that have expired.
    Expired(usize),
}

impl Base {
    /// `false` if there was nothing to remove. After an error the base must be reopened.
    pub fn remove(&mut self, id: TableId, removal: Removal<'_>, now_us: u64) -> Result<bool> {
        if !self.tables.contains_key(&id) {
            return Ok(false);
        }
        let handle = self.handle.clone();
        handle.shielded(|| {
            let (mut transaction, mut tables) = (handle.write()?, Tables::clone(&self.tables));
            transaction.set_quick_repair(true);
            if !remove(&transaction, &mut tables, id, removal, now_us).at(&handle.path)? {
                return transaction.abort().at(&handle.path).map(|()| false);
            }
            self.is_punched = false;
            transaction.commit().at(&handle.path)?;
            self.tables = Arc::new(tables);
            Ok(true)
        })
    }

    /// Whether it may have free pages that still take disk space.
    pub fn holds_free_pages(&self) -> bool {
        !self.is_punched
    }

    /// Gives the space of its free pages back to the file system. It does nothing while any
    /// header but the newest remains, as that may reach them.
    pub fn punch(&mut self) -> Result<()> {
        let Some((file, opened)) = self.file.as_ref().zip(self.opened.as_ref()) else {
            return Ok(());
        };
        if self.is_punched || !self.is_writable() || Arc::strong_count(&self.handle) > 2 {
            return Ok(());
        }
        // No page is written while this is locked.
        let (recent, page_bytes) = (self.recent.lock(), PAGE_BYTES as u64);
        for free in salvage::free_pages(opened.clone(), file, &recent)? {
            let bytes = ((free.end - free.start) * page_bytes) as usize;
            let punched = pages::parts(free.start * page_bytes, bytes).and_then(|mut parts| {
                parts.try_for_each(|(first, bytes)| {
                    opened.punch(file_offset(first)..file_offset(first) + bytes as u64)
                })
            });
            punched.map_err(Error::io("free part of", &file.path))?;
        }
        self.is_punched = true;
        Ok(())
    }
}

/// `false` if there was nothing to remove.
fn remove(
    transaction: &WriteTransaction,
    tables: &mut Tables,
    id: TableId,
    removal: Removal<'_>,
    now_us: u64,
) -> Raw<bool> {
    let Some(mut state) = tables.remove(&id) else { return Ok(false) };
    let (mut meta, rows_before) = (transaction.open_table(rows::table(META))?, state.rows);
    let first_expiry = state.first_expiry;
    let (keys, mut quota) = match removal {
        Removal::Table => {
            commit::drop_table(transaction, id, &state)?;
            meta.remove(&id.0.to_be_bytes()[..])?;
            return Ok(true);
        }
        Removal::Keys(keys) => (keys, 0),
        Removal::Expired(quota) => (&[][..], quota),
    };
    let mut was_in_run = false;
    for run in &state.runs {
        let mut run = transaction.open_table(rows::table(&rows::run_name(id, run.number)))?;
        for key in keys {
            was_in_run |= run.remove(&key[..])?.is_some();
        }
    }
    let mut main = MainTable::open(transaction, id, Arc::make_mut(&mut state), now_us)?;
    main.apply(keys.iter().map(|key| Ok(Entry::new(Row::deleted(key)))))?;
    main.sweep(&mut quota)?;
    main.finish()?;
    meta.insert(&id.0.to_be_bytes()[..], &*state.encode())?;
    let changed = was_in_run || (state.rows, state.first_expiry) != (rows_before, first_expiry);
    tables.insert(id, state);
    Ok(changed)
}
