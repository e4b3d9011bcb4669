//! What a watcher is given.

use super::position::Position;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

/// The changes of one write, batch or transaction, as far as the watcher has asked for them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Commit {
    /// The place after it.
    pub position: Position,
    /// Never empty.
    pub changes: Vec<Change>,
}

/// What a [`Change`] has done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChangeKind {
    /// It has set a key, or stored a document.
    Set,
    /// It has deleted one, which need not have been there.
    Delete,
    /// It has changed only when one expires. The passing of that time is no change.
    Expire,
    /// It has deleted the keys from [`Change::key`] up to [`Change::end`].
    DeleteRange,
    /// It has made the family or collection.
    Create,
    /// It has deleted every key of the family.
    Clear,
    /// It has dropped the family or collection.
    Drop,
}

/// One change to a family or a collection. Cheap to clone.
#[derive(Clone, derive_more::Debug)]
#[debug("Change({kind:?}, {:?}, b\"{}\")", self.name(), self.key().escape_ascii())]
pub struct Change {
    pub(super) kind: ChangeKind,
    pub(super) position: Position,
    pub(super) is_collection: bool,
    pub(super) expires_at: Option<SystemTime>,
    /// The ranges are parts of this.
    pub(super) bytes: Arc<[u8]>,
    pub(super) name: Range<usize>,
    pub(super) key: Range<usize>,
    /// The stored value, or a range's end.
    pub(super) value: Range<usize>,
}

/// What a document's row starts with.
pub(crate) const VERSION_BYTES: usize = 8;

impl Change {
    /// What it has done.
    pub fn kind(&self) -> ChangeKind {
        self.kind
    }

    /// The place after it. A watcher that starts there gets the rest of its commit first.
    pub fn position(&self) -> Position {
        self.position
    }

    /// The name of the family or collection.
    pub fn name(&self) -> &str {
        str::from_utf8(&self.bytes[self.name.clone()]).unwrap_or_default()
    }

    /// Whether that is a collection.
    pub fn is_collection(&self) -> bool {
        self.is_collection
    }

    /// The key, the document's id, or the start of the range. It is empty for a whole family.
    pub fn key(&self) -> &[u8] {
        &self.bytes[self.key.clone()]
    }

    /// For [`ChangeKind::Set`]: the value, or the document's JSON.
    pub fn value(&self) -> Option<&[u8]> {
        self.row()?.get(if self.is_collection { VERSION_BYTES } else { 0 }..)
    }

    /// For [`ChangeKind::DeleteRange`]: the first key after the range, unless it has no end.
    pub fn end(&self) -> Option<&[u8]> {
        Some(&self.bytes[self.value.clone()])
            .filter(|end| self.kind == ChangeKind::DeleteRange && !end.is_empty())
    }

    /// For [`ChangeKind::Set`] and [`ChangeKind::Expire`]: when the key expires, unless it lasts.
    pub fn expires_at(&self) -> Option<SystemTime> {
        self.expires_at
    }

    /// What a set has stored.
    pub(crate) fn row(&self) -> Option<&[u8]> {
        (self.kind == ChangeKind::Set).then(|| &self.bytes[self.value.clone()])
    }
}
