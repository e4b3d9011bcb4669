//! The values that a path reaches in a document.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::names::Names;
use super::order::{Key, NO_ELEMENTS, key_of};
use super::text::{Json, Type};

/// Where a path ends.
#[derive(Clone, Copy)]
pub(crate) enum Reached<'a> {
    Missing,
    /// An array here stands for its elements too.
    Member(Json<'a>),
    /// Picked by position. As in MongoDB, an array here stands only for itself.
    Element(Json<'a>),
}

/// What a numeric part means in an array that has an element at that position. In any other array
/// it is a name, as every other part is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reading {
    /// That element, and the field of that name in each object there that has one.
    Both,
    /// That element alone. No query reads a path in this way, but an index of format 1 does.
    PositionOnly,
}

/// Whether `test` holds anywhere that `path` ends.
pub(crate) fn any<'a>(value: Json<'a>, path: &str, test: impl FnMut(Reached<'a>) -> bool) -> bool {
    Search::new(Reading::Both, test).any(value, &Names::of(path))
}

/// Whether `path` has a part that an array could take for a position.
pub(crate) fn has_position(path: &str) -> bool {
    Names::of(path).any(|name| position(&name).is_some())
}

struct Search<F> {
    reading: Reading,
    test: F,
    /// Each array in which a part was read both ways, by its address and the length of the path
    /// from there. The two ways can meet again, and searching on twice from every such array would
    /// double the work at each level.
    forks: BTreeSet<(usize, usize)>,
    /// Whether it has looked for a name in each object of some array.
    has_fanned_out: bool,
}

impl<'a, F: FnMut(Reached<'a>) -> bool> Search<F> {
    fn new(reading: Reading, test: F) -> Search<F> {
        Search { reading, test, forks: BTreeSet::new(), has_fanned_out: false }
    }

    fn any(&mut self, value: Json<'a>, names: &Names) -> bool {
        let mut below = names.clone();
        let Some(name) = below.next() else { return (self.test)(Reached::Member(value)) };
        match value.kind() {
            Type::Object => match value.member(&name) {
                Some(member) => self.any(member, &below),
                None => (self.test)(Reached::Missing),
            },
            Type::Array => {
                let mut objects = value.items().filter(|item| item.kind() == Type::Object);
                let Some(element) = position(&name).and_then(|at| value.items().nth(at)) else {
                    self.has_fanned_out = true;
                    return objects.any(|object| self.any(object, names));
                };
                if self.reading == Reading::Both {
                    let mut members = objects.filter_map(|object| object.member(&name)).peekable();
                    let fork = (value.bytes().as_ptr().addr(), names.rest().map_or(0, str::len));
                    if members.peek().is_some() && !self.forks.insert(fork) {
                        return false;
                    }
                    if members.any(|member| self.any(member, &below)) {
                        return true;
                    }
                }
                match below.rest() {
                    Some(_) => self.any(element, &below),
                    None => (self.test)(Reached::Element(element)),
                }
            }
            _ => (self.test)(Reached::Missing),
        }
    }
}

/// An array position in its one spelling: digits without a leading zero.
pub(crate) fn position(part: &str) -> Option<usize> {
    let plain = part == "0" || part.starts_with(|first| matches!(first, '1'..='9'));
    part.parse().ok().filter(|_| plain)
}

/// What a document is indexed and sorted by.
pub(crate) struct Keys<'a> {
    /// The distinct values at the path in ascending order, with an array standing for its elements
    /// and a missing field for null. Never empty.
    pub(crate) values: SmallVec<[(Key, Json<'a>); 1]>,
    /// Some part was both a position and a name.
    pub(crate) is_forked: bool,
    /// The path ends at an array, or leads through one other than by a position.
    pub(crate) has_array: bool,
}

pub(crate) fn keys<'a>(document: Json<'a>, path: &str, reading: Reading) -> Keys<'a> {
    let keyed = |value: Json<'a>| (key_of(value), value);
    let (mut keys, mut ends_at_array) = (SmallVec::<[(Key, Json); 1]>::new(), false);
    let mut search = Search::new(reading, |found| {
        match found {
            Reached::Missing => keys.push(keyed(Json::NULL)),
            Reached::Member(array) if array.kind() == Type::Array => {
                let before = keys.len();
                ends_at_array = true;
                keys.extend(array.items().map(keyed));
                if keys.len() == before {
                    keys.push((Key::from_slice(&[NO_ELEMENTS]), array));
                }
            }
            Reached::Member(value) | Reached::Element(value) => keys.push(keyed(value)),
        }
        false
    });
    search.any(document, &Names::of(path));
    let is_forked = !search.forks.is_empty();
    let has_array = is_forked || search.has_fanned_out || ends_at_array;
    if keys.is_empty() {
        keys.push(keyed(Json::NULL));
    }
    keys.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    keys.dedup_by(|a, b| a.0 == b.0);
    Keys { values: keys, is_forked, has_array }
}
