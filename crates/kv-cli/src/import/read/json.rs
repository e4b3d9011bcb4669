//! Cuts a JSON array, or a series of JSON values, into documents, holding only one at a time.
//!
//! This finds where a value ends; `serde_json` judges whether it is valid.

use std::io::BufRead;

use anyhow::{Result, bail, ensure};

use super::record::{MAX_RECORD_BYTES, Position};
use crate::printed::on_one_line;

/// Leaves room for the longest id beside a document of the greatest size, with every byte escaped.
const MAX_VALUE_BYTES: usize = MAX_RECORD_BYTES + (512 << 10);
const TOO_LARGE: &str = "the document is larger than the limit of 16 MiB";

pub fn each(
    text: impl BufRead,
    in_array: bool,
    mut visit: impl FnMut(Position, &str) -> Result<()>,
) -> Result<()> {
    let mut cutter = Cutter { text, line: 1, value: Vec::new() };
    if !in_array {
        while cutter.peek()?.is_some() {
            cutter.document(None, &mut visit)?;
        }
        return Ok(());
    }
    cutter.skip(b'[')?;
    let mut element = 0;
    while !cutter.skip(b']')? {
        let separated = element == 0 || cutter.skip(b',')?;
        let next = cutter.peek()?;
        let line = cutter.line;
        ensure!(
            next.is_some(),
            "line {line}: the file ends before its array does; it may be cut short"
        );
        ensure!(separated, "line {line}: a comma or ] must follow element {element}");
        ensure!(next != Some(b']'), "line {line}: JSON allows no comma after the last element");
        element += 1;
        cutter.document(Some(element), &mut visit)?;
    }
    if cutter.peek()?.is_some() {
        bail!(
            "line {}: more follows the array; if each array is a document, pass --format jsonl",
            cutter.line
        );
    }
    Ok(())
}

struct Cutter<R> {
    text: R,
    line: usize,
    value: Vec<u8>,
}

impl<R: BufRead> Cutter<R> {
    /// The next byte that is not white space.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            match self.text.fill_buf()?.first() {
                Some(b'\n') => self.line += 1,
                Some(b' ' | b'\t') => {}
                other => return Ok(other.copied()),
            }
            self.text.consume(1);
        }
    }

    fn skip(&mut self, expected: u8) -> Result<bool> {
        let found = self.peek()? == Some(expected);
        self.text.consume(usize::from(found));
        Ok(found)
    }

    fn document(
        &mut self,
        element: Option<usize>,
        visit: &mut impl FnMut(Position, &str) -> Result<()>,
    ) -> Result<()> {
        let at = Position { line: self.line, element };
        self.cut()?;
        let Ok(json) = str::from_utf8(&self.value) else {
            // The text was decoded, so only the cut at the limit can have split a character.
            bail!("{at}: {TOO_LARGE}");
        };
        // Files that were joined keep the byte-order mark of each.
        if json == "\u{FEFF}" {
            return Ok(());
        }
        match serde_json::from_str::<serde::de::IgnoredAny>(json) {
            Ok(_) if self.line == at.line => visit(at, json),
            Ok(_) => visit(at, &on_one_line(json)),
            Err(cause) if cause.is_eof() && json.len() > MAX_VALUE_BYTES => {
                bail!("{at}: {TOO_LARGE}")
            }
            Err(cause) => bail!("{at}: not valid JSON: {}", fault_in(json, at.line, &cause)),
        }
    }

    /// Reads one value, or as much as shows that it is too large.
    fn cut(&mut self) -> Result<()> {
        self.value.clear();
        let mut extent = Extent::default();
        while self.value.len() <= MAX_VALUE_BYTES {
            let bytes = self.text.fill_buf()?;
            let end = extent.end_in(bytes);
            let taken = end.unwrap_or(bytes.len());
            self.value.extend_from_slice(&bytes[..taken]);
            self.text.consume(taken);
            if end.is_some() || taken == 0 {
                break;
            }
        }
        self.line += extent.line_ends;
        Ok(())
    }
}

/// What is wrong with the document that starts on `first_line`, and the text around that place.
fn fault_in(json: &str, first_line: usize, cause: &serde_json::Error) -> String {
    const AROUND_BYTES: usize = 24;
    let message = cause.to_string();
    let reason = message.rsplit_once(" at line ").map_or(&*message, |(reason, _)| reason);
    let lines_in = cause.line().saturating_sub(1);
    let line = json.lines().nth(lines_in).unwrap_or_default();
    let start = line.floor_char_boundary(cause.column().saturating_sub(AROUND_BYTES));
    let end = line.floor_char_boundary(cause.column() + AROUND_BYTES);
    let noticed =
        if lines_in == 0 { String::new() } else { format!(" on line {}", first_line + lines_in) };
    match line[start..end].trim() {
        "" => format!("{reason}{noticed}"),
        around => format!("{reason}{noticed}, near {around}"),
    }
}

/// How far into a value the text so far has led.
#[derive(Default)]
struct Extent {
    depth: usize,
    in_string: bool,
    escaped: bool,
    in_word: bool,
    line_ends: usize,
}

impl Extent {
    /// How many of `bytes` belong to the value, if it ends among them.
    fn end_in(&mut self, bytes: &[u8]) -> Option<usize> {
        for (at, &byte) in bytes.iter().enumerate() {
            if self.in_string {
                match byte {
                    b'\n' => return Some(at),
                    _ if self.escaped => self.escaped = false,
                    b'\\' => self.escaped = true,
                    b'"' if self.depth == 0 => return Some(at + 1),
                    b'"' => self.in_string = false,
                    _ => {}
                }
                continue;
            }
            match byte {
                b' ' | b'\t' | b'\n' | b',' | b'"' | b'[' | b']' | b'{' | b'}' if self.in_word => {
                    return Some(at);
                }
                b'"' => self.in_string = true,
                b'[' | b'{' => self.depth += 1,
                b']' | b'}' if self.depth <= 1 => return Some(at + 1),
                b']' | b'}' => self.depth -= 1,
                b'\n' => self.line_ends += 1,
                _ => self.in_word = self.depth == 0,
            }
        }
        None
    }
}
