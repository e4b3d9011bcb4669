//! One atomic commit of the base: rows, dropped tables, merging, expiry and the log position.

use super::error::Raw;
use super::table::rows;
use super::table::runs::{self, TableEdit};
use super::table::state::{self, Tables};
use crate::model::{Entry, Seq, Source, TableId};
use redb::{ReadableTable, WriteTransaction};
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

/// Fewer rows than this are cheap to write in place, however scattered.
const MIN_RUN_ROWS: u64 = 256;
/// The most expired rows that one commit removes, beyond the number of rows that it writes.
const SWEEP_ROWS: usize = 100_000;

/// How much work a commit may put off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effort {
    /// It puts off all that it can, so that recovery's time depends on the log and not on the base.
    Least,
    /// It puts off as much as keeps the cost of each commit level.
    Steady,
    /// It puts off nothing, and so leaves no runs.
    Full,
}

/// The new rows of one table.
pub(crate) struct Change<'a> {
    pub table: TableId,
    /// They come in key order. An entry that is not live removes its key.
    pub entries: Source<'a>,
    pub rows: u64,
    /// An estimate of the size of their keys and values.
    pub bytes: u64,
}

pub(crate) struct Commit<'a> {
    pub position: Seq,
    pub changes: Vec<Change<'a>>,
    pub dropped: &'a [TableId],
    pub now_us: u64,
    pub effort: Effort,
}

impl Commit<'_> {
    /// Writes everything into `transaction`, and returns what the tables' states then are.
    pub(super) fn write(
        self,
        transaction: &WriteTransaction,
        path: &Path,
        before: &Tables,
        pass_checkpoints: u64,
    ) -> Raw<Tables> {
        let Commit { position, changes, dropped, now_us, effort } = self;
        let (mut tables, mut touched) = (before.clone(), BTreeSet::new());
        let dropped: BTreeSet<TableId> = dropped.iter().copied().collect();
        for id in &dropped {
            if let Some(state) = tables.remove(id) {
                state.delete_trees(transaction, *id)?;
                touched.insert(*id);
            }
        }
        let mut sweep_quota = SWEEP_ROWS;
        for change in changes.into_iter().filter(|change| !dropped.contains(&change.table)) {
            let id = change.table;
            let state = Arc::make_mut(tables.entry(id).or_default());
            sweep_quota += change.rows as usize;
            let pass = runs::pass_for(state, change.bytes, pass_checkpoints);
            write_change(TableEdit { transaction, path, id, state, now_us }, change, effort, pass)?;
            touched.insert(id);
        }
        let has_expired = |state: &state::TableState| !state.first_expiry.is_live(|| now_us);
        for (&id, state) in tables.iter_mut().filter(|_| effort != Effort::Least) {
            let has_idle_runs = state.has_runs() && !touched.contains(&id);
            if !has_idle_runs && !has_expired(state) {
                continue;
            }
            let mut table =
                TableEdit { transaction, path, id, state: Arc::make_mut(state), now_us };
            match effort {
                _ if !has_idle_runs => {}
                Effort::Full => table.merge_all()?,
                _ => table.merge_step()?,
            }
            if has_expired(table.state) {
                table.update_main(|main| main.sweep(&mut sweep_quota))?;
            }
            touched.insert(id);
        }
        let states = touched.into_iter().map(|id| (id, tables.get(&id).map(Arc::as_ref)));
        state::store(transaction, states, Some(position))?;
        Ok(tables)
    }
}

fn write_change(
    mut table: TableEdit<'_>,
    change: Change<'_>,
    effort: Effort,
    pass: u64,
) -> Raw<()> {
    let Change { entries, rows, bytes, .. } = change;
    let mut entries = entries.peekable();
    if entries.peek().is_none() && effort == Effort::Least {
        // Opening the table makes it, if it is new.
        return table.update_main(|_| Ok(()));
    }
    let first = entries.peek().and_then(|first| first.as_ref().ok());
    let as_run = match effort {
        Effort::Least => {
            table.state.has_runs() || (rows >= MIN_RUN_ROWS && table.state.bytes > bytes)
        }
        Effort::Steady if runs::outweigh(table.state, rows) => true,
        Effort::Steady => {
            rows >= MIN_RUN_ROWS
                && runs::pays(table.state, rows, bytes, pass)
                && !appends(&table, first)?
        }
        Effort::Full => table.state.has_runs(),
    };
    if as_run {
        table.add(entries, rows)?;
        return match effort {
            Effort::Least => table.merge_excess(),
            Effort::Steady => table.merge_share(pass),
            Effort::Full => table.merge_all(),
        };
    }
    table.merge_all()?;
    table.update_main(|main| main.apply(entries))
}

/// Whether the new rows all come after the table's last.
fn appends(table: &TableEdit<'_>, first: Option<&Entry>) -> Raw<bool> {
    let main = table.transaction.open_table(rows::table(&rows::main_name(table.id)))?;
    let last = main.last()?;
    Ok(first.zip(last).is_none_or(|(first, (last, _))| first.key() > last.value()))
}
