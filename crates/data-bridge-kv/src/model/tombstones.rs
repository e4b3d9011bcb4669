//! Ranges of keys that have been deleted, each with the record that deleted it.

use super::{Bounds, Key, Seq, limits};
use rpds::RedBlackTreeMapSync;
use std::ops::Bound;

/// The keys from `start` up to, and without, `end`. With no `end` it has all later keys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: Key,
    pub end: Option<Key>,
}

impl Span {
    /// The same keys as `bounds`, or `None` if there can be none.
    pub fn of(bounds: &Bounds) -> Option<Span> {
        // A bound that is longer than any key lies just after its own longest key.
        let edge = |key: &Key, is_after: bool| -> Key {
            let kept = &key[..key.len().min(limits::MAX_KEY_BYTES)];
            kept.iter().copied().chain((is_after || kept.len() < key.len()).then_some(0)).collect()
        };
        let start = match &bounds.start {
            Bound::Included(key) => edge(key, false),
            Bound::Excluded(key) => edge(key, true),
            Bound::Unbounded => Key::new(),
        };
        let end = match &bounds.end {
            Bound::Included(key) => Some(edge(key, true)),
            Bound::Excluded(key) => Some(edge(key, false)),
            Bound::Unbounded => None,
        };
        end.as_ref().is_none_or(|end| start < *end).then_some(Span { start, end })
    }

    pub fn new(start: &[u8], end: Option<&[u8]>) -> Span {
        Span { start: start.into(), end: end.map(Key::from_slice) }
    }

    pub fn bounds(&self) -> Bounds {
        let end = self.end.clone().map_or(Bound::Unbounded, Bound::Excluded);
        Bounds { start: Bound::Included(self.start.clone()), end }
    }

    fn ends_after(&self, key: &[u8]) -> bool {
        self.end.as_ref().is_none_or(|end| key < &end[..])
    }

    pub fn bytes(&self) -> usize {
        self.start.len() + self.end.as_ref().map_or(0, |end| end.len())
    }
}

/// Spans that do not overlap, by their starts. A copy costs nothing and never changes, so a
/// snapshot can keep one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tombstones(RedBlackTreeMapSync<Key, (Span, Seq)>);

impl Tombstones {
    /// Lays `span` over those that are there, which are all older.
    pub fn add(&mut self, span: Span, seq: Seq) {
        let first = self.covering(&span.start).map_or(&span.start, |(old, _)| &old.start);
        let later = self.0.range::<[u8], _>((Bound::Included(&first[..]), Bound::Unbounded));
        let overlapped = later.take_while(|(start, _)| span.ends_after(start));
        for (old, old_seq) in Vec::from_iter(overlapped.map(|(_, old)| old.clone())) {
            self.0.remove_mut(&old.start);
            if let Some(end) = span.end.clone().filter(|end| old.ends_after(end)) {
                self.insert(Span { start: end, end: old.end }, old_seq);
            }
            if old.start < span.start {
                self.insert(Span { start: old.start, end: Some(span.start.clone()) }, old_seq);
            }
        }
        self.insert(span, seq);
    }

    fn insert(&mut self, span: Span, seq: Seq) {
        self.0.insert_mut(span.start.clone(), (span, seq));
    }

    pub fn covering(&self, key: &[u8]) -> Option<&(Span, Seq)> {
        let mut earlier = self.0.range::<[u8], _>((Bound::Unbounded, Bound::Included(key)));
        earlier.next_back().map(|(_, found)| found).filter(|(span, _)| span.ends_after(key))
    }

    /// The record that has deleted the version of `key` that is as of `seq`, if any has.
    pub fn deleter(&self, key: &[u8], seq: Seq) -> Option<Seq> {
        self.covering(key).map(|(_, deleter)| *deleter).filter(|deleter| seq < *deleter)
    }

    /// Those that are later than `seq`, in key order.
    pub fn after(&self, seq: Seq) -> impl Iterator<Item = &(Span, Seq)> {
        self.0.values().filter(move |(_, deleter)| seq < *deleter)
    }

    /// The same without those up to `seq`. `None` if that leaves none.
    pub fn without(&self, seq: Seq) -> Option<Tombstones> {
        let kept = self.after(seq).map(|kept| (kept.0.start.clone(), kept.clone()));
        Some(Tombstones(kept.collect())).filter(|kept| !kept.0.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_has_the_last_span_that_held_it_and_copies_do_not_change() {
        let mut random = fastrand::Rng::with_seed(1);
        let keys = Vec::from_iter((0..12).flat_map(|n| [vec![n], vec![n, 0]]).chain([vec![]]));
        for _ in 0..200 {
            let (mut now, mut last, mut copies) =
                (Tombstones::default(), vec![None; keys.len()], vec![]);
            for seq in (1..12).map(Seq) {
                let mut bound = || match (random.u8(..5), Key::from_slice(&[random.u8(..12)])) {
                    (0, _) => Bound::Unbounded,
                    (1 | 2, key) => Bound::Included(key),
                    (_, key) => Bound::Excluded(key),
                };
                let bounds = Bounds { start: bound(), end: bound() };
                Span::of(&bounds).into_iter().for_each(|span| now.add(span, seq));
                (0..keys.len())
                    .filter(|n| bounds.contains(&keys[*n]))
                    .for_each(|n| last[n] = Some(seq));
                copies.push((now.clone(), last.clone()));
            }
            for (copy, last) in copies {
                assert_eq!(Vec::from_iter(keys.iter().map(|key| copy.deleter(key, Seq(0)))), last);
            }
        }
    }
}
