//! The names of redb's tables, and the bytes of their rows.
//!
//! A row's value is the user's value and a zero byte or, if it expires, the value, the expiry
//! (`u64`) and a one.

use crate::base::error::{At, Raw, malformed};
use crate::model::{Direction, Entry, Expiry, Merge, Row, Source, TableId, limits};
use redb::{ReadableTable, TableDefinition};
use std::ops::Bound;
use std::path::Path;

type Ends<'a> = (Bound<&'a [u8]>, Bound<&'a [u8]>);
pub(crate) type Bytes = &'static [u8];
pub(crate) type Reader = redb::ReadOnlyTable<Bytes, Bytes>;
pub(crate) type Writer<'txn> = redb::Table<'txn, Bytes, Bytes>;

pub(crate) fn table(name: &str) -> TableDefinition<'_, Bytes, Bytes> {
    TableDefinition::new(name)
}

/// The tree that holds a family's rows.
pub(crate) fn main_name(id: TableId) -> String {
    format!("t{}", id.0)
}

/// The tree whose keys are the expiry (big-endian) and key of each main row that expires.
pub(crate) fn expiry_name(id: TableId) -> String {
    format!("x{}", id.0)
}

/// The tree that holds one checkpoint's rows, deletions too, until they are merged.
pub(crate) fn run_name(id: TableId, number: u64) -> String {
    format!("r{}.{number}", id.0)
}

pub(crate) fn encode<'a>(row: Row<'_>, out: &'a mut Vec<u8>) -> &'a [u8] {
    out.clear();
    out.reserve(row.value.len() + 9);
    out.extend_from_slice(row.value);
    if row.expiry != Expiry::NEVER {
        out.extend_from_slice(&row.expiry.0.to_le_bytes());
    }
    out.push(u8::from(row.expiry != Expiry::NEVER));
    out
}

pub(crate) fn decode<'a>(key: &'a [u8], stored: &'a [u8]) -> Raw<Row<'a>> {
    let row = match stored.split_last() {
        Some((0, value)) => Some(Row::lasting(key, value)),
        Some((1, rest)) => rest.split_last_chunk().map(|(value, expiry)| Row {
            key,
            value,
            expiry: Expiry(u64::from_le_bytes(*expiry)),
        }),
        _ => None,
    };
    row.filter(|_| key.len() <= limits::MAX_KEY_BYTES).ok_or_else(|| malformed("a row"))
}

pub(crate) fn entry(key: &[u8], stored: &[u8]) -> Raw<Entry> {
    decode(key, stored).map(Entry::new)
}

/// The entries of a table within a commit, in key order.
pub(crate) fn source<'a>(
    table: &'a Writer<'_>,
    bounds: Ends<'_>,
    path: &'a Path,
) -> Raw<Source<'a>> {
    Ok(Box::new(table.range(bounds)?.map(move |row| {
        let (key, stored) = row.at(path)?;
        entry(key.value(), stored.value()).at(path)
    })))
}

/// The newest entry of each key within `bounds`, from `runs` that are newest first.
pub(crate) fn merged<'a>(
    runs: &'a [Writer<'_>],
    bounds: Ends<'_>,
    path: &'a Path,
) -> Raw<Merge<'a>> {
    let sources = runs.iter().map(|run| source(run, bounds, path));
    Ok(Merge::new(sources.collect::<Raw<_>>()?, Direction::Ascending))
}

pub(crate) fn expiry_key(expiry: Expiry, key: &[u8]) -> Vec<u8> {
    [&expiry.0.to_be_bytes(), key].concat()
}

pub(crate) fn split_expiry_key(stored: &[u8]) -> Raw<(Expiry, &[u8])> {
    let (expiry, key) = stored.split_first_chunk().ok_or_else(|| malformed("an expiry row"))?;
    Ok((Expiry(u64::from_be_bytes(*expiry)), key))
}
