//! Decides whether a column holds numbers, from every cell in it, and notes any doubt about that.

use std::fmt;

use anyhow::{Result, bail};

use super::notation::{Notation, is_formatted_number, is_missing_mark};
use super::stored::Stored;

/// A cell to show in a message.
#[derive(Clone)]
struct Example {
    line: usize,
    cell: String,
}

impl Example {
    fn new(cell: &str, line: usize) -> Example {
        Example { line, cell: format!("{cell:.40}") }
    }

    fn read_as(&self, notation: Notation) -> String {
        notation.to_json(&self.cell).map(char::from).collect()
    }
}

impl fmt::Display for Example {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?} on line {}", self.cell, self.line)
    }
}

/// What one column's cells have looked like.
#[derive(Clone, Default)]
pub struct Tally {
    /// How the flags say that numbers are written.
    notation: Notation,
    /// The other notations that read every cell.
    rivals: Vec<Notation>,
    filled: usize,
    numbers: usize,
    /// How many of the numbers have a point or a comma.
    marked: usize,
    first_marked: Option<Example>,
    /// Cells that are numbers only if a comma is their decimal point.
    with_comma: usize,
    /// Numbers in another notation, or as a spreadsheet formats them.
    formatted: usize,
    /// Other cells of digits and signs alone, and marks for a missing number.
    figures: usize,
    /// The first cell that is not a number.
    first_other: Option<Example>,
}

impl Tally {
    pub fn new(notation: Notation) -> Tally {
        let rivals = Notation::ALL.into_iter().filter(|&other| other != notation).collect();
        Tally { notation, rivals, ..Tally::default() }
    }

    pub fn add(&mut self, cell: &str, line: usize) {
        if cell.is_empty() {
            return;
        }
        self.filled += 1;
        let is_number = self.notation.reads(cell);
        self.numbers += usize::from(is_number);
        // Every notation reads a number without marks alike.
        if is_number && !cell.contains(['.', ',']) {
            return;
        }
        self.rivals.retain(|rival| rival.reads(cell));
        if is_number {
            self.marked += 1;
            self.first_marked.get_or_insert_with(|| Example::new(cell, line));
            return;
        }
        if Notation::DecimalComma.reads(cell) {
            self.with_comma += 1;
        } else if is_formatted_number(cell) {
            self.formatted += 1;
        } else if is_missing_mark(cell)
            || !cell.contains(char::is_alphabetic) && cell.contains(char::is_numeric)
        {
            self.figures += 1;
        }
        self.first_other.get_or_insert_with(|| Example::new(cell, line));
    }

    pub fn is_empty(&self) -> bool {
        self.filled == 0
    }

    pub fn is_numeric(&self) -> bool {
        self.numbers > 0 && self.first_other.is_none()
    }

    /// Whether several cells are numbers and the only other one is on `line`.
    pub fn is_numeric_but_for(&self, line: usize) -> bool {
        self.numbers > 1
            && self.filled == self.numbers + 1
            && self.first_other.as_ref().is_some_and(|other| other.line == line)
    }

    /// Whether its cells are numbers only where a comma is the decimal mark.
    pub fn needs_decimal_comma(&self) -> bool {
        self.first_other.is_some() && self.rivals.contains(&Notation::ThousandsPoint)
    }

    /// Fails for a column of numbers with commas, which a file with semicolons is likely to have.
    pub fn refuse_commas(&self, name: &str) -> Result<()> {
        let has_only_commas = self.numbers + self.with_comma == self.filled;
        let Some(Example { line, cell }) = self.first_other.as_ref() else { return Ok(()) };
        if has_only_commas && self.notation == Notation::Plain {
            let grouped = self.rivals.contains(&Notation::ThousandsComma);
            bail!(
                "line {line}: {cell:?} in the column {name:?} may have a decimal comma; pass \
                 --decimal-comma to read numbers that way, {}or --text {name:?} to keep it as text",
                if grouped { "--thousands-comma if its commas group thousands, " } else { "" }
            );
        }
        Ok(())
    }

    /// Returns notes on why the column `name` may be misread, judging by its cells and by what the
    /// collection holds under that name. `shows_decimal_points` is whether the rest of the file
    /// suggests that a point is its decimal mark.
    pub fn doubts(&self, name: &str, stored: Stored, shows_decimal_points: bool) -> Vec<String> {
        if !self.is_numeric() {
            return Vec::from_iter(self.doubt_about_text(name, stored));
        }
        let differs = stored.text.then(|| {
            format!(
                "the column {name:?} becomes numbers, but the collection holds text in that field, \
                 and a filter for one does not find the other; --text {name:?} keeps it as text"
            )
        });
        let expects_fractions = shows_decimal_points
            && self.marked == self.numbers
            && (stored.fractions || !stored.numbers);
        self.doubt_about_marks(name, expects_fractions).into_iter().chain(differs).collect()
    }

    fn doubt_about_marks(&self, name: &str, expects_fractions: bool) -> Option<String> {
        let (rival, marks) = match self.notation {
            Notation::Plain if !expects_fractions => (Notation::ThousandsPoint, "points"),
            Notation::DecimalComma => (Notation::ThousandsComma, "commas"),
            _ => return None,
        };
        let example = self.first_marked.as_ref().filter(|_| self.rivals.contains(&rival))?;
        Some(format!(
            "the column {name:?} is read with decimal {marks}, but they may group thousands; {} \
             reads {example} as {}",
            rival.flag()?,
            example.read_as(rival)
        ))
    }

    fn doubt_about_text(&self, name: &str, stored: Stored) -> Option<String> {
        let amounts = self.numbers + self.with_comma + self.formatted;
        let is_nearly_numeric = amounts > 0 && (amounts + self.figures) * 2 >= self.filled;
        if !is_nearly_numeric && !stored.numbers {
            return None;
        }
        let mut doubt = format!("the column {name:?} stays text, since ");
        match &self.first_other {
            Some(other) => doubt += &format!("{other} is not a plain number"),
            None => doubt += "it is empty",
        }
        if stored.numbers {
            doubt += ", though the collection holds numbers in that field";
        }
        let mut offered = Vec::new();
        for (other, &rival) in self.first_other.iter().cycle().zip(&self.rivals) {
            let number = other.read_as(rival);
            if let Some(flag) = rival.flag().filter(|_| !offered.contains(&number)) {
                doubt += &format!("; {flag} reads it as {number}");
            }
            offered.push(number);
        }
        Some(doubt)
    }
}
