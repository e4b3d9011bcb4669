//! A pack is `pieces | pages of the index | header | the header's size (u32)`, and is read from its end.
//!
//! Packs have consecutive numbers, and each header holds the checksum of the one before. A pack is
//! a directory if its index has an entry for every tenant.

use super::codec::{checksum, decode, encode};
use super::entry::Record;
use super::names::{BlobId, Extent, Object};
use bytes::Bytes;
use kv_wal::envelope::Envelope;
use serde::{Deserialize, Serialize};
use std::path::Path;

const ENVELOPE: Envelope = Envelope { magic: b"DBKVPACK", version: 1 };
const SIZE_BYTES: usize = size_of::<u32>();

/// The old end of a history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Horizon {
    /// The oldest directory that a restore can start from.
    pub directory: u64,
    /// The oldest pack that it needs.
    pub floor: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Header {
    pub history: u64,
    pub number: u64,
    /// The store that wrote it, and which opening of that store.
    pub writer: u64,
    pub run: u64,
    /// The checksum of the header before.
    pub previous: u64,
    /// No event in this pack or an earlier one is later than this.
    pub time_us: u64,
    /// Later packs add nothing to a restore as of any time before this.
    pub complete_us: u64,
    /// The earliest moment that can be restored. `None` until every tenant has been shipped once.
    pub since_us: Option<u64>,
    /// The latest directory, and its time.
    pub directory: u64,
    pub directory_us: u64,
    /// What may be deleted, and what has been.
    pub horizon: Horizon,
    pub swept: Horizon,
    /// The packs that fenced a writer which had not closed, unless a sweep has passed them. They stay for good.
    pub fences: Vec<u64>,
    /// No later pack names a blob before this one for the first time.
    pub open_blob: BlobId,
    /// How far the writer's volume has been shipped, if all its tenants share one.
    pub shared_seq: u64,
    /// What the writer's lease tokens and versions have reached.
    pub high_water: u64,
    /// Whether the writer has shipped everything and closed.
    pub is_closed: bool,
    /// The checksum of all that comes before the header.
    pub body_sum: u64,
    /// Each page of the index, after the name of its first tenant.
    pub pages: Vec<(String, Extent)>,
}

impl Header {
    pub fn is_directory(&self) -> bool {
        self.directory == self.number
    }

    /// The pages, or else the one that could have the tenant `only`.
    pub fn pages_for(&self, only: Option<&str>) -> impl Iterator<Item = Extent> + use<'_> {
        let end = |name: &str| self.pages.partition_point(|(first, _)| **first <= *name);
        let range = only.map(end).map_or(0..self.pages.len(), |end| end.saturating_sub(1)..end);
        self.pages[range].iter().map(|(_, extent)| *extent)
    }
}

/// A part of an index, in the order of the tenants' names.
#[derive(Debug)]
pub struct Page {
    pub extent: Extent,
    pub records: Vec<Record>,
}

impl Page {
    pub fn decode(extent: Extent, stored: &[u8]) -> Option<Page> {
        let (size, compressed) = stored.split_first_chunk::<SIZE_BYTES>()?;
        // LZ4 shrinks nothing by more than this.
        let size_bytes = (u32::from_le_bytes(*size) as usize).min(compressed.len() * 256);
        let records = decode(&lz4_flex::block::decompress(compressed, size_bytes).ok()?)?;
        Some(Page { extent, records })
    }
}

/// A pack whose header has been read.
#[derive(Clone, Debug)]
pub struct Pack {
    pub header: Header,
    /// The checksum of the header.
    pub sum: u64,
    /// The bytes before the header that came with it, and where they start.
    pub body_end: (Bytes, u64),
}

/// What the end of an object has turned out to be.
#[derive(Debug)]
pub enum Tail {
    Pack(Box<Pack>),
    /// The header needs so many bytes of the end.
    Longer(u64),
    NewerFormat(u32),
    Damaged,
}

impl Pack {
    /// Adds the index and the header to the pieces in `body`.
    pub fn seal(
        mut header: Header,
        mut body: Vec<u8>,
        (records, page_tenants): (Vec<Record>, usize),
    ) -> (Pack, Vec<Page>, Bytes) {
        let (mut records, mut pages) = (records.into_iter().peekable(), Vec::new());
        while records.peek().is_some() {
            let records = Vec::from_iter(records.by_ref().take(page_tenants));
            let (plain, offset) = (encode(&records), body.len());
            body.extend((plain.len() as u32).to_le_bytes());
            body.extend(lz4_flex::block::compress(&plain));
            let extent = Extent::at_end_of(Object::Pack(header.number), &body, offset);
            pages.push(Page { extent, records });
        }
        header.pages = pages.iter().map(|it| (it.records[0].name.clone(), it.extent)).collect();
        header.body_sum = checksum(&body);
        let sealed = ENVELOPE.seal(&encode(&header));
        let body_end = (Bytes::new(), body.len() as u64);
        body.extend_from_slice(&sealed);
        body.extend((sealed.len() as u32).to_le_bytes());
        (Pack { header, sum: checksum(&sealed), body_end }, pages, body.into())
    }

    /// A pack that is only its header.
    pub fn seal_empty(header: Header) -> (Pack, Bytes) {
        let (pack, _, bytes) = Pack::seal(header, Vec::new(), (Vec::new(), 1));
        (pack, bytes)
    }

    /// Reads the last bytes of the pack `number`, whose whole size is `size_bytes`.
    pub fn from_tail(number: u64, tail: &Bytes, size_bytes: u64) -> Tail {
        let Some((rest, size)) = tail.split_last_chunk::<SIZE_BYTES>() else {
            return Tail::Damaged;
        };
        let header_bytes = u32::from_le_bytes(*size) as usize;
        let Some(start) = rest.len().checked_sub(header_bytes) else {
            let needed_bytes = (header_bytes + SIZE_BYTES) as u64;
            let is_possible = needed_bytes <= size_bytes.min(64 << 20);
            return if is_possible { Tail::Longer(needed_bytes) } else { Tail::Damaged };
        };
        let header = match ENVELOPE.unseal(Path::new(""), &rest[start..]) {
            Err(kv_wal::Error::UnsupportedFormat { version, .. }) => {
                return Tail::NewerFormat(version);
            }
            body => body.ok().and_then(decode::<Header>),
        };
        let body_end = (tail.slice(..start), size_bytes.saturating_sub(tail.len() as u64));
        let is_in_order = |it: &Header| {
            let Horizon { directory, floor } = it.horizon;
            it.number == number && [floor, directory, it.directory, number].is_sorted()
        };
        let sum = checksum(&rest[start..]);
        header
            .filter(is_in_order)
            .map_or(Tail::Damaged, |header| Tail::Pack(Box::new(Pack { header, sum, body_end })))
    }

    pub fn follows(&self, earlier: &Pack) -> bool {
        self.header.previous == earlier.sum
    }

    /// A start for the next pack's header.
    pub fn next_header(&self, now_us: u64) -> Header {
        let Header { number, time_us, .. } = self.header;
        let (number, time_us) = (number + 1, time_us.max(now_us));
        Header { number, time_us, previous: self.sum, is_closed: false, ..self.header.clone() }
    }
}
