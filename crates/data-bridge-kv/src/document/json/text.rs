//! Reads parts of a JSON text in place, without building a tree or converting a number.
//!
//! `serde_json` has validated every text before it gets here. On any other bytes the answers are
//! meaningless, but nothing panics or loops.

use std::borrow::Cow;
use std::fmt;

use serde::Serialize;
use serde::de::{Deserializer as _, Visitor};

use crate::{Error, ErrorKind, Result};

pub(crate) const MAX_DOCUMENT_BYTES: usize = 16 << 20;
pub(crate) const MAX_DEPTH: usize = 100;

/// One JSON value, without surrounding white space.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Json<'a>(&'a [u8]);

/// The types of JSON value, in the order in which they sort.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Null = 2,
    Number,
    String,
    Object,
    Array,
    Bool,
}

impl<'a> Json<'a> {
    pub(crate) const NULL: Json<'static> = Json(b"null");

    pub(crate) fn new(text: &'a [u8]) -> Json<'a> {
        Json(text.trim_ascii())
    }

    pub(crate) fn bytes(self) -> &'a [u8] {
        self.0
    }

    pub(crate) fn kind(self) -> Type {
        match self.0.first() {
            Some(b'{') => Type::Object,
            Some(b'[') => Type::Array,
            Some(b'"') => Type::String,
            Some(b't' | b'f') => Type::Bool,
            Some(b'n') | None => Type::Null,
            Some(_) => Type::Number,
        }
    }

    /// An array's elements, or an object's names and values in turn.
    pub(crate) fn items(self) -> impl Iterator<Item = Json<'a>> {
        let mut rest = self.inside();
        std::iter::from_fn(move || {
            let start = rest.iter().position(|&byte| !is_separator(byte))?;
            let (item, after) = rest[start..].split_at(value_len(&rest[start..]));
            rest = after;
            Some(Json(item))
        })
    }

    pub(crate) fn members(self) -> impl Iterator<Item = (Json<'a>, Json<'a>)> {
        let mut items = self.items();
        std::iter::from_fn(move || Some((items.next()?, items.next()?)))
    }

    /// The member called `name`. Of a repeated name the last counts, as in most JSON readers.
    pub(crate) fn member(self, name: &str) -> Option<Json<'a>> {
        let named = |(key, _): &(Json, Json)| {
            key.inside().len() >= name.len() && *key.string() == *name.as_bytes()
        };
        self.members().filter(named).last().map(|(_, value)| value)
    }

    /// A string's content with its escapes resolved: UTF-8, except for unpaired surrogates.
    pub(crate) fn string(self) -> Cow<'a, [u8]> {
        let inside = self.inside();
        if !inside.contains(&b'\\') {
            return Cow::Borrowed(inside);
        }
        let unescaped = serde_json::Deserializer::from_slice(self.0).deserialize_bytes(Unescaped);
        unescaped.map_or(Cow::Borrowed(inside), Cow::Owned)
    }

    pub(crate) fn string_lossy(self) -> Cow<'a, str> {
        match self.string() {
            Cow::Borrowed(bytes) => String::from_utf8_lossy(bytes),
            Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
        }
    }

    /// Whether arrays and objects are nested more than `limit` deep.
    pub(crate) fn is_deeper_than(self, limit: usize) -> bool {
        let opening = self.0.iter().filter(|&&byte| matches!(byte, b'[' | b'{')).count();
        opening > limit && find_depth(self.0, |depth| depth > limit).is_some()
    }

    fn inside(self) -> &'a [u8] {
        match self.0 {
            [_, inside @ .., _] => inside,
            _ => &[],
        }
    }
}

/// The start of the text, for a message.
impl fmt::Display for Json<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN_BYTES: usize = 80;
        let shown = String::from_utf8_lossy(&self.0[..self.0.len().min(SHOWN_BYTES)]);
        let more = if self.0.len() > SHOWN_BYTES { "..." } else { "" };
        write!(out, "{}{more}", shown.replace(char::is_control, " "))
    }
}

/// Appends `value` as JSON, and holds it to a document's limits. `what` names it in errors.
pub(crate) fn serialize<T: Serialize + ?Sized>(
    what: &str,
    value: &T,
    out: &mut Vec<u8>,
) -> Result<()> {
    let start = out.len();
    serde_json::to_writer(&mut *out, value)
        .map_err(|cause| invalid(format!("the {what} cannot be written as JSON: {cause}")))?;
    check_limits(what, Json::new(&out[start..]))
}

/// Checks that `text` is one JSON value within a document's limits.
pub(crate) fn parse<'a>(what: &str, text: &'a str) -> Result<Json<'a>> {
    let json = Json::new(text.as_bytes());
    check_limits(what, json)?;
    serde_json::from_str::<serde::de::IgnoredAny>(text)
        .map_err(|cause| invalid(format!("the {what} is not valid JSON: {cause}")))?;
    Ok(json)
}

pub(crate) fn check_limits(what: &str, json: Json) -> Result<()> {
    let excess = if json.0.len() > MAX_DOCUMENT_BYTES {
        format!("is {} bytes of JSON and the limit is 16 MiB; split it", json.0.len())
    } else if json.is_deeper_than(MAX_DEPTH) {
        format!("is nested more than {MAX_DEPTH} deep; flatten it")
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::TooLarge, format!("the {what} {excess}")))
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

fn is_separator(byte: u8) -> bool {
    matches!(byte, b',' | b':' | b' ' | b'\n' | b'\r' | b'\t')
}

/// The length of the value that starts `text`, which does not start with a separator.
fn value_len(text: &[u8]) -> usize {
    match text.first() {
        Some(b'"') => string_len(text),
        Some(b'[' | b'{') => find_depth(text, |depth| depth == 0).map_or(text.len(), |at| at + 1),
        _ => text.iter().position(|&byte| is_separator(byte)).unwrap_or(text.len()),
    }
}

fn string_len(text: &[u8]) -> usize {
    let mut at = 1;
    while let Some(byte) = text.get(at) {
        match byte {
            b'"' => return at + 1,
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
    text.len()
}

/// The place of the first bracket, outside strings, after which the depth of nesting is `wanted`.
fn find_depth(text: &[u8], wanted: impl Fn(usize) -> bool) -> Option<usize> {
    let (mut depth, mut at) = (0_usize, 0);
    while let Some(byte) = text.get(at) {
        match byte {
            b'"' => at += string_len(&text[at..]) - 1,
            b'[' | b'{' if wanted(depth + 1) => return Some(at),
            b'[' | b'{' => depth += 1,
            b']' | b'}' if wanted(depth.saturating_sub(1)) => return Some(at),
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        at += 1;
    }
    None
}

struct Unescaped;

impl Visitor<'_> for Unescaped {
    type Value = Vec<u8>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
        Ok(bytes.to_vec())
    }
}
