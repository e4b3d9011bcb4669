//! The patterns of `$regex`. They are written as for MongoDB, and matched in linear time.

use regex::bytes::{Regex, RegexBuilder};

use crate::Result;
use crate::document::json::invalid;

/// As in MongoDB.
const MAX_PATTERN_BYTES: usize = 32 << 10;
const MAX_COMPILED_BYTES: usize = 4 << 20;

pub(super) fn compile(pattern: &str, options: &str) -> Result<Regex> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(invalid(format!("a $regex is at most {MAX_PATTERN_BYTES} bytes long")));
    }
    if let Some(option) = options.chars().find(|option| !"imsxu".contains(*option)) {
        return Err(invalid(format!(
            "$options takes the letters i, m, s, x and u, not {option:?}"
        )));
    }
    let compiled = RegexBuilder::new(&translate(pattern))
        .case_insensitive(options.contains('i'))
        .multi_line(options.contains('m'))
        .dot_matches_new_line(options.contains('s'))
        .ignore_whitespace(options.contains('x'))
        .size_limit(MAX_COMPILED_BYTES)
        .build();
    compiled.map_err(|cause| {
        // The lines before the last show the translation, which the user has not written.
        let cause = cause.to_string();
        let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        invalid(format!("the $regex {pattern:?} is refused: {cause}"))
    })
}

/// Spells what MongoDB and the `regex` crate would read differently in the crate's own way.
fn translate(pattern: &str) -> String {
    let (mut translated, mut rest, mut in_class) = (String::new(), pattern, false);
    while let Some(first) = rest.chars().next() {
        let opening =
            ["[^]", "[]"].into_iter().find(|opening| !in_class && rest.starts_with(opening));
        let bytes = match first {
            '\\' => 1 + rest[1..].chars().next().map_or(0, char::len_utf8),
            '[' if in_class => named_class_len(rest).unwrap_or(1),
            _ => opening.map_or(first.len_utf8(), str::len),
        };
        let token;
        (token, rest) = rest.split_at(bytes);
        translated += match (token, in_class) {
            (r"\d", _) => "[0-9]",
            (r"\D", _) => "[^0-9]",
            (r"\w", _) => "[[:word:]]",
            (r"\W", _) => "[[:^word:]]",
            (r"\s", _) => "[[:space:]]",
            (r"\S", _) => "[[:^space:]]",
            (r"\<" | r"\>", _) => &token[1..],
            (r"\b", false) => r"(?-u:\b)",
            (r"\B", false) => r"(?-u:\B)",
            ("$", false) => r"(?:$|\n\z)",
            (r"\Z", false) => r"(?:\n?\z)",
            ("[", true) => r"\[",
            ("&", true) => r"\&",
            ("~", true) => r"\~",
            ("#", true) => r"\#",
            (" ", true) => r"\ ",
            _ => token,
        };
        in_class = if in_class { token != "]" } else { first == '[' };
    }
    translated
}

/// The length of a class such as `[:alpha:]`, if `text` starts with one.
fn named_class_len(text: &str) -> Option<usize> {
    let after = text
        .strip_prefix("[:")?
        .trim_start_matches(|it: char| it.is_ascii_lowercase() || it == '^');
    Some(text.len() - after.strip_prefix(":]")?.len())
}

/// Text with which every match starts, as far as that is plain to see.
pub(super) fn fixed_start<'a>(pattern: &'a str, options: &str) -> &'a str {
    let is_plain = !pattern.contains('|') && !options.contains(['i', 'm', 'x']);
    let Some(rest) = pattern.strip_prefix('^').filter(|_| is_plain) else { return "" };
    let after =
        rest.trim_start_matches(|it: char| it.is_alphanumeric() || " !\"%',-/:;=@_".contains(it));
    let mut start = rest[..rest.len() - after.len()].chars();
    if after.starts_with(['*', '+', '?', '{']) {
        start.next_back();
    }
    start.as_str()
}
