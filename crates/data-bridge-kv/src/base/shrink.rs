//! Steps that give space back, in commits that need little of it.
//!
//! None of these commits moves the base's position. They move rows or values, or remove what the log
//! has durably removed already, so replay from that position ends in the same state.

use super::error::{Raw, raw};
use super::table::runs::TableEdit;
use super::table::{rows, state};
use crate::model::{Entry, Key, Result, Row, Span};
use std::ops::Bound;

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
    /// Removes these keys, which are in order.
    Delete(&'a [Key]),
    /// Removes the first rows of a range, at most this many.
    DeleteSpan(&'a Span, usize),
    /// Writes these rows, whose values have moved, into the main table.
    Repoint(&'a [Entry]),
    /// Removes at most this many of the rows that have expired.
    Sweep(usize),
    /// Moves the first rows of its runs into the main table, and so frees what they supersede.
    Drain(Quota),
    /// Writes its rows from this key on into full pages, and moves the key past them.
    Repack(&'a mut Key, Quota),
}

impl Step<'_> {
    /// Returns `false` if it has changed nothing.
    pub(super) fn take(self, mut table: TableEdit<'_>) -> Raw<bool> {
        let before = table.state.encode();
        match self {
            Step::Drop => {
                table.state.delete_trees(table.transaction, table.id)?;
                return state::store(table.transaction, [(table.id, None)], None).map(|()| true);
            }
            Step::Repack(from, quota) => return repack(&table, from, quota),
            Step::Delete(keys) => {
                let deletions = keys.iter().map(|key| Entry::new(Row::deleted(key)));
                supersede(&mut table, deletions.collect(), 0)?;
            }
            Step::DeleteSpan(span, rows) => {
                let (bounds, mut trees) = (span.bounds(), table.open_runs()?);
                trees.push(table.transaction.open_table(rows::table(&rows::main_name(table.id)))?);
                let keys = rows::merged(&trees, bounds.as_slices(), table.path)?.take(rows);
                let deletions = keys.map(|entry| Ok(Entry::new(Row::deleted(entry?.key()))));
                let deletions = deletions.collect::<Result<_>>().map_err(raw)?;
                drop(trees);
                supersede(&mut table, deletions, 0)?;
            }
            Step::Repoint(entries) => {
                table.update_main(|main| main.apply(entries.iter().cloned().map(Ok)))?
            }
            Step::Sweep(rows) => supersede(&mut table, Vec::new(), rows)?,
            Step::Drain(quota) => {
                let all = (Bound::Unbounded, Bound::Unbounded);
                let first = within(quota, rows::merged(&table.open_runs()?, all, table.path)?)?;
                supersede(&mut table, first, 0)?;
            }
        }
        state::store(table.transaction, [(table.id, Some(&*table.state))], None)?;
        Ok(table.state.encode() != before)
    }
}

/// Makes `entries` the only versions of their keys, and removes up to `sweep_rows` expired rows.
fn supersede(table: &mut TableEdit<'_>, entries: Vec<Entry>, mut sweep_rows: usize) -> Raw<()> {
    table.edit_runs(|tree, usage| {
        for entry in &entries {
            if let Some(stored) = tree.remove(entry.key())? {
                usage.remove(rows::row(entry.key(), stored.value())?);
            }
        }
        Ok(())
    })?;
    table.update_main(|main| {
        main.apply(entries.into_iter().map(Ok))?;
        main.sweep(&mut sweep_rows)
    })
}

fn repack(table: &TableEdit<'_>, from: &mut Key, quota: Quota) -> Raw<bool> {
    let mut main = table.transaction.open_table(rows::table(&rows::main_name(table.id)))?;
    let rest = rows::source(&main, (Bound::Included(from), Bound::Unbounded), table.path)?;
    let entries = within(quota, rest)?;
    let (Some(first), Some(last)) = (entries.first(), entries.last()) else { return Ok(false) };
    main.retain_in(first.key()..=last.key(), |_, _| false)?;
    let (mut cursor, mut buffer) =
        (main.upper_bound_mut(Bound::Excluded(first.key()))?, Vec::new());
    for entry in &entries {
        cursor.insert_before(entry.key(), rows::encode(entry.row(), &mut buffer))?;
    }
    cursor.close()?;
    *from = last.key().iter().copied().chain([0]).collect();
    Ok(true)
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
