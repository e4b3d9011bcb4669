//! The file to import, which can be read as text any number of times.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs::Encoding;
use indicatif::ProgressBarIter;

use super::encoding;
use super::text::Text;
use crate::output::bar;

pub type Reader<'a> = Text<ProgressBarIter<&'a File>>;

pub struct Input {
    file: File,
    encoding: &'static Encoding,
    /// In lower case; empty if there is none.
    pub extension: String,
}

impl Input {
    pub fn open(path: &Path, encoding: Option<&'static Encoding>) -> Result<Input> {
        let mut file = if path == "-" { spool(io::stdin())? } else { File::open(path)? };
        let kind = file.metadata()?.file_type();
        ensure!(!kind.is_dir(), "it is a directory; name a file in it");
        if !kind.is_file() {
            file = spool(file)?;
        }
        let encoding = match encoding {
            Some(given) => given,
            None => encoding::detect(from_start(&file, "reading")?)?,
        };
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        Ok(Input { file, encoding, extension })
    }

    /// The text from its start. Readers share the file's position, so use one at a time.
    pub fn read(&self, activity: &'static str) -> Result<Reader<'_>> {
        Ok(Text::new(from_start(&self.file, activity)?, self.encoding))
    }
}

pub fn name_of(path: &Path) -> String {
    if path == "-" { "standard input".to_owned() } else { path.display().to_string() }
}

fn from_start<'a>(mut file: &'a File, activity: &'static str) -> Result<ProgressBarIter<&'a File>> {
    file.rewind()?;
    Ok(bar(activity, file.metadata()?.len()).wrap_read(file))
}

/// A pipe can be read only once, so it is copied.
fn spool(mut stream: impl Read) -> Result<File> {
    let copy =
        tempfile::tempfile().and_then(|mut file| io::copy(&mut stream, &mut file).map(|_| file));
    copy.context("cannot copy it to a temporary file; set TMPDIR to a directory with room")
}
