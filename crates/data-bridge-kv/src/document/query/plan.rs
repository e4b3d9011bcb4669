//! Chooses the stretches of index that hold every match of a filter.
//!
//! A lookup may hold documents that do not match, and they are then filtered out. It never misses
//! one that does.

use std::cmp::Ordering;

use smallvec::{SmallVec, smallvec};

use super::filter::{Filter, Test};
use super::request::Query;
use crate::document::index::entry::{self, AFTER, MAX_VALUE_BYTES};
use crate::document::index::schema::{Index, Schema};
use crate::document::json::Type;
use crate::document::json::order::{Key, is_vacant};

/// The entries from `start` up to `end`, which is left out.
#[derive(Clone, Debug)]
pub(super) struct Span {
    pub(super) start: Key,
    pub(super) end: Key,
    pub(super) width: Width,
}

/// How many entries a span may hold, from the fewest to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Width {
    /// At most the one entry at `start`.
    Claim,
    /// The entries of one value, which lie in id order.
    Value,
    Bounded,
    Open,
}

pub(super) type Spans = SmallVec<[Span; 1]>;

#[derive(Clone, Debug)]
pub(super) struct Lookup {
    pub(super) index_ids: SmallVec<[u32; 2]>,
    pub(super) spans: Spans,
    /// Every document found matches the filter.
    pub(super) exact: bool,
    /// No document is found twice.
    pub(super) distinct: bool,
}

pub(super) enum Plan {
    /// Find the matches in id order, through the lookup or else by a scan; then sort if asked to.
    ById(Option<Lookup>),
    /// The lookup's spans, all of one index, give the order asked for.
    ByIndex(Lookup),
}

impl Lookup {
    fn width(&self) -> Width {
        self.spans.iter().map(|span| span.width).max().unwrap_or(Width::Claim)
    }
}

pub(super) fn plan(schema: &Schema, query: &Query) -> Plan {
    let narrowest = lookup(schema, &query.filter);
    let sorted_by = query.sort.as_ref().and_then(|sort| schema.serving(&sort.field));
    let Some(index) = sorted_by.filter(|index| !index.has_long) else {
        return Plan::ById(narrowest);
    };
    let conjuncts = query.filter.conjuncts();
    // A document with several values sorts by one that may lie outside the filter's spans.
    let own = on_index(index, conjuncts).filter(|_| !index.has_several);
    match (own, narrowest) {
        (Some(own), Some(best)) if own.width() <= best.width().max(Width::Value) => {
            Plan::ByIndex(own)
        }
        (_, Some(best)) if best.width() < Width::Open || query.limit == usize::MAX => {
            Plan::ById(Some(best))
        }
        (Some(own), _) => Plan::ByIndex(own),
        (None, _) => {
            let std::ops::Range { start, end } = entry::bounds(index.id);
            let spans = smallvec![Span { start, end, width: Width::Open }];
            let exact = conjuncts.is_empty();
            Plan::ByIndex(Lookup { index_ids: smallvec![index.id], spans, exact, distinct: false })
        }
    }
}

/// The narrowest lookup for `filter`, if the indexes allow any.
pub(super) fn lookup(schema: &Schema, filter: &Filter) -> Option<Lookup> {
    let conjuncts = filter.conjuncts();
    let ready = schema.indexes.iter().filter(|index| index.serves_queries());
    let unions = conjuncts.iter().filter_map(|conjunct| match conjunct {
        Filter::Any(branches) => union(schema, branches, conjuncts.len() == 1),
        _ => None,
    });
    let candidates = ready.filter_map(|index| on_index(index, conjuncts)).chain(unions);
    candidates.min_by_key(|lookup| (lookup.width(), lookup.spans.len()))
}

fn union(schema: &Schema, branches: &[Filter], alone: bool) -> Option<Lookup> {
    let mut union =
        Lookup { index_ids: SmallVec::new(), spans: Spans::new(), exact: alone, distinct: false };
    for branch in branches {
        let Lookup { index_ids, spans, exact, .. } = lookup(schema, branch)?;
        union.index_ids.extend(index_ids);
        union.spans.extend(spans);
        union.exact &= exact;
    }
    Some(union)
}

/// What the conditions on the index's field allow, as disjoint spans in ascending order.
fn on_index(index: &Index, conjuncts: &[Filter]) -> Option<Lookup> {
    let mut each = conjuncts.iter().filter_map(|conjunct| match conjunct {
        Filter::Field(field, test) if *field == index.field => spans_for(index, test),
        _ => None,
    });
    let (mut found, mut used) = (each.next()?, 1);
    for other in each {
        if !index.has_several {
            found.spans = intersect(&found.spans, &other.spans);
            found.exact &= other.exact;
            used += 1;
        } else if other.width() < found.width() {
            // Each condition may be met by a different element, so only one can narrow the search.
            found = other;
        }
    }
    found.exact &= used == conjuncts.len();
    Some(found)
}

fn spans_for(index: &Index, test: &Test) -> Option<Lookup> {
    // Null shares its entries with paths that lead nowhere, and a long value is not held whole.
    let is_plain = |value: &Key| !is_vacant(value) && value.len() <= MAX_VALUE_BYTES;
    let (spans, exact) = match test {
        Test::Exists => return None,
        Test::Beyond { bound, .. } if bound[0] == Type::Array as u8 => return None,
        Test::Beyond { bound, side, inclusive } => {
            (smallvec![beyond(index, bound, *side, *inclusive)], is_plain(bound))
        }
        Test::OneOf { values, first_elements } => {
            let mut spans: Spans =
                values.iter().chain(first_elements).map(|value| equal_to(index, value)).collect();
            spans.sort_unstable_by(|a, b| a.start.cmp(&b.start));
            spans.dedup_by(|a, b| a.start == b.start);
            (spans, first_elements.is_empty() && values.iter().all(is_plain))
        }
    };
    Some(Lookup { index_ids: smallvec![index.id], spans, exact, distinct: !index.has_several })
}

fn equal_to(index: &Index, value: &[u8]) -> Span {
    let start = entry::value_prefix(index.id, value);
    let mut end = start.clone();
    end.push(AFTER);
    let width = if entry::is_claimed(index, value) { Width::Claim } else { Width::Value };
    Span { start, end, width }
}

fn beyond(index: &Index, bound: &[u8], side: Ordering, inclusive: bool) -> Span {
    let is_long = bound.len() > MAX_VALUE_BYTES;
    let mut edge = entry::key_in(index.id, &bound[..bound.len().min(MAX_VALUE_BYTES)]);
    if side.is_lt() == (inclusive || is_long) {
        // A long value is followed by 16 bytes of hash, and the edge must lie beyond any such hash.
        edge.extend_from_slice(&[AFTER; 17]);
    }
    let (start, end) = if side.is_lt() {
        (entry::key_in(index.id, &[bound[0]]), edge)
    } else {
        (edge, entry::key_in(index.id, &[bound[0] + 1]))
    };
    Span { start, end, width: Width::Open }
}

fn intersect(mut left: &[Span], mut right: &[Span]) -> Spans {
    let mut common = Spans::new();
    while let ([a, ..], [b, ..]) = (left, right) {
        let (start, end) = ((&a.start).max(&b.start), (&a.end).min(&b.end));
        if start < end {
            let width = a.width.min(b.width).min(Width::Bounded);
            common.push(Span { start: start.clone(), end: end.clone(), width });
        }
        if a.end <= b.end { left = &left[1..] } else { right = &right[1..] }
    }
    common
}
