//! Reads a workload's file line by line, leaving out blank lines and bounding a line's length.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};

use crate::{Error, Result};

const MAX_LINE_BYTES: usize = 16 << 20;
const MAX_BLANK_RUN: u64 = 1_000_000;

/// A line that is not blank, without its ending.
#[derive(Clone, Debug, Default)]
pub(crate) struct Line {
    pub number: u64,
    pub bytes: Vec<u8>,
    /// False for a last line with no line ending, which may have been cut short.
    pub ended: bool,
}

impl Line {
    pub(crate) fn text(&self) -> &[u8] {
        self.bytes.trim_ascii()
    }
}

pub(crate) struct Lines<'a> {
    name: String,
    text: Box<dyn BufRead + 'a>,
    peeked: VecDeque<Line>,
    number: u64,
}

impl<'a> Lines<'a> {
    pub(crate) fn new(name: &str, input: impl Read + 'a) -> Result<Lines<'a>> {
        let text = kv_text::decode(input, None).map_err(|cause| unreadable(name, &cause))?;
        let (name, text) = (name.to_owned(), Box::new(text));
        Ok(Lines { name, text, peeked: VecDeque::new(), number: 0 })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The line `ahead` places after the next, which stays to be read.
    pub(crate) fn peek(&mut self, ahead: usize) -> Result<Option<&Line>> {
        while self.peeked.len() <= ahead {
            let mut line = Line::default();
            if !self.read_filled(&mut line)? {
                break;
            }
            self.peeked.push_back(line);
        }
        Ok(self.peeked.get(ahead))
    }

    /// Reads the next line into `line`; false at the end.
    pub(crate) fn read(&mut self, line: &mut Line) -> Result<bool> {
        match self.peeked.pop_front() {
            Some(peeked) => *line = peeked,
            None => return self.read_filled(line),
        }
        Ok(true)
    }

    fn read_filled(&mut self, line: &mut Line) -> Result<bool> {
        for _ in 0..MAX_BLANK_RUN {
            self.read_any(line)?;
            // Spreadsheets save an empty row as its separators, and DOS tools end a file with Ctrl-Z.
            if !line.bytes.iter().all(|byte| byte.is_ascii_whitespace() || b",;\x1a".contains(byte))
            {
                return Ok(true);
            }
            if !line.ended {
                return Ok(false);
            }
        }
        Err(Error::at_line(
            &self.name,
            self.number,
            "a million blank lines in a row; this is not a workload",
        ))
    }

    fn read_any(&mut self, line: &mut Line) -> Result<()> {
        self.number += 1;
        line.number = self.number;
        line.bytes.clear();
        let mut text = self.text.by_ref().take(MAX_LINE_BYTES as u64 + 1);
        text.read_until(b'\n', &mut line.bytes).map_err(|cause| unreadable(&self.name, &cause))?;
        line.ended = line.bytes.pop_if(|last| *last == b'\n').is_some();
        if line.bytes.len() > MAX_LINE_BYTES {
            let cause = "the line is longer than the limit of 16MiB";
            return Err(Error::at_line(&self.name, self.number, cause));
        }
        Ok(())
    }
}

fn unreadable(name: &str, cause: &io::Error) -> Error {
    Error::new(format!("cannot read {name}: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(input: impl Read) -> Result<Vec<(u64, String, bool)>> {
        let (mut lines, mut line, mut all) = (Lines::new("f", input)?, Line::default(), Vec::new());
        while lines.read(&mut line)? {
            all.push((line.number, String::from_utf8_lossy(&line.bytes).into_owned(), line.ended));
        }
        Ok(all)
    }

    #[test]
    fn every_encoding_and_line_ending_gives_the_same_lines() {
        let expected = [(1, "ab".to_owned(), true), (3, "é".to_owned(), false)];
        for text in ["ab\n\né", "ab\r\n\r\né", "ab\r\ré", "\u{feff}ab\n,,\né"] {
            let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [text.as_bytes(), &little, &big] {
                assert_eq!(read(bytes).unwrap(), expected, "{bytes:?}");
            }
        }
    }

    #[test]
    fn endless_input_is_refused() {
        assert!(
            read(io::repeat(b'x')).unwrap_err().to_string().contains("line 1: the line is longer")
        );
        assert!(read(io::repeat(b'\n')).unwrap_err().to_string().contains("blank lines"));
        assert!(read(io::repeat(0)).unwrap_err().to_string().contains("not text"));
    }
}
