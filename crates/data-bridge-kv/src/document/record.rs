//! A document as it is stored, and as it is handed out.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::json::order::Key;
use super::json::projection::Projection;
use super::json::{self, Json, Patch, invalid};
use super::version::Version;
use crate::api::watch::VERSION_BYTES;
use crate::model::catalog::DOCUMENT_PREFIX;
use crate::{Error, ErrorKind, Result, Value};

/// Leaves room in a key for an index's prefix and value.
const MAX_ID_BYTES: usize = 65_000;

/// The keys of all documents lie from the first of these up to the second.
pub(super) const DOCUMENTS: [&[u8]; 2] = [DOCUMENT_PREFIX, b"e"];

/// The family's key for the document `id`.
pub(super) fn key(id: &[u8]) -> Key {
    let mut key = Key::from_slice(DOCUMENTS[0]);
    key.extend_from_slice(id);
    key
}

pub(super) fn checked_key(id: &str) -> Result<Key> {
    if id.len() > MAX_ID_BYTES {
        let message = format!("the id is {} bytes long and the limit is {MAX_ID_BYTES}", id.len());
        return Err(Error::new(ErrorKind::TooLarge, message));
    }
    Ok(key(id.as_bytes()))
}

pub(super) fn id_in(key: &[u8]) -> &[u8] {
    key.get(DOCUMENTS[0].len()..).unwrap_or_default()
}

/// The JSON of a stored row.
pub(super) fn json_in(row: &[u8]) -> Json<'_> {
    Json::new(row.get(VERSION_BYTES..).unwrap_or_default())
}

/// A stored row with only what `projection` keeps of its JSON.
pub(super) fn projected(row: &[u8], projection: &Projection) -> Vec<u8> {
    let mut kept = row[..VERSION_BYTES.min(row.len())].to_vec();
    projection.write(json_in(row), &mut kept);
    kept
}

pub(super) fn version_in(row: &[u8]) -> Option<Version> {
    row.first_chunk().map(|bytes| Version::from(u64::from_le_bytes(*bytes)))
}

/// Reads the JSON of the document `id` as a `T`.
pub(super) fn deserialize<'a, T: Deserialize<'a>>(id: &str, text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|cause| {
        invalid(format!("document {id:?} is not a {}: {cause}", std::any::type_name::<T>()))
    })
}

pub(super) fn text_in<'a>(id: &[u8], row: &'a [u8]) -> Result<&'a str> {
    let text = str::from_utf8(json_in(row).bytes()).ok().filter(|text| !text.is_empty());
    text.ok_or_else(|| damaged(id))
}

fn damaged(id: &[u8]) -> Error {
    let id = String::from_utf8_lossy(id);
    Error::new(ErrorKind::Corrupt, format!("document {id:?} is damaged; repair the store"))
}

/// A row on its way in: valid JSON within the limits, behind room for its version.
#[derive(Clone, Debug)]
pub(super) struct Draft(Vec<u8>);

impl Draft {
    pub(super) fn of<T: Serialize + ?Sized>(document: &T) -> Result<Draft> {
        Draft::written_by(|row| json::serialize("document", document, row))
    }

    pub(super) fn of_valid(text: &str) -> Result<Draft> {
        let json = Json::new(text.as_bytes());
        json::check_limits("document", json)?;
        Ok(Draft([&[0; VERSION_BYTES], json.bytes()].concat()))
    }

    pub(super) fn patched(row: &[u8], patch: &Patch) -> Result<Draft> {
        Draft::written_by(|patched| patch.apply(json_in(row), patched))
    }

    pub(super) fn json_bytes(&self) -> usize {
        self.0.len() - VERSION_BYTES
    }

    pub(super) fn stamp(&mut self, version: Version) -> &[u8] {
        self.0[..VERSION_BYTES].copy_from_slice(&u64::from(version).to_le_bytes());
        &self.0
    }

    fn written_by(write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<Draft> {
        let mut row = Vec::with_capacity(512);
        row.extend_from_slice(&[0; VERSION_BYTES]);
        write(&mut row)?;
        Ok(Draft(row))
    }
}

/// A stored document: its id, its version and its JSON exactly as it was given.
#[derive(Clone, derive_more::Debug)]
#[debug("Document {{ id: {:?}, version: {version:?}, json: {:?} }}", self.id(), self.json())]
pub struct Document {
    id_then_json: Text,
    id_bytes: usize,
    version: Version,
}

#[derive(Clone)]
enum Text {
    Own(String),
    Shared(Arc<String>, Range<usize>),
}

impl Text {
    fn as_str(&self) -> &str {
        match self {
            Text::Own(text) => text,
            Text::Shared(text, range) => &text[range.clone()],
        }
    }
}

impl PartialEq for Document {
    fn eq(&self, other: &Document) -> bool {
        (self.version, self.id(), self.json()) == (other.version, other.id(), other.json())
    }
}

impl Eq for Document {}

/// The id and the JSON of a stored document, and its version.
fn parts<'a>(id: &'a [u8], row: &'a [u8]) -> Result<([&'a str; 2], Version)> {
    let version = version_in(row).ok_or_else(|| damaged(id))?;
    Ok(([str::from_utf8(id).map_err(|_| damaged(id))?, text_in(id, row)?], version))
}

/// Makes many documents with few allocations, which would take a seventh of a page's time.
pub(super) struct DocumentList {
    documents: Vec<Document>,
    expected: usize,
    /// The text of the latest documents, and for each its range, the length of its id and its version.
    text: String,
    latest: Vec<(Range<usize>, usize, Version)>,
}

impl DocumentList {
    const SHARED_BYTES: usize = 64 << 10;

    pub(super) fn expecting(count: usize) -> DocumentList {
        let (expected, text) = (count.min(64), String::new());
        DocumentList { documents: Vec::new(), expected, text, latest: Vec::with_capacity(expected) }
    }

    pub(super) fn push(&mut self, id: &[u8], row: &[u8]) -> Result<()> {
        let ((texts, version), bytes) = (parts(id, row)?, id.len() + row.len());
        if self.text.capacity() - self.text.len() < bytes {
            self.share();
            self.text.reserve_exact((bytes * self.expected).min(Self::SHARED_BYTES).max(bytes));
        }
        let start = self.text.len();
        self.text.extend(texts);
        self.latest.push((start..self.text.len(), id.len(), version));
        Ok(())
    }

    fn share(&mut self) {
        let text = Arc::new(std::mem::take(&mut self.text));
        self.documents.extend(self.latest.drain(..).map(|(range, id_bytes, version)| Document {
            id_then_json: Text::Shared(text.clone(), range),
            id_bytes,
            version,
        }));
    }

    pub(super) fn finish(mut self) -> Vec<Document> {
        self.share();
        self.documents
    }
}

impl Document {
    pub(super) fn new(id: &[u8], row: &[u8]) -> Result<Document> {
        let (texts, version) = parts(id, row)?;
        Ok(Document { id_then_json: Text::Own(texts.concat()), id_bytes: id.len(), version })
    }

    /// The document `id`, from the row that `get` finds under its key.
    pub(super) fn read(
        id: &str,
        get: impl FnOnce(&[u8]) -> Result<Option<Value>>,
    ) -> Result<Option<Document>> {
        get(&checked_key(id)?)?.map(|row| Document::new(id.as_bytes(), &row)).transpose()
    }

    /// The id it is stored under.
    pub fn id(&self) -> &str {
        &self.id_then_json.as_str()[..self.id_bytes]
    }

    /// Its version, for [`Collection::replace`](crate::Collection::replace).
    pub fn version(&self) -> Version {
        self.version
    }

    /// Its JSON text.
    pub fn json(&self) -> &str {
        &self.id_then_json.as_str()[self.id_bytes..]
    }

    /// Reads it as a `T`, which may borrow from it. JSON of another shape is `InvalidInput`.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        deserialize(self.id(), self.json())
    }
}
