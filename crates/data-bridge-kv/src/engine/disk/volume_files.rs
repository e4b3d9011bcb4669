//! The files of one volume: a log, whose manifest names the base; that base; and its value files.

use super::directory::Directory;
use crate::base::{Base, BaseFile, Resources};
use crate::model::{Compression, Error, Result};
use crate::values::{ValueFiles, ValueSetup};
use kv_wal::Recovery;
use kv_wal::envelope::Fields;
use std::ffi::OsStr;
use std::path::Path;

/// What a volume keeps in its log's manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    /// Compaction moves to the next number.
    pub base_number: u64,
    pub salt: u64,
    /// The tenant whose own volume this is, or empty for the root.
    pub tenant: String,
}

impl Note {
    /// The note of a new volume.
    pub fn first(directory: &Directory, tenant: &str) -> Note {
        Note { base_number: 1, salt: directory.fs.random(), tenant: tenant.to_owned() }
    }

    pub fn encode(&self) -> Vec<u8> {
        [&self.base_number.to_le_bytes(), &self.salt.to_le_bytes(), self.tenant.as_bytes()].concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Note> {
        let mut fields = Fields(bytes);
        let (base_number, salt) = (fields.u64()?, fields.u64()?);
        Some(Note { base_number, salt, tenant: str::from_utf8(fields.0).ok()?.to_owned() })
    }

    pub fn base_file(&self, directory: &Directory, dir: &Path) -> BaseFile {
        let path = dir.join(format!("{:08}.base", self.base_number));
        BaseFile { fs: directory.fs.clone(), path, salt: self.salt }
    }
}

/// For a volume that no open store has, or that is to be read past every cache.
pub fn resources_alone(
    directory: &Directory,
    dir: &Path,
    (commit_bytes, compression): (usize, Compression),
) -> Result<Resources> {
    let values = ValueFiles::open(ValueSetup::alone(directory.fs.clone(), compression), dir)?;
    Ok(Resources { commit_bytes, values })
}

/// Makes an empty volume in place of whatever is at `dir`. The manifest comes last.
pub fn create_volume(directory: &Directory, dir: &Path, tenant: &str) -> Result<()> {
    if directory.fs.list(dir).is_ok() {
        directory.remove_dir(dir)?;
    }
    directory.create_dir(dir)?;
    let note = Note::first(directory, tenant);
    Base::create(
        note.base_file(directory, dir),
        &resources_alone(directory, dir, (1 << 20, Compression::None))?,
    )?
    .close()?;
    directory.sync(dir)?;
    Recovery::create(directory.fs.clone(), dir, &note.encode()).map(drop).map_err(Error::log)
}

pub fn open_log(directory: &Directory, dir: &Path) -> Result<(Recovery, Note)> {
    let recovery = Recovery::open(directory.fs.clone(), dir).map_err(Error::log)?;
    let note = Note::decode(recovery.note());
    Ok((recovery, note.ok_or_else(|| names_no_base(dir))?))
}

pub fn names_no_base(dir: &Path) -> Error {
    Error::corrupt(dir, "its manifest names no base")
}

/// The number in a file name, if the name is a base's.
pub fn base_number(name: &OsStr) -> Option<u64> {
    let digits = name.to_str()?.strip_suffix(".base")?;
    digits.parse().ok().filter(|number| format!("{number:08}") == digits)
}

/// Deletes what an interrupted compaction left: the base before the manifest's, or the one after.
pub fn remove_stray_bases(directory: &Directory, dir: &Path, note: &Note) -> Result<()> {
    for name in directory.fs.list(dir).map_err(Error::io("list", dir))? {
        if base_number(&name).is_some_and(|number| number != note.base_number) {
            let _ = directory.fs.remove_file(&dir.join(name));
        }
    }
    Ok(())
}
