//! A directory of our own for stores, spools and probes. Nothing beside it is touched, and dropping it removes it.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::machine;
use crate::text::units;
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct Scratch {
    dir: TempDir,
}

impl Scratch {
    pub(crate) fn new(parent: Option<&Path>) -> Result<Scratch> {
        let parent = parent.map_or_else(default_parent, Path::to_owned);
        let dir = std::fs::create_dir_all(&parent)
            .and_then(|()| tempfile::Builder::new().prefix("kv-bench-").tempdir_in(&parent))
            .map_err(|cause| Error::io("make a scratch directory in", &parent, cause))?;
        Ok(Scratch { dir })
    }

    pub(crate) fn path(&self) -> &Path {
        self.dir.path()
    }

    /// A directory within this one, removed when it is dropped.
    pub(crate) fn subdirectory(&self) -> Result<TempDir> {
        TempDir::new_in(self.path())
            .map_err(|cause| Error::io("make a directory in", self.path(), cause))
    }

    pub(crate) fn require_room(&self, bytes: u64) -> Result<()> {
        match machine::free_bytes(self.path()) {
            Some(free) if free < bytes => Err(Error::new(format!(
                "the records to load take {}, but the scratch disk has {} free; lower the records or choose another --dir",
                units::size(bytes),
                units::size(free)
            ))),
            _ => Ok(()),
        }
    }
}

/// The first usual place for temporary files that is on a disk.
pub(crate) fn default_parent() -> PathBuf {
    let places = [std::env::temp_dir(), PathBuf::from("/var/tmp"), PathBuf::from(".")];
    places
        .into_iter()
        .find(|dir| dir.is_dir() && !machine::is_in_memory(dir))
        .unwrap_or_else(std::env::temp_dir)
}

/// What to say about scratch files under `dir`, which need not exist yet.
pub(crate) fn warning(dir: Option<&Path>) -> Option<String> {
    let dir = dir.map_or_else(default_parent, Path::to_owned);
    machine::is_in_memory(dir.ancestors().find(|dir| dir.is_dir())?).then(|| {
        "The scratch directory is on tmpfs, where syncs are free; give --dir a directory on a real disk.".to_owned()
    })
}
