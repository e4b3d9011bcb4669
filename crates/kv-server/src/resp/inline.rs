//! Requests typed as a line of words, with Redis's quoting.

use super::OwnedArgs;

/// Replaces `words` with those of `line`. `None` if a quote is left open or runs into the next word.
pub fn split(mut line: &[u8], words: &mut OwnedArgs) -> Option<()> {
    words.bytes.clear();
    words.spans.clear();
    loop {
        line = line.trim_ascii_start();
        if line.is_empty() {
            return Some(());
        }
        let start = words.bytes.len() as u32;
        line = word(line, &mut words.bytes)?;
        words.spans.push(start..words.bytes.len() as u32);
    }
}

/// Appends the first word to `out`, and returns what follows it.
fn word<'a>(mut rest: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
    let mut quote = None;
    loop {
        let (byte, after) = match (quote, rest) {
            (None, []) => return Some(rest),
            (Some(_), []) => return None,
            (None, [space, ..]) if space.is_ascii_whitespace() => return Some(rest),
            (None, [mark @ (b'"' | b'\''), after @ ..]) => {
                (quote, rest) = (Some(*mark), after);
                continue;
            }
            (Some(open), [mark, after @ ..]) if open == *mark => {
                return after.first().is_none_or(u8::is_ascii_whitespace).then_some(after);
            }
            (Some(b'"'), [b'\\', b'x', high, low, after @ ..])
                if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() =>
            {
                (u8::from_str_radix(str::from_utf8(&[*high, *low]).ok()?, 16).ok()?, after)
            }
            (Some(b'"'), [b'\\', letter, after @ ..]) => (unescape(*letter), after),
            (Some(b'\''), [b'\\', b'\'', after @ ..]) => (b'\'', after),
            (_, [byte, after @ ..]) => (*byte, after),
        };
        out.push(byte);
        rest = after;
    }
}

fn unescape(letter: u8) -> u8 {
    match letter {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 8,
        b'a' => 7,
        other => other,
    }
}
