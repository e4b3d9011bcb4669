//! The file that says which segments make up the log, and where replay starts.

use super::envelope::{Envelope, Fields};
use super::segment::Segment;
use crate::fs::Fs;
use crate::{Error, Result, Seq};
use std::path::Path;

pub(crate) const NAME: &str = "MANIFEST";
pub(crate) const ENVELOPE: Envelope = Envelope { magic: b"KVWALMAN", version: 1 };

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Manifest {
    pub log_id: u64,
    /// The last record that was truncated.
    pub truncated: Seq,
    /// Where the record after it starts, in the first segment.
    pub start_offset: u64,
    /// Replay must get at least this far. After a clean close it is the last record.
    pub durable: Seq,
    pub next_number: u64,
    /// In the order in which they are used. Those at the end may be empty.
    pub segments: Vec<Segment>,
    pub note: Vec<u8>,
}

impl Manifest {
    pub fn read(fs: &dyn Fs, dir: &Path) -> Result<Manifest> {
        let path = dir.join(NAME);
        Manifest::decode(&ENVELOPE.read(fs, &path)?)
            .ok_or_else(|| Error::corrupt(&path, "its fields are incomplete"))
    }

    pub fn write(&self, fs: &dyn Fs, dir: &Path) -> Result<()> {
        ENVELOPE.write(fs, dir, NAME, &self.encode())
    }

    pub fn encode(&self) -> Vec<u8> {
        let count = self.segments.len() as u64;
        let (truncated, durable) = (self.truncated.0, self.durable.0);
        [self.log_id, truncated, self.start_offset, durable, self.next_number, count]
            .into_iter()
            .chain(self.segments.iter().flat_map(|s| [s.number, s.size_bytes, s.salt]))
            .flat_map(u64::to_le_bytes)
            .chain(self.note.iter().copied())
            .collect()
    }

    pub fn decode(body: &[u8]) -> Option<Manifest> {
        let mut fields = Fields(body);
        let (log_id, truncated, start_offset) = (fields.u64()?, Seq(fields.u64()?), fields.u64()?);
        let (durable, next_number) = (Seq(fields.u64()?), fields.u64()?);
        let mut segments = Vec::new();
        for _ in 0..fields.u64()? {
            let (number, size_bytes, salt) = (fields.u64()?, fields.u64()?, fields.u64()?);
            segments.push(Segment { number, size_bytes, salt });
        }
        let note = fields.0.to_vec();
        // No log gets this far, and counting on from there could overflow.
        let counted = truncated.0.max(durable.0).max(next_number) < 1 << 63;
        let manifest =
            Manifest { log_id, truncated, start_offset, durable, next_number, segments, note };
        counted.then_some(manifest)
    }
}
