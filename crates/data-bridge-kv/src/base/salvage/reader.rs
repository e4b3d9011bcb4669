//! Reads nodes from a file that may be damaged, and mends what two checksums together can.
//!
//! Each node is covered twice: by the CRC-32 of each of its pages, and by the 128-bit hash in its
//! parent. The hash alone decides whether a node is right, so a damaged CRC loses nothing. Where a
//! page fails its CRC, the two together can [`mend`] it.

use crate::base::file::checksums::{Checksums, PAGE_BYTES};
use crate::base::file::pages::{self, FIRST_SLOT, HEADER_BYTES, file_offset, page_checksum};
use crate::base::tree::node::{Link, Node, Roots, Widths};
use crate::model::{Error, Result, mend};
use kv_wal::fs::File;
use kv_wal::salvage::read_what_is_there;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(derive_more::Debug)]
pub(super) struct NodeReader {
    file: Arc<dyn File>,
    pub path: PathBuf,
    /// Without it, the checksums of pages cannot be checked.
    salt: Option<u64>,
    sums: Checksums,
    pub pages: u64,
    /// Once this holds, every node counts as lost, which ends any walk at once.
    #[debug(skip)]
    pub is_given_up: Box<dyn Fn() -> bool + Send + Sync>,
}

/// A node, as well as it could be read.
pub(super) struct Fetched {
    pub node: Option<(Node, Vec<u8>)>,
    pub fault: Option<String>,
}

impl NodeReader {
    pub fn new(file: Arc<dyn File>, path: PathBuf, salt: Option<u64>) -> Result<NodeReader> {
        let pages = pages::count(file.size().map_err(Error::io("measure", &path))?);
        Ok(NodeReader {
            file,
            path,
            salt,
            sums: Checksums::new(1 << 20),
            pages,
            is_given_up: Box::new(|| false),
        })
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
        let current = Roots::current(&header);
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

    pub fn fetch(&self, pointer: Link, widths: Widths) -> Fetched {
        let Link { first_page, pages, checksum } = pointer;
        if (self.is_given_up)() {
            return Fetched { node: None, fault: Some("it was not read".to_owned()) };
        }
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
