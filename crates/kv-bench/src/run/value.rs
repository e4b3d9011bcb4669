//! Makes values that can be checked without storing them. A value is a tag made from its table and key,
//! followed by letters that depend on their offset.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::step::Expect;
use crate::text::excerpt;
use crate::workload::distribution::scatter;
use crate::{Error, Result};

const TAG_BYTES: usize = 8;
/// Every read checks a value's length, tag and last byte. One in this many checks every byte.
const WHOLE_CHECK_EVERY: u32 = 32;

#[derive(Debug, Default)]
pub(crate) struct Values {
    buffer: Vec<u8>,
}

impl Values {
    #[inline]
    pub(crate) fn make(&mut self, table: u32, key: &[u8], bytes: u32, expect: Expect) -> &[u8] {
        if expect == Expect::Counter {
            return b"0";
        }
        let needed = (bytes as usize).max(TAG_BYTES);
        if self.buffer.len() < needed {
            self.buffer.extend((self.buffer.len()..needed).map(letter));
        }
        self.buffer[..TAG_BYTES].copy_from_slice(&tag(table, key));
        &self.buffer[..bytes as usize]
    }
}

#[derive(Debug, Default)]
pub(crate) struct Checker {
    reads: u32,
    pattern: Vec<u8>,
    /// Reads that rightly found nothing.
    pub misses: u64,
}

impl Checker {
    #[inline]
    pub(crate) fn check(
        &mut self,
        table: u32,
        key: &[u8],
        value: Option<&[u8]>,
        expect: Expect,
    ) -> Result<()> {
        let right = match (value, expect) {
            (None, Expect::Exactly(_)) => return Err(wrong(key, "is missing")),
            (None, _) => {
                self.misses += 1;
                true
            }
            (Some(value), Expect::Exactly(bytes)) => {
                value.len() == bytes as usize && self.is_own(table, key, value)
            }
            (Some(value), Expect::Counter) => is_number(value),
            // A scan of a trace's keys comes across its counters.
            (Some(value), Expect::Own) => self.is_own(table, key, value) || is_number(value),
        };
        if right { Ok(()) } else { Err(wrong(key, "has a value that was not written to it")) }
    }

    #[inline]
    fn is_own(&mut self, table: u32, key: &[u8], value: &[u8]) -> bool {
        let tag = tag(table, key);
        let Some((head, rest)) = value.split_first_chunk::<TAG_BYTES>() else {
            return tag.starts_with(value);
        };
        self.reads = self.reads.wrapping_add(1);
        if !self.reads.is_multiple_of(WHOLE_CHECK_EVERY) {
            return *head == tag && rest.last().is_none_or(|last| *last == letter(value.len() - 1));
        }
        self.pattern.extend((self.pattern.len() + TAG_BYTES..value.len()).map(letter));
        *head == tag && self.pattern.starts_with(rest)
    }
}

fn is_number(value: &[u8]) -> bool {
    !value.is_empty() && value.iter().all(u8::is_ascii_digit)
}

#[cold]
pub(crate) fn wrong(key: &[u8], what: &str) -> Error {
    Error::new(format!("the key {} {what}", excerpt(key)))
}

#[inline]
fn tag(table: u32, key: &[u8]) -> [u8; TAG_BYTES] {
    const EVERY_BYTE: u64 = 0x0101_0101_0101_0101;
    ((xxh3_64_with_seed(key, table.into()) & (EVERY_BYTE * 0x0f)) + EVERY_BYTE * u64::from(b'a'))
        .to_le_bytes()
}

#[inline]
fn letter(offset: usize) -> u8 {
    b'A' + (scatter(offset as u64) & 0x0f) as u8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_keys_own_value_passes() {
        let (mut values, mut checker) = (Values::default(), Checker::default());
        for bytes in [0, 3, 8, 9, 1000] {
            let value = values.make(1, b"k", bytes, Expect::Own);
            assert!(
                (0..WHOLE_CHECK_EVERY)
                    .all(|_| checker.check(1, b"k", Some(value), Expect::Exactly(bytes)).is_ok())
            );
        }
        let mut value = values.make(1, b"k", 1000, Expect::Own).to_vec();
        let exactly = Expect::Exactly(1000);
        assert!(checker.check(2, b"k", Some(&value), exactly).is_err());
        assert!(checker.check(1, b"j", Some(&value), exactly).is_err());
        assert!(checker.check(1, b"k", Some(&value[..999]), exactly).is_err());
        assert!(checker.check(1, b"k", None, exactly).is_err());
        assert!(checker.check(1, b"k", Some(&value), Expect::Counter).is_err());
        value[500] ^= 0x20;
        assert!(
            (0..WHOLE_CHECK_EVERY).any(|_| checker.check(1, b"k", Some(&value), exactly).is_err())
        );
    }
}
