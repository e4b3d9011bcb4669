//! Results on standard output; messages and progress on standard error.

use std::borrow::Cow;
use std::fmt::{self, Write as _};
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::printed::is_unprintable;

/// A negative answer, such as an absent key: exit status 1.
#[derive(Debug)]
pub struct Negative(pub String);

/// The reader of standard output has had enough, which is no failure.
#[derive(Debug)]
pub struct ClosedPipe;

impl fmt::Display for Negative {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl fmt::Display for ClosedPipe {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("standard output was closed")
    }
}

impl std::error::Error for Negative {}
impl std::error::Error for ClosedPipe {}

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

/// Valid JSON as it is or, if it spans lines, without the white space between its tokens.
pub fn on_one_line(json: &str) -> Cow<'_, str> {
    if !json.as_bytes().contains(&b'\n') && !json.as_bytes().contains(&b'\r') {
        return Cow::Borrowed(json);
    }
    let (mut in_string, mut escaped) = (false, false);
    let significant = |&character: &char| {
        in_string ^= character == '"' && !escaped;
        escaped = character == '\\' && !escaped;
        in_string || !character.is_ascii_whitespace()
    };
    Cow::Owned(json.chars().filter(significant).collect())
}

/// `text` with nothing in it that a terminal would act on.
pub fn harmless(text: &str) -> String {
    text.replace(|c: char| c != '\n' && is_unprintable(c), "\u{FFFD}")
}

/// Writes a message.
pub fn note(message: impl AsRef<str>) {
    // If standard error is gone, there is nowhere left to say so.
    let _ = writeln!(io::stderr(), "{}", harmless(message.as_ref()));
}

/// "1 document", "2 documents".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few of `names`, for a message.
pub fn listing(names: Vec<String>) -> String {
    const SHOWN: usize = 12;
    let shown: Vec<String> = names.iter().take(SHOWN).map(|name| format!("{name:?}")).collect();
    match names.len() {
        0 => "none".to_owned(),
        1..=SHOWN => shown.join(", "),
        count => format!("{} and {} more", shown.join(", "), count - SHOWN),
    }
}

/// A bar over `total_bytes`. Like a spinner, it shows only on a terminal and clears when dropped.
pub fn bar(activity: &'static str, total_bytes: u64) -> ProgressBar {
    styled(
        ProgressBar::new(total_bytes),
        activity,
        "{msg:9} {wide_bar} {bytes}/{total_bytes} {eta}",
    )
}

pub fn spinner(activity: &'static str) -> ProgressBar {
    let spinner = styled(ProgressBar::new_spinner(), activity, "{spinner} {msg} {elapsed}");
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(120));
    }
    spinner
}

fn styled(bar: ProgressBar, activity: &'static str, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| bar.style());
    bar.with_style(style).with_message(activity).with_finish(ProgressFinish::AndClear)
}
