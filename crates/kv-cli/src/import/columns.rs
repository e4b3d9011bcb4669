//! Decides whether a column holds numbers, from every cell in it.

use anyhow::{Result, bail};

use super::table::Flags;
use crate::output::note;

/// A JSON number that cannot be a code. `007` is not JSON, and `0E0` or `12E4` may be an identifier:
/// an exponent counts only with a decimal point or a sign.
pub fn is_plain_number(cell: &str) -> bool {
    is_number(cell, '.')
}

fn is_number(cell: &str, point: char) -> bool {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let unsigned = cell.strip_prefix('-').unwrap_or(cell);
    if !unsigned.starts_with(|first: char| first.is_ascii_digit()) {
        return false;
    }
    let (mantissa, exponent) = split(unsigned, &['e', 'E']);
    let (whole, fraction) = split(mantissa, &[point]);
    is_digits(whole)
        && (whole == "0" || !whole.starts_with('0'))
        && fraction.is_none_or(is_digits)
        && exponent.is_none_or(|exponent| match exponent.strip_prefix(['+', '-']) {
            Some(digits) => is_digits(digits),
            None => is_digits(exponent) && fraction.is_some(),
        })
}

fn is_formatted_number(cell: &str) -> bool {
    let bare = cell.trim_matches(|it: char| it.is_whitespace() || "()+-−–%$€£¥".contains(it));
    let is_grouping = |it: char| matches!(it, ',' | '\'' | '\u{A0}' | '\u{202F}');
    is_plain_number(bare)
        || bare.contains(is_grouping) && is_plain_number(&bare.replace(is_grouping, ""))
}

fn split<'a>(text: &'a str, marks: &[char]) -> (&'a str, Option<&'a str>) {
    text.split_once(marks).map_or((text, None), |(before, after)| (before, Some(after)))
}

/// What one column's cells have looked like.
#[derive(Clone, Default)]
pub struct Tally {
    filled: usize,
    numbers: usize,
    /// Cells that are numbers only if a comma is their decimal point.
    with_comma: usize,
    /// Numbers as a spreadsheet formats them, such as `(5)`, `−5`, `$5` or `12%`.
    formatted: usize,
    /// Other cells of digits and signs alone.
    figures: usize,
    /// The first cell that is not a number, and its line.
    first_other: Option<(usize, String)>,
}

impl Tally {
    pub fn add(&mut self, cell: &str, line: usize, flags: &Flags) {
        if cell.is_empty() {
            return;
        }
        self.filled += 1;
        if is_number(cell, if flags.decimal_comma { ',' } else { '.' }) {
            self.numbers += 1;
            return;
        }
        if is_number(cell, ',') {
            self.with_comma += 1;
        } else if is_formatted_number(cell) {
            self.formatted += 1;
        } else if !cell.contains(char::is_alphabetic) && cell.contains(char::is_numeric) {
            self.figures += 1;
        }
        self.first_other.get_or_insert_with(|| (line, format!("{cell:.40}")));
    }

    pub fn is_empty(&self) -> bool {
        self.filled == 0
    }

    /// Whether several cells are numbers and the only other one is on `line`.
    pub fn is_numeric_but_for(&self, line: usize) -> bool {
        self.numbers > 1
            && self.filled == self.numbers + 1
            && self.first_other.as_ref().is_some_and(|other| other.0 == line)
    }

    /// Whether the column `name` holds numbers. Says so if it nearly does.
    pub fn is_numeric(&self, name: &str, delimiter: char) -> Result<bool> {
        let Some((line, cell)) = &self.first_other else { return Ok(self.numbers > 0) };
        let has_only_commas = self.numbers + self.with_comma == self.filled;
        if has_only_commas && delimiter == ';' {
            bail!(
                "line {line}: {cell:?} in the column {name:?} may have a decimal comma; pass \
                 --decimal-comma to read numbers that way, or --text {name:?} to keep it as text"
            );
        }
        let amounts = self.numbers + self.with_comma + self.formatted;
        if amounts > 0 && (amounts + self.figures) * 2 >= self.filled {
            let hint = if has_only_commas { "; --decimal-comma reads it as one" } else { "" };
            note(format!(
                "the column {name:?} stays text, since {cell:?} on line {line} is not a plain number{hint}"
            ));
        }
        Ok(false)
    }
}
