//! Gaps: ranges of keys that a scan has found to hold only deleted or expired rows. Later scans
//! jump over them, so each dead row is passed once and not by every scan. No I/O.
//!
//! - A gap holds for every view from its moment on. Time alone revives no key, and each write of a
//!   value cuts its key out of the gap before any view can see that write.
//! - Two gaps are joined only if no open view is between their moments, as it would lose both.
//! - Forgetting a gap is always safe. Those that no scan uses go at the next checkpoint.

use crate::model::{CacheId, Direction, Key, Seq};
use crate::shard::Address;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::ops::{Bound, Range};

/// What a gap or a noted write takes besides its keys.
const ITEM_BYTES: usize = 128;

/// The record and the time as of which a view reads. Both only grow from one view to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub seq: Seq,
    pub now_us: u64,
}

/// The key that comes right after `key`.
pub fn successor(key: &[u8]) -> Key {
    key.iter().copied().chain([0]).collect()
}

#[derive(Debug)]
struct Gap {
    /// The first key past it.
    end: Key,
    as_of: Moment,
    used: bool,
}

/// The gaps of one table, by their first keys. They do not overlap.
#[derive(Debug, Default)]
pub struct GapSet {
    gaps: BTreeMap<Key, Gap>,
    bytes: usize,
}

impl GapSet {
    fn insert(&mut self, start: Key, gap: Gap) {
        if start < gap.end {
            self.bytes += ITEM_BYTES + start.len() + gap.end.len();
            self.gaps.insert(start, gap);
        }
    }

    fn remove(&mut self, start: &[u8]) -> Option<(Key, Gap)> {
        let (start, gap) = self.gaps.remove_entry(start)?;
        self.bytes -= ITEM_BYTES + start.len() + gap.end.len();
        Some((start, gap))
    }

    /// The last gap that starts within `end`.
    fn last(&mut self, end: Bound<&[u8]>) -> Option<(&Key, &mut Gap)> {
        self.gaps.range_mut::<[u8], _>((Bound::Unbounded, end)).next_back()
    }

    /// Crosses the adjoining gaps that start with the one around `key` and are valid for `view`.
    /// Returns their far edge, and the newest record that they depend on. Going up, the edge is the
    /// first key past them; going down, it is their first key.
    pub fn cross(&mut self, key: &[u8], direction: Direction, view: Moment) -> Option<(Key, Seq)> {
        let mut crossed: Option<(Key, Seq)> = None;
        loop {
            let at = crossed.as_ref().map_or(key, |(edge, _)| edge);
            let below = crossed.is_some() && direction == Direction::Descending;
            let found = self.last(if below { Bound::Excluded(at) } else { Bound::Included(at) });
            let reaches = |gap: &Gap| if below { *gap.end == *at } else { *gap.end > *at };
            let Some((start, gap)) = found.filter(|(_, gap)| gap.as_of <= view && reaches(gap))
            else {
                return crossed;
            };
            gap.used = true;
            let edge = if direction == Direction::Ascending { &gap.end } else { start };
            let seq = crossed.map_or(Seq(0), |(_, seq)| seq).max(gap.as_of.seq);
            crossed = Some((edge.clone(), seq));
        }
    }

    /// Adds `keys` as of a moment. `is_read` tells whether an open view is within some moments.
    pub fn add(
        &mut self,
        keys: Range<Key>,
        as_of: Moment,
        is_read: impl Fn(Range<Moment>) -> bool,
    ) {
        let mut touching = Vec::new();
        while let Some((start, gap)) = self.last(Bound::Included(&keys.end))
            && gap.end >= keys.start
        {
            let start = start.clone();
            touching.extend(self.remove(&start));
        }
        let (mut pieces, mut at) = (Vec::new(), keys.start);
        for (start, gap) in touching.into_iter().rev() {
            if at < start {
                pieces.push((at, Gap { end: start.clone(), as_of, used: true }));
            }
            at = gap.end.clone();
            pieces.push((start, gap));
        }
        if at < keys.end {
            pieces.push((at, Gap { end: keys.end, as_of, used: true }));
        }
        pieces.dedup_by(|(_, next), (_, kept)| {
            let moments = kept.as_of.min(next.as_of)..kept.as_of.max(next.as_of);
            let joins = !is_read(moments.clone());
            if joins {
                *kept = Gap { end: mem::take(&mut next.end), as_of: moments.end, used: true };
            }
            joins
        });
        pieces.into_iter().for_each(|(start, gap)| self.insert(start, gap));
    }

    /// Takes a key that has been written out of its gap.
    pub fn cut(&mut self, key: &[u8]) {
        let holder = self.last(Bound::Included(key)).filter(|(_, gap)| *gap.end > *key);
        let Some(start) = holder.map(|(start, _)| start.clone()) else { return };
        if let Some((start, gap)) = self.remove(&start) {
            self.insert(start, Gap { end: Key::from_slice(key), ..gap });
            self.insert(successor(key), gap);
        }
    }

    /// Forgets the gaps that have not been used since the last call.
    fn age(&mut self) {
        for (start, gap) in mem::take(self).gaps.into_iter().filter(|(_, gap)| gap.used) {
            self.insert(start, Gap { used: false, ..gap });
        }
    }

    /// Forgets gaps, the unused first, until there is room for more within `limit_bytes`.
    pub fn fit(&mut self, limit_bytes: usize) {
        if self.bytes > limit_bytes {
            self.age();
            if self.bytes > limit_bytes / 4 * 3 {
                *self = GapSet::default();
            }
        }
    }
}

/// A table whose writes are noted.
#[derive(Debug)]
struct Tracked {
    /// The last record that may have written to it unnoted.
    since: Seq,
    set: GapSet,
    /// Whether a scan has reported a gap since the last checkpoint.
    wanted: bool,
}

/// The gaps that a volume's views share. The log's mutex guards them.
#[derive(Debug, Default)]
pub struct Gaps {
    tables: BTreeMap<CacheId, Tracked>,
    set_bytes: usize,
    /// The latest writes to those tables, to be cut out of what an older view reports.
    recent: VecDeque<(Seq, CacheId, Key)>,
    recent_bytes: usize,
    /// The last write that has left `recent`.
    forgotten: Seq,
}

impl Gaps {
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.tables.is_empty()
    }

    pub fn of(&mut self, table: CacheId) -> Option<&mut GapSet> {
        self.tables.get_mut(&table).map(|tracked| &mut tracked.set)
    }

    /// Notes that a value is written at `address`, by a record no later than `last`.
    pub fn note_write(&mut self, last: Seq, address: &Address<'_>, limit_bytes: usize) {
        if !self.change(address.cache_id, limit_bytes, |set| set.cut(address.key)) {
            return;
        }
        self.recent_bytes += ITEM_BYTES + address.key.len();
        self.recent.push_back((last, address.cache_id, Key::from_slice(address.key)));
        while self.recent_bytes > limit_bytes / 2
            && let Some((seq, _, key)) = self.recent.pop_front()
        {
            self.recent_bytes -= ITEM_BYTES + key.len();
            self.forgotten = seq;
        }
    }

    /// Adds `keys`, which were all dead for `view`, without those that have been written since. The
    /// log ends at `last`. If those writes are not all known, no gap is added, but writes are noted
    /// from now on, so that the next view's report can be used.
    pub fn report(
        &mut self,
        (table, keys): (CacheId, Range<Key>),
        (view, last): (Moment, Seq),
        limit_bytes: usize,
        is_read: impl Fn(Range<Moment>) -> bool,
    ) {
        let new = || Tracked { since: last, set: GapSet::default(), wanted: true };
        let tracked = self.tables.entry(table).or_insert_with(new);
        tracked.wanted = true;
        if view.seq < tracked.since.max(self.forgotten) {
            return;
        }
        let since = self.recent.iter().rev().take_while(|(seq, ..)| *seq > view.seq);
        let within = since.filter(|(_, written, key)| *written == table && keys.contains(key));
        let written = BTreeSet::from_iter(within.map(|(.., key)| key.clone()));
        self.change(table, limit_bytes, |set| {
            let mut start = keys.start;
            for end in written.into_iter().chain([keys.end]) {
                let start = mem::replace(&mut start, successor(&end));
                if start < end {
                    set.add(start..end, view, &is_read);
                }
            }
        });
    }

    /// `false` if the table is not tracked.
    fn change(
        &mut self,
        table: CacheId,
        limit_bytes: usize,
        edit: impl FnOnce(&mut GapSet),
    ) -> bool {
        let Some(Tracked { set, .. }) = self.tables.get_mut(&table) else { return false };
        self.set_bytes -= set.bytes;
        edit(set);
        self.set_bytes += set.bytes;
        if self.set_bytes > limit_bytes / 2 {
            self.age();
            if self.set_bytes > limit_bytes / 8 * 3 {
                *self = Gaps::default();
            }
        }
        true
    }

    /// Forgets what has not been used since the last call.
    pub fn age(&mut self) {
        self.tables.retain(|_, tracked| {
            tracked.set.age();
            mem::take(&mut tracked.wanted) || tracked.set.bytes > 0
        });
        self.set_bytes = self.tables.values().map(|tracked| tracked.set.bytes).sum();
        if self.is_idle() {
            *self = Gaps::default();
        }
    }
}
