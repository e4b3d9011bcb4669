//! One preallocated file of records.
//!
//! Its header never changes. What makes each use of the file distinct is the salt, which stands
//! in the manifest, so recycling any number of segments is one manifest write.

use super::envelope::Envelope;
use crate::fs::{File, Fs};
use crate::{Error, Mode, Result};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const ENVELOPE: Envelope = Envelope { magic: b"KVWALSEG", version: 1 };
const HEADER_BYTES: usize = 44;
/// The header has a block to itself, which is never rewritten.
pub(crate) const FIRST_OFFSET: u64 = 4096;
pub(crate) const MIN_BYTES: u64 = 64 << 10;
const ZEROS_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Segment {
    pub number: u64,
    pub size_bytes: u64,
    pub salt: u64,
}

impl Segment {
    pub fn path(&self, dir: &Path) -> PathBuf {
        dir.join(format!("{:08}.log", self.number))
    }

    /// The number in a file name, if the name is a segment's.
    pub fn number_of(name: &OsStr) -> Option<u64> {
        let digits = name.to_str()?.strip_suffix(".log")?;
        digits.parse().ok().filter(|number| format!("{number:08}") == digits)
    }

    fn identity(&self, log_id: u64) -> Vec<u8> {
        [log_id, self.number, self.size_bytes].map(u64::to_le_bytes).concat()
    }

    /// Makes the file, full of zeros and durable, so that a full disk shows now and no later
    /// sync has to update the file's length.
    pub fn create(&self, fs: &dyn Fs, dir: &Path, log_id: u64, mode: Mode) -> Result<()> {
        let path = self.path(dir);
        let fill = || {
            let file = fs.create(&path)?;
            // Space that is only reserved makes the first sync of each block slower, which
            // matters when every record is synced.
            if mode == Mode::Sync || !file.reserve(self.size_bytes)? {
                let zeros = vec![0; ZEROS_BYTES.min(self.size_bytes) as usize];
                for offset in (0..self.size_bytes).step_by(zeros.len()) {
                    let count = ZEROS_BYTES.min(self.size_bytes - offset) as usize;
                    file.write_at(offset, &zeros[..count])?;
                }
            }
            file.write_at(0, &ENVELOPE.seal(&self.identity(log_id)))?;
            file.sync()?;
            fs.sync_dir(dir)
        };
        fill().map_err(|error| {
            let _ = fs.remove_file(&path);
            Error::io("prepare", &path)(error)
        })
    }

    /// Opens the file, and checks that it is this segment, whole.
    pub fn open(&self, fs: &dyn Fs, dir: &Path, log_id: u64) -> Result<Arc<dyn File>> {
        let path = self.path(dir);
        let file = fs.open(&path).map_err(Error::listed("open", &path))?;
        if file.size().map_err(Error::io("measure", &path))? < self.size_bytes {
            return Err(Error::corrupt(&path, "the file is cut short"));
        }
        let mut header = [0; HEADER_BYTES];
        file.read_at(0, &mut header).map_err(Error::listed("read", &path))?;
        if ENVELOPE.unseal(&path, &header)? != self.identity(log_id) {
            return Err(Error::corrupt(&path, "it is not the segment that the manifest lists"));
        }
        Ok(file)
    }
}
