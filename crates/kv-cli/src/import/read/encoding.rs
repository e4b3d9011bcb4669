//! Recognises a file's encoding, or says which flag is needed.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Result, bail};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::output::note;

const CHUNK_BYTES: usize = 64 << 10;
/// Guessing is slow, and this much text that is not UTF-8 settles it.
const EVIDENCE_BYTES: usize = 512 << 10;

const NOT_TEXT: [(&[u8], &str); 7] = [
    (b"PK\x03\x04", "a workbook or zip archive; save the sheet as CSV"),
    (b"\xD0\xCF\x11\xE0", "an Excel workbook; save the sheet as CSV"),
    (b"\x1F\x8B", "compressed; pipe it in, as in: gzip -dc FILE | dbkv import DIR NAME -"),
    (b"\x28\xB5\x2F\xFD", "compressed; pipe it in, as in: zstd -dc FILE | dbkv import DIR NAME -"),
    (b"%PDF-", "a PDF, not JSON or CSV"),
    (b"\xFF\xFE\0\0", "UTF-32; save it as UTF-8"),
    (b"\0\0\xFE\xFF", "UTF-32; save it as UTF-8"),
];

pub fn by_name(name: &str) -> Result<&'static Encoding, String> {
    let encoding = Encoding::for_label_no_replacement(name.as_bytes());
    encoding.ok_or_else(|| "name an encoding such as utf-8, windows-1252 or shift_jis".to_owned())
}

pub fn detect(file: impl Read) -> Result<&'static Encoding> {
    let mut file = BufReader::with_capacity(CHUNK_BYTES, file);
    let start = file.fill_buf()?;
    if let Some((_, what)) = NOT_TEXT.iter().find(|(magic, _)| start.starts_with(magic)) {
        bail!("it is {what}");
    }
    if let Some((marked, _)) = Encoding::for_bom(start) {
        return Ok(marked);
    }
    if let Some(unmarked) = utf16(start) {
        return Ok(unmarked);
    }
    let mut survey = Survey::new();
    let mut chunk = Vec::new();
    while next_chunk(&mut file, &mut chunk)? {
        survey.add(&chunk);
    }
    survey.verdict()
}

/// Delimiters and line ends are ASCII, so UTF-16 has many zeros, nearly all on one side.
fn utf16(start: &[u8]) -> Option<&'static Encoding> {
    let zeros = |side: usize| start.iter().skip(side).step_by(2).filter(|&&byte| byte == 0).count();
    let dominates =
        |most: usize, rest: usize| most > 1 && most * 16 > start.len() && most > rest * 8;
    let (even, odd) = (zeros(0), zeros(1));
    (dominates(odd, even).then_some(UTF_16LE)).or(dominates(even, odd).then_some(UTF_16BE))
}

/// Reads a chunk that does not end inside a UTF-8 character; false at the end of the file.
fn next_chunk(file: &mut impl BufRead, chunk: &mut Vec<u8>) -> Result<bool> {
    chunk.clear();
    file.take(CHUNK_BYTES as u64).read_to_end(chunk)?;
    let rest_of_character =
        file.fill_buf()?.iter().take(3).take_while(|&&byte| byte & 0xC0 == 0x80).count();
    file.take(rest_of_character as u64).read_to_end(chunk)?;
    Ok(!chunk.is_empty())
}

struct Survey {
    detector: EncodingDetector,
    evidence_bytes: usize,
    lines: usize,
    first_bad_line: Option<usize>,
    has_utf8: bool,
    /// Bytes that are rare in Windows-1252 but are common letters in DOS and Mac code pages.
    has_rare_bytes: bool,
}

impl Survey {
    fn new() -> Survey {
        Survey {
            detector: EncodingDetector::new(Iso2022JpDetection::Deny),
            evidence_bytes: 0,
            lines: 0,
            first_bad_line: None,
            has_utf8: false,
            has_rare_bytes: false,
        }
    }

    fn add(&mut self, chunk: &[u8]) {
        for part in chunk.utf8_chunks() {
            self.has_utf8 |= !part.valid().is_ascii();
            self.lines += part.valid().bytes().filter(|&byte| byte == b'\n').count();
            if !part.invalid().is_empty() {
                self.first_bad_line.get_or_insert(self.lines + 1);
                let is_rare = |byte: &u8| matches!(byte, 0x81..=0x84 | 0x86..=0x90 | 0x98 | 0x9A | 0x9B | 0x9D..=0x9F);
                self.has_rare_bytes |= part.invalid().iter().any(is_rare);
            }
        }
        if self.first_bad_line.is_some()
            && !chunk.is_ascii()
            && self.evidence_bytes < EVIDENCE_BYTES
        {
            self.evidence_bytes += chunk.len();
            self.detector.feed(chunk, false);
        }
    }

    fn verdict(self) -> Result<&'static Encoding> {
        let Some(line) = self.first_bad_line else { return Ok(UTF_8) };
        let guess = self.detector.guess(None, Utf8Detection::Deny);
        if guess == WINDOWS_1252 && !self.has_utf8 && !self.has_rare_bytes {
            note(format!(
                "line {line} is not UTF-8, so the file is read as Windows-1252; --encoding names another"
            ));
            return Ok(WINDOWS_1252);
        }
        let mixed = if self.has_utf8 { "mend that line if the rest is UTF-8, or " } else { "" };
        let guessed = if guess == WINDOWS_1252 {
            "macintosh".to_owned()
        } else {
            guess.name().to_lowercase()
        };
        bail!(
            "line {line} is not UTF-8, and the encoding is uncertain; {mixed}name it, as in \
             --encoding {guessed} or --encoding windows-1252"
        )
    }
}
