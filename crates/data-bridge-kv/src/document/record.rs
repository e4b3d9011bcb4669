//! A document as it is stored, and as it is handed out.

use serde::{Deserialize, Serialize};

use super::json::order::Key;
use super::json::projection::Projection;
use super::json::{self, Json, Patch, invalid};
use super::version::Version;
use crate::api::DOCUMENT_PREFIX;
use crate::api::watch::VERSION_BYTES;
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
#[derive(Clone, PartialEq, Eq, derive_more::Debug)]
#[debug("Document {{ id: {:?}, version: {version:?}, json: {:?} }}", self.id(), self.json())]
pub struct Document {
    id_then_json: String,
    id_bytes: usize,
    version: Version,
}

impl Document {
    pub(super) fn new(id: &[u8], row: &[u8]) -> Result<Document> {
        let version = version_in(row).ok_or_else(|| damaged(id))?;
        let id_then_json =
            [str::from_utf8(id).map_err(|_| damaged(id))?, text_in(id, row)?].concat();
        Ok(Document { id_then_json, id_bytes: id.len(), version })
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
        &self.id_then_json[..self.id_bytes]
    }

    /// Its version, for [`Collection::replace`](crate::Collection::replace).
    pub fn version(&self) -> Version {
        self.version
    }

    /// Its JSON text.
    pub fn json(&self) -> &str {
        &self.id_then_json[self.id_bytes..]
    }

    /// Reads it as a `T`, which may borrow from it. JSON of another shape is `InvalidInput`.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        deserialize(self.id(), self.json())
    }
}
