//! The one reader of users' files: any line ending, a byte-order mark, UTF-16, and a bound on a line's length.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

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
    input: BufReader<Box<dyn Read + 'a>>,
    peeked: VecDeque<Line>,
    number: u64,
    after_cr: bool,
}

impl<'a> Lines<'a> {
    pub(crate) fn new(name: &str, mut input: impl Read + 'a) -> Result<Lines<'a>> {
        let mut head = Vec::new();
        input.by_ref().take(4).read_to_end(&mut head).map_err(|cause| unreadable(name, &cause))?;
        let encoding = match head[..] {
            [0x1f, 0x8b, ..]
            | [0x28, 0xb5, 0x2f, 0xfd]
            | [0xfd, b'7', b'z', b'X']
            | [b'P', b'K', 3, 4] => {
                return Err(Error::new(format!(
                    "{name} is compressed; unpack it, or pipe it in and name the file -"
                )));
            }
            [0xff, 0xfe, 0, 0] | [0, 0, ..] => {
                return Err(Error::new(format!(
                    "{name} is not text in UTF-8 or UTF-16; save it as UTF-8"
                )));
            }
            [1..=0x7f, 0, 1..=0x7f, 0] => Some(UTF_16LE),
            [0, 1..=0x7f, 0, 1..=0x7f] => Some(UTF_16BE),
            _ => None,
        };
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(Cursor::new(head).chain(input));
        let input = BufReader::with_capacity(1 << 16, Box::new(decoded) as Box<dyn Read>);
        Ok(Lines {
            name: name.to_owned(),
            input,
            peeked: VecDeque::new(),
            number: 0,
            after_cr: false,
        })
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
        (line.number, line.ended) = (self.number, false);
        line.bytes.clear();
        while !line.ended {
            let buffer = self.input.fill_buf().map_err(|cause| unreadable(&self.name, &cause))?;
            if buffer.is_empty() {
                break;
            }
            if std::mem::take(&mut self.after_cr) && buffer[0] == b'\n' {
                self.input.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let taken = end.unwrap_or(buffer.len());
            if line.bytes.len() + taken > MAX_LINE_BYTES {
                return Err(Error::at_line(
                    &self.name,
                    self.number,
                    "the line is longer than the limit of 16MiB",
                ));
            }
            line.bytes.extend_from_slice(&buffer[..taken]);
            line.ended = end.is_some();
            self.after_cr = buffer.get(taken) == Some(&b'\r');
            self.input.consume(taken + usize::from(line.ended));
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
