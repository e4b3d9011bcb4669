//! One atomic commit of the base: rows, dropped tables, upkeep, and the log position they cover.

use super::table::main::MainTable;
use super::table::rows;
use super::table::runs::{self, Runs};
use super::table::state::{META, POSITION_KEY, TableState, Tables};
use super::{At, Base, Raw};
use crate::model::{Entry, Result, Seq, Source, TableId};
use redb::{ReadableTable, WriteTransaction};
use std::collections::BTreeSet;
use std::sync::Arc;

/// Fewer rows than this are cheap to write in place, however scattered.
const MIN_RUN_ROWS: u64 = 256;
/// The most expired rows that one commit removes, beyond the number of rows that it writes.
const SWEEP_ROWS: usize = 100_000;

/// How much work a commit may put off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effort {
    /// All it can: recovery's time must follow the log, not the base.
    Least,
    /// As much as keeps the cost of each commit level.
    Steady,
    /// None: no runs are left.
    Full,
}

/// The new rows of one table.
pub(crate) struct Change<'a> {
    pub table: TableId,
    /// In key order. One that is not live removes its key.
    pub entries: Source<'a>,
    pub rows: u64,
    /// An estimate of their keys and values.
    pub bytes: u64,
}

pub(crate) struct Commit<'a> {
    pub position: Seq,
    pub changes: Vec<Change<'a>>,
    pub dropped: &'a [TableId],
    pub now_us: u64,
    pub effort: Effort,
}

impl Base {
    /// After an error the base must be reopened.
    pub fn commit(&mut self, commit: Commit<'_>) -> Result<()> {
        self.begin_commit();
        self.handle.clone().shielded(|| self.try_commit(commit))
    }

    fn try_commit(&mut self, commit: Commit<'_>) -> Result<()> {
        let mut transaction = self.handle.write()?;
        // Two phases, so that damage cannot pass for an unfinished commit and roll it back.
        transaction.set_quick_repair(self.file.is_some());
        let position = commit.position;
        let tables = self.write_all(&transaction, commit).at(&self.handle.path)?;
        transaction.commit().at(&self.handle.path)?;
        (self.position, self.tables) = (position, Arc::new(tables));
        Ok(())
    }

    fn write_all(&self, transaction: &WriteTransaction, commit: Commit<'_>) -> Raw<Tables> {
        let Commit { position, changes, dropped, now_us, effort } = commit;
        let mut tables = Tables::clone(&self.tables);
        let (path, mut touched) = (&*self.handle.path, BTreeSet::new());
        let mut meta = transaction.open_table(rows::table(META))?;
        let dropped: BTreeSet<TableId> = dropped.iter().copied().collect();
        for id in &dropped {
            if let Some(state) = tables.remove(id) {
                drop_table(transaction, *id, &state)?;
                meta.remove(&id.0.to_be_bytes()[..])?;
            }
        }
        let mut sweep_quota = SWEEP_ROWS;
        for change in changes.into_iter().filter(|change| !dropped.contains(&change.table)) {
            let id = change.table;
            let state = Arc::make_mut(tables.entry(id).or_default());
            sweep_quota += change.rows as usize;
            let lap = runs::lap_for(state, change.bytes, self.lap_checkpoints);
            write_change(Runs { transaction, path, id, state, now_us }, change, effort, lap)?;
            touched.insert(id);
        }
        for (&id, state) in tables.iter_mut().filter(|_| effort != Effort::Least) {
            if state.has_runs() && !touched.contains(&id) {
                let mut runs = Runs { transaction, path, id, state: Arc::make_mut(state), now_us };
                match effort {
                    Effort::Full => runs.merge_all()?,
                    _ => runs.merge_step()?,
                }
                touched.insert(id);
            }
            if !state.first_expiry.is_live(|| now_us) {
                let mut main = MainTable::open(transaction, id, Arc::make_mut(state), now_us)?;
                main.sweep(&mut sweep_quota)?;
                main.finish()?;
                touched.insert(id);
            }
        }
        for id in touched {
            meta.insert(&id.0.to_be_bytes()[..], &*tables[&id].encode())?;
        }
        meta.insert(POSITION_KEY, &position.0.to_le_bytes()[..])?;
        Ok(tables)
    }
}

pub(super) fn drop_table(
    transaction: &WriteTransaction,
    id: TableId,
    state: &TableState,
) -> Raw<()> {
    let runs = state.runs.iter().map(|run| rows::run_name(id, run.number));
    for name in runs.chain([rows::main_name(id), rows::expiry_name(id)]) {
        transaction.delete_table(rows::table(&name))?;
    }
    Ok(())
}

fn write_change(mut runs: Runs<'_>, change: Change<'_>, effort: Effort, lap: u64) -> Raw<()> {
    let Change { entries, rows, bytes, .. } = change;
    let mut entries = entries.peekable();
    if entries.peek().is_none() && effort == Effort::Least {
        // Opening the table makes it, if it is new.
        return MainTable::open(runs.transaction, runs.id, runs.state, runs.now_us).map(drop);
    }
    let first = entries.peek().and_then(|first| first.as_ref().ok());
    let as_run = match effort {
        Effort::Least => {
            runs.state.has_runs() || (rows >= MIN_RUN_ROWS && runs.state.bytes > bytes)
        }
        Effort::Steady if runs::outweigh(runs.state, rows) => true,
        Effort::Steady => {
            rows >= MIN_RUN_ROWS
                && runs::pays(runs.state, rows, bytes, lap)
                && !appends(&runs, first)?
        }
        Effort::Full => runs.state.has_runs(),
    };
    if as_run {
        runs.add(entries, rows)?;
        return match effort {
            Effort::Least => runs.merge_excess(),
            Effort::Steady => runs.merge_share(lap),
            Effort::Full => runs.merge_all(),
        };
    }
    runs.merge_all()?;
    let mut main = MainTable::open(runs.transaction, runs.id, runs.state, runs.now_us)?;
    main.apply(entries)?;
    main.finish()
}

/// Whether the new rows all come after the table's last.
fn appends(runs: &Runs<'_>, first: Option<&Entry>) -> Raw<bool> {
    let main = runs.transaction.open_table(rows::table(&rows::main_name(runs.id)))?;
    let last = main.last()?;
    Ok(first.zip(last).is_none_or(|(first, (last, _))| first.key() > last.value()))
}
