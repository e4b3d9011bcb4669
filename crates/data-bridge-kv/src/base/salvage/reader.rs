//! Reads nodes from a file that may be damaged, and mends what two checksums together can.
//!
//! Each node is covered twice: by the CRC-32 of each of its pages, and by the 128-bit hash in its
//! parent. The hash alone decides whether a node is right, so a damaged CRC loses nothing. Where a
//! page fails its CRC, the difference between the stored and the computed CRC gives, for each place
//! in the page, the one change of four bytes that would explain it. The hash then tells whether any
//! of those changes is the true one.

use super::node::{Node, Pointer, Tree, Widths};
use crate::base::file::checksums::{Checksums, PAGE_BYTES};
use crate::base::file::pages::{
    self, FIRST_SLOT, HEADER_BYTES, SLOT_BYTES, file_offset, page_checksum,
};
use crate::model::{Error, Result};
use kv_wal::envelope::Fields;
use kv_wal::fs::File;
use kv_wal::salvage::read_what_is_there;
use std::path::PathBuf;
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_128;

/// The polynomial of CRC-32, reflected.
const POLYNOMIAL: u32 = 0xEDB8_8320;
/// Each candidate hashes the whole node, so in a larger one only changes of one byte are tried.
const MAX_BURST_NODE_BYTES: usize = 64 << 10;
/// The byte of the header whose lowest bit says which slot is current.
const FLAGS: usize = 9;

#[derive(Debug)]
pub(super) struct NodeReader {
    file: Arc<dyn File>,
    pub path: PathBuf,
    /// Without it, the checksums of pages cannot be checked.
    salt: Option<u64>,
    sums: Checksums,
    pub pages: u64,
}

/// A node, as well as it could be read.
pub(super) struct Fetched {
    pub node: Option<(Node, Vec<u8>)>,
    pub fault: Option<String>,
}

/// One commit: redb's list of our tables, and of its own.
#[derive(Clone, Copy, Debug)]
pub(super) struct Roots {
    pub tables: Tree,
    pub system: Tree,
    commit: u64,
}

impl Roots {
    fn decode(header: &[u8], slot: usize) -> Option<Roots> {
        let slot = header.get(FIRST_SLOT + slot * SLOT_BYTES..)?.get(..SLOT_BYTES)?;
        let (covered, checksum) = slot.split_last_chunk()?;
        let mut fields = Fields(covered);
        let [_, has_tables, has_system, ..] = fields.array::<8>()?;
        let tables = Tree::rooted(&mut fields, has_tables != 0)?;
        let system = Tree::rooted(&mut fields, has_system != 0)?;
        let commit = fields.bytes(32).and_then(|_| fields.u64())?;
        let is_intact = xxh3_128(covered) == u128::from_le_bytes(*checksum);
        is_intact.then_some(Roots { tables, system, commit })
    }
}

/// Undoes a change to at most four adjacent bytes of `bytes[span]`, whose sum is off by
/// `difference`, if `accept` then takes them.
fn mend<T>(
    bytes: &mut [u8],
    span: std::ops::Range<usize>,
    mut difference: u32,
    accept: impl Fn(&[u8]) -> Option<T>,
) -> Option<T> {
    let back = |sum: u32, _| if sum >> 31 == 1 { (sum ^ POLYNOMIAL) << 1 | 1 } else { sum << 1 };
    let flip = |bytes: &mut [u8], change: u32| {
        bytes.iter_mut().zip(change.to_le_bytes()).for_each(|(byte, mask)| *byte ^= mask);
    };
    for at in span.clone().rev() {
        difference = (0..8).fold(difference, back);
        if difference <= u8::MAX.into() || bytes.len() <= MAX_BURST_NODE_BYTES {
            flip(&mut bytes[at..span.end], difference);
            if let Some(accepted) = accept(bytes) {
                return Some(accepted);
            }
            flip(&mut bytes[at..span.end], difference);
        }
    }
    None
}

impl NodeReader {
    pub fn new(file: Arc<dyn File>, path: PathBuf, salt: Option<u64>) -> Result<NodeReader> {
        let pages = pages::count(file.size().map_err(Error::io("measure", &path))?);
        Ok(NodeReader { file, path, salt, sums: Checksums::new(1 << 20), pages })
    }

    /// redb's header, and the checksum that is stored after it.
    fn header(&self) -> ([u8; HEADER_BYTES], u32) {
        let mut stored = [0; HEADER_BYTES + 4];
        read_what_is_there(&*self.file, file_offset(0), &mut stored);
        let [header @ .., a, b, c, d] = stored;
        (header, u32::from_le_bytes([a, b, c, d]))
    }

    /// Fails if the header is intact and of a newer format, in which nothing here would be right.
    pub fn check_format(&self) -> Result<()> {
        let (header, sum) = &self.header();
        let intact = match self.salt {
            Some(salt) => page_checksum(salt, 0, header) == *sum,
            None => (0..2).all(|slot| Roots::decode(header, slot).is_some()),
        };
        if intact { pages::check_format(header, &self.path) } else { Ok(()) }
    }

    /// The last commit, and whether the header matches its sum.
    pub fn roots(&self) -> (Option<Roots>, bool) {
        let (mut header, sum) = self.header();
        let difference = self.salt.map_or(0, |salt| page_checksum(salt, 0, &header) ^ sum);
        let current = Roots::decode(&header, usize::from(header[FLAGS] & 1));
        if difference == 0 && current.is_some() {
            return (current, true);
        }
        let both = |header: &[u8]| Roots::decode(header, 0).zip(Roots::decode(header, 1));
        if both(&header).is_none() {
            mend(&mut header, FIRST_SLOT..HEADER_BYTES, difference, both);
        }
        let slots = (0..2).filter_map(|slot| Roots::decode(&header, slot));
        (slots.max_by_key(|roots| roots.commit), false)
    }

    /// Reads whole pages, with zeros for what cannot be read.
    pub fn read(&self, first_page: u64, pages: u64) -> Vec<u8> {
        let mut bytes = vec![0; pages as usize * PAGE_BYTES];
        let mut rest = &mut bytes[..];
        let parts = pages::parts(first_page * PAGE_BYTES as u64, rest.len());
        for (first, count) in parts.into_iter().flatten() {
            let part = rest.split_off_mut(..count).unwrap_or_default();
            read_what_is_there(&*self.file, file_offset(first), part);
        }
        bytes
    }

    /// Each page of `bytes` that fails its sum, and by how much.
    pub fn failing(&self, first_page: u64, bytes: &[u8]) -> Vec<(u64, u32)> {
        let Some(salt) = self.salt else { return Vec::new() };
        let difference = |(page, bytes)| {
            let stored = || self.sums.get(&*self.file, page);
            (page, page_checksum(salt, page, bytes) ^ stored().or_else(|_| stored()).unwrap_or(0))
        };
        let pages = (first_page..).zip(bytes.chunks(PAGE_BYTES));
        pages.map(difference).filter(|(_, difference)| *difference != 0).collect()
    }

    pub fn fetch(&self, pointer: Pointer, widths: Widths) -> Fetched {
        let Pointer { first_page, pages, checksum } = pointer;
        if first_page >= self.pages {
            return Fetched { node: None, fault: Some("the file is cut short".to_owned()) };
        }
        // The file may end within a page that is not counted, and that page may hold the node's end.
        let mut bytes = self.read(first_page, pages.min(self.pages + 1 - first_page));
        let failing = self.failing(first_page, &bytes);
        let accept = |bytes: &[u8]| Node::decode(bytes, widths).filter(|n| n.checksum == checksum);
        let node = accept(&bytes).or_else(|| {
            let &[(page, difference)] = &failing[..] else { return None };
            let start = (page - first_page) as usize * PAGE_BYTES;
            mend(&mut bytes, start..start + PAGE_BYTES, difference, accept)
        });
        let page = failing.first().map(|(page, _)| *page).or(node.is_none().then_some(first_page));
        let fault =
            page.map(|at| format!("the page at byte {} fails its checksum", file_offset(at)));
        Fetched { node: node.map(|node| (node, bytes)), fault }
    }
}
