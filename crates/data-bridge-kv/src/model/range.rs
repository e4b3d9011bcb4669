//! Ranges of keys.

use super::Key;
use std::ops::{self, Bound, RangeBounds};

/// A range of keys: `..`, or `a..b`, `a..=b`, `a..`, `..b`, `..=b` or `(Bound<K>, Bound<K>)` over
/// anything that is `AsRef<[u8]>`. It cannot be implemented outside this crate.
pub trait KeyRange: sealed::Ends {}

pub(crate) mod sealed {
    use std::ops::Bound;

    pub trait Ends {
        fn ends(&self) -> (Bound<&[u8]>, Bound<&[u8]>);
    }
}

macro_rules! key_ranges {
    ($($range:ty),*) => {$(
        impl<K: AsRef<[u8]>> KeyRange for $range {}

        impl<K: AsRef<[u8]>> sealed::Ends for $range {
            fn ends(&self) -> (Bound<&[u8]>, Bound<&[u8]>) {
                let start = RangeBounds::<K>::start_bound(self).map(K::as_ref);
                (start, RangeBounds::<K>::end_bound(self).map(K::as_ref))
            }
        }
    )*};
}

key_ranges!(
    ops::Range<K>,
    ops::RangeInclusive<K>,
    ops::RangeFrom<K>,
    ops::RangeTo<K>,
    ops::RangeToInclusive<K>,
    (Bound<K>, Bound<K>)
);

impl KeyRange for ops::RangeFull {}

impl sealed::Ends for ops::RangeFull {
    fn ends(&self) -> (Bound<&[u8]>, Bound<&[u8]>) {
        (Bound::Unbounded, Bound::Unbounded)
    }
}

/// An owned range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Bounds {
    pub start: Bound<Key>,
    pub end: Bound<Key>,
}

impl Bounds {
    pub const ALL: Bounds = Bounds { start: Bound::Unbounded, end: Bound::Unbounded };

    /// The key at which it starts, whether or not that is within it.
    pub fn first_key(&self) -> &[u8] {
        match &self.start {
            Bound::Included(key) | Bound::Excluded(key) => key,
            Bound::Unbounded => &[],
        }
    }

    pub fn of(range: impl KeyRange) -> Bounds {
        let (start, end) = range.ends();
        Bounds { start: start.map(Key::from_slice), end: end.map(Key::from_slice) }
    }

    pub fn prefix(prefix: &[u8]) -> Bounds {
        let end =
            prefix.iter().rposition(|byte| *byte < u8::MAX).map_or(Bound::Unbounded, |last| {
                let mut end = Key::from_slice(&prefix[..=last]);
                end[last] += 1;
                Bound::Excluded(end)
            });
        Bounds { start: Bound::Included(Key::from_slice(prefix)), end }
    }

    pub fn as_slices(&self) -> (Bound<&[u8]>, Bound<&[u8]>) {
        (self.start.as_ref().map(Key::as_slice), self.end.as_ref().map(Key::as_slice))
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        RangeBounds::<[u8]>::contains(&self.as_slices(), key)
    }

    /// Whether the ends meet or cross. The standard library's maps panic on some such ranges.
    pub fn is_empty(&self) -> bool {
        use Bound::{Excluded, Included, Unbounded};
        match (&self.start, &self.end) {
            (Unbounded, _) | (_, Unbounded) => false,
            (Included(start), Included(end)) => start > end,
            (Included(start) | Excluded(start), Included(end) | Excluded(end)) => start >= end,
        }
    }
}
