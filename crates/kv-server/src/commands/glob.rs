//! Redis's patterns over bytes: `*`, `?`, `[a-z]`, `[^a]` and `\`.

/// Takes at most the product of the two lengths, since only the last `*` is ever tried again.
pub fn matches(mut pattern: &[u8], mut text: &[u8]) -> bool {
    if text.is_empty() {
        // As in Redis, even `**` does not find the empty key.
        return matches!(pattern, b"" | b"*");
    }
    let mut retry: Option<(&[u8], &[u8])> = None;
    loop {
        if let [b'*', rest @ ..] = pattern {
            (pattern, retry) = (rest, Some((rest, text)));
            continue;
        }
        let Some((&byte, after)) = text.split_first() else { return pattern.is_empty() };
        match (step(pattern, byte), retry) {
            (Some(rest), _) => (pattern, text) = (rest, after),
            (None, Some((again, [_, later @ ..]))) => {
                (pattern, text, retry) = (again, later, Some((again, later)))
            }
            (None, _) => return false,
        }
    }
}

/// What every matching text starts with.
pub fn prefix(pattern: &[u8]) -> &[u8] {
    pattern.split(|byte| b"*?[\\".contains(byte)).next().unwrap_or_default()
}

/// The rest of the pattern, if its first item matches `byte`.
fn step(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (matched, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', items @ ..] => {
            let (listed, rest) = class(items, byte);
            (!listed, rest)
        }
        [b'[', items @ ..] => class(items, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    };
    matched.then_some(rest)
}

/// A class that is never closed ends with the pattern.
fn class(mut items: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut listed = false;
    loop {
        let (first, last, rest) = match items {
            [] => return (listed, items),
            [b'\\', literal, rest @ ..] => (*literal, *literal, rest),
            [b']', rest @ ..] => return (listed, rest),
            [first, b'-', last, rest @ ..] => (*first, *last, rest),
            [literal, rest @ ..] => (*literal, *literal, rest),
        };
        listed |= (first.min(last)..=first.max(last)).contains(&byte);
        items = rest;
    }
}
