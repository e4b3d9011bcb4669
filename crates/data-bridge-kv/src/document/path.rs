//! Dotted paths, and the values that one reaches in a document.

use smallvec::SmallVec;

use super::json::{Json, Type, invalid};
use super::order::{Key, NO_ELEMENTS, key_of};
use crate::Result;

const MAX_PATH_BYTES: usize = 1024;

pub(super) fn validate(path: &str) -> Result<()> {
    if path.len() > MAX_PATH_BYTES {
        return Err(invalid(format!("a field's path is at most {MAX_PATH_BYTES} bytes long")));
    }
    if path.split('.').any(str::is_empty) {
        return Err(invalid(format!(
            "the field {path:?} has an empty part; write names with one dot between them"
        )));
    }
    Ok(())
}

/// Where a path ends.
#[derive(Clone, Copy)]
pub(super) enum Reached<'a> {
    Missing,
    /// An array here stands for its elements too.
    Member(Json<'a>),
    /// Picked by position. As in MongoDB, an array here stands only for itself.
    Element(Json<'a>),
}

/// Whether `test` holds anywhere that `path` ends.
///
/// In an array, a part is a position if the array has it, and else a field of each object there.
pub(super) fn any<'a>(
    value: Json<'a>,
    path: &str,
    test: &mut impl FnMut(Reached<'a>) -> bool,
) -> bool {
    let (part, rest) = path.split_once('.').unwrap_or((path, ""));
    match value.kind() {
        Type::Object => match value.member(part) {
            Some(member) if rest.is_empty() => test(Reached::Member(member)),
            Some(member) => any(member, rest, test),
            None => test(Reached::Missing),
        },
        Type::Array => match position(part).and_then(|at| value.items().nth(at)) {
            Some(element) if rest.is_empty() => test(Reached::Element(element)),
            Some(element) => any(element, rest, test),
            None => value.items().any(|item| item.kind() == Type::Object && any(item, path, test)),
        },
        _ => test(Reached::Missing),
    }
}

/// An array position in its one spelling: digits without a leading zero.
pub(super) fn position(part: &str) -> Option<usize> {
    let plain = part == "0" || part.starts_with(|first| matches!(first, '1'..='9'));
    part.parse().ok().filter(|_| plain)
}

/// What a document is indexed and sorted by: the distinct values at `path` in ascending order, with
/// an array standing for its elements and a missing field for null. Never empty.
pub(super) fn keys<'a>(document: Json<'a>, path: &str) -> SmallVec<[(Key, Json<'a>); 1]> {
    let keyed = |value: Json<'a>| (key_of(value), value);
    let mut keys = SmallVec::<[(Key, Json); 1]>::new();
    any(document, path, &mut |found| {
        match found {
            Reached::Missing => keys.push(keyed(Json::NULL)),
            Reached::Member(array) if array.kind() == Type::Array => {
                let before = keys.len();
                keys.extend(array.items().map(keyed));
                if keys.len() == before {
                    keys.push((Key::from_slice(&[NO_ELEMENTS]), array));
                }
            }
            Reached::Member(value) | Reached::Element(value) => keys.push(keyed(value)),
        }
        false
    });
    if keys.is_empty() {
        keys.push(keyed(Json::NULL));
    }
    keys.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    keys.dedup_by(|a, b| a.0 == b.0);
    keys
}
