//! The stretches of one index that hold every match of a filter.
//!
//! A lookup may hold documents that do not match, and they are then filtered out. It never misses
//! one that does.

use std::cmp::Ordering;

use smallvec::{SmallVec, smallvec};

use super::filter::{Filter, Test};
use crate::document::index::entry::{self, AFTER, MAX_VALUE_BYTES, SEVERAL};
use crate::document::index::schema::Index;
use crate::document::json::Type;
use crate::document::json::order::{Key, is_vacant};

/// Lists of values on several fields multiply, and the later fields are left out past this many.
const MAX_COMBINATIONS: usize = 4096;

/// The entries from `start` up to `end`, which is left out.
#[derive(Clone, Debug)]
pub(super) struct Span {
    pub(super) start: Key,
    pub(super) end: Key,
    pub(super) width: Width,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Width {
    /// At most the one entry at `start`.
    Claim,
    /// The entries of one value, which lie in id order.
    Value,
    Range,
}

pub(super) type Spans = SmallVec<[Span; 1]>;

/// How a lookup treats the documents that have several entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Several {
    Absent,
    /// They are few. Each of them is a candidate, and the spans need hold only the others.
    SetAside,
    /// The spans hold them too. Each condition may be met by a different element, so only one on
    /// each field narrows the search.
    Included,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Lookup {
    pub(super) index_ids: SmallVec<[u32; 2]>,
    /// Those of one index are disjoint, and ascend.
    pub(super) spans: Spans,
    /// The list of the documents that are set aside. Their entries in the spans do not count.
    pub(super) set_aside: Option<Span>,
    /// How many of the filter's conditions narrow it.
    pub(super) conditions: usize,
    /// How many of the index's fields, from the first on, have one value in each span.
    pub(super) equal_fields: usize,
    /// Every document in the spans matches the filter.
    pub(super) exact: bool,
    /// No document is found twice.
    pub(super) distinct: bool,
}

/// What the conditions on one field allow. The spans are of keys of values, and not of entries.
struct Allowed {
    spans: Spans,
    conditions: usize,
    exact: bool,
}

impl Allowed {
    fn is_equality(&self) -> bool {
        self.spans.iter().all(|span| span.width == Width::Value)
    }
}

impl Lookup {
    /// What the conditions on the first `fields` of the index allow, which may be all of it.
    pub(super) fn new(
        index: &Index,
        fields: usize,
        conjuncts: &[Filter],
        several: Several,
    ) -> Lookup {
        let mut lookup =
            Lookup { index_ids: smallvec![index.id], exact: true, ..Lookup::default() };
        let mut prefixes: SmallVec<[Key; 1]> = smallvec![Key::new()];
        let mut range = None;
        for field in &index.fields[..fields] {
            let Some(allowed) = allowed_on(field, conjuncts, several) else { break };
            if !may_combine(&prefixes, &allowed.spans) {
                break;
            }
            lookup.conditions += allowed.conditions;
            lookup.exact &= allowed.exact;
            if !allowed.is_equality() {
                range = Some(allowed.spans);
                break;
            }
            let each = prefixes
                .iter()
                .flat_map(|it| allowed.spans.iter().map(move |value| joined(it, &value.start)));
            prefixes = each.collect();
            lookup.equal_fields += 1;
        }
        let rest = range.unwrap_or_else(|| smallvec![range_of(&[SEVERAL + 1], &[AFTER])]);
        for prefix in prefixes {
            if lookup.equal_fields == index.fields.len() {
                lookup.exact &= prefix.len() <= MAX_VALUE_BYTES;
                lookup.spans.push(entries_of(index, &prefix));
                continue;
            }
            for span in &rest {
                let (start, end) = (joined(&prefix, &span.start), joined(&prefix, &span.end));
                lookup.exact &= start.len().max(end.len()) <= MAX_VALUE_BYTES;
                lookup.spans.push(Span {
                    start: first_key(index.id, &start),
                    end: end_key(index.id, &end),
                    width: Width::Range,
                });
            }
        }
        // Long values are cut, so their spans may have come to meet, or be in the order of their hashes.
        if !lookup.exact {
            lookup.spans.sort_unstable_by(|a, b| a.start.cmp(&b.start));
            lookup.spans.dedup_by(|later, kept| {
                let meets = later.start < kept.end;
                if meets && kept.end < later.end {
                    kept.end.clone_from(&later.end);
                }
                meets
            });
        }
        lookup.exact &= lookup.conditions == conjuncts.len();
        lookup.distinct = several != Several::Included || lookup.is_in_id_order();
        lookup.set_aside = (several == Several::SetAside).then(|| list_of_several(index));
        lookup
    }

    /// Whether walking it gives each document once, in the order of their ids.
    pub(super) fn is_in_id_order(&self) -> bool {
        self.set_aside.is_none()
            && matches!(*self.spans, [] | [Span { width: Width::Claim | Width::Value, .. }])
    }

    /// All that has to be read for it.
    pub(super) fn all_spans(&self) -> Spans {
        self.spans.iter().chain(&self.set_aside).cloned().collect()
    }
}

/// Whether each prefix can be joined with each span in little time and memory.
fn may_combine(prefixes: &[Key], spans: &[Span]) -> bool {
    let is_short = |key: &Key| key.len() <= MAX_VALUE_BYTES;
    prefixes.len() * spans.len() <= MAX_COMBINATIONS.max(prefixes.len()).max(spans.len())
        && (spans.len() <= 1 || prefixes.iter().all(is_short))
        && (prefixes.len() <= 1
            || spans.iter().all(|span| is_short(&span.start) && is_short(&span.end)))
}

pub(super) fn list_of_several(index: &Index) -> Span {
    let [start, end] = [SEVERAL, SEVERAL + 1].map(|tag| entry::key_in(index.id, &[tag]));
    Span { start, end, width: Width::Value }
}

pub(super) fn joined(first: &[u8], second: &[u8]) -> Key {
    let mut key = Key::from_slice(first);
    key.extend_from_slice(second);
    key
}

/// A key that no entry of `value`, or of a greater one, comes before.
pub(super) fn first_key(index_id: u32, value: &[u8]) -> Key {
    entry::key_in(index_id, &value[..value.len().min(MAX_VALUE_BYTES)])
}

/// A key that every entry of a value under `value` comes before.
pub(super) fn end_key(index_id: u32, value: &[u8]) -> Key {
    let mut key = first_key(index_id, value);
    if value.len() > MAX_VALUE_BYTES {
        // A long value is followed by 16 bytes of hash, and the end must lie beyond any such hash.
        key.extend_from_slice(&[AFTER; 17]);
    }
    key
}

fn entries_of(index: &Index, value: &[u8]) -> Span {
    let start = entry::value_prefix(index.id, value);
    let width = if entry::is_claimed(index, value) { Width::Claim } else { Width::Value };
    Span { end: joined(&start, &[AFTER]), start, width }
}

fn range_of(start: &[u8], end: &[u8]) -> Span {
    Span { start: start.into(), end: end.into(), width: Width::Range }
}

fn allowed_on(field: &str, conjuncts: &[Filter], several: Several) -> Option<Allowed> {
    let each = conjuncts.iter().filter_map(|conjunct| match conjunct {
        Filter::Field(name, test) if name == field => allowed_by(test),
        _ => None,
    });
    if several == Several::Included {
        return each.min_by_key(|allowed| (!allowed.is_equality(), allowed.spans.len()));
    }
    common(each)
}

/// The shortest lists meet first, so that a long one is passed over only once.
fn common(each: impl Iterator<Item = Allowed>) -> Option<Allowed> {
    let mut each = SmallVec::<[Allowed; 1]>::from_iter(each);
    each.sort_unstable_by_key(|allowed| allowed.spans.len());
    each.into_iter().reduce(|one, other| Allowed {
        spans: intersect(&one.spans, &other.spans),
        conditions: one.conditions + other.conditions,
        exact: one.exact && other.exact,
    })
}

/// Null shares its entries with paths that lead nowhere, so a test for it is not exact.
fn allowed_by(test: &Test) -> Option<Allowed> {
    let (spans, exact) = match test {
        Test::Beyond { bound, side, inclusive } if bound[0] != Type::Array as u8 => {
            let edge = joined(bound, if side.is_lt() == *inclusive { &[AFTER] } else { &[] });
            let span = match side {
                Ordering::Less => range_of(&[bound[0]], &edge),
                _ => range_of(&edge, &[bound[0] + 1]),
            };
            (smallvec![span], !is_vacant(bound))
        }
        Test::OneOf { values, first_elements } => {
            let span = |value: &Key| Span {
                start: value.clone(),
                end: joined(value, &[AFTER]),
                width: Width::Value,
            };
            let mut spans: Spans = values.iter().chain(first_elements).map(span).collect();
            spans.sort_unstable_by(|a, b| a.start.cmp(&b.start));
            spans.dedup_by(|a, b| a.start == b.start);
            (spans, first_elements.is_empty() && !values.iter().any(|value| is_vacant(value)))
        }
        Test::Within(bounds) => (common(bounds.iter().filter_map(allowed_by))?.spans, false),
        _ => return None,
    };
    Some(Allowed { spans, conditions: 1, exact })
}

fn intersect(mut left: &[Span], mut right: &[Span]) -> Spans {
    let mut common = Spans::new();
    while let ([a, ..], [b, ..]) = (left, right) {
        let (start, end) = ((&a.start).max(&b.start), (&a.end).min(&b.end));
        if start < end {
            common.push(Span {
                start: start.clone(),
                end: end.clone(),
                width: a.width.min(b.width),
            });
        }
        if a.end <= b.end { left = &left[1..] } else { right = &right[1..] }
    }
    common
}
