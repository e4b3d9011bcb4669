//! Finds a table's delimiter and header from its first rows, or says which flag is needed.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::io::{BufRead, Read};

use anyhow::{Context, Result, bail, ensure};

use super::super::input::Input;
use super::cells::{Dialect, Row, Rows};
use super::flags::Flags;
use super::notation::{Notation, is_missing_mark};
use crate::messages::note;

const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];
const SAMPLE_ROWS: usize = 200;
const SAMPLE_BYTES: usize = 1 << 20;

pub struct Header {
    pub dialect: Dialect,
    pub row: Row,
    /// Each column's name. It is empty for an unnamed column, which must then have no values.
    pub names: Vec<String>,
}

pub fn find(input: &Input, flags: &Flags, delimiter: Option<char>) -> Result<Header> {
    let declared = declared_delimiter(input)?;
    let first_line = flags.header_line.map_or(1 + usize::from(declared.is_some()), usize::from);
    let dialect_of =
        |delimiter| Dialect { delimiter, quotes: !flags.no_quotes, keep_spaces: flags.keep_spaces };
    let dialect = dialect_of(match flags.delimiter.or(delimiter).or(declared) {
        Some(known) => known,
        None => choose_delimiter(&input.extension, |it| {
            Sample::read(input, dialect_of(it), first_line)
        })?,
    });
    let mut sample = Sample::read(input, dialect, first_line)?;
    if sample.rows.is_empty() {
        return Err(sample.failure.take().context("it has no header row")?);
    }
    let at = if flags.header_line.is_some() { 0 } else { sample.header_position()? };
    let (row, below) = (sample.rows[at].clone(), &sample.rows[at + 1..]);
    let labels = row.cells().take_while(|cell| cell.is_empty()).count();

    let name = |(column, cell): (usize, &str)| match cell.trim() {
        "" if (flags.header_line.is_some() || column < labels)
            && below.iter().any(|row| !row.cell(column).is_empty()) =>
        {
            format!("column_{}", column + 1)
        }
        name => name.to_owned(),
    };
    let names: Vec<String> = row.cells().enumerate().map(name).collect();
    let mut seen = HashSet::new();
    if let Some(twice) = names.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
        bail!(
            "line {}: two columns are called {twice:?}; rename one, or pass --header-line if the \
             header is on another line",
            row.line
        );
    }
    let given: Vec<&str> =
        names[..labels].iter().map(String::as_str).filter(|it| !it.is_empty()).collect();
    if flags.header_line.is_none() && !given.is_empty() {
        note(format!(
            "the header on line {} starts without a name, so the labels of the rows go into {}; \
             --header-line names another header",
            row.line,
            given.join(", ")
        ));
    }
    Ok(Header { dialect, row, names })
}

/// The delimiter that Excel declares in a first line such as `sep=;`.
fn declared_delimiter(input: &Input) -> Result<Option<char>> {
    let mut start = Vec::new();
    input.read("reading")?.take(16).read_until(b'\n', &mut start)?;
    let line = String::from_utf8_lossy(&start);
    Ok(line
        .trim_end_matches('\n')
        .trim_matches('"')
        .strip_prefix("sep=")
        .and_then(|rest| rest.parse().ok()))
}

/// The delimiter that gives the most rows one width.
fn choose_delimiter(extension: &str, sample_with: impl Fn(char) -> Result<Sample>) -> Result<char> {
    let usual = if matches!(extension, "tsv" | "tab") { '\t' } else { ',' };
    let mut scores = Vec::new();
    for delimiter in DELIMITERS {
        let sample = sample_with(delimiter)?;
        let regular = sample.regular().count();
        let splits_first = sample.rows.first().is_some_and(|row| row.width() > 1);
        if regular > 0 && (splits_first || regular * 2 >= sample.rows.len()) {
            scores.push((regular, delimiter));
        }
    }
    scores.sort_by_key(|&(regular, _)| Reverse(regular));
    match scores[..] {
        [] => Ok(usual),
        _ if usual == '\t' && scores.iter().any(|&(_, delimiter)| delimiter == usual) => Ok(usual),
        [(best, one), (second, other), ..] if best == second => {
            bail!(
                "both {one:?} and {other:?} could separate its columns; pass --delimiter with one of them"
            )
        }
        [(_, best), ..] => Ok(best),
    }
}

struct Sample {
    rows: Vec<Row>,
    /// The commonest width above one; of equally common ones, the first.
    width: usize,
    /// The error that ended the sample early. Reading the whole table will report it.
    failure: Option<anyhow::Error>,
}

impl Sample {
    fn read(input: &Input, dialect: Dialect, first_line: usize) -> Result<Sample> {
        let mut reader = Rows::new(input.read("reading")?, dialect, first_line)?;
        let (mut rows, mut bytes, mut failure) = (Vec::new(), 0, None);
        while rows.len() < SAMPLE_ROWS && bytes < SAMPLE_BYTES {
            let mut row = Row::default();
            if !reader.read(&mut row).map_err(|cause| failure = Some(cause)).unwrap_or(false) {
                break;
            }
            bytes += row.bytes();
            rows.push(row);
        }
        let widths = || rows.iter().map(Row::width).filter(|&width| width > 1);
        let width =
            widths().min_by_key(|&width| Reverse(widths().filter(|&other| other == width).count()));
        Ok(Sample { width: width.unwrap_or(0), rows, failure })
    }

    fn regular(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.width() == self.width)
    }

    fn header_position(&self) -> Result<usize> {
        let in_use = |&column: &usize| self.regular().any(|row| !row.cell(column).is_empty());
        let used: Vec<usize> = (0..self.width).filter(in_use).collect();
        let unnamed_in =
            |row: &Row| used.iter().copied().find(|&column| row.cell(column).is_empty());
        let first = &self.rows[0];
        let Some(unnamed) = unnamed_in(first) else {
            ensure!(
                looks_like_names(first),
                "line {0} has numbers where column names should be; add a header above it, or pass \
                 --header-line {0} if those are the names",
                first.line
            );
            return Ok(0);
        };
        let full = self.rows.iter().position(|row| unnamed_in(row).is_none());
        let candidate = full.filter(|&at| looks_like_names(&self.rows[at]));
        let above_full = &self.rows[..full.unwrap_or(self.rows.len())];
        let over_labels = (above_full.iter().position(|row| names_all_but_labels(row, &used)))
            .filter(|_| !candidate.is_some_and(|at| self.is_unlike_data(at, &used)));
        let is_clear = |&at: &usize| at == 0 || self.is_plainly_below_title(at, &used);
        if let Some(at) = over_labels.filter(is_clear).or(candidate.filter(is_clear)) {
            let line = self.rows[at].line;
            if at > 0 {
                note(format!(
                    "the header is on line {line}, and what stands above is left out; --header-line names another"
                ));
            }
            return Ok(at);
        }
        let (line, column) = (first.line, unnamed + 1);
        let elsewhere = candidate.map_or("N".to_owned(), |at| self.rows[at].line.to_string());
        let numbered = format!(", or --header-line {line} to call the column column_{column}");
        bail!(
            "line {line} gives column {column} no name, so it may be a title above the header; pass \
             --header-line {elsewhere} if the header is on line {elsewhere}{}",
            if unnamed < first.width() { &numbered } else { "" }
        )
    }

    /// Whether the row at `at` stands out from those below it: it alone follows a blank row, or it
    /// has a word above a column of numbers, or a year above numbers that are not all years.
    fn is_unlike_data(&self, at: usize, used: &[usize]) -> bool {
        let (row, below) = (&self.rows[at], &self.rows[at + 1..]);
        let heads_numbers = |&column: &usize| {
            let cell = row.cell(column);
            let is_lone_year = is_year(cell) && !below.iter().all(|row| is_year(row.cell(column)));
            (is_lone_year || !is_plain_number(cell) && !is_missing_mark(cell))
                && below.iter().all(|row| is_plain_number(row.cell(column)))
        };
        below.first().is_some_and(|next| {
            row.follows_blank && !next.follows_blank || used.iter().any(heads_numbers)
        })
    }

    /// Whether the rows above `at` can only be a title or notes.
    fn is_plainly_below_title(&self, at: usize, used: &[usize]) -> bool {
        let (above, below) = (&self.rows[..at], &self.rows[at + 1..]);
        let at_most = |cells: usize| above.iter().all(|row| row.filled().count() <= cells);
        let is_numeric =
            |&column: &usize| below.iter().all(|row| is_plain_number(row.cell(column)));
        above.iter().all(|row| row.cell(0).starts_with('#'))
            || (self.rows[at].follows_blank && at_most(2))
            || (at_most(1) && !below.is_empty() && used.iter().any(is_numeric))
    }
}

/// Whether `row` is a header as pandas and R write it, with no name over the labels of the rows.
fn names_all_but_labels(row: &Row, used: &[usize]) -> bool {
    let is_unnamed = |column: &&usize| row.cell(**column).is_empty();
    let mut named = used.iter().skip_while(is_unnamed).peekable();
    // pandas numbers the columns that have no names.
    let is_numbered = || row.filled().zip(0_usize..).all(|(cell, nth)| cell == nth.to_string());
    named.peek().is_some()
        && !named.any(|column| is_unnamed(&column))
        && (looks_like_names(row) || is_numbered())
}

fn is_plain_number(cell: &str) -> bool {
    Notation::Plain.reads(cell)
}

fn is_year(cell: &str) -> bool {
    cell.parse::<u16>().is_ok_and(|year| (1800..2200).contains(&year))
}

/// A row looks like a header if none of its cells is a number, other than a year.
fn looks_like_names(row: &Row) -> bool {
    row.cells().all(|cell| !is_plain_number(cell) || is_year(cell))
}
