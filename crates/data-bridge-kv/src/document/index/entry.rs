//! Index entries: the rows that an index holds for a document.
//!
//! An entry's key is `i`, the index's id (`u32`, big-endian), the value's [`Key`] and the document's
//! id; its row is a byte of flags and the id's length (`u16`, little-endian). A *claim* is the entry
//! of a unique value. Its id is in the row instead, so two documents with one value meet at one key.
//! An entry has its document's expiry, so the two vanish together.

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_128;

use super::schema::Index;
use crate::document::json::Json;
use crate::document::json::order::{Key, is_vacant};
use crate::document::json::path::{self, Keys};
use crate::{Error, ErrorKind, Result};

/// The entries of all indexes lie from the first of these keys up to the second.
pub(crate) const ENTRIES: [&[u8]; 2] = [b"i", b"j"];

/// A longer value is cut to this length and followed by its hash. Such entries still find the
/// value, but are out of order among those that begin alike.
pub(crate) const MAX_VALUE_BYTES: usize = 512;

/// The entry holds its document's least value.
pub(crate) const LEAST: u8 = 1;
/// The entry holds its document's greatest value.
pub(crate) const GREATEST: u8 = 2;
const CLAIM: u8 = 4;

/// Sorts after any id, none of which starts with this byte, and after any type's tag.
pub(crate) const AFTER: u8 = 0xFF;

pub(crate) struct Entry<'a> {
    pub(crate) key: Key,
    pub(crate) row: SmallVec<[u8; 24]>,
    pub(crate) value: Json<'a>,
    pub(crate) is_long: bool,
    /// The document's path has a part that is both a position and a name.
    pub(crate) is_forked: bool,
}

pub(crate) type Entries<'a> = SmallVec<[Entry<'a>; 1]>;

impl Entry<'_> {
    pub(crate) fn is_claim(&self) -> bool {
        self.row[0] & CLAIM != 0
    }
}

/// `bytes` behind the prefix that all keys of the index share.
pub(crate) fn key_in(index_id: u32, bytes: &[u8]) -> Key {
    let mut key = Key::from_slice(ENTRIES[0]);
    key.extend_from_slice(&index_id.to_be_bytes());
    key.extend_from_slice(bytes);
    key
}

/// The keys between which all entries of an index lie.
pub(crate) fn bounds(index_id: u32) -> std::ops::Range<Key> {
    key_in(index_id, &[])..key_in(index_id, &[AFTER])
}

/// How the keys of all entries for `value` begin.
pub(crate) fn value_prefix(index_id: u32, value: &[u8]) -> Key {
    let mut key = key_in(index_id, &value[..value.len().min(MAX_VALUE_BYTES)]);
    if value.len() > MAX_VALUE_BYTES {
        key.extend_from_slice(&xxh3_128(value).to_be_bytes());
    }
    key
}

pub(crate) fn is_claimed(index: &Index, value: &[u8]) -> bool {
    index.unique && !is_vacant(value)
}

/// What `index` holds for a document, in key order.
pub(crate) fn entries<'a>(index: &Index, id: &[u8], document: Json<'a>) -> Result<Entries<'a>> {
    const MAX_ID_COPIES_BYTES: usize = 256 << 20;
    let Keys { values, is_forked } = path::keys(document, &index.field, index.reading);
    if values.len().saturating_mul(id.len()) > MAX_ID_COPIES_BYTES {
        let message =
            format!("the index on {:?} would take over 256 MiB for one document", index.field);
        return Err(Error::new(ErrorKind::TooLarge, message));
    }
    let entry = |(at, (value_key, value)): (usize, &(Key, Json<'a>))| {
        let flags = (u8::from(at == 0) * LEAST) | (u8::from(at + 1 == values.len()) * GREATEST);
        let (mut key, mut row) = (value_prefix(index.id, value_key), SmallVec::new());
        if is_claimed(index, value_key) {
            row.push(flags | CLAIM);
            row.extend_from_slice(id);
        } else {
            key.extend_from_slice(id);
            row.push(flags);
            row.extend_from_slice(&(id.len() as u16).to_le_bytes());
        }
        Entry { key, row, value: *value, is_long: value_key.len() > MAX_VALUE_BYTES, is_forked }
    };
    let mut entries: Entries = values.iter().enumerate().map(entry).collect();
    entries.sort_unstable_by(|a, b| a.key.cmp(&b.key));
    Ok(entries)
}

/// A stored entry's flags, and the id of its document.
pub(crate) fn decode<'a>(key: &'a [u8], row: &'a [u8]) -> Result<(u8, &'a [u8])> {
    let decoded = match *row {
        [flags, ref id @ ..] if flags & CLAIM != 0 => Some((flags, id)),
        [flags, low, high] => {
            let start = key.len().checked_sub(usize::from(u16::from_le_bytes([low, high])));
            start.map(|start| (flags, &key[start..]))
        }
        _ => None,
    };
    decoded.ok_or_else(|| Error::new(ErrorKind::Corrupt, "an index is damaged; repair the store"))
}

/// Fails if `held`, the row stored at a claim's key, belongs to a document other than `id`.
pub(crate) fn check_claim(
    index: &Index,
    claim: &Entry,
    id: &[u8],
    held: Option<&[u8]>,
) -> Result<()> {
    let Some(held) = held else { return Ok(()) };
    let (_, holder) = decode(&claim.key, held)?;
    if holder == id {
        return Ok(());
    }
    let other = str::from_utf8(id).map(|id| format!(", so {id:?} cannot")).unwrap_or_default();
    let message = format!(
        "{:?} must be unique, and document {:?} already has the value {}{other}",
        index.field,
        String::from_utf8_lossy(holder),
        claim.value,
    );
    Err(Error::new(ErrorKind::AlreadyExists, message))
}
