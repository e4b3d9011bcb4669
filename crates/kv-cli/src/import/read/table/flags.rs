//! The flags that settle what a table leaves ambiguous.

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;

use clap::Args;

use super::notation::Notation;

#[derive(Debug, Args)]
#[command(next_help_heading = "CSV and TSV")]
pub struct Flags {
    /// The character between columns, or the word tab
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    pub delimiter: Option<char>,
    /// The line that holds the column names; lines above it are left out
    #[arg(long, value_name = "N")]
    pub header_line: Option<NonZeroUsize>,
    /// Take only the rows that start on these lines, both included: 3.., ..90 or 3..90
    #[arg(long, value_name = "FROM..TO", value_parser = parse_lines)]
    pub lines: Option<RangeInclusive<usize>>,
    /// Keep this column as text, even if it is all numbers; may be repeated
    #[arg(long, value_name = "COLUMN")]
    pub text: Vec<String>,
    /// Numbers are written like 12,5
    #[arg(long)]
    decimal_comma: bool,
    /// Numbers are written like 1.200 or 1.234,5
    #[arg(long)]
    thousands_point: bool,
    /// Numbers are written like 1,200 or 1,234.5
    #[arg(long, conflicts_with_all = ["decimal_comma", "thousands_point"])]
    thousands_comma: bool,
    /// Keep the spaces around cells that are not in quotes
    #[arg(long)]
    pub keep_spaces: bool,
    /// Treat quotes as ordinary text
    #[arg(long)]
    pub no_quotes: bool,
}

impl Flags {
    pub fn notation(&self) -> Notation {
        match self {
            Flags { thousands_point: true, .. } => Notation::ThousandsPoint,
            Flags { thousands_comma: true, .. } => Notation::ThousandsComma,
            Flags { decimal_comma: true, .. } => Notation::DecimalComma,
            _ => Notation::Plain,
        }
    }
}

fn parse_delimiter(text: &str) -> Result<char, String> {
    match text {
        "tab" | "\\t" => Ok('\t'),
        _ => text
            .parse()
            .ok()
            .filter(|it| !matches!(it, '"' | '\n' | '\r'))
            .ok_or_else(|| "give one character, or the word tab".to_owned()),
    }
}

fn parse_lines(text: &str) -> Result<RangeInclusive<usize>, String> {
    let number =
        |text: &str, open: usize| if text.is_empty() { Some(open) } else { text.parse().ok() };
    let range = text
        .split_once("..")
        .and_then(|(from, to)| Some(number(from, 0)?..=number(to, usize::MAX)?));
    range.filter(|range| !range.is_empty()).ok_or_else(|| "write 3.., ..90 or 3..90".to_owned())
}
