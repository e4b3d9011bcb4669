//! The printed form of keys and values, which arguments accept too.
//!
//! Ordinary text stands for itself, backslashes and all. Anything else is written `b"..."` with
//! escapes. An argument is unescaped only if it is exactly what would be printed for some bytes, so
//! `print` and `parse` undo each other in both directions and no text is ever misread.

use std::borrow::Cow;
use std::fmt::Write;

/// Control characters, and those that break or reorder a line.
pub fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

pub fn print(bytes: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains(is_unprintable) && unquote(bytes).is_none() => {
            Cow::Borrowed(text)
        }
        _ => Cow::Owned(quote(bytes)),
    }
}

/// Like `print`, for a value that has the output to itself and may so keep its lines and tabs.
pub fn print_alone(bytes: &[u8]) -> Cow<'_, str> {
    let is_layout = |character: char| matches!(character, '\n' | '\t');
    match str::from_utf8(bytes) {
        Ok(text)
            if text.contains(is_layout)
                && !text.contains(|c| is_unprintable(c) && !is_layout(c)) =>
        {
            Cow::Borrowed(text)
        }
        _ => print(bytes),
    }
}

pub fn parse(argument: &[u8]) -> Vec<u8> {
    unquote(argument).unwrap_or_else(|| argument.to_vec())
}

/// Valid JSON as it is or, if it spans lines, without the white space between its tokens.
pub fn on_one_line(json: &str) -> Cow<'_, str> {
    if !json.as_bytes().contains(&b'\n') && !json.as_bytes().contains(&b'\r') {
        return Cow::Borrowed(json);
    }
    let (mut in_string, mut escaped) = (false, false);
    let significant = |&character: &char| {
        in_string ^= character == '"' && !escaped;
        escaped = character == '\\' && !escaped;
        in_string || !character.is_ascii_whitespace()
    };
    Cow::Owned(json.chars().filter(significant).collect())
}

fn quote(bytes: &[u8]) -> String {
    let mut quoted = String::from("b\"");
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if is_unprintable(character) || matches!(character, '"' | '\\') {
                let _ = write!(
                    quoted,
                    "{}",
                    character.encode_utf8(&mut [0; 4]).as_bytes().escape_ascii()
                );
            } else {
                quoted.push(character);
            }
        }
        let _ = write!(quoted, "{}", chunk.invalid().escape_ascii());
    }
    quoted + "\""
}

/// The bytes that print as `text`, if those are not `text` itself.
fn unquote(text: &[u8]) -> Option<Vec<u8>> {
    let mut rest = text.strip_prefix(b"b\"")?.strip_suffix(b"\"")?;
    let mut bytes = Vec::with_capacity(rest.len());
    while let Some(&byte) = rest.split_off_first() {
        bytes.push(match byte {
            b'\\' => match *rest.split_off_first()? {
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                b'x' => u8::from_str_radix(str::from_utf8(rest.split_off(..2)?).ok()?, 16).ok()?,
                other => other,
            },
            plain => plain,
        });
    }
    // Checking the spelling first bounds the recursion: each level of quoting doubles the escapes.
    (quote(&bytes).as_bytes() == text && matches!(print(&bytes), Cow::Owned(_))).then_some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_prints_as_itself_and_other_bytes_in_quotes() {
        for text in ["", "plain", r"C:\new\x00", "日本", r#"b"abc""#, r#"{"a":"\n"}"#] {
            assert_eq!(print(text.as_bytes()), text);
            assert_eq!(parse(text.as_bytes()), text.as_bytes());
        }
        assert_eq!(print(b"\0\xff\t\"\\\x1b\xc3\xa9"), r#"b"\x00\xff\t\"\\\x1bé""#);
        assert_eq!(print(br#"b"\x00""#), r#"b"b\"\\x00\"""#);
    }

    #[test]
    fn any_bytes_come_back_from_their_printed_form_however_often_it_is_printed() {
        let mut random = fastrand::Rng::with_seed(6);
        let alphabet = b"b\"\\x0an\n\t\0\xff\xc3\xa9";
        for _ in 0..5000 {
            let pick = |_| alphabet[random.usize(..alphabet.len())];
            let mut bytes: Vec<u8> = (0..8).map(pick).collect();
            bytes.truncate(random.usize(..=8));
            for _ in 0..3 {
                let printed = print(&bytes).into_owned();
                assert!(!printed.contains(is_unprintable));
                assert_eq!(parse(printed.as_bytes()), bytes);
                assert_eq!(parse(print_alone(&bytes).as_bytes()), bytes);
                bytes = printed.into_bytes();
            }
        }
    }
}
