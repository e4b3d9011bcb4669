//! What the base knows about each of its tables, and how that is stored.
//!
//! In the table `meta`, the empty key holds the log position. A table's id (big-endian) holds its
//! rows, bytes and first expiry, then each run's number and rows, all `u64`s.

use super::rows;
use super::runs::{Mark, Run};
use crate::base::{Raw, malformed};
use crate::model::{Expiry, Seq, TableId};
use redb::{ReadTransaction, ReadableTable, TableError};
use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) const META: &str = "meta";
pub(crate) const POSITION_KEY: &[u8] = b"";

pub(crate) type Tables = BTreeMap<TableId, Arc<TableState>>;

#[derive(Clone, Debug)]
pub(crate) struct TableState {
    /// Of the main table, as are `bytes`: keys and values.
    pub rows: u64,
    pub bytes: u64,
    pub first_expiry: Expiry,
    /// Oldest first.
    pub(crate) runs: Vec<Run>,
    /// How far the runs have been merged. It is not stored, as merging again is harmless.
    pub(crate) merged: Mark,
}

impl Default for TableState {
    fn default() -> TableState {
        let (runs, merged) = (Vec::new(), Mark::default());
        TableState { rows: 0, bytes: 0, first_expiry: Expiry::NEVER, runs, merged }
    }
}

impl TableState {
    pub fn has_runs(&self) -> bool {
        !self.runs.is_empty()
    }

    pub(crate) fn run_rows(&self) -> u64 {
        self.runs.iter().fold(0, |rows, run| rows.saturating_add(run.rows))
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        [self.rows, self.bytes, self.first_expiry.0]
            .into_iter()
            .chain(self.runs.iter().flat_map(|run| [run.number, run.rows]))
            .flat_map(u64::to_le_bytes)
            .collect()
    }

    pub(crate) fn decode(stored: &[u8]) -> Option<TableState> {
        let (numbers, []) = stored.as_chunks() else { return None };
        let numbers: Vec<u64> = numbers.iter().copied().map(u64::from_le_bytes).collect();
        let (&[rows, bytes, first_expiry], runs) = numbers.split_first_chunk()?;
        let (runs, []) = runs.as_chunks() else { return None };
        let merged = Mark::default();
        let run =
            |&[number, rows]: &[u64; 2]| Run { number, rows, filter: None, end: merged.lap_on() };
        let runs = runs.iter().map(run).collect();
        Some(TableState { rows, bytes, first_expiry: Expiry(first_expiry), runs, merged })
    }
}

pub(crate) fn load(transaction: &ReadTransaction) -> Raw<(Seq, Tables)> {
    let (mut position, mut tables) = (Seq(0), Tables::new());
    let meta = match transaction.open_table(rows::table(META)) {
        Err(TableError::TableDoesNotExist(_)) => return Ok((position, tables)),
        meta => meta?,
    };
    for row in meta.iter()? {
        let (key, value) = row?;
        let bad = || malformed("the list of tables");
        if key.value() == POSITION_KEY {
            position = Seq(u64::from_le_bytes(value.value().try_into().map_err(|_| bad())?));
        } else {
            let id = TableId(u64::from_be_bytes(key.value().try_into().map_err(|_| bad())?));
            tables.insert(id, Arc::new(TableState::decode(value.value()).ok_or_else(bad)?));
        }
    }
    Ok((position, tables))
}
