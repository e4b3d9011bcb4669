//! Index entries: the rows that an index holds for a document.
//!
//! An entry's key is `i`, the index's id (`u32`, big-endian), the value's [`Key`] and the document's
//! id; its row is a byte of flags and the id's length (`u16`, little-endian). A *claim* is the entry
//! of a unique value. Its id is in the row instead, so two documents with one value meet at one key.
//! An entry has its document's expiry, so the two vanish together.
//!
//! In a compound index the value is the keys of its fields, end to end. A document that has several
//! entries gets one more, with a zero in place of the value, so that a query can set those aside.

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_128;

use super::schema::Index;
use crate::document::json::order::{Key, is_vacant, key_len};
use crate::document::json::path::{self, Keys};
use crate::document::json::{Json, invalid};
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
/// The entry is its document's only one.
pub(crate) const ONLY: u8 = LEAST | GREATEST;
const CLAIM: u8 = 4;

/// The length of what all keys of one index start with.
pub(crate) const PREFIX_BYTES: usize = 5;
/// In place of a value, it lists a document that has several. No value's key starts with it.
pub(crate) const SEVERAL: u8 = 0;

/// Sorts after any id, none of which starts with this byte, and after any type's tag.
pub(crate) const AFTER: u8 = 0xFF;

pub(crate) struct Entry<'a> {
    pub(crate) key: Key,
    pub(crate) row: SmallVec<[u8; 24]>,
    /// One for each field.
    values: SmallVec<[Json<'a>; 2]>,
    pub(crate) is_long: bool,
    /// The document's path has a part that is both a position and a name.
    pub(crate) is_forked: bool,
}

pub(crate) type Entries<'a> = SmallVec<[Entry<'a>; 1]>;

impl Entry<'_> {
    pub(crate) fn is_claim(&self) -> bool {
        self.row[0] & CLAIM != 0
    }

    /// "the value 1" or "the values 1, 2", for a message.
    pub(crate) fn describe(&self) -> String {
        let values = Vec::from_iter(self.values.iter().map(Json::to_string));
        format!("the value{} {}", if values.len() > 1 { "s" } else { "" }, values.join(", "))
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

/// Whether no two documents may share `value`, which has a key for each field.
pub(crate) fn is_claimed(index: &Index, value: &[u8]) -> bool {
    index.unique && has_no_vacancy(value)
}

/// Whether none of the keys in `value` stands for null, a missing field or an empty array.
pub(crate) fn has_no_vacancy(mut value: &[u8]) -> bool {
    while !is_vacant(value) {
        value = &value[key_len(value).unwrap_or(value.len())..];
    }
    value.is_empty()
}

/// The value in a stored entry's key, and whether it is cut.
pub(crate) fn value_in<'a>(key: &'a [u8], flags: u8, id: &[u8]) -> (&'a [u8], bool) {
    let end = if flags & CLAIM == 0 { key.len() - id.len() } else { key.len() };
    let value = key.get(PREFIX_BYTES..end).unwrap_or_default();
    (&value[..value.len().min(MAX_VALUE_BYTES)], value.len() > MAX_VALUE_BYTES)
}

/// What `index` holds for a document, in key order.
pub(crate) fn entries<'a>(index: &Index, id: &[u8], document: Json<'a>) -> Result<Entries<'a>> {
    let fields: SmallVec<[Keys; 2]> =
        index.fields.iter().map(|it| path::keys(document, it, index.reading)).collect();
    let count = fields.iter().map(|keys| keys.values.len()).max().unwrap_or(0);
    check_size(index, id, &fields, count)?;
    let is_forked = fields.iter().any(|keys| keys.is_forked);
    let entry = |value: &[u8], flags: u8, values| {
        let (mut key, mut row) = (value_prefix(index.id, value), SmallVec::new());
        if is_claimed(index, value) {
            row.push(flags | CLAIM);
            row.extend_from_slice(id);
        } else {
            key.extend_from_slice(id);
            row.push(flags);
            row.extend_from_slice(&(id.len() as u16).to_le_bytes());
        }
        Entry { key, row, values, is_long: value.len() > MAX_VALUE_BYTES, is_forked }
    };
    let mut entries = Entries::with_capacity(count);
    for at in 0..count {
        let (mut value, mut values) = (Key::new(), SmallVec::new());
        for (key, json) in fields.iter().map(|keys| &keys.values[at.min(keys.values.len() - 1)]) {
            value.extend_from_slice(key);
            values.push(*json);
        }
        let flags = (u8::from(at == 0) * LEAST) | (u8::from(at + 1 == count) * GREATEST);
        entries.push(entry(&value, flags, values));
    }
    if count > 1 && index.lists_several {
        entries.push(entry(&[SEVERAL], 0, SmallVec::new()));
    }
    entries.sort_unstable_by(|a, b| a.key.cmp(&b.key));
    Ok(entries)
}

/// Refuses a document for which `count` entries would be too few or too large.
fn check_size(index: &Index, id: &[u8], fields: &[Keys], count: usize) -> Result<()> {
    const MAX_COPIED_BYTES: usize = 256 << 20;
    let mut arrays = index.fields.iter().zip(fields).filter(|(_, keys)| keys.has_array);
    if let Some(((first, _), (second, _))) = arrays.next().zip(arrays.next()) {
        let which =
            str::from_utf8(id).map_or("the document".to_owned(), |id| format!("document {id:?}"));
        return Err(invalid(format!(
            "{which} has arrays at both {first:?} and {second:?}, and the index on {:?} takes an array in only one of its fields",
            index.name()
        )));
    }
    let copied = fields.iter().filter(|keys| !keys.has_array).map(|keys| keys.values[0].0.len());
    if count.saturating_mul(id.len() + copied.sum::<usize>()) > MAX_COPIED_BYTES {
        let message =
            format!("the index on {:?} would take over 256 MiB for one document", index.name());
        return Err(Error::new(ErrorKind::TooLarge, message));
    }
    Ok(())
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
        "{:?} must be unique, and document {:?} already has {}{other}",
        index.name(),
        String::from_utf8_lossy(holder),
        claim.describe(),
    );
    Err(Error::new(ErrorKind::AlreadyExists, message))
}
