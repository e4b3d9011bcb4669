//! Reads candidates in the order of an index.
//!
//! That order may be coarser than the query's: the index may lack later fields of the sort or have
//! more, and it cuts long values. So each candidate comes with a bound, which no document that is
//! still to come lies before.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use smallvec::SmallVec;

use super::lookup::{Lookup, Several, Span, Width, end_key, first_key, joined};
use super::place::{Place, Sort, flip_if};
use super::source::{Met, View, Walk};
use crate::Result;
use crate::document::index::entry::{
    self, AFTER, GREATEST, LEAST, MAX_VALUE_BYTES, ONLY, PREFIX_BYTES,
};
use crate::document::index::schema::Index;
use crate::document::json::order::{Key, keys_len};
use crate::document::record;
use crate::model::Direction;
use crate::shard::PREFETCHED_KEYS;

/// Each combination of values before the sorted fields is read by a scan of its own.
const MAX_WALKS: usize = 256;

/// A lookup whose entries are in the order of a sort's first fields.
#[derive(Clone, Debug)]
pub(super) struct Ordering {
    pub(super) lookup: Lookup,
    pub(super) lead: Lead,
    several: Several,
    is_unique: bool,
    has_long: bool,
}

/// The fields that an index and a sort have in common. The better of two is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Lead {
    /// They are all of the sort's, and the index has no later ones, so that ids follow them.
    pub(super) is_whole: bool,
    fields: usize,
    /// How many of the index's fields come before them.
    pub(super) skipped: usize,
    descending: bool,
}

impl Lead {
    /// The best that the index has, if its first `equal_fields` can be skipped.
    pub(super) fn of(index: &Index, equal_fields: usize, sorts: &[Sort]) -> Option<Lead> {
        let descending = sorts.first()?.descending;
        let lead = |skipped: usize| {
            let common = index.fields[skipped..].iter().zip(sorts);
            let fields = common
                .take_while(|(field, sort)| **field == sort.field && sort.descending == descending)
                .count();
            let is_whole = fields == sorts.len() && skipped + fields == index.fields.len();
            Lead { is_whole, fields, skipped, descending }
        };
        (0..=equal_fields).map(lead).filter(|lead| lead.fields > 0).max()
    }

    /// The values of the skipped fields in a span, unless they are cut or leave too little room.
    fn prefix(self, span: &Span) -> Option<&[u8]> {
        let value = &span.start[PREFIX_BYTES..];
        keys_len(value, self.skipped)
            .filter(|bytes| *bytes <= MAX_VALUE_BYTES / 2)
            .map(|bytes| &value[..bytes])
    }

    /// The spans of each walk, which are those that have the same prefix.
    fn walks(self, spans: &[Span]) -> impl Iterator<Item = &[Span]> {
        spans.chunk_by(move |a, b| self.prefix(a) == self.prefix(b))
    }
}

impl Ordering {
    pub(super) fn new(
        index: &Index,
        lookup: Lookup,
        lead: Lead,
        several: Several,
    ) -> Option<Ordering> {
        let walks = lead.walks(&lookup.spans).count();
        let can_merge =
            walks <= MAX_WALKS && lookup.spans.iter().all(|span| lead.prefix(span).is_some());
        can_merge.then_some(Ordering {
            lookup,
            lead,
            several,
            is_unique: index.unique,
            has_long: index.has_long,
        })
    }

    /// Whether each document that it meets has one entry. Others may have been set aside.
    pub(super) fn has_one_entry_each(&self) -> bool {
        self.several != Several::Included
    }

    /// The walk from about `after` on, if one meets each candidate once and in just the query's order.
    pub(super) fn plain_walk(&self, after: Option<&Place>) -> Option<Walk> {
        let (lead, spans) = (self.lead, &self.lookup.spans);
        let is_one_walk = lead.walks(spans).nth(1).is_none();
        (is_one_walk && lead.is_whole && self.several == Several::Absent && !self.has_long)
            .then(|| self.walk(spans, after))
    }

    fn walk(&self, spans: &[Span], after: Option<&Place>) -> Walk {
        let (direction, first) = match self.lead.descending {
            true => (Direction::Descending, GREATEST),
            false => (Direction::Ascending, LEAST),
        };
        let required_flags = match self.several {
            Several::SetAside => ONLY,
            // The array may be in a skipped field, where the first entry need not be in the spans.
            Several::Included if self.lead.skipped == 0 => first,
            _ => 0,
        };
        let rest = spans.iter().filter_map(|span| {
            after.map_or_else(|| Some(span.clone()), |place| self.rest_of(span, place))
        });
        Walk::new(rest.collect(), direction, required_flags)
    }

    /// The part of a span that may hold documents after `place`, if any may.
    fn rest_of(&self, span: &Span, place: &Place) -> Option<Span> {
        let (Ordering { lead, lookup, .. }, mut rest) = (self, span.clone());
        let mut values = Key::from_slice(place.values());
        flip_if(lead.descending, &mut values);
        let value = joined(lead.prefix(span)?, &values[..keys_len(&values, lead.fields)?]);
        let index_id = lookup.index_ids[0];
        // A claim has no id in its key, and a long value's hash comes before the id.
        let has_id = lead.is_whole
            && value.len() <= MAX_VALUE_BYTES
            && !(self.is_unique && entry::has_no_vacancy(&value));
        let edge = match (has_id, lead.descending) {
            (true, _) => joined(&first_key(index_id, &value), record::id_in(&place.key())),
            (false, false) => first_key(index_id, &value),
            (false, true) => end_key(index_id, &joined(&value, &[AFTER])),
        };
        match lead.descending {
            true => rest.end = rest.end.min(edge),
            false => rest.start = rest.start.max(edge),
        }
        let is_cut_claim = span.width == Width::Claim && rest.start != span.start;
        (rest.start < rest.end && !is_cut_claim).then_some(rest)
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Candidate {
    pub(super) bound: Place,
    /// Whether the bound is the document's own place.
    pub(super) is_at_bound: bool,
    /// The key of the document.
    pub(super) key: Key,
    walk: usize,
}

pub(super) struct Ordered {
    lead: Lead,
    /// Each with the length of its skipped values.
    walks: SmallVec<[(Walk, usize); 1]>,
    /// The next candidate of each walk, if there are several.
    heads: BinaryHeap<Reverse<Candidate>>,
    /// The next candidates, whose documents have been prefetched.
    ahead: VecDeque<Candidate>,
}

impl Ordered {
    /// It may also give candidates that lie up to `after`.
    pub(super) fn open(
        view: &mut View,
        ordering: &Ordering,
        after: Option<&Place>,
    ) -> Result<Ordered> {
        let lead = ordering.lead;
        let walk = |spans: &[Span]| {
            (ordering.walk(spans, after), lead.prefix(&spans[0]).map_or(0, <[u8]>::len))
        };
        let walks = lead.walks(&ordering.lookup.spans).map(walk).collect();
        let mut ordered = Ordered { lead, walks, heads: BinaryHeap::new(), ahead: VecDeque::new() };
        let merged = if ordered.walks.len() > 1 { ordered.walks.len() } else { 0 };
        for walk in 0..merged {
            let head = ordered.step(view, walk)?;
            ordered.heads.extend(head.map(Reverse));
        }
        Ok(ordered)
    }

    fn step(&mut self, view: &mut View, nth: usize) -> Result<Option<Candidate>> {
        let (lead, (walk, skipped_bytes)) = (self.lead, &mut self.walks[nth]);
        walk.next(view, |met: Met<'_>| {
            let (value, is_cut) = entry::value_in(met.key, met.flags, met.id);
            let value = value.get(*skipped_bytes..).unwrap_or_default();
            let is_whole = lead.is_whole && !is_cut;
            let bytes = if is_whole { None } else { keys_len(value, lead.fields) };
            let mut values = Key::from_slice(&value[..bytes.unwrap_or(value.len())]);
            flip_if(lead.descending, &mut values);
            let bound = if is_whole {
                Place::new(values, met.id, lead.descending)
            } else {
                Place::before(values)
            };
            Candidate {
                bound,
                is_at_bound: is_whole && met.flags & ONLY == ONLY,
                key: record::key(met.id),
                walk: nth,
            }
        })
    }

    /// The next candidate, for a caller that does not read its document.
    pub(super) fn next_entry(&mut self, view: &mut View) -> Result<Option<Candidate>> {
        if self.walks.len() == 1 {
            return self.step(view, 0);
        }
        let Some(Reverse(first)) = self.heads.pop() else { return Ok(None) };
        let head = self.step(view, first.walk)?;
        self.heads.extend(head.map(Reverse));
        Ok(Some(first))
    }

    /// The bound of the next candidate. The caller expects to take `wanted` more.
    pub(super) fn bound(&mut self, view: &mut View, wanted: usize) -> Result<Option<&Place>> {
        if self.ahead.is_empty() {
            self.ahead.reserve(view.read_ahead_count(wanted));
            while self.ahead.len() < view.read_ahead_count(wanted)
                && let Some(candidate) = self.next_entry(view)?
            {
                self.ahead.push_back(candidate);
            }
            view.prefetch(&SmallVec::<[_; PREFETCHED_KEYS]>::from_iter(
                self.ahead.iter().map(|it| &it.key),
            ));
        }
        Ok(self.ahead.front().map(|candidate| &candidate.bound))
    }

    /// The candidate whose bound was last asked for.
    pub(super) fn take(&mut self) -> Option<Candidate> {
        self.ahead.pop_front()
    }
}
