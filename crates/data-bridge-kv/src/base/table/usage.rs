//! How much of each value file the rows of one tree point to.

use crate::model::{FileId, Pointer, Row};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

/// The bytes on the disk, for each file that has any.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage(pub BTreeMap<FileId, u64>);

impl Usage {
    #[inline]
    pub fn add(&mut self, row: Row<'_>) {
        if let Some(pointer) = Pointer::of(row) {
            let bytes = self.0.entry(pointer.block.file).or_default();
            *bytes = bytes.saturating_add(pointer.disk_bytes());
        }
    }

    #[inline]
    pub fn remove(&mut self, row: Row<'_>) {
        if let Some(pointer) = Pointer::of(row)
            && let Entry::Occupied(mut bytes) = self.0.entry(pointer.block.file)
        {
            match bytes.get().saturating_sub(pointer.disk_bytes()) {
                0 => drop(bytes.remove()),
                rest => drop(bytes.insert(rest)),
            }
        }
    }

    pub fn total_bytes(&self) -> u64 {
        self.0.values().fold(0, |sum, bytes| sum.saturating_add(*bytes))
    }

    /// The number of files, and then each with its bytes.
    pub fn numbers(&self) -> impl Iterator<Item = u64> {
        let files = self.0.iter().flat_map(|(id, bytes)| [id.0.into(), *bytes]);
        [self.0.len() as u64].into_iter().chain(files)
    }

    pub fn read(next: &mut impl FnMut() -> Option<u64>) -> Option<Usage> {
        let files = (0..next()?).map(|_| Some((FileId(next()?.try_into().ok()?), next()?)));
        files.collect::<Option<_>>().map(Usage)
    }
}
