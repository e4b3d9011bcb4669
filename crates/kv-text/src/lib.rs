//! How `dbkv import` and `kv-bench` turn a file's bytes into text. It is not meant for other programs.

#![forbid(unsafe_code)]

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_rw::{DecodingReader, MalformedError};
use eolify::{IoExt, LF};
use infer::MatcherType;

const BUFFER_BYTES: usize = 64 << 10;

/// The error inside an [`io::Error`] when bytes are not valid in the encoding that was asked for.
#[derive(Debug, thiserror::Error)]
#[error("line {line} is not valid {}; mend it, or pass the right --encoding", encoding.name())]
pub struct Malformed {
    /// The line that holds the bytes, counted from 1.
    pub line: usize,
    encoding: &'static Encoding,
}

/// Reads `bytes` as UTF-8 text with `\n` line ends and no byte-order mark.
///
/// With an `encoding`, invalid bytes fail the read with [`Malformed`]. Without one they never do,
/// because the keys in a trace may be any bytes: UTF-16 is decoded, and the rest is passed through.
pub fn decode<'a>(
    mut bytes: impl Read + 'a,
    encoding: Option<&'static Encoding>,
) -> io::Result<impl BufRead + 'a> {
    let mut start = Vec::new();
    let mut from = encoding;
    if from.is_none() {
        from = recognise(&mut bytes, &mut start)?;
        if from.take_if(|marked| *marked == UTF_8).is_some() {
            start.drain(.."\u{FEFF}".len());
        }
    }
    let bytes = BufReader::with_capacity(BUFFER_BYTES, Cursor::new(start).chain(bytes));
    let text: Box<dyn Read> = match from {
        Some(from) => Box::new(DecodingReader::new(bytes, from.new_decoder())),
        None => Box::new(bytes),
    };
    let text = LineCounter { text: LF::wrap_reader(text), line: 1, encoding };
    Ok(BufReader::with_capacity(BUFFER_BYTES, text))
}

/// Reads the first of `bytes` into `start`, and returns the form of Unicode that they show, if any.
/// Fails for a file that is not text.
pub fn recognise(bytes: impl Read, start: &mut Vec<u8>) -> io::Result<Option<&'static Encoding>> {
    bytes.take(BUFFER_BYTES as u64).read_to_end(start)?;
    // A header can start like a binary format ("CWS" is Flash), but text has no such control bytes.
    let packed = infer::get(start)
        .filter(|kind| matches!(kind.matcher_type(), MatcherType::Archive | MatcherType::Doc))
        .filter(|_| start.iter().any(|byte| *byte < b'\t'));
    if let Some(kind) = packed {
        return Err(io::Error::other(format!(
            "it is compressed, a workbook or the like ({}); save it as text, or pipe it in unpacked",
            kind.extension()
        )));
    }
    if start.as_chunks().0.iter().take(2).any(|unit| *unit == [0, 0]) {
        return Err(io::Error::other("it is not text in UTF-8 or UTF-16; save it as UTF-8"));
    }
    Ok(Encoding::for_bom(start).map(|(marked, _)| marked).or_else(|| unmarked_utf16(start)))
}

/// Neither `chardetng` nor `charset-normalizer-rs` detects UTF-16 without a byte-order mark. Its
/// ASCII characters, such as digits and delimiters, give it many zeros on one side of its units.
fn unmarked_utf16(start: &[u8]) -> Option<&'static Encoding> {
    let zeros = |side: usize| start.iter().skip(side).step_by(2).filter(|&&byte| byte == 0).count();
    let dominate = |most, rest| most > 1 && most * 16 > start.len() && most > rest * 8;
    match start {
        [1..=0x7F, 0, 1..=0x7F, 0, ..] => Some(UTF_16LE),
        [0, 1..=0x7F, 0, 1..=0x7F, ..] => Some(UTF_16BE),
        _ if dominate(zeros(1), zeros(0)) => Some(UTF_16LE),
        _ => dominate(zeros(0), zeros(1)).then_some(UTF_16BE),
    }
}

/// Counts lines, so that an error can say where the invalid bytes are.
struct LineCounter<R> {
    text: R,
    line: usize,
    encoding: Option<&'static Encoding>,
}

impl<R: Read> Read for LineCounter<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let read = match (self.text.read(out), self.encoding) {
            (Ok(read), _) => read,
            (Err(cause), _) if MalformedError::wrapped_in(&cause).is_none() => return Err(cause),
            (_, None) => "\u{FFFD}".as_bytes().read(out)?,
            (_, Some(encoding)) => Err(io::Error::other(Malformed { line: self.line, encoding }))?,
        };
        self.line += out[..read].iter().filter(|&&byte| byte == b'\n').count();
        Ok(read)
    }
}
