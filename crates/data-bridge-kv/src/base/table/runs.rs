//! Sorted runs, which make scattered writes to a large table cheap.
//!
//! Writing a checkpoint straight into a large tree rewrites most of its pages for a row or two
//! each. Instead the checkpoint becomes a run, a tree of its own, and each checkpoint merges one
//! slice of all the runs into the main tree. A cursor marks where the next slice starts, and wraps
//! around at the end of the key space. A run is deleted once the cursor has made a whole pass
//! since it was written, so each checkpoint does about the same work.
//!
//! - Readers look in the runs, newest first, and then in the main tree.
//! - While a table has runs, every change to it goes into a run, and runs are deleted oldest first.
//!   So a row that is merged but still in its run never hides a newer one.

use super::bloom::{self, BloomFilter};
use super::main::MainTable;
use super::rows::{self, Writer};
use super::state::{MergeCursor, Run, TableState};
use super::usage::Usage;
use crate::base::error::{Raw, raw};
use crate::model::{Bounds, Entry, Key, TableId};
use redb::{ReadableTableMetadata, WriteTransaction};
use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;

/// How many checkpoints a pass takes, and so how many runs a table has, under steady load. A long
/// pass makes writes cheaper and scans dearer.
pub(crate) const SHORTEST_PASS: u64 = 4;
pub(crate) const LONGEST_PASS: u64 = 32;
const MAX_RUNS: usize = 40;
/// Runs of no more rows than this are merged in one commit.
pub(crate) const MIN_STEP_ROWS: u64 = 20_000;
const PAGE_FILL_BYTES: f64 = 3000.0;

/// How many checkpoints a pass takes, if each adds `bytes` to the trees and `file_bytes` to value
/// files. It is `wanted`, unless the runs would take too much space or hide too much garbage.
pub(crate) fn pass_for(state: &TableState, (bytes, file_bytes): (u64, u64), wanted: u64) -> u64 {
    let by_garbage = (state.usage.total_bytes() + state.tree_bytes()) / 5 / file_bytes.max(1);
    let by_space = state.tree_bytes() / 5 * 3 / bytes.max(1);
    wanted.min(by_space.max(SHORTEST_PASS)).min(by_garbage.max(2))
}

/// Whether merging all of a table's runs would cost far more than a checkpoint of `rows`.
pub(crate) fn outweigh(state: &TableState, rows: u64) -> bool {
    state.run_rows() > MIN_STEP_ROWS.max(2 * SHORTEST_PASS * rows)
}

/// Whether scattered rows cost fewer page writes as a run than written straight into the table.
pub(crate) fn pays(state: &TableState, rows: u64, bytes: u64, pass: u64) -> bool {
    let pages = state.tree_bytes() as f64 / PAGE_FILL_BYTES + 1.0;
    let touched = |rows: u64| pages * (1.0 - (-(rows as f64) / pages).exp());
    // A run's pages are written once and read back once.
    let own_pages = 2.0 * bytes as f64 / PAGE_FILL_BYTES;
    own_pages + touched(rows * pass) / (pass as f64) < 0.8 * touched(rows)
}

/// One table, within one commit.
pub(crate) struct TableEdit<'a> {
    pub transaction: &'a WriteTransaction,
    pub path: &'a Path,
    pub id: TableId,
    pub state: &'a mut TableState,
    pub now_us: u64,
}

impl<'a> TableEdit<'a> {
    /// Changes the main tree, and creates it if the table is new.
    pub fn update_main(&mut self, change: impl FnOnce(&mut MainTable) -> Raw<()>) -> Raw<()> {
        let mut main = MainTable::open(self.transaction, self.id, self.state, self.now_us)?;
        change(&mut main)?;
        main.finish()
    }

    /// The trees of the runs, newest first.
    pub fn open_runs(&self) -> Raw<Vec<Writer<'a>>> {
        let names = self.state.runs.iter().rev().map(|run| rows::run_name(self.id, run.number));
        names.map(|name| Ok(self.transaction.open_table(rows::table(&name))?)).collect()
    }

    /// Removes the rows within `bounds` from every tree.
    pub fn remove_span(&mut self, bounds: &Bounds) -> Raw<()> {
        self.edit_runs(|tree, usage| {
            rows::remove_span(tree, bounds.as_slices(), |row| {
                usage.remove(row);
                Ok(())
            })
        })?;
        self.update_main(|main| main.remove_span(bounds))
    }

    /// Lets `remove` take rows out of each run, and deletes the runs that it leaves empty.
    pub fn edit_runs(
        &mut self,
        remove: impl Fn(&mut Writer<'_>, &mut Usage) -> Raw<()>,
    ) -> Raw<()> {
        for mut run in std::mem::take(&mut self.state.runs) {
            let name = rows::run_name(self.id, run.number);
            let mut tree = self.transaction.open_table(rows::table(&name))?;
            remove(&mut tree, &mut run.usage)?;
            run.rows = tree.len()?;
            drop(tree);
            match run.rows {
                0 => drop(self.transaction.delete_table(rows::table(&name))?),
                _ => self.state.runs.push(run),
            }
        }
        Ok(())
    }

    /// Writes entries that are in key order as the newest run.
    pub fn add(&mut self, entries: &[Entry]) -> Raw<()> {
        let number = self.state.runs.last().map_or(0, |newest| newest.number + 1);
        let name = rows::run_name(self.id, number);
        let mut table = self.transaction.open_table(rows::table(&name))?;
        let mut cursor = table.upper_bound_mut(Bound::<&[u8]>::Unbounded)?;
        let (mut filter, mut buffer) = (BloomFilter::new(entries.len()), Vec::new());
        let (rows, mut usage) = (entries.len() as u64, Usage::default());
        for entry in Entry::prefetching(entries) {
            usage.add(entry.row());
            filter.insert(bloom::hash(entry.key()));
            cursor.insert_before(entry.key(), rows::encode(entry.row(), &mut buffer))?;
        }
        cursor.close()?;
        let (filter, end) = (Some(Arc::new(filter)), self.state.merged.a_pass_later());
        self.state.runs.push(Run { number, rows, usage, filter, end });
        Ok(())
    }

    /// Merges one checkpoint's share.
    pub fn merge_share(&mut self, pass: u64) -> Raw<()> {
        self.merge(self.state.run_rows().div_ceil(pass), 0)?;
        self.merge_excess()
    }

    /// Merges a share of the runs of a table that is not being written, or all if they are small.
    pub fn merge_step(&mut self) -> Raw<()> {
        self.merge(self.state.run_rows().div_ceil(2 * SHORTEST_PASS).max(MIN_STEP_ROWS), 0)
    }

    /// Merges only what keeps the number of runs within its bound.
    pub fn merge_excess(&mut self) -> Raw<()> {
        self.merge(u64::MAX, MAX_RUNS)
    }

    pub fn merge_all(&mut self) -> Raw<()> {
        self.merge(u64::MAX, 0)
    }

    /// Moves the cursor on, until `quota` rows are merged or only `keep` runs are left.
    fn merge(&mut self, mut quota: u64, keep: usize) -> Raw<()> {
        while quota > 0 && self.state.runs.len() > keep {
            self.state.merged = self.merge_stretch(&mut quota)?;
            let done = self.state.runs.partition_point(|run| run.end <= self.state.merged);
            for run in self.state.runs.drain(..done) {
                self.transaction.delete_table(rows::table(&rows::run_name(self.id, run.number)))?;
            }
        }
        Ok(())
    }

    /// Merges up to the oldest run's end, the end of the pass or the quota, whichever comes first.
    fn merge_stretch(&mut self, quota: &mut u64) -> Raw<MergeCursor> {
        let from = self.state.merged.clone();
        let mut to = self.state.runs[0]
            .end
            .clone()
            .min(MergeCursor { pass: from.pass + 1, key: Key::new() });
        let end =
            if to.pass == from.pass { Bound::Excluded(&to.key[..]) } else { Bound::Unbounded };
        let runs = self.open_runs()?;
        let mut entries = rows::merged(&runs, (Bound::Included(&from.key[..]), end), self.path)?;
        let allowed = usize::try_from(*quota).unwrap_or(usize::MAX);
        self.update_main(|main| {
            main.apply(entries.by_ref().take(allowed).inspect(|_| *quota -= 1))
        })?;
        if let Some(next) = entries.next() {
            to = MergeCursor { pass: from.pass, key: next.map_err(raw)?.key().into() };
        }
        Ok(to)
    }
}
