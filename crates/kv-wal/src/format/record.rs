//! The bytes of one record.
//!
//! `length | sequence (low half) | lag | payload sum | header sum`, five little-endian `u32`s, then
//! the payload, padded to four bytes. `sequence - lag` is how far the log was durable when the
//! record was written. The header's sum covers the whole sequence and the segment's salt, so a
//! recycled segment's old records never verify, and a header can be recognised without its payload.

use crate::{Error, Result};
use twox_hash::XxHash3_64;

/// The longest payload of a record.
pub const MAX_RECORD_BYTES: usize = 1 << 30;

pub(crate) const HEADER_BYTES: usize = 20;
pub(crate) const ALIGN_BYTES: usize = 4;
/// The length of a header that stands for no record, and only says how far the log is durable.
const MARK: u32 = u32::MAX;

/// The number of a record. The first is 1; `Seq(0)` comes before all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Seq(pub u64);

impl Seq {
    /// The number after this one.
    #[must_use]
    pub fn next(self) -> Seq {
        Seq(self.0 + 1)
    }
}

/// A record's contents with their checksum, computed before the log's mutex is taken.
///
/// Internal: it may change in any release.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Payload<'a> {
    pub(crate) bytes: &'a [u8],
    sum: u32,
}

impl<'a> Payload<'a> {
    /// Checksums `bytes`, unless they are over [`MAX_RECORD_BYTES`].
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Result<Payload<'a>> {
        if bytes.len() > MAX_RECORD_BYTES {
            return Err(Error::TooLarge(bytes.len()));
        }
        Ok(Payload { bytes, sum: XxHash3_64::oneshot(bytes) as u32 })
    }

    /// The room that the record takes in a segment.
    #[inline]
    pub fn stored_bytes(&self) -> usize {
        stored_bytes(self.bytes.len())
    }
}

#[inline]
pub(crate) fn stored_bytes(payload_bytes: usize) -> usize {
    HEADER_BYTES + payload_bytes.next_multiple_of(ALIGN_BYTES)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    length: u32,
    pub seq: Seq,
    pub durable: Seq,
    payload_sum: u32,
}

impl Header {
    #[inline]
    pub fn of(payload: &Payload<'_>, seq: Seq, durable: Seq) -> Header {
        Header { length: payload.bytes.len() as u32, seq, durable, payload_sum: payload.sum }
    }

    pub fn mark(next: Seq, durable: Seq) -> Header {
        Header { length: MARK, seq: next, durable, payload_sum: 0 }
    }

    #[inline]
    pub fn encode(self, salt: u64) -> [u8; HEADER_BYTES] {
        let lag = (self.seq.0 - self.durable.0) as u32;
        let mut covered = [0; 32];
        covered[..4].copy_from_slice(&self.length.to_le_bytes());
        covered[4..8].copy_from_slice(&(self.seq.0 as u32).to_le_bytes());
        covered[8..12].copy_from_slice(&lag.to_le_bytes());
        covered[12..16].copy_from_slice(&self.payload_sum.to_le_bytes());
        covered[16..24].copy_from_slice(&self.seq.0.to_le_bytes());
        covered[24..].copy_from_slice(&salt.to_le_bytes());
        let mut bytes = [0; HEADER_BYTES];
        bytes[..16].copy_from_slice(&covered[..16]);
        bytes[16..].copy_from_slice(&(XxHash3_64::oneshot(&covered) as u32).to_le_bytes());
        bytes
    }

    /// The intact header at the start of `bytes`, if there is one numbered `least` or later.
    pub fn decode(bytes: &[u8], salt: u64, least: Seq) -> Option<Header> {
        let (stored, rest) = bytes.split_first_chunk::<HEADER_BYTES>()?;
        Header::decode_within(stored, rest.len(), salt, least)
    }

    /// As [`Header::decode`], for a header that has `room_bytes` after it.
    pub fn decode_within(
        stored: &[u8],
        room_bytes: usize,
        salt: u64,
        least: Seq,
    ) -> Option<Header> {
        Header::parse(stored, room_bytes, least).filter(|header| header.encode(salt) == *stored)
    }

    /// For when the salt is lost: the header that starts `bytes`, if its payload is intact.
    pub fn guess(bytes: &[u8], least: Seq) -> Option<Header> {
        let (stored, rest) = bytes.split_at_checked(HEADER_BYTES)?;
        Header::parse(stored, rest.len(), least).filter(|header| header.payload(bytes).is_some())
    }

    fn parse(stored: &[u8], room_bytes: usize, least: Seq) -> Option<Header> {
        let stored = stored.first_chunk::<HEADER_BYTES>()?;
        let field = |index: usize| u32::from_le_bytes(stored.as_chunks().0[index]);
        let (length, lag) = (field(0), field(2));
        if lag == 0 || (length != MARK && length as usize > room_bytes) {
            return None;
        }
        let seq = Seq(least.0.checked_add(field(1).wrapping_sub(least.0 as u32).into())?);
        let durable = Seq(seq.0.checked_sub(lag.into())?);
        Some(Header { length, seq, durable, payload_sum: field(3) })
    }

    /// `None` if it stands for no record.
    pub fn payload_bytes(self) -> Option<usize> {
        (self.length != MARK).then_some(self.length as usize)
    }

    pub fn matches(self, payload: &[u8]) -> bool {
        XxHash3_64::oneshot(payload) as u32 == self.payload_sum
    }

    /// The payload, if it is intact. `bytes` start with this header.
    pub fn payload(self, bytes: &[u8]) -> Option<&[u8]> {
        let payload = bytes.get(HEADER_BYTES..)?.get(..self.length as usize)?;
        self.matches(payload).then_some(payload)
    }
}
