//! A parsed filter, which is matched against documents in place.

use std::cmp::Ordering;

use regex::bytes::Regex;
use smallvec::SmallVec;

use crate::document::json::order::{Key, key_of};
use crate::document::json::path::{self, Reached};
use crate::document::json::{Json, Type};

#[derive(Clone, Debug)]
pub(super) enum Filter {
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Not(Box<Filter>),
    Field(String, Test),
    /// The field equals or holds each of these values, which are sorted and distinct.
    Every(String, Vec<Key>),
}

/// Holds for a field if it holds for any value there, or for any element of such a value. The last
/// three are tests of arrays, and do not look at arrays within those.
#[derive(Clone, Debug)]
pub(super) enum Test {
    Exists,
    /// `values` is sorted. An index holds elements, not whole arrays, so `first_elements` has the
    /// key under which each array among the values is found.
    OneOf {
        values: SmallVec<[Key; 1]>,
        first_elements: Vec<Key>,
    },
    /// The value has the type of `bound` and lies on that `side` of it.
    Beyond {
        bound: Key,
        side: Ordering,
        inclusive: bool,
    },
    /// One value meets all of these bounds.
    Within(Vec<Test>),
    Pattern(Regex),
    Size(usize),
    /// Some element meets this filter, whose conditions are on the element itself.
    SomeValue(Box<Filter>),
    /// Some element meets this filter as a document would.
    SomeObject(Box<Filter>),
}

/// What a filter is matched against.
#[derive(Clone, Copy)]
enum Subject<'a> {
    Document(Json<'a>),
    /// Every field stands for the element.
    Element(Json<'a>),
}

impl<'a> Subject<'a> {
    fn any(self, field: &str, mut test: impl FnMut(Reached<'a>) -> bool) -> bool {
        match self {
            Subject::Document(document) => path::any(document, field, test),
            Subject::Element(element) => test(Reached::Element(element)),
        }
    }
}

impl Filter {
    pub(super) fn matches(&self, document: Json) -> bool {
        self.holds(Subject::Document(document))
    }

    fn holds(&self, subject: Subject) -> bool {
        match self {
            Filter::All(parts) => parts.iter().all(|part| part.holds(subject)),
            Filter::Any(parts) => parts.iter().any(|part| part.holds(subject)),
            Filter::Not(part) => !part.holds(subject),
            Filter::Field(field, test) => subject.any(field, |found| test.holds(found)),
            Filter::Every(field, values) => {
                let mut seen = std::collections::BTreeSet::new();
                subject.any(field, |found| {
                    any_value(found, |value| {
                        seen.extend(values.binary_search(&key_of(value)).ok());
                        seen.len() == values.len()
                    })
                })
            }
        }
    }

    /// The conditions that must all hold.
    pub(super) fn conjuncts(&self) -> &[Filter] {
        match self {
            Filter::All(parts) => parts,
            single => std::slice::from_ref(single),
        }
    }
}

/// Whether `test` holds for what a path has reached, or for an element that stands for it.
fn any_value(found: Reached, mut test: impl FnMut(Json) -> bool) -> bool {
    match found {
        Reached::Missing => test(Json::NULL),
        Reached::Member(array) if array.kind() == Type::Array => {
            test(array) || array.items().any(test)
        }
        Reached::Member(value) | Reached::Element(value) => test(value),
    }
}

impl Test {
    fn holds(&self, found: Reached) -> bool {
        let array = match found {
            Reached::Member(value) | Reached::Element(value) if value.kind() == Type::Array => {
                Some(value)
            }
            _ => None,
        };
        let mut elements = array.into_iter().flat_map(Json::items);
        match self {
            Test::Exists => !matches!(found, Reached::Missing),
            Test::OneOf { values, .. } => any_value(found, |value| {
                values.binary_search_by_key(&(value.kind() as u8), |key| key[0]).is_ok()
                    && values.binary_search(&key_of(value)).is_ok()
            }),
            Test::Beyond { bound, side, inclusive } => any_value(found, |value| {
                bound[0] == value.kind() as u8 && {
                    let found = key_of(value).cmp(bound);
                    found == *side || *inclusive && found.is_eq()
                }
            }),
            Test::Within(bounds) => any_value(found, |value| {
                bounds.iter().all(|bound| bound.holds(Reached::Element(value)))
            }),
            Test::Pattern(regex) => any_value(found, |value| {
                value.kind() == Type::String && regex.is_match(&value.string())
            }),
            Test::Size(size) => array.is_some() && elements.count() == *size,
            Test::SomeValue(filter) => {
                elements.any(|element| filter.holds(Subject::Element(element)))
            }
            Test::SomeObject(filter) => elements.any(|element| match element.kind() {
                Type::Object => filter.matches(element),
                Type::Array => filter.matches(Json::new(&by_position(element))),
                _ => false,
            }),
        }
    }
}

/// An array as MongoDB sees it within another: an object whose names are the positions.
fn by_position(array: Json) -> Vec<u8> {
    let member =
        |(at, item): (usize, Json)| [format!("\"{at}\":").as_bytes(), item.bytes()].concat();
    [&b"{"[..], &Vec::from_iter(array.items().enumerate().map(member)).join(&b','), b"}"].concat()
}
