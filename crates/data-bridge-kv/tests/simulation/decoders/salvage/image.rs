//! A base's file in memory, whose checksums can be made right again after any change.
//!
//! It reads redb's format for itself, so that a fault in the reader under test cannot hide here too. The file has a
//! single page of sums, which comes first.

use std::collections::BTreeMap;
use xxhash_rust::xxh3::xxh3_128;

pub const PAGE_BYTES: usize = 4096;
const HEADER_BYTES: usize = 320;
const SLOT_BYTES: usize = 128;
const LEAF: u8 = 1;
pub const BRANCH: u8 = 2;

/// The widths of a tree's keys and values, where all have the same.
type Widths = [Option<usize>; 2];

#[derive(Clone, Copy, Debug)]
pub struct Node {
    /// Where it starts in the file.
    pub at: usize,
    /// How many of its bytes are in use, and so hashed.
    pub bytes: usize,
    hash: u128,
}

pub const HEADER: Node = Node { at: PAGE_BYTES, bytes: HEADER_BYTES, hash: 0 };

#[derive(Clone)]
pub struct Image {
    pub file: Vec<u8>,
    pub salt: u64,
}

/// What has been sealed, by where it starts. `None` for what is no node, or is still being sealed.
type Sealed = BTreeMap<usize, Option<Node>>;

impl Image {
    /// Makes the hashes and sums right for all that the last commit reaches, and returns those nodes.
    pub fn seal(&mut self) -> Vec<Node> {
        let slot = HEADER.at + 64 + usize::from(self.file[HEADER.at + 9] & 1) * SLOT_BYTES;
        let mut sealed = Sealed::new();
        for root in [slot + 8, slot + 40] {
            self.seal_pointer(root, root + 8, [None; 2], true, &mut sealed);
        }
        let hash = xxh3_128(&self.file[slot..][..SLOT_BYTES - 16]);
        self.put(slot + SLOT_BYTES - 16, &hash.to_le_bytes());
        self.put(HEADER.at + HEADER_BYTES, &self.sum(0, HEADER_BYTES));
        sealed.into_values().flatten().collect()
    }

    /// Writes as much of `bytes` as the file has room for.
    pub fn put(&mut self, at: usize, bytes: &[u8]) {
        self.file.iter_mut().skip(at).zip(bytes).for_each(|(old, new)| *old = *new);
    }

    fn number(&self, at: usize, bytes: usize) -> Option<usize> {
        let bytes = self.file.get(at..)?.get(..bytes)?;
        Some(bytes.iter().rfold(0, |number, byte| number << 8 | usize::from(*byte)))
    }

    fn sum(&self, page: usize, bytes: usize) -> [u8; 4] {
        let seed = self.salt.wrapping_add(page as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
        let mut hasher = crc32fast::Hasher::new_with_initial(seed as u32);
        hasher.update(&self.file[(1 + page) * PAGE_BYTES..][..bytes]);
        hasher.finalize().to_le_bytes()
    }

    /// Seals the node whose number is at `number_at`, and puts its hash at `hash_at`. The values of a `list` are trees.
    fn seal_pointer(
        &mut self,
        number_at: usize,
        hash_at: usize,
        widths: Widths,
        list: bool,
        sealed: &mut Sealed,
    ) -> Option<()> {
        let number = self.number(number_at, 8)?;
        let order = Some(number >> 59).filter(|order| *order <= 16)?;
        let first_page = 1 + ((number << order) % (1 << 20));
        let at = (1 + first_page) * PAGE_BYTES;
        if !sealed.contains_key(&at) {
            sealed.insert(at, None);
            let node = self.seal_node(at, widths, list, sealed);
            sealed.insert(at, node);
            let pages =
                first_page..(first_page + (1 << order)).min(self.file.len() / PAGE_BYTES - 1);
            pages.for_each(|page| self.put(4 * page, &self.sum(page, PAGE_BYTES)));
        }
        self.put(hash_at, &sealed[&at]?.hash.to_le_bytes());
        Some(())
    }

    fn seal_node(
        &mut self,
        at: usize,
        widths: Widths,
        list: bool,
        sealed: &mut Sealed,
    ) -> Option<Node> {
        let (kind, count) = (*self.file.get(at)?, self.number(at + 2, 2).filter(|n| *n > 0)?);
        let (key_ends, values) = match kind {
            LEAF => (4, count),
            BRANCH => (8 + 24 * (count + 1), 0),
            _ => return None,
        };
        let [key_table, value_table] = [(widths[0], count), (widths[1], values)]
            .map(|(width, count)| if width.is_some() { 0 } else { 4 * count });
        let value_ends = key_ends + key_table;
        // Where the first `nth` keys or values end, given where they start.
        let end = |image: &Image, start, width: Option<usize>, table, nth: usize| match width {
            Some(width) => Some(start + nth * width),
            None if nth == 0 => Some(start),
            None => image.number(at + table + 4 * (nth - 1), 4),
        };
        let keys_end = end(self, value_ends + value_table, widths[0], key_ends, count)?;
        let bytes = end(self, keys_end, widths[1], value_ends, values)?;
        self.file.get(at + bytes.max(value_ends + value_table))?;
        for child in (0..=count).filter(|_| kind == BRANCH) {
            let number_at = at + 8 + 16 * (count + 1) + 8 * child;
            self.seal_pointer(number_at, at + 8 + 16 * child, widths, list, sealed);
        }
        for nth in (0..values).filter(|_| list) {
            self.seal_listed(at + end(self, keys_end, widths[1], value_ends, nth)?, sealed);
        }
        let hash = xxh3_128(&self.file[at..][..bytes]);
        Some(Node { at, bytes, hash })
    }

    /// Seals the tree that is defined at `at`, if it has a root.
    fn seal_listed(&mut self, at: usize, sealed: &mut Sealed) -> Option<()> {
        self.number(at + 9, 1).filter(|has_root| *has_root != 0)?;
        let width = |at| self.number(at + 1, 4).filter(|_| self.file[at] != 0);
        self.seal_pointer(at + 10, at + 18, [width(at + 42), width(at + 47)], false, sealed)
    }
}
