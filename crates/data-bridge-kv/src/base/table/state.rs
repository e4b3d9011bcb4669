//! What the base knows about each of its tables, and how that is stored.
//!
//! In the table `meta`, the empty key holds the log position. A table's id (big-endian) holds its
//! rows, bytes and first expiry, then each run's number and rows, all `u64`s.

use super::bloom::BloomFilter;
use super::rows;
use crate::base::error::{Raw, malformed};
use crate::model::{Expiry, Key, Seq, TableId};
use redb::{ReadTransaction, ReadableTable, TableError, WriteTransaction};
use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) const META: &str = "meta";
pub(crate) const POSITION_KEY: &[u8] = b"";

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
    pub first_expiry: Expiry,
    /// Oldest first.
    pub runs: Vec<Run>,
    /// How far the runs have been merged. It is not stored, as merging again is harmless.
    pub merged: MergeCursor,
}

impl Default for TableState {
    fn default() -> TableState {
        let (runs, merged) = (Vec::new(), MergeCursor::default());
        TableState { rows: 0, bytes: 0, first_expiry: Expiry::NEVER, runs, merged }
    }
}

impl TableState {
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
        [self.rows, self.bytes, self.first_expiry.0]
            .into_iter()
            .chain(self.runs.iter().flat_map(|run| [run.number, run.rows]))
            .flat_map(u64::to_le_bytes)
            .collect()
    }

    pub fn decode(stored: &[u8]) -> Option<TableState> {
        let (numbers, []) = stored.as_chunks() else { return None };
        let numbers: Vec<u64> = numbers.iter().copied().map(u64::from_le_bytes).collect();
        let (&[rows, bytes, first_expiry], runs) = numbers.split_first_chunk()?;
        let (runs, []) = runs.as_chunks() else { return None };
        let merged = MergeCursor::default();
        let run = |&[number, rows]: &[u64; 2]| Run {
            number,
            rows,
            filter: None,
            end: merged.a_pass_later(),
        };
        let runs = runs.iter().map(run).collect();
        Some(TableState { rows, bytes, first_expiry: Expiry(first_expiry), runs, merged })
    }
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
