//! The names of objects, and places within them.

use super::codec::checksum;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The folder of the packs.
pub const LOG: &str = "log";
/// The folder of the blobs.
pub const BLOBS: &str = "snapshots";

/// Names a blob, which holds snapshots or parts of them. A later blob has a higher one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BlobId {
    /// The first pack of the run that wrote it.
    pub fence: u64,
    pub count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Object {
    Pack(u64),
    Blob(BlobId),
}

impl Object {
    /// A thousand packs share a folder, so two short listings find the newest.
    pub fn name(self) -> String {
        match self {
            Object::Pack(number) => format!("{LOG}/{:09}/{number:012}", number / 1000),
            Object::Blob(BlobId { fence, count }) => format!("{BLOBS}/{fence:012}-{count:09}"),
        }
    }

    /// `None` for a name that shipping never gives.
    pub fn named(name: &str) -> Option<Object> {
        let last = name.rsplit('/').next()?;
        let object = match last.split_once('-') {
            Some((fence, count)) => {
                Object::Blob(BlobId { fence: fence.parse().ok()?, count: count.parse().ok()? })
            }
            None => Object::Pack(last.parse().ok().filter(|number| *number < 1 << 62)?),
        };
        (object.name() == name).then_some(object)
    }
}

/// Some bytes of an object, with their checksum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Extent {
    pub object: Object,
    pub offset: u64,
    pub bytes: u64,
    pub sum: u64,
}

impl Extent {
    /// The bytes from `offset` on, of an object that so far holds `body`.
    pub fn at_end_of(object: Object, body: &[u8], offset: usize) -> Extent {
        let part = &body[offset..];
        Extent { object, offset: offset as u64, bytes: part.len() as u64, sum: checksum(part) }
    }

    pub fn end(&self) -> u64 {
        self.offset.saturating_add(self.bytes)
    }

    /// Where it is in `part`, which starts at `start` in the object. `None` unless it is there, unaltered.
    pub fn within(&self, part: &[u8], start: u64) -> Option<Range<usize>> {
        let at = |offset: u64| usize::try_from(offset.checked_sub(start)?).ok();
        let range = at(self.offset)?..at(self.end())?;
        (checksum(part.get(range.clone())?) == self.sum).then_some(range)
    }
}
