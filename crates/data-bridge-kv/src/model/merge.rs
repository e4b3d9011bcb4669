//! Merges sorted layers, and takes each key from the newest layer that has it.

use super::{Entry, Result};
use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Ascending,
    Descending,
}

impl Direction {
    /// `Less` if a scan in this direction meets `a` first.
    #[inline]
    pub fn order(self, a: &[u8], b: &[u8]) -> Ordering {
        if self == Direction::Ascending { compare(a, b) } else { compare(b, a) }
    }
}

/// The order of two keys. Their first eight bytes decide most cases, without a call to `memcmp`.
#[inline]
pub(crate) fn compare(a: &[u8], b: &[u8]) -> Ordering {
    match (a.first_chunk(), b.first_chunk()) {
        (Some(x), Some(y)) if x != y => u64::from_be_bytes(*x).cmp(&u64::from_be_bytes(*y)),
        _ => a.cmp(b),
    }
}

/// The entries of one layer, each key once, in key order.
pub(crate) type Source<'a> = Box<dyn Iterator<Item = Result<Entry>> + Send + 'a>;

/// Yields deletions and expired entries too. It reads a layer only when it must, so an error
/// comes after every row that precedes it.
pub(crate) struct Merge<'a> {
    sources: Vec<Source<'a>>,
    heads: BinaryHeap<Head>,
    /// The sources whose last entry has been yielded or passed over.
    spent: Vec<usize>,
}

/// A source's next entry. The greatest has the least key, and of those the newest source.
struct Head(Entry, usize);

impl Ord for Head {
    #[inline]
    fn cmp(&self, other: &Head) -> Ordering {
        compare(other.0.key(), self.0.key()).then(other.1.cmp(&self.1))
    }
}

impl PartialOrd for Head {
    #[inline]
    fn partial_cmp(&self, other: &Head) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head {
    fn eq(&self, other: &Head) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Head {}

impl<'a> Merge<'a> {
    /// `sources` are newest first.
    pub fn new(sources: Vec<Source<'a>>) -> Merge<'a> {
        Merge { spent: (0..sources.len()).collect(), sources, heads: BinaryHeap::new() }
    }
}

impl Iterator for Merge<'_> {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Result<Entry>> {
        while let Some(nth) = self.spent.pop() {
            match self.sources[nth].next() {
                Some(Ok(entry)) => self.heads.push(Head(entry, nth)),
                Some(Err(error)) => return Some(Err(error)),
                None => {}
            }
        }
        let Head(entry, nth) = self.heads.pop()?;
        self.spent.push(nth);
        while let Some(older) =
            self.heads.peek_mut().filter(|it| compare(it.0.key(), entry.key()).is_eq())
        {
            self.spent.push(PeekMut::pop(older).1);
        }
        Some(Ok(entry))
    }
}
