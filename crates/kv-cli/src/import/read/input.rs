//! The file to import, which can be read as text any number of times.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};

use crate::messages::{bar, note};

/// Guessing an encoding is slow, and this much text is enough for it.
const GUESS_FROM_BYTES: usize = 512 << 10;

pub struct Input {
    file: File,
    encoding: &'static Encoding,
    /// In lower case; empty if there is none.
    pub extension: String,
}

impl Input {
    pub fn open(path: &Path, encoding: Option<&'static Encoding>) -> Result<Input> {
        let mut file = if path == "-" { copy_to_file(io::stdin())? } else { File::open(path)? };
        let kind = file.metadata()?.file_type();
        ensure!(!kind.is_dir(), "it is a directory; name a file in it");
        if !kind.is_file() {
            file = copy_to_file(file)?;
        }
        let encoding = encoding.map_or_else(|| encoding_of(&file), Ok)?;
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        Ok(Input { file, encoding, extension })
    }

    /// The text from its start. Readers share the file's position, so use one at a time.
    pub fn read(&self, activity: &'static str) -> Result<impl BufRead> {
        Ok(kv_text::decode(from_start(&self.file, activity)?, Some(self.encoding))?)
    }
}

pub fn name_of(path: &Path) -> String {
    if path == "-" { "standard input".to_owned() } else { path.display().to_string() }
}

/// A wrong guess would store wrong text, so the only guess that is acted on is Windows-1252. Any
/// other is offered in the error.
fn encoding_of(file: &File) -> Result<&'static Encoding> {
    let bytes = || from_start(file, "reading");
    if let Some(unicode) = kv_text::recognise(bytes()?, &mut Vec::new())? {
        return Ok(unicode);
    }
    let as_utf8 = io::copy(&mut kv_text::decode(bytes()?, Some(UTF_8))?, &mut io::sink());
    let Err(cause) = as_utf8 else { return Ok(UTF_8) };
    let line = cause.downcast::<kv_text::Malformed>()?.line;

    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let (mut fed_bytes, mut is_partly_utf8) = (0, false);
    let mut chunks = BufReader::with_capacity(64 << 10, bytes()?);
    while let chunk @ [_, ..] = chunks.fill_buf()? {
        // The detector would call UTF-8 with one bad line Windows-1252, and garble the good lines.
        is_partly_utf8 |= chunk.utf8_chunks().any(|part| !part.valid().is_ascii());
        if !chunk.is_ascii() && fed_bytes < GUESS_FROM_BYTES {
            fed_bytes += chunk.len();
            detector.feed(chunk, false);
        }
        chunks.consume(chunks.buffer().len());
    }
    let guess = detector.guess(None, Utf8Detection::Deny);
    if guess != WINDOWS_1252 || is_partly_utf8 {
        bail!(
            "line {line} is not UTF-8, and the encoding is uncertain; mend that line if the rest is \
             UTF-8, or name the encoding, as in --encoding {}",
            guess.name().to_lowercase()
        );
    }
    note(format!(
        "line {line} is not UTF-8, so the file is read as Windows-1252; --encoding names another"
    ));
    Ok(guess)
}

fn from_start(mut file: &File, activity: &'static str) -> Result<impl Read> {
    file.rewind()?;
    Ok(bar(activity, file.metadata()?.len()).wrap_read(file))
}

/// A pipe can be read only once, so it is copied.
fn copy_to_file(mut stream: impl Read) -> Result<File> {
    let copy =
        tempfile::tempfile().and_then(|mut file| io::copy(&mut stream, &mut file).map(|_| file));
    copy.context("cannot copy it to a temporary file; set TMPDIR to a directory with room")
}
