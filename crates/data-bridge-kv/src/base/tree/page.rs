//! Looks into a node where it lies. Whatever its bytes are, nothing here panics.

use super::node::{BRANCH, LEAF, Link};
use crate::base::file::checksums::PAGE_BYTES;
use kv_wal::hints::prefetch_all;
use std::cmp::Ordering;
use std::ops::Range;

const LEAF_HEAD_BYTES: usize = 4;
const BRANCH_HEAD_BYTES: usize = 8;

/// A node whose keys and values have no fixed width. A table of where each ends comes before them.
#[derive(Clone, Copy)]
pub(super) struct Page<'a> {
    bytes: &'a [u8],
    pub is_leaf: bool,
    /// The number of its keys.
    pub count: usize,
    /// Where the table of ends starts, and where the first key does.
    ends: usize,
    first: usize,
}

impl<'a> Page<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Page<'a> {
        let [kind, _, low, high] = bytes.first_chunk().copied().unwrap_or_default();
        let (is_leaf, count) = (kind != BRANCH, usize::from(u16::from_le_bytes([low, high])));
        let ends = if is_leaf { LEAF_HEAD_BYTES } else { BRANCH_HEAD_BYTES + 24 * (count + 1) };
        Page { bytes, is_leaf, count, ends, first: ends + count * if is_leaf { 8 } else { 4 } }
    }

    /// The part of `bytes` that a node uses, which is what its hash covers.
    pub fn used(bytes: &[u8]) -> Option<&[u8]> {
        let page = Page::new(bytes);
        let last = (page.count * (1 + usize::from(page.is_leaf))).checked_sub(1)?;
        bytes.get(..page.end(last)).filter(|_| [LEAF, BRANCH].contains(&bytes[0]))
    }

    #[inline]
    fn array<const N: usize>(&self, at: usize) -> [u8; N] {
        self.bytes.get(at..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
    }

    #[inline]
    fn end(&self, nth: usize) -> usize {
        u32::from_le_bytes(self.array(self.ends + 4 * nth)) as usize
    }

    /// Where a key is. A leaf's values are numbered on from its keys.
    #[inline]
    pub fn place(&self, nth: usize) -> Range<usize> {
        let (start, end) =
            (nth.checked_sub(1).map_or(self.first, |it| self.end(it)), self.end(nth));
        if start <= end && end <= self.bytes.len() { start..end } else { 0..0 }
    }

    #[inline]
    pub fn key(&self, nth: usize) -> &'a [u8] {
        &self.bytes[self.place(nth)]
    }

    #[inline]
    pub fn value(&self, nth: usize) -> &'a [u8] {
        self.key(self.count + nth)
    }

    #[inline]
    pub fn child(&self, nth: usize) -> Option<Link> {
        let number = self.array(BRANCH_HEAD_BYTES + 16 * (self.count + 1) + 8 * nth);
        Link::new(u64::from_le_bytes(number), self.array(BRANCH_HEAD_BYTES + 16 * nth))
    }

    /// Asks the processor for all that a search reads, which would otherwise wait for one cache
    /// line after another.
    #[inline]
    pub fn prefetch_keys(&self) {
        // A branch ends with its keys.
        let end = if self.is_leaf { self.end(self.count.max(1) - 1) } else { self.bytes.len() };
        prefetch_all(self.bytes.get(self.ends..end.min(PAGE_BYTES)).unwrap_or_default());
    }

    /// How many of its keys come before `key`, or with `or_equal` do not come after it.
    #[inline]
    pub fn rank(&self, key: &[u8], or_equal: bool) -> usize {
        let (mut low, mut high) = (0, self.count);
        while low < high {
            let middle = (low + high) / 2;
            match crate::model::compare(self.key(middle), key) {
                Ordering::Less => low = middle + 1,
                Ordering::Equal if or_equal => low = middle + 1,
                _ => high = middle,
            }
        }
        low
    }
}
