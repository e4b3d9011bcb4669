//! One atomic commit of the base: rows, dropped tables, merging, expiry and the log position.

use super::error::Raw;
use super::table::rows;
use super::table::runs::{self, TableEdit};
use super::table::state::{self, Tables};
use crate::model::{Entry, Pointer, Seq, Span, TableId};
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

/// What one commit does to one table.
#[derive(Debug)]
pub(crate) struct Change {
    pub table: TableId,
    /// The ranges whose rows are removed first.
    pub spans: Vec<Span>,
    /// In key order. An entry that is not live removes its key.
    pub entries: Vec<Entry>,
}

impl Change {
    pub fn of(table: TableId, entries: Vec<Entry>) -> Change {
        Change { table, spans: Vec::new(), entries }
    }

    /// What its entries take in the tree, and in value files.
    pub fn bytes(&self) -> (u64, u64) {
        let pointers = self.entries.iter().filter_map(|entry| Pointer::of(entry.row()));
        let in_tree = self.entries.iter().map(|entry| entry.bytes.len() as u64);
        (in_tree.sum(), pointers.map(|pointer| pointer.disk_bytes()).sum())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Commit<'a> {
    pub position: Seq,
    pub changes: &'a [Change],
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
        for change in changes.iter().filter(|change| !dropped.contains(&change.table)) {
            let id = change.table;
            let state = Arc::make_mut(tables.entry(id).or_default());
            sweep_quota += change.entries.len();
            let mut table = TableEdit { transaction, path, id, state, now_us };
            change.spans.iter().try_for_each(|span| table.remove_span(&span.bounds()))?;
            write_change(table, change, effort, pass_checkpoints)?;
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
    change: &Change,
    effort: Effort,
    wanted_pass: u64,
) -> Raw<()> {
    let (entries, (bytes, file_bytes)) = (&change.entries, change.bytes());
    let (rows, pass) =
        (entries.len() as u64, runs::pass_for(table.state, (bytes, file_bytes), wanted_pass));
    if entries.is_empty() && effort == Effort::Least {
        // Opening the table makes it, if it is new.
        return table.update_main(|_| Ok(()));
    }
    let as_run = match effort {
        Effort::Least => {
            table.state.has_runs() || (rows >= MIN_RUN_ROWS && table.state.tree_bytes() > bytes)
        }
        Effort::Steady if runs::outweigh(table.state, rows) => true,
        Effort::Steady => {
            rows >= MIN_RUN_ROWS
                && runs::pays(table.state, rows, bytes, pass)
                && !appends(&table, entries.first())?
        }
        Effort::Full => table.state.has_runs(),
    };
    if as_run {
        table.add(entries)?;
        return match effort {
            Effort::Least => table.merge_excess(),
            Effort::Steady => table.merge_share(pass),
            Effort::Full => table.merge_all(),
        };
    }
    table.merge_all()?;
    table.update_main(|main| main.apply(Entry::prefetching(entries).cloned().map(Ok)))
}

/// Whether the new rows all come after the table's last.
fn appends(table: &TableEdit<'_>, first: Option<&Entry>) -> Raw<bool> {
    let main = table.transaction.open_table(rows::table(&rows::main_name(table.id)))?;
    let last = main.last()?;
    Ok(first.zip(last).is_none_or(|(first, (last, _))| first.key() > last.value()))
}
