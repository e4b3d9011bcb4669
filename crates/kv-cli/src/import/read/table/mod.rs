//! CSV and TSV: each row becomes an object with a field for each column.

mod cells;
mod columns;
mod flags;
mod header;
mod notation;
mod stored;

use std::io::BufRead;

use anyhow::{Result, bail, ensure};
use data_bridge_kv::internal::import::path_through;

use super::input::Input;
use super::record::{Position, Record};
use crate::messages::{counted, listing};
use cells::{Row, Rows};
use columns::Tally;
pub use flags::Flags;
use header::Header;
use notation::is_missing_mark;

pub struct Table<'a> {
    flags: &'a Flags,
    header: Header,
    key_column: Option<usize>,
    /// The columns that `--text` names.
    text_columns: Vec<usize>,
    /// What the cells of each column look like.
    tallies: Vec<Tally>,
    is_numeric: Vec<bool>,
}

impl<'a> Table<'a> {
    /// Reads the whole table once, to learn its columns' types.
    pub fn survey(
        input: &Input,
        flags: &'a Flags,
        key: Option<&str>,
        delimiter: Option<char>,
    ) -> Result<Table<'a>> {
        let header = header::find(input, flags, delimiter)?;
        let key_column = key.map(|name| column_named(&header, name)).transpose()?;
        let text_columns = flags.text.iter().map(|name| column_named(&header, name));
        let text_columns = text_columns.collect::<Result<_>>()?;
        let (tallies, is_numeric) = (Vec::new(), Vec::new());
        let mut table = Table { flags, header, key_column, text_columns, tallies, is_numeric };

        let mut tallies = vec![Tally::new(flags.notation()); table.header.names.len()];
        let (mut first, mut last) = (None, Row::default());
        table.rows(input.read("surveying")?, |row| {
            tallies.iter_mut().zip(row.cells()).for_each(|(tally, cell)| tally.add(cell, row.line));
            first.get_or_insert_with(|| row.clone());
            std::mem::swap(&mut last, row);
            Ok(())
        })?;
        if let Some(first) = first.filter(|_| flags.lines.is_none()) {
            refuse_units_and_totals(&first, &last, &tallies)?;
        }
        for (column, (tally, name)) in tallies.iter().zip(&table.header.names).enumerate() {
            let is_text = key_column == Some(column) || table.text_columns.contains(&column);
            if !is_text && table.header.dialect.delimiter == ';' {
                tally.refuse_commas(name)?;
            }
            table.is_numeric.push(!is_text && tally.is_numeric());
        }
        Ok(Table { tallies, ..table })
    }

    /// Returns a note for each reason to think that a column was given the wrong type.
    pub fn doubts(&self, sample: &[String]) -> Vec<String> {
        let Header { names, dialect, .. } = &self.header;
        // Where the comma is the decimal mark, something else separates the columns.
        let shows_decimal_points = dialect.delimiter == ','
            && names.len() > 1
            && !self.tallies.iter().any(Tally::needs_decimal_comma);
        let mut doubts = Vec::new();
        for (column, stored) in stored::types_in(sample, names).into_iter().enumerate() {
            let name = &names[column];
            if name.is_empty() || self.text_columns.contains(&column) {
                continue;
            }
            if self.key_column != Some(column) {
                doubts.extend(self.tallies[column].doubts(name, stored, shows_decimal_points));
            } else if stored.numbers {
                doubts.push(format!(
                    "the column {name:?} stays text, since it is the key, though the collection \
                     holds numbers in that field"
                ));
            }
        }
        doubts
    }

    pub fn each(
        &self,
        text: impl BufRead,
        mut visit: impl FnMut(&Record) -> Result<()>,
    ) -> Result<()> {
        let mut json = Vec::new();
        self.rows(text, |row| {
            let id = self.key_column.map(|column| row.cell(column));
            ensure!(id != Some(""), "line {}: the key is empty", row.line);
            json.clear();
            self.write_object(row, &mut json)?;
            visit(&Record {
                at: Position { line: row.line, element: None },
                id,
                json: str::from_utf8(&json)?,
            })
        })
    }

    fn write_object(&self, row: &Row, json: &mut Vec<u8>) -> Result<()> {
        let columns = self.header.names.iter().zip(&self.is_numeric).zip(row.cells());
        for ((name, &is_numeric), cell) in columns.filter(|((name, _), _)| !name.is_empty()) {
            json.push(if json.is_empty() { b'{' } else { b',' });
            serde_json::to_writer(&mut *json, name)?;
            json.push(b':');
            match cell {
                "" if is_numeric => json.extend(b"null"),
                _ if is_numeric => json.extend(self.flags.notation().to_json(cell)),
                _ => serde_json::to_writer(&mut *json, cell)?,
            }
        }
        json.push(b'}');
        Ok(())
    }

    /// Visits the rows of data, each of which fits the header.
    fn rows(
        &self,
        text: impl BufRead,
        mut visit: impl FnMut(&mut Row) -> Result<()>,
    ) -> Result<()> {
        let Header { dialect, row: header, names } = &self.header;
        let wanted = self.flags.lines.clone().unwrap_or(0..=usize::MAX);
        let width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let (mut rows, mut row) = (Rows::new(text, *dialect, header.line)?, Row::default());
        rows.read(&mut row)?;
        while rows.read(&mut row)? && row.line <= *wanted.end() {
            let line = row.line;
            if line < *wanted.start() {
                continue;
            }
            let is_stray = |(column, cell): (usize, &str)| {
                !cell.is_empty() && names.get(column).is_none_or(String::is_empty)
            };
            if row.width() < width || row.cells().enumerate().any(is_stray) {
                bail!(
                    "line {line}: it has {}, which do not fit the {} named on line {}; mend the row, \
                     or leave it out with --lines",
                    counted(row.width() as u64, "cell"),
                    counted(header.filled().count() as u64, "column"),
                    header.line
                );
            }
            let repeats_header = width > 1
                && row.cells().map(|cell| cell.trim_start_matches('\u{FEFF}')).eq(header.cells());
            ensure!(
                !repeats_header,
                "line {line}: it repeats the header; remove it, or import each part with --lines"
            );
            visit(&mut row)?;
        }
        Ok(())
    }
}

/// The column called `name` or with that path or, failing that, the only one that differs from it
/// just in case.
fn column_named(header: &Header, name: &str) -> Result<usize> {
    let names = &header.names;
    let mut alike = (0..names.len()).filter(|&column| names[column].eq_ignore_ascii_case(name));
    let by_path = || names.iter().position(|other| path_through(&[other]) == name);
    match (
        names.iter().position(|other| other == name).or_else(by_path),
        alike.next(),
        alike.next(),
    ) {
        (Some(column), ..) | (None, Some(column), None) => Ok(column),
        _ => bail!(
            "line {}: there is no column {name:?}; the header has {}",
            header.row.line,
            listing(names.clone())
        ),
    }
}

/// A row of units or of totals fits the table but is not data. Only the user can be sure, so this asks.
fn refuse_units_and_totals(first: &Row, last: &Row, tallies: &[Tally]) -> Result<()> {
    let is_unit = |cell: &str| !cell.starts_with(char::is_numeric) && !is_missing_mark(cell);
    let fits_units = |(tally, cell): (&Tally, &str)| {
        cell.is_empty() || (is_unit(cell) && tally.is_numeric_but_for(first.line))
    };
    let columns_in_use = tallies.iter().filter(|tally| !tally.is_empty()).count();
    if columns_in_use > 1 && tallies.iter().zip(first.cells()).all(fits_units) {
        let (line, next) = (first.line, first.line + 1);
        bail!(
            "line {line} looks like a row of units; pass --lines {next}.. to leave it out, or --lines {line}.. to keep it"
        );
    }
    let label = last.filled().next().unwrap_or_default().trim_end_matches(':').to_lowercase();
    let rest_is_figures = last.filled().skip(1).all(|cell| !cell.contains(char::is_alphabetic));
    if ["total", "totals", "grand total", "sum"].contains(&&*label)
        && rest_is_figures
        && last.line > first.line
    {
        let (line, before) = (last.line, last.line - 1);
        bail!(
            "line {line} looks like a row of totals; pass --lines ..{before} to leave it out, or --lines ..{line} to keep it"
        );
    }
    Ok(())
}
