//! What the base knows about each of its tables, and how that is stored.
//!
//! In the table `meta`, the empty key holds the log position. A table's id (big-endian) holds its
//! state. That has a first form, which format 1 knows, and a second for a table with pointers.

use super::bloom::BloomFilter;
use super::rows;
use super::usage::Usage;
use crate::base::error::{Raw, malformed};
use crate::model::{Expiry, Key, POINTER_BYTES, Pointer, Row, Seq, TableId};
use redb::{ReadTransaction, ReadableTable, TableError, WriteTransaction};
use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) const META: &str = "meta";
pub(crate) const POSITION_KEY: &[u8] = b"";

/// Starts the second form of a state, where the first has its number of rows.
const SECOND_FORM: [u8; 8] = [0xFF; 8];

pub(crate) type Tables = BTreeMap<TableId, Arc<TableState>>;

/// How far the merge has come: its passes over the key space so far, and the next key to merge.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct MergeCursor {
    pub pass: u64,
    pub key: Key,
}

impl MergeCursor {
    pub fn a_pass_later(&self) -> MergeCursor {
        MergeCursor { pass: self.pass + 1, key: self.key.clone() }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub number: u64,
    pub rows: u64,
    pub usage: Usage,
    /// Filters are not stored, so a run that is found at opening has none.
    pub filter: Option<Arc<BloomFilter>>,
    /// Where the cursor will be when all of the run is merged.
    pub end: MergeCursor,
}

#[derive(Clone, Debug)]
pub(crate) struct TableState {
    /// The rows of the main tree, without the runs.
    pub rows: u64,
    /// The size of their keys and values.
    pub bytes: u64,
    /// How much less than that the tree holds, thanks to pointers.
    pub saved_bytes: u64,
    pub usage: Usage,
    pub first_expiry: Expiry,
    /// Oldest first.
    pub runs: Vec<Run>,
    /// How far the runs have been merged. It is not stored, as merging again is harmless.
    pub merged: MergeCursor,
}

impl Default for TableState {
    fn default() -> TableState {
        let (runs, merged) = (Vec::new(), MergeCursor::default());
        let (usage, first_expiry) = (Usage::default(), Expiry::NEVER);
        TableState { rows: 0, bytes: 0, saved_bytes: 0, usage, first_expiry, runs, merged }
    }
}

impl TableState {
    pub fn tree_bytes(&self) -> u64 {
        self.bytes.saturating_sub(self.saved_bytes)
    }

    /// Counts a row of the main tree.
    #[inline]
    pub fn add(&mut self, row: Row<'_>) {
        let saved_bytes = saved_bytes(row);
        self.rows += 1;
        self.bytes += row.bytes() as u64 + saved_bytes;
        self.saved_bytes += saved_bytes;
        self.usage.add(row);
    }

    #[inline]
    pub fn remove(&mut self, row: Row<'_>) {
        let saved_bytes = saved_bytes(row);
        self.rows = self.rows.saturating_sub(1);
        self.bytes = self.bytes.saturating_sub(row.bytes() as u64 + saved_bytes);
        self.saved_bytes = self.saved_bytes.saturating_sub(saved_bytes);
        self.usage.remove(row);
    }

    pub fn has_pointers(&self) -> bool {
        !self.usage.0.is_empty() || self.runs.iter().any(|run| !run.usage.0.is_empty())
    }

    pub fn has_runs(&self) -> bool {
        !self.runs.is_empty()
    }

    pub fn run_rows(&self) -> u64 {
        self.runs.iter().fold(0, |rows, run| rows.saturating_add(run.rows))
    }

    /// Deletes every tree of the table `id`, whose state this is.
    pub fn delete_trees(&self, transaction: &WriteTransaction, id: TableId) -> Raw<()> {
        let runs = self.runs.iter().map(|run| rows::run_name(id, run.number));
        let mut names = runs.chain([rows::main_name(id), rows::expiry_name(id)]);
        Ok(names.try_for_each(|name| transaction.delete_table(rows::table(&name)).map(drop))?)
    }

    pub fn encode(&self) -> Vec<u8> {
        let runs = self.runs.iter().flat_map(|run| [run.number, run.rows]);
        let first_form = [self.rows, self.bytes, self.first_expiry.0].into_iter().chain(runs);
        if !self.has_pointers() {
            return first_form.flat_map(u64::to_le_bytes).collect();
        }
        let usages = self.runs.iter().map(|run| &run.usage).chain([&self.usage]);
        let numbers = [self.saved_bytes, self.runs.len() as u64].into_iter().chain(first_form);
        let mut stored = SECOND_FORM.to_vec();
        for number in numbers.chain(usages.flat_map(Usage::numbers)) {
            // A write to a `Vec` cannot fail.
            let _ = leb128::write::unsigned(&mut stored, number);
        }
        stored
    }

    pub fn decode(stored: &[u8]) -> Option<TableState> {
        let (is_second, mut rest) =
            stored.strip_prefix(&SECOND_FORM).map_or((false, stored), |it| (true, it));
        let mut next = || match is_second {
            true => leb128::read::unsigned(&mut rest).ok(),
            false => Some(u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?)),
        };
        let (saved_bytes, runs) = match is_second {
            true => (next()?, next()?),
            false => (0, stored.len().saturating_sub(24) as u64 / 16),
        };
        let (rows, bytes, first_expiry) = (next()?, next()?, Expiry(next()?));
        let mut state =
            TableState { rows, bytes, saved_bytes, first_expiry, ..TableState::default() };
        for _ in 0..runs {
            let (number, rows, end) = (next()?, next()?, state.merged.a_pass_later());
            state.runs.push(Run { number, rows, usage: Usage::default(), filter: None, end });
        }
        let usages = state.runs.iter_mut().map(|run| &mut run.usage).chain([&mut state.usage]);
        for usage in usages.filter(|_| is_second) {
            *usage = Usage::read(&mut next)?;
        }
        (state.encode() == stored).then_some(state)
    }
}

#[inline]
fn saved_bytes(row: Row<'_>) -> u64 {
    Pointer::of(row).map_or(0, |it| u64::from(it.value_bytes).saturating_sub(POINTER_BYTES as u64))
}

/// Reads one row of `meta` into `position` or `tables`. `None` if it is malformed.
pub(crate) fn read_row(
    key: &[u8],
    value: &[u8],
    position: &mut Option<Seq>,
    tables: &mut Tables,
) -> Option<()> {
    if key == POSITION_KEY {
        *position = Some(Seq(u64::from_le_bytes(value.try_into().ok()?)));
    } else {
        let id = TableId(u64::from_be_bytes(key.try_into().ok()?));
        tables.insert(id, Arc::new(TableState::decode(value)?));
    }
    Some(())
}

pub(crate) fn load(transaction: &ReadTransaction) -> Raw<(Seq, Tables)> {
    let (mut position, mut tables) = (None, Tables::new());
    let meta = match transaction.open_table(rows::table(META)) {
        Err(TableError::TableDoesNotExist(_)) => return Ok((Seq(0), tables)),
        meta => meta?,
    };
    for row in meta.iter()? {
        let (key, value) = row?;
        read_row(key.value(), value.value(), &mut position, &mut tables)
            .ok_or_else(|| malformed("the list of tables"))?;
    }
    Ok((position.unwrap_or_default(), tables))
}

/// Writes these states, where `None` stands for a dropped table, and the position if it has moved.
pub(crate) fn store<'a>(
    transaction: &WriteTransaction,
    states: impl IntoIterator<Item = (TableId, Option<&'a TableState>)>,
    position: Option<Seq>,
) -> Raw<()> {
    let mut meta = transaction.open_table(rows::table(META))?;
    for (id, state) in states {
        match state {
            Some(state) => meta.insert(&id.0.to_be_bytes()[..], &*state.encode())?,
            None => meta.remove(&id.0.to_be_bytes()[..])?,
        };
    }
    if let Some(position) = position {
        meta.insert(POSITION_KEY, &position.0.to_le_bytes()[..])?;
    }
    Ok(())
}
