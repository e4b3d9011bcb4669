//! Makes room on a full disk, in commits that need little of it, and gives free pages back.
//!
//! None of these commits moves the base's position. What they remove, the log has durably removed
//! already, so replay from that position ends in the same state.

use super::file::checksums::PAGE_BYTES;
use super::file::pages::{self, file_offset};
use super::table::main::MainTable;
use super::table::rows;
use super::table::state::{META, TableState, Tables};
use super::{At, Base, Raw, commit, raw, salvage};
use crate::model::{Direction, Entry, Error, Key, Merge, Result, Row, Source, TableId};
use redb::{ReadableTableMetadata, WriteTransaction};
use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;

/// How much one commit may copy.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Quota {
    pub rows: usize,
    pub bytes: usize,
}

/// What one commit does to a table.
#[derive(Debug)]
pub(crate) enum Step<'a> {
    Drop,
    /// The keys are in order.
    Delete(&'a [Key]),
    /// Removes at most this many of the rows that have expired.
    Sweep(usize),
    /// Moves the first rows of its runs into the main table, and so frees what they supersede.
    Drain(Quota),
    /// Writes its rows from this key on into full pages, and moves the key past them.
    Repack(&'a mut Key, Quota),
}

impl Base {
    /// `false` if there was nothing to do. After an error the base must be reopened.
    pub fn shrink(&mut self, id: TableId, step: Step<'_>, now_us: u64) -> Result<bool> {
        let mut tables = Tables::clone(&self.tables);
        let Some(mut state) = tables.remove(&id) else { return Ok(false) };
        let (handle, is_dropped) = (self.handle.clone(), matches!(step, Step::Drop));
        handle.shielded(|| {
            let (mut transaction, path) = (handle.write()?, &*handle.path);
            transaction.set_quick_repair(true);
            let table = Shrinking { transaction: &transaction, path, id, now_us };
            if !table.take(step, Arc::make_mut(&mut state)).at(path)? {
                return transaction.abort().at(path).map(|()| false);
            }
            self.begin_commit();
            transaction.commit().at(path)?;
            tables.extend((!is_dropped).then_some((id, state)));
            self.tables = Arc::new(tables);
            Ok(true)
        })
    }

    /// The space that its pages in use take, if all others have been given back.
    pub fn punched_bytes(&self) -> Option<u64> {
        self.punched_bytes
    }

    /// Whether a header of an earlier commit remains. It may reach pages that are now free.
    pub fn has_old_readers(&self) -> bool {
        self.earlier_commits.iter().any(|commit| commit.strong_count() > 0)
    }

    /// Gives the space of its free pages back to the file system, unless they may still be read.
    pub fn punch(&mut self) -> Result<()> {
        let Some((file, opened)) = self.file.as_ref().zip(self.opened.as_ref()) else {
            return Ok(());
        };
        if self.punched_bytes.is_some() || !self.is_writable() || self.has_old_readers() {
            return Ok(());
        }
        // No page is written while this is locked.
        let (recent, page_bytes) = (self.recent.lock(), PAGE_BYTES as u64);
        let Some((free, used_pages)) = salvage::free_pages(opened.clone(), file, &recent)? else {
            return Ok(());
        };
        for free in free {
            let bytes = ((free.end - free.start) * page_bytes) as usize;
            let punched = pages::parts(free.start * page_bytes, bytes).and_then(|mut parts| {
                parts.try_for_each(|(first, bytes)| {
                    opened.punch(file_offset(first)..file_offset(first) + bytes as u64)
                })
            });
            punched.map_err(Error::io("free part of", &file.path))?;
        }
        self.punched_bytes = Some(used_pages * page_bytes);
        Ok(())
    }
}

/// One table, within the commit of a step.
struct Shrinking<'a> {
    transaction: &'a WriteTransaction,
    path: &'a Path,
    id: TableId,
    now_us: u64,
}

impl Shrinking<'_> {
    /// `false` if it has changed nothing.
    fn take(&self, step: Step<'_>, state: &mut TableState) -> Raw<bool> {
        let (mut meta, key) =
            (self.transaction.open_table(rows::table(META))?, self.id.0.to_be_bytes());
        let before = state.encode();
        match step {
            Step::Drop => {
                commit::drop_table(self.transaction, self.id, state)?;
                meta.remove(&key[..])?;
                return Ok(true);
            }
            Step::Repack(from, quota) => return self.repack(from, quota),
            Step::Delete(keys) => {
                let deletions = keys.iter().map(|key| Entry::new(Row::deleted(key)));
                self.settle(state, deletions.collect(), 0)?;
            }
            Step::Sweep(rows) => self.settle(state, Vec::new(), rows)?,
            Step::Drain(quota) => self.settle(state, self.first_of_runs(state, quota)?, 0)?,
        }
        meta.insert(&key[..], &*state.encode())?;
        Ok(state.encode() != before)
    }

    /// Makes `entries` the only versions of their keys, and sweeps up to `sweep_rows`.
    fn settle(
        &self,
        state: &mut TableState,
        entries: Vec<Entry>,
        mut sweep_rows: usize,
    ) -> Raw<()> {
        for mut run in std::mem::take(&mut state.runs) {
            let name = rows::run_name(self.id, run.number);
            let mut table = self.transaction.open_table(rows::table(&name))?;
            entries.iter().try_for_each(|entry| table.remove(entry.key()).map(drop))?;
            run.rows = table.len()?;
            drop(table);
            match run.rows {
                0 => drop(self.transaction.delete_table(rows::table(&name))?),
                _ => state.runs.push(run),
            }
        }
        let mut main = MainTable::open(self.transaction, self.id, state, self.now_us)?;
        main.apply(entries.into_iter().map(Ok))?;
        main.sweep(&mut sweep_rows)?;
        main.finish()
    }

    /// The newest version of each of the first keys that the runs hold.
    fn first_of_runs(&self, state: &TableState, quota: Quota) -> Raw<Vec<Entry>> {
        let names = state.runs.iter().rev().map(|run| rows::run_name(self.id, run.number));
        let tables = names.map(|name| self.transaction.open_table(rows::table(&name)));
        let tables = tables.collect::<Result<Vec<_>, _>>()?;
        let sources = tables
            .iter()
            .map(|table| rows::source(table, (Bound::Unbounded, Bound::Unbounded), self.path));
        let sources: Vec<Source<'_>> = sources.collect::<Raw<_>>()?;
        within(quota, Merge::new(sources, Direction::Ascending))
    }

    fn repack(&self, from: &mut Key, quota: Quota) -> Raw<bool> {
        let mut table = self.transaction.open_table(rows::table(&rows::main_name(self.id)))?;
        let rest = rows::source(&table, (Bound::Included(from), Bound::Unbounded), self.path)?;
        let entries = within(quota, rest)?;
        let (Some(first), Some(last)) = (entries.first(), entries.last()) else { return Ok(false) };
        table.retain_in(first.key()..=last.key(), |_, _| false)?;
        let (mut cursor, mut buffer) =
            (table.upper_bound_mut(Bound::Excluded(first.key()))?, Vec::new());
        for entry in &entries {
            cursor.insert_before(entry.key(), rows::encode(entry.row(), &mut buffer))?;
        }
        cursor.close()?;
        *from = last.key().iter().copied().chain([0]).collect();
        Ok(true)
    }
}

/// The first entries, as many as `quota` allows.
fn within(quota: Quota, entries: impl Iterator<Item = Result<Entry>>) -> Raw<Vec<Entry>> {
    let mut bytes = 0;
    let fits = |entry: &Result<Entry>| {
        bytes += entry.as_ref().map_or(0, |entry| entry.bytes.len());
        bytes <= quota.bytes
    };
    entries.take(quota.rows).take_while(fits).collect::<Result<_>>().map_err(raw)
}
