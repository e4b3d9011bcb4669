//! Internal: small files that are checksummed whole and replaced atomically.
//!
//! `magic (8) | format version (u32) | body | XXH3-64 of all that (u64)`, little-endian. Every
//! version keeps this frame, which is how a newer file is told from a damaged one.

use crate::fs::Fs;
use crate::{Error, Result};
use std::path::Path;
use twox_hash::XxHash3_64;

const MAX_FILE_BYTES: u64 = 16 << 20;

/// One kind of file.
#[derive(Clone, Copy, Debug)]
pub struct Envelope {
    pub magic: &'static [u8; 8],
    pub version: u32,
}

impl Envelope {
    pub fn seal(self, body: &[u8]) -> Vec<u8> {
        let mut bytes = [self.magic, &self.version.to_le_bytes()[..], body].concat();
        bytes.extend(XxHash3_64::oneshot(&bytes).to_le_bytes());
        bytes
    }

    /// The body of `bytes`, which were read from `path`.
    pub fn unseal<'a>(self, path: &Path, bytes: &'a [u8]) -> Result<&'a [u8]> {
        let damaged = || Error::corrupt(path, "its checksum does not match");
        let (covered, sum) = bytes.split_last_chunk().ok_or_else(damaged)?;
        if XxHash3_64::oneshot(covered) != u64::from_le_bytes(*sum) {
            return Err(damaged());
        }
        let mut fields = Fields(covered);
        if fields.array() != Some(*self.magic) {
            return Err(Error::corrupt(path, "it is another kind of file"));
        }
        match fields.u32().ok_or_else(damaged)? {
            version if version == self.version => Ok(fields.0),
            version => Err(Error::UnsupportedFormat { path: path.to_owned(), version }),
        }
    }

    /// The body of a file that must exist.
    pub fn read(self, fs: &dyn Fs, path: &Path) -> Result<Vec<u8>> {
        let file = fs.open(path).map_err(Error::listed("open", path))?;
        let size = file.size().map_err(Error::io("measure", path))?;
        if size > MAX_FILE_BYTES {
            return Err(Error::corrupt(path, "it is far too long"));
        }
        let mut bytes = vec![0; size as usize];
        file.read_at(0, &mut bytes).map_err(Error::listed("read", path))?;
        Ok(self.unseal(path, &bytes)?.to_vec())
    }

    /// Replaces `dir/name` durably. After a crash it is the old file or the new.
    pub fn write(self, fs: &dyn Fs, dir: &Path, name: &str, body: &[u8]) -> Result<()> {
        let draft = dir.join(format!("{name}.new"));
        let file = fs.create(&draft).map_err(Error::io("create", &draft))?;
        file.write_at(0, &self.seal(body)).map_err(Error::io("write", &draft))?;
        file.sync().map_err(Error::io("sync", &draft))?;
        drop(file);
        fs.rename(&draft, &dir.join(name)).map_err(Error::io("rename", &draft))?;
        fs.sync_dir(dir).map_err(Error::io("sync", dir))
    }
}

/// Takes little-endian fields off the front of a slice; `None` when it runs out.
#[derive(Debug)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }
}
