//! Splits delimited text into rows of cells.
//!
//! The `csv` crate would misread files without a word. It lets a quote that is never closed swallow
//! the rest of the file, reads `"Al" Y` as `Al Y`, splits `a , "b,c"` into three cells, and trims the
//! spaces inside quotes along with those outside.

use std::io::{BufRead, Read};

use anyhow::{Result, bail, ensure};

use super::super::record::MAX_RECORD_BYTES;

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: char,
    pub quotes: bool,
    pub keep_spaces: bool,
}

#[derive(Clone, Default)]
pub struct Row {
    /// Where it starts, counted from 1.
    pub line: usize,
    /// Whether a blank row stands right above it.
    pub follows_blank: bool,
    text: String,
    ends: Vec<usize>,
}

impl Row {
    pub fn width(&self) -> usize {
        self.ends.len()
    }

    /// Empty beyond the end of the row.
    pub fn cell(&self, column: usize) -> &str {
        let start = column.checked_sub(1).and_then(|before| self.ends.get(before)).unwrap_or(&0);
        self.ends.get(column).map_or("", |&end| &self.text[*start..end])
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).map(|column| self.cell(column))
    }

    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells().filter(|cell| !cell.is_empty())
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + self.ends.len()
    }
}

pub struct Rows<R> {
    text: R,
    dialect: Dialect,
    lines_read: usize,
    line: String,
}

impl<R: BufRead> Rows<R> {
    /// The rows from `first_line` on; what stands above is not looked at.
    pub fn new(mut text: R, dialect: Dialect, first_line: usize) -> Result<Rows<R>> {
        let mut lines_read = 0;
        while lines_read + 1 < first_line && text.skip_until(b'\n')? > 0 {
            lines_read += 1;
        }
        Ok(Rows { text, dialect, lines_read, line: String::new() })
    }

    /// Reads the next row that is not blank; false at the end of the file.
    pub fn read(&mut self, row: &mut Row) -> Result<bool> {
        row.follows_blank = false;
        while self.read_line()? {
            row.line = self.lines_read;
            row.text.clear();
            row.ends.clear();
            self.split(row)?;
            // DOS ends a file with Ctrl-Z.
            if !row.text.trim().is_empty() && row.text != "\x1A" {
                return Ok(true);
            }
            row.follows_blank = true;
        }
        Ok(false)
    }

    fn read_line(&mut self) -> Result<bool> {
        let mut bytes = std::mem::take(&mut self.line).into_bytes();
        bytes.clear();
        let read =
            (&mut self.text).take(MAX_RECORD_BYTES as u64 + 1).read_until(b'\n', &mut bytes)?;
        self.lines_read += 1;
        ensure!(
            read <= MAX_RECORD_BYTES,
            "line {}: it is longer than the limit of 16 MiB",
            self.lines_read
        );
        bytes.pop_if(|last| *last == b'\n');
        self.line = String::from_utf8(bytes)?;
        Ok(read > 0)
    }

    fn split(&mut self, row: &mut Row) -> Result<()> {
        let Dialect { delimiter, quotes, keep_spaces } = self.dialect;
        let is_padding = |character: char| character == ' ' && delimiter != ' ';
        let mut at = 0;
        loop {
            let rest = &self.line[at..];
            if let Some(inside) =
                rest.trim_start_matches(is_padding).strip_prefix('"').filter(|_| quotes)
            {
                at = self.quoted(self.line.len() - inside.len(), row)?;
                at = self.line.len() - self.line[at..].trim_start_matches(is_padding).len();
            } else {
                let cell = &rest[..rest.find(delimiter).unwrap_or(rest.len())];
                row.text.push_str(if keep_spaces { cell } else { cell.trim_matches(' ') });
                at += cell.len();
            }
            row.ends.push(row.text.len());
            match self.line[at..].chars().next() {
                None => return Ok(()),
                Some(next) if next == delimiter => at += next.len_utf8(),
                Some(_) => bail!(
                    "line {}: in column {}, text follows the closing quote; write a quote inside \
                     quotes twice, or pass --no-quotes if quotes are ordinary text in this file",
                    row.line,
                    row.width()
                ),
            }
        }
    }

    /// Reads a quoted cell from `at`, over as many lines as it takes. Returns where it ended.
    fn quoted(&mut self, mut at: usize, row: &mut Row) -> Result<usize> {
        loop {
            let rest = &self.line[at..];
            if let Some((text, after)) = rest.split_once('"') {
                row.text.push_str(text);
                at += text.len() + 1;
                if !after.starts_with('"') {
                    return Ok(at);
                }
                row.text.push('"');
                at += 1;
                continue;
            }
            row.text.push_str(rest);
            row.text.push('\n');
            at = 0;
            ensure!(
                row.bytes() <= MAX_RECORD_BYTES && self.read_line()?,
                "line {}: a quote opens in column {} and is not closed; close it, or pass \
                 --no-quotes if quotes are ordinary text in this file",
                row.line,
                row.width() + 1
            );
        }
    }
}
