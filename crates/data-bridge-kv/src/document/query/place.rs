//! A document's place in the order of a query, and the cursor that names one.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::document::json::order::{Key, key_len, push_string};
use crate::document::json::path::{self, Keys, Reading};
use crate::document::json::{Json, invalid};
use crate::document::record;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(super) struct Sort {
    pub(super) field: String,
    pub(super) descending: bool,
}

/// The key of each sorted value and then the id, as bytes that ascend in the query's order. The
/// bits of what descends are flipped, and ids run in the direction of the last field.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub(super) bytes: Key,
    id_at: usize,
}

/// Turns the order of keys round, or back again.
pub(super) fn flip_if(descending: bool, bytes: &mut [u8]) {
    if descending {
        bytes.iter_mut().for_each(|byte| *byte = !*byte);
    }
}

fn ids_descend(sorts: &[Sort]) -> bool {
    sorts.last().is_some_and(|sort| sort.descending)
}

impl Place {
    pub(super) fn of(sorts: &[Sort], id: &[u8], document: Json) -> Place {
        let mut values = Key::new();
        for Sort { field, descending } in sorts {
            let (Keys { values: keys, .. }, start) =
                (path::keys(document, field, Reading::Both), values.len());
            values.extend_from_slice(&keys[if *descending { keys.len() - 1 } else { 0 }].0);
            flip_if(*descending, &mut values[start..]);
        }
        Place::new(values, id, ids_descend(sorts))
    }

    /// `values` are flipped already.
    pub(super) fn new(values: Key, id: &[u8], descending: bool) -> Place {
        let mut place = Place { id_at: values.len(), bytes: values };
        push_string(id, &mut place.bytes);
        flip_if(descending, &mut place.bytes[place.id_at..]);
        place
    }

    /// A bound before every place that starts with these bytes.
    pub(super) fn before(values: Key) -> Place {
        Place { id_at: values.len(), bytes: values }
    }

    pub(super) fn values(&self) -> &[u8] {
        &self.bytes[..self.id_at]
    }

    /// The key of its document.
    pub(super) fn key(&self) -> Key {
        let [id @ .., end] = &self.bytes[self.id_at..] else { return record::key(&[]) };
        // The end is zero, or all ones if the id is flipped.
        let id = Key::from_iter(id.iter().map(|byte| (byte ^ end).wrapping_sub(1)));
        record::key(&id)
    }

    pub(super) fn held_bytes(&self) -> usize {
        size_of::<Place>() * 3 / 2 + if self.bytes.spilled() { self.bytes.capacity() } else { 0 }
    }

    fn decode(sorts: &[Sort], bytes: &[u8]) -> Option<Place> {
        let id_at = sorts.iter().try_fold(0, |at, sort| {
            let mut rest = bytes[at..].to_vec();
            flip_if(sort.descending, &mut rest);
            Some(at + key_len(&rest)?)
        })?;
        (id_at < bytes.len()).then(|| Place { bytes: bytes.into(), id_at })
    }
}

/// Where a [`Page`](crate::Page) ends, for [`Query::after`](crate::Query::after).
///
/// As text it is one word that is safe in a URL. It holds the last document's id and sorted values,
/// which are encoded but not secret, and stays valid for good.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct PageCursor {
    /// A check of the sort and the place, and then the place. There is none before the first page.
    bytes: Vec<u8>,
}

/// Starts a cursor's text, which therefore never looks like a flag. Another form would have another.
const FORM: char = 'c';
const CHECK_BYTES: usize = 4;

impl PageCursor {
    pub(super) fn new(sorts: &[Sort], place: Option<&Place>) -> PageCursor {
        let place = place.map_or(&[][..], |place| &place.bytes);
        PageCursor { bytes: [&check(sorts, place), place].concat() }
    }

    pub(super) fn place(&self, sorts: &[Sort]) -> Result<Option<Place>> {
        let found = match self.bytes.split_first_chunk() {
            Some((held, place)) if *held != check(sorts, place) => None,
            Some((_, [])) => Some(None),
            held => held.and_then(|(_, place)| Place::decode(sorts, place)).map(Some),
        };
        found.ok_or_else(|| invalid("the cursor is damaged, or is from a query with another sort"))
    }
}

fn check(sorts: &[Sort], place: &[u8]) -> [u8; CHECK_BYTES] {
    let mut hash = Xxh3::new();
    for Sort { field, descending } in sorts {
        // Neither byte is in any text.
        [field.as_bytes(), &[0xFE + u8::from(*descending)]]
            .iter()
            .for_each(|part| hash.update(part));
    }
    hash.update(place);
    (hash.digest() as u32).to_le_bytes()
}

impl fmt::Display for PageCursor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{FORM}{}", BASE64.encode(&self.bytes))
    }
}

impl FromStr for PageCursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<PageCursor> {
        let bytes = text.strip_prefix(FORM).and_then(|rest| BASE64.decode(rest).ok());
        let cursor =
            bytes.filter(|bytes| bytes.len() >= CHECK_BYTES).map(|bytes| PageCursor { bytes });
        cursor.ok_or_else(|| {
            invalid("this is not a cursor; pass the one that the last page gave, whole")
        })
    }
}

impl From<PageCursor> for String {
    fn from(cursor: PageCursor) -> String {
        cursor.to_string()
    }
}

impl TryFrom<String> for PageCursor {
    type Error = Error;

    fn try_from(text: String) -> Result<PageCursor> {
        text.parse()
    }
}
