//! The file under redb.
//!
//! redb reads and writes through [`pages`], which keeps a checksum for each page in [`checksums`].
//! Under that, [`coalesce`] joins single pages into long writes. A base that must not be written
//! has an [`overlay`] at the bottom, which keeps the changes in memory.

pub(super) mod checksums;
pub(super) mod coalesce;
pub(super) mod overlay;
pub(super) mod pages;

use crate::model::{Error, Result};
use kv_wal::fs::Fs;
use std::path::PathBuf;
use std::sync::Arc;

/// Where a base lives.
#[derive(Clone, Debug)]
pub(crate) struct BaseFile {
    pub fs: Arc<dyn Fs>,
    pub path: PathBuf,
    /// Seeds the page checksums, so that another volume's file fails them.
    pub salt: u64,
}

impl BaseFile {
    /// Finds out whether the file takes writes again, by writing a few bytes over themselves, which
    /// disturbs no reader. Nothing else may be writing to it.
    pub fn probe(&self) -> Result<()> {
        let (offset, mut bytes) = (pages::file_offset(0), [0; 512]);
        let rewritten = self.fs.open(&self.path).and_then(|file| {
            file.read_at(offset, &mut bytes)?;
            file.write_at(offset, &bytes)
        });
        rewritten.map_err(kv_wal::Error::listed("write", &self.path)).map_err(Error::log)
    }
}

/// Whether opening may write to the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    ReadWrite,
    /// What redb writes goes to memory, so this works on a disk that takes no more writes.
    ReadOnly,
}
