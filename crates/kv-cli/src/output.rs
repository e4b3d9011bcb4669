//! Results, on standard output.

use std::fmt::Write as _;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};

use anyhow::Result;

use crate::printed::is_unprintable;

/// A negative answer, such as an absent key: exit status 1.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Negative(pub String);

/// The reader of standard output stopped early, as `head` does, which is not a failure.
#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub struct ClosedPipe;

pub struct Output {
    stream: BufWriter<StdoutLock<'static>>,
    pub is_terminal: bool,
}

impl Output {
    pub fn new() -> Output {
        let stream = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        Output { stream, is_terminal: io::stdout().is_terminal() }
    }

    /// Prints a command's whole result, and a line end.
    pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
        let mut output = Output::new();
        output.write(text)?;
        output.write("\n")?;
        output.finish()
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> Result<()> {
        self.stream.write_all(bytes.as_ref()).map_err(failure)
    }

    /// Prints JSON as it is stored, and a line end. A terminal gets escapes in place of the
    /// characters that it would act on.
    pub fn json(&mut self, json: &str) -> Result<()> {
        if self.is_terminal && json.contains(is_unprintable) {
            let mut escaped = String::new();
            for character in json.chars() {
                if character > ' ' && is_unprintable(character) {
                    write!(escaped, "\\u{:04x}", u32::from(character))?;
                } else {
                    escaped.push(character);
                }
            }
            self.write(escaped)?;
        } else {
            self.write(json)?;
        }
        self.write("\n")
    }

    pub fn finish(mut self) -> Result<()> {
        self.stream.flush().map_err(failure)
    }
}

fn failure(cause: io::Error) -> anyhow::Error {
    match cause.kind() {
        io::ErrorKind::BrokenPipe => ClosedPipe.into(),
        _ => anyhow::Error::new(cause).context("cannot write to standard output"),
    }
}
