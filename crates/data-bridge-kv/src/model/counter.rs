//! Counters are decimal text, as in Redis.

use super::{Error, Result, Value};

/// An absent value counts as 0. Only the shortest form is a number: `+1`, `01` and ` 1` are not.
pub(crate) fn add(key: &[u8], current: Option<&[u8]>, by: i64) -> Result<(i64, Value)> {
    let refuse = |why: &str| {
        let key = key[..key.len().min(64)].escape_ascii();
        Error::invalid(format!("cannot add {by} to the key \"{key}\": {why}"))
    };
    let number =
        current.map_or(Some(0), parse).ok_or_else(|| refuse("its value is not an integer"))?;
    let sum = number.checked_add(by).ok_or_else(|| refuse("that would overflow 64 bits"))?;
    Ok((sum, Value::copy_of(itoa::Buffer::new().format(sum).as_bytes())))
}

fn parse(text: &[u8]) -> Option<i64> {
    match text {
        [b'0'] | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] => {
            str::from_utf8(text).ok()?.parse().ok()
        }
        _ => None,
    }
}
