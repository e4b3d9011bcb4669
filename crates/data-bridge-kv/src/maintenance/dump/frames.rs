//! The frames of a dump. Each one's checksum goes on from the last's, so none can be lost or moved.

use crate::model::limits::{MAX_KEY_BYTES, MAX_VALUE_BYTES};
use crate::model::{Error, ErrorKind, Result};
use std::io::{self, Read, Write};
use std::path::Path;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

const MAGIC: &[u8; 8] = b"DBKVDUMP";
const VERSION: u32 = 1;

/// Starts a family or collection.
pub(crate) const FAMILY: u8 = b'F';
/// Rows of the last family.
pub(crate) const ROWS: u8 = b'R';
/// The number that the tenant's new lease tokens and versions must be above.
pub(crate) const FLOOR: u8 = b'N';
/// A tenant's changes, which are shipped in the same frames but are no part of a dump.
pub(crate) const CHANGES: u8 = b'C';
pub(crate) const END: u8 = b'E';

/// A frame of rows ends with the row that takes it past this.
pub(crate) const USUAL_BYTES: usize = 256 << 10;
const MOST_BYTES: usize = USUAL_BYTES + MAX_KEY_BYTES + MAX_VALUE_BYTES + 32;

fn preamble(version: u32) -> Vec<u8> {
    [&MAGIC[..], &version.to_le_bytes()].concat()
}

fn checksum(last: u64, head: &[u8], stored: &[u8]) -> u64 {
    let mut hash = Xxh3::with_seed(last);
    [head, stored].into_iter().for_each(|part| hash.update(part));
    hash.digest()
}

fn failure(action: &'static str) -> impl FnOnce(io::Error) -> Error {
    Error::io(action, Path::new("the dump"))
}

pub(crate) fn damaged(what: &str) -> Error {
    Error::new(
        ErrorKind::Corrupt,
        format!("the dump {what}, and nothing was loaded; make or copy it again"),
    )
}

pub(crate) struct FrameWriter<W> {
    out: W,
    last: u64,
}

impl<W: Write> FrameWriter<W> {
    pub fn new(mut out: W) -> Result<FrameWriter<W>> {
        out.write_all(&preamble(VERSION)).map_err(failure("write"))?;
        Ok(FrameWriter { out, last: xxh3_64(&preamble(VERSION)) })
    }

    pub fn write(&mut self, tag: u8, body: &[u8]) -> Result<()> {
        let compressed = lz4_flex::block::compress(body);
        let stored = if compressed.len() < body.len() { &compressed } else { body };
        let head =
            [&[tag][..], &(stored.len() as u32).to_le_bytes(), &(body.len() as u32).to_le_bytes()]
                .concat();
        self.last = checksum(self.last, &head, stored);
        let parts = [&head[..], stored, &self.last.to_le_bytes()];
        parts.into_iter().try_for_each(|part| self.out.write_all(part)).map_err(failure("write"))
    }

    pub fn output(&self) -> &W {
        &self.out
    }

    pub fn finish(mut self) -> Result<W> {
        self.write(END, &[])?;
        self.out.flush().map_err(failure("write")).map(|()| self.out)
    }
}

pub(crate) struct FrameReader<R> {
    input: R,
    last: u64,
    offset: u64,
}

impl<R: Read> FrameReader<R> {
    pub fn new(input: R) -> Result<FrameReader<R>> {
        let mut reader = FrameReader { input, last: xxh3_64(&preamble(VERSION)), offset: 0 };
        let found = reader.up_to(preamble(VERSION).len())?;
        match found.strip_prefix(MAGIC).map(<[u8; 4]>::try_from) {
            _ if found == preamble(VERSION) => Ok(reader),
            Some(Ok(version)) => {
                let message = format!(
                    "the dump has format {}, which needs a newer release",
                    u32::from_le_bytes(version)
                );
                Err(Error::new(ErrorKind::UnsupportedFormat, message))
            }
            _ if preamble(VERSION).starts_with(&found) => Err(damaged("is cut short")),
            _ => {
                Err(Error::invalid("this is not the dump of a tenant, or has been changed as text"))
            }
        }
    }

    /// Memory grows only with what has really arrived.
    fn up_to(&mut self, count: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(count.min(2 * USUAL_BYTES));
        self.offset += self
            .input
            .by_ref()
            .take(count as u64)
            .read_to_end(&mut bytes)
            .map_err(failure("read"))? as u64;
        Ok(bytes)
    }

    fn exactly(&mut self, count: usize) -> Result<Vec<u8>> {
        Some(self.up_to(count)?)
            .filter(|bytes| bytes.len() == count)
            .ok_or_else(|| damaged("is cut short"))
    }

    /// Fails if anything follows the last frame.
    pub fn finish(mut self) -> Result<()> {
        if self.up_to(1)?.is_empty() { Ok(()) } else { Err(damaged("goes on after its end")) }
    }

    /// The next frame's tag and body. `None` at the last frame.
    pub fn next(&mut self) -> Result<Option<(u8, Vec<u8>)>> {
        let (offset, head) = (self.offset, self.exactly(9)?);
        let bad = || damaged(&format!("is damaged in its frame at byte {offset}"));
        let [stored_bytes, body_bytes] =
            [0, 1].map(|nth| u32::from_le_bytes(head[1..].as_chunks().0[nth]) as usize);
        if stored_bytes > body_bytes || body_bytes > MOST_BYTES {
            return Err(bad());
        }
        let stored = self.exactly(stored_bytes)?;
        self.last = checksum(self.last, &head, &stored);
        if self.exactly(8)? != self.last.to_le_bytes() {
            return Err(bad());
        }
        if head[0] == END {
            return Ok(None);
        }
        let body = match stored_bytes < body_bytes {
            true => lz4_flex::block::decompress(&stored, body_bytes).map_err(|_| bad())?,
            false => stored,
        };
        Ok(Some((head[0], body)))
    }
}
