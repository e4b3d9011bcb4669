//! The syntax of `java.util.Properties`.
//!
//! The crate `java-properties` does not serve: it refuses a comment that holds `C:\users`, and silently drops a last
//! property that ends in a backslash.

use crate::text::excerpt;

const SPACES: [char; 3] = [' ', '\t', '\x0c'];
const SEPARATORS: [char; 2] = ['=', ':'];

/// One property, with its continued lines joined and its escapes still in place.
pub(super) struct Property {
    /// The number of the line on which it starts.
    pub line: u64,
    text: String,
}

/// The properties in `text`, whose lines end in line feeds.
pub(super) fn read(text: &str) -> impl Iterator<Item = Property> {
    let mut lines = (1..).zip(text.lines());
    std::iter::from_fn(move || {
        let mut property = Property { line: 0, text: String::new() };
        for (number, line) in lines.by_ref() {
            let line = line.trim_start_matches(SPACES);
            if property.text.is_empty() {
                if line.is_empty() || line.starts_with(['#', '!']) {
                    continue;
                }
                property.line = number;
            }
            property.text.push_str(line);
            let last_backslashes = line.len() - line.trim_end_matches('\\').len();
            if last_backslashes.is_multiple_of(2) {
                break;
            }
            property.text.pop();
        }
        Some(property).filter(|property| !property.text.is_empty())
    })
}

impl Property {
    pub(super) fn name(&self) -> Result<String, String> {
        unescape(self.split().0)
    }

    pub(super) fn value(&self) -> Result<String, String> {
        let rest = self.split().1.trim_start_matches(SPACES);
        unescape(rest.strip_prefix(SEPARATORS).unwrap_or(rest).trim_start_matches(SPACES))
    }

    /// The name ends at the first space or separator that is not escaped.
    fn split(&self) -> (&str, &str) {
        let mut is_escaped = false;
        let end = self.text.find(|c| {
            let ends = !is_escaped && (SPACES.contains(&c) || SEPARATORS.contains(&c));
            is_escaped = !is_escaped && c == '\\';
            ends
        });
        self.text.split_at(end.unwrap_or(self.text.len()))
    }
}

/// Java's strings are UTF-16, so two escapes may make one character.
fn unescape(mut rest: &str) -> Result<String, String> {
    let mut units = Vec::new();
    while let Some((plain, escape)) = rest.split_once('\\') {
        units.extend(plain.encode_utf16());
        let (unit, bytes) = match escape.chars().next() {
            Some('t') => (0x09, 1),
            Some('n') => (0x0a, 1),
            Some('f') => (0x0c, 1),
            Some('r') => (0x0d, 1),
            Some('\\') => (0x5c, 1),
            Some('u') => (code_unit(escape)?, 5),
            // Before any other character, a backslash is dropped.
            _ => {
                rest = escape;
                continue;
            }
        };
        units.push(unit);
        rest = &escape[bytes..];
    }
    units.extend(rest.encode_utf16());
    Ok(String::from_utf16_lossy(&units))
}

/// Reads the code unit of an escape that starts like `u00e9`.
fn code_unit(escape: &str) -> Result<u16, String> {
    let digits = escape.get(1..5).filter(|digits| digits.bytes().all(|c| c.is_ascii_hexdigit()));
    digits.and_then(|digits| u16::from_str_radix(digits, 16).ok()).ok_or_else(|| {
        let escape = excerpt(String::from_iter(escape.chars().take(5)));
        format!("\"\\{escape}\" is not an escape like \\u00e9; write a backslash itself as \\\\")
    })
}
