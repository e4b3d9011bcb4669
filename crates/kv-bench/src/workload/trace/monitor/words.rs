//! Words in double quotes, with Redis's escapes.

use std::ops::Range;

use crate::text::excerpt;

/// The words of one line. The buffers are reused for the next.
#[derive(Debug, Default)]
pub(super) struct Words {
    bytes: Vec<u8>,
    places: Vec<Range<usize>>,
}

impl Words {
    pub(super) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.places.iter().map(|place| &self.bytes[place.clone()])
    }

    /// With `--csv` or `--json`, `redis-cli` quotes each line once more. Any other line is returned as it is.
    pub(super) fn unwrap_line<'a>(&'a mut self, line: &'a [u8]) -> &'a [u8] {
        let is_quoted = line.starts_with(b"\"") && self.unquote(line).is_ok();
        if is_quoted && self.places.len() == 1 { &self.bytes } else { line }
    }

    pub(super) fn unquote(&mut self, mut rest: &[u8]) -> Result<(), String> {
        self.bytes.clear();
        self.places.clear();
        while !rest.is_empty() {
            rest = rest
                .strip_prefix(b"\"")
                .ok_or_else(|| format!("expected a quote at {}", excerpt(rest)))?;
            let start = self.bytes.len();
            loop {
                let at =
                    memchr::memchr2(b'"', b'\\', rest).ok_or("an argument has no closing quote")?;
                self.bytes.extend_from_slice(&rest[..at]);
                let (byte, length) = match rest[at..] {
                    [b'"', ..] => {
                        rest = rest[at + 1..].trim_ascii_start();
                        break;
                    }
                    [_, b'x', high, low, ..] => {
                        (hex_byte(high, low).ok_or("a \\x escape needs two hex digits")?, 4)
                    }
                    [_, b'n', ..] => (b'\n', 2),
                    [_, b'r', ..] => (b'\r', 2),
                    [_, b't', ..] => (b'\t', 2),
                    [_, b'a', ..] => (7, 2),
                    [_, b'b', ..] => (8, 2),
                    [_, literal @ (b'"' | b'\\'), ..] => (literal, 2),
                    _ => return Err(format!("unknown escape at {}", excerpt(&rest[at..]))),
                };
                self.bytes.push(byte);
                rest = &rest[at + length..];
            }
            self.places.push(start..self.bytes.len());
        }
        Ok(())
    }
}

fn hex_byte(high: u8, low: u8) -> Option<u8> {
    Some((char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?) as u8)
}

pub(super) fn is_number(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.')
}
