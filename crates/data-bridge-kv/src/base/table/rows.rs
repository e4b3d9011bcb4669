//! The names of redb's tables, and the bytes of their rows.
//!
//! A row is stored as its value or a pointer to that, then its expiry (`u64`) if it has one, and
//! then a byte of flags.

use crate::base::error::{At, Raw, malformed};
use crate::model::{Entry, Expiry, Merge, POINTER_BYTES, Pointer, Row, Source, TableId, limits};
use redb::{ReadableTable, TableDefinition};
use std::ops::Bound;
use std::path::Path;

const EXPIRES: u8 = 1;
const IS_POINTER: u8 = 2;

type Ends<'a> = (Bound<&'a [u8]>, Bound<&'a [u8]>);
pub(crate) type Bytes = &'static [u8];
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
    out.push(
        u8::from(row.expiry != Expiry::NEVER) * EXPIRES + u8::from(row.is_pointer) * IS_POINTER,
    );
    out
}

#[inline]
pub(crate) fn decode<'a>(key: &'a [u8], stored: &'a [u8]) -> Option<Row<'a>> {
    let (&flags, rest) = stored.split_last()?;
    let (value, expiry) = match flags & !IS_POINTER {
        0 => (rest, Expiry::NEVER),
        EXPIRES => {
            rest.split_last_chunk().map(|(value, at)| (value, Expiry(u64::from_le_bytes(*at))))?
        }
        _ => return None,
    };
    let is_pointer = flags & IS_POINTER != 0;
    let is_sound =
        key.len() <= limits::MAX_KEY_BYTES && (!is_pointer || Pointer::decode(value).is_some());
    is_sound.then_some(Row { key, value, expiry, is_pointer })
}

#[inline]
pub(crate) fn is_pointer(stored: &[u8]) -> bool {
    stored.last().is_some_and(|flags| flags & IS_POINTER != 0)
}

/// The pointer in a stored row that has one.
#[inline]
pub(crate) fn pointer(stored: &[u8]) -> Option<Pointer> {
    Pointer::decode(stored.get(..POINTER_BYTES).filter(|_| is_pointer(stored))?)
}

#[inline]
pub(crate) fn row<'a>(key: &'a [u8], stored: &'a [u8]) -> Raw<Row<'a>> {
    decode(key, stored).ok_or_else(|| malformed("a row"))
}

pub(crate) fn entry(key: &[u8], stored: &[u8]) -> Raw<Entry> {
    row(key, stored).map(Entry::new)
}

/// Removes the rows of a span from a tree, and shows each to `removed`.
pub(crate) fn remove_span(
    tree: &mut Writer<'_>,
    bounds: Ends<'_>,
    mut removed: impl FnMut(Row<'_>) -> Raw<()>,
) -> Raw<()> {
    let mut outcome = Ok(());
    tree.retain_in(bounds, |key, stored| {
        if outcome.is_ok() {
            outcome = row(key, stored).and_then(&mut removed);
        }
        false
    })?;
    outcome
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
    Ok(Merge::new(sources.collect::<Raw<_>>()?))
}

pub(crate) fn expiry_key(expiry: Expiry, key: &[u8]) -> Vec<u8> {
    [&expiry.0.to_be_bytes(), key].concat()
}

pub(crate) fn split_expiry_key(stored: &[u8]) -> Raw<(Expiry, &[u8])> {
    let (expiry, key) = stored.split_first_chunk().ok_or_else(|| malformed("an expiry row"))?;
    Ok((Expiry(u64::from_be_bytes(*expiry)), key))
}
