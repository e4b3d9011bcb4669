//! Merges sorted layers, and takes each key from the newest layer that has it.

use super::{Entry, Result};
use std::cmp::Ordering;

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

/// The entries of one layer, each key once, in the order of the merge.
pub(crate) type Source<'a> = Box<dyn Iterator<Item = Result<Entry>> + Send + 'a>;

/// Yields deletions and expired entries too. It reads a layer only when it must, so an error
/// comes after every row that precedes it.
pub(crate) struct Merge<'a> {
    layers: Vec<(Source<'a>, Option<Entry>)>,
    direction: Direction,
}

impl<'a> Merge<'a> {
    /// `sources` are newest first.
    pub fn new(sources: Vec<Source<'a>>, direction: Direction) -> Merge<'a> {
        Merge { layers: sources.into_iter().map(|source| (source, None)).collect(), direction }
    }
}

impl Iterator for Merge<'_> {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Result<Entry>> {
        if let [(source, None)] = &mut self.layers[..] {
            return source.next();
        }
        let (mut best, mut at) = (0, 0);
        while let Some((source, head)) = self.layers.get_mut(at) {
            if head.is_none() {
                match source.next() {
                    Some(Ok(entry)) => *head = Some(entry),
                    Some(Err(error)) => return Some(Err(error)),
                    None => {
                        drop(self.layers.remove(at));
                        continue;
                    }
                }
            }
            if at != best {
                let key = |index: usize| self.layers[index].1.as_ref().map_or(&[][..], Entry::key);
                match (compare(key(at), key(best)), self.direction) {
                    (Ordering::Equal, _) => self.layers[at].1 = None,
                    (Ordering::Less, Direction::Ascending) => best = at,
                    (Ordering::Greater, Direction::Descending) => best = at,
                    _ => {}
                }
            }
            at += 1;
        }
        self.layers.get_mut(best)?.1.take().map(Ok)
    }
}
