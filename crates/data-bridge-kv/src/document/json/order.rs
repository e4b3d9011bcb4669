//! The one order of JSON values, as bytes that compare the way the values do.
//!
//! Filters, sorts and indexes all compare these keys, so they cannot disagree. Equal values have
//! equal keys, a key's first byte is its [`Type`], and no key is a prefix of another.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::text::{Json, MAX_DEPTH, Type};

pub(crate) type Key = SmallVec<[u8; 48]>;

/// Stands for the elements of an empty array, and sorts before null.
pub(crate) const NO_ELEMENTS: u8 = 1;

const END: u8 = 0;
const MEMBER: u8 = 1;

pub(crate) fn key_of(value: Json) -> Key {
    let mut key = Key::new();
    push_value(value, MAX_DEPTH, &mut key);
    key
}

/// Whether `key` stands for null, a missing field or an empty array.
pub(crate) fn is_vacant(key: &[u8]) -> bool {
    key.first().is_none_or(|&tag| tag <= Type::Null as u8)
}

/// The length of the key with which `bytes` start. `None` if they end within it.
pub(crate) fn key_len(bytes: &[u8]) -> Option<usize> {
    const EXCESS_BYTES: usize = size_of::<i128>();
    let string_len = |at: usize| Some(bytes.get(at..)?.iter().position(|byte| *byte == END)? + 1);
    // No tag is `END`. `MEMBER` is also `NO_ELEMENTS`, which never lies within another key.
    let (mut at, mut depth) = (0, 0_usize);
    loop {
        let tag = *bytes.get(at)?;
        at += 1;
        match tag {
            END => depth = depth.checked_sub(1)?,
            MEMBER if depth > 0 => at += string_len(at)?,
            _ if tag == Type::Number as u8 => {
                at += 9 + usize::from(*bytes.get(at + 8)? != 1) * EXCESS_BYTES
            }
            _ if tag == Type::String as u8 => at += string_len(at)?,
            _ if tag == Type::Bool as u8 => at += 1,
            _ if tag == Type::Object as u8 || tag == Type::Array as u8 => depth += 1,
            _ => {}
        }
        if depth == 0 {
            return (at <= bytes.len()).then_some(at);
        }
    }
}

/// The length of the first `count` keys in `bytes`.
pub(crate) fn keys_len(bytes: &[u8], count: usize) -> Option<usize> {
    (0..count).try_fold(0, |at, _| Some(at + key_len(&bytes[at..])?))
}

/// How the keys of all strings that start with `text` begin.
pub(crate) fn string_prefix(text: &[u8]) -> Key {
    let mut key = Key::from_slice(&[Type::String as u8]);
    push_string(text, &mut key);
    key.pop();
    key
}

fn push_value(value: Json, depth_left: usize, key: &mut Key) {
    let kind = value.kind();
    key.push(kind as u8);
    match kind {
        Type::Null => {}
        Type::Bool => key.push(u8::from(value.bytes() == b"true")),
        Type::Number => push_number(str::from_utf8(value.bytes()).unwrap_or_default(), key),
        Type::String => push_string(&value.string(), key),
        Type::Array | Type::Object if depth_left == 0 => key.push(END),
        Type::Array => {
            value.items().for_each(|element| push_value(element, depth_left - 1, key));
            key.push(END);
        }
        Type::Object => {
            let mut members = BTreeMap::new();
            members.extend(value.members().map(|(name, member)| (name.string(), member)));
            for (name, member) in members {
                key.push(MEMBER);
                push_string(&name, key);
                push_value(member, depth_left - 1, key);
            }
            key.push(END);
        }
    }
}

/// UTF-8 has no byte above 0xF4, so adding one to each frees zero to end the string.
pub(crate) fn push_string(bytes: &[u8], key: &mut Key) {
    key.extend(bytes.iter().map(|byte| byte.wrapping_add(1)));
    key.push(END);
}

/// The nearest double, then how far an integer lies from it, so that integers of up to 128 bits
/// compare exactly with each other and with floats.
fn push_number(text: &str, key: &mut Key) {
    let (negative, digits) = text.strip_prefix('-').map_or((false, text), |rest| (true, rest));
    let (magnitude, excess) = match digits.parse::<u128>() {
        Ok(exact) if exact < 1 << 53 => (exact as u64 as f64, 0),
        Ok(exact) => {
            let nearest = exact as f64;
            // The largest integers round to 2^128, which is 0 in wrapping arithmetic.
            let rounded = if nearest == u128::MAX as f64 { 0 } else { nearest as u128 };
            (nearest, exact.wrapping_sub(rounded).cast_signed())
        }
        Err(_) => (digits.parse::<f64>().unwrap_or_default(), 0),
    };
    let (bits, excess) = if negative && magnitude != 0.0 {
        (!(magnitude.to_bits() | 1 << 63), -excess)
    } else {
        (magnitude.to_bits() | 1 << 63, excess)
    };
    key.extend_from_slice(&bits.to_be_bytes());
    key.push((excess.signum() + 1) as u8);
    if excess != 0 {
        key.extend_from_slice(&excess.to_be_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(text: &str) -> Key {
        key_of(Json::new(text.as_bytes()))
    }

    #[test]
    fn keys_ascend_with_their_values_and_none_is_a_prefix_of_another() {
        let ascending: Vec<Key> = r#"null -1e999 -1e300 -9007199254740993 -9007199254740992 -1.5
            -1 -1e-300 0 5e-324 1 1.5 9007199254740992 9007199254740993 9007199254740994.0
            18446744073709551614 18446744073709551615 18446744073709551616.0
            340282366920938463463374607431768211454 340282366920938463463374607431768211455 1e39
            "" "\u0000" "a" "a\u0000" "ab" "é" "\ud800" "😀" {} {"":1} {"a":1} {"a":1,"b":0}
            {"a":2} [] [null] [1] [1,2] [2] [[]] false true"#
            .split_whitespace()
            .map(key)
            .collect();
        for (at, pair) in ascending.windows(2).enumerate() {
            assert!(pair[0] < pair[1] && !pair[1].starts_with(&pair[0]), "value {at}");
        }
        for key in ascending {
            assert_eq!(key_len(&[&key[..], b"\0more"].concat()), Some(key.len()), "{key:?}");
            assert!((0..key.len()).all(|cut| key_len(&key[..cut]).is_none()), "{key:?}");
        }
    }

    #[test]
    fn every_spelling_of_a_value_has_one_key() {
        for (one, other) in [
            ("2", "2.0"),
            ("200", "2E2"),
            ("0", "-0.0"),
            ("0", "-0"),
            (r#""é/""#, r#""\u00e9\/""#),
            (r#"{"a":1,"b":[2]}"#, r#"{ "b" : [ 2.0 ], "a":0, "a":1 }"#),
        ] {
            assert_eq!(key(one), key(other), "{one} and {other}");
        }
    }
}
