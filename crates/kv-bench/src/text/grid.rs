//! Rows and columns of text, for a terminal or a page.

use std::fmt;

use textwrap::{Options, WordSplitter};
use unicode_width::UnicodeWidthStr;

const TEXT_WIDTH: usize = 100;

/// The first row is the header, and the first column names the rows.
#[derive(Debug)]
pub(crate) struct Grid {
    pub rows: Vec<Vec<String>>,
}

impl Grid {
    pub(crate) fn new(header: impl IntoIterator<Item = impl Into<String>>) -> Grid {
        Grid { rows: vec![header.into_iter().map(Into::into).collect()] }
    }

    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().collect());
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column: usize| {
            self.rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max()
        };
        let widths: Vec<usize> = (0..).map_while(width).collect();
        for row in &self.rows {
            let mut line = String::new();
            for (column, (cell, width)) in row.iter().zip(&widths).enumerate() {
                let padding = " ".repeat(width - cell.width());
                line.extend(if column == 0 {
                    ["", cell, &padding]
                } else {
                    ["  ", &padding, cell]
                });
            }
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

/// Writes `text` after `lead`, wrapped, with later lines indented as far.
pub(crate) fn write_wrapped(f: &mut fmt::Formatter<'_>, lead: &str, text: &str) -> fmt::Result {
    let indent = " ".repeat(lead.width());
    let options = Options::new(TEXT_WIDTH).initial_indent(lead).subsequent_indent(&indent);
    // A key, a flag or a name such as file-per-tenant must stay in one piece.
    let options = options.break_words(false).word_splitter(WordSplitter::NoHyphenation);
    writeln!(f, "{}", textwrap::fill(text, options))
}

pub(crate) fn write_notes(f: &mut fmt::Formatter<'_>, notes: &[String]) -> fmt::Result {
    if !notes.is_empty() {
        writeln!(f)?;
    }
    notes.iter().try_for_each(|note| write_wrapped(f, "Note: ", note))
}
