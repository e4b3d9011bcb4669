//! The lines of a `MONITOR` log that hold no command.
//!
//! A log ends at the end of the file, at Ctrl-C, at a message of `redis-cli`, or where the `OK` of the next log stands.
//! Just before any of these there may be a command that was cut short, or a few lines of a shell. Anywhere else such a
//! line is refused, since the file may be damaged or of another kind.

use super::words::is_number;
use crate::text::{counted, excerpt};
use crate::workload::lines::Line;
use crate::workload::trace::request::cut_short_note;

const CTRL_C: &[u8] = b"^C";
/// How the messages of `redis-cli` and `valkey-cli` start, with the server's refusals that they pass on.
const MESSAGES: [&str; 10] = [
    "Error: ",
    "Warning: ",
    "Could not connect to ",
    "I/O error",
    "AUTH failed",
    "(error) ",
    "ERR ",
    "LOADING ",
    "NOAUTH ",
    "NOPERM ",
];
const MAX_STRAY_LINES: u64 = 8;
const MAX_NOTES: usize = 10;

/// The number of a line that is refused, and why.
pub(crate) type Fault = (u64, String);

/// A terminal echoes Ctrl-C wherever its cursor is, so that the echo shares a line with what was being printed.
pub(super) fn without_ctrl_c(mut line: &[u8]) -> &[u8] {
    while let Some(rest) = line.strip_prefix(CTRL_C).or(line.strip_suffix(CTRL_C)) {
        line = rest;
    }
    line
}

/// Whether the line only marks the start or the end of a log.
pub(crate) fn is_reply(line: &[u8]) -> bool {
    let line = without_ctrl_c(line);
    ["", "OK", "+OK", "\"OK\"", "^C"]
        .iter()
        .any(|reply| line.eq_ignore_ascii_case(reply.as_bytes()))
}

pub(crate) fn is_message(line: &[u8]) -> bool {
    let line = without_ctrl_c(line);
    let line = line.strip_prefix(b"-").unwrap_or(line);
    MESSAGES.iter().any(|start| line.starts_with(start.as_bytes()))
}

/// Whether what marks the end of a log follows other text on this line, as it does when that text was cut short.
fn runs_into_an_end(line: &[u8]) -> bool {
    line.ends_with(CTRL_C)
        || line.ends_with(b"OK")
        || MESSAGES.iter().any(|start| memchr::memmem::find(line, start.as_bytes()).is_some())
}

fn starts_with_a_time(line: &[u8]) -> bool {
    let first_word = line.split(|byte| *byte == b' ').next().unwrap_or_default();
    is_number(
        first_word.strip_prefix(b"+").or(first_word.strip_prefix(b"\"")).unwrap_or(first_word),
    )
}

/// Consecutive lines that are left out if the log ends after them, and refused if it goes on.
#[derive(Debug)]
struct Strays {
    first: Fault,
    lines: u64,
    note: String,
    /// The last is a broken command with its line ending, so the end of the file cannot be what cut it.
    is_damaged: bool,
}

#[derive(Debug, Default)]
pub(super) struct OtherLines {
    strays: Option<Strays>,
    notes: Vec<String>,
    unnoted_lines: u64,
}

impl OtherLines {
    /// Takes a line that could not be parsed as a command; `cause` says why.
    pub(super) fn add(&mut self, line: &Line, cause: String) -> Result<(), Fault> {
        let (number, text) = (line.number, line.text());
        if is_reply(text) {
            self.end_log();
        } else if is_message(text) {
            self.end_log();
            let message = excerpt(without_ctrl_c(text));
            let message = message.trim_end_matches('.');
            self.note(
                1,
                format!("Line {number} is a message of redis-cli and was left out: {message}."),
            );
        } else {
            self.add_stray(line, cause)?;
            if runs_into_an_end(text) {
                self.end_log();
            }
        }
        Ok(())
    }

    fn add_stray(&mut self, line: &Line, cause: String) -> Result<(), Fault> {
        let (number, is_command) = (line.number, starts_with_a_time(line.text()));
        // A shell's line may hold a password, so only the start of a command is quoted.
        let note = match &self.strays {
            Some(Strays { first: (first, _), .. }) => {
                format!("Lines {first} to {number} hold no command and were left out.")
            }
            None if !is_command => format!("Line {number} holds no command and was left out."),
            None if line.ended => {
                format!("Line {number} looks cut short and was left out: {cause}.")
            }
            None => cut_short_note(number, &cause),
        };
        let (first, lines) = self
            .strays
            .take()
            .map_or(((number, cause), 1), |before| (before.first, before.lines + 1));
        if lines > MAX_STRAY_LINES {
            return Err(first);
        }
        self.strays = Some(Strays { first, lines, note, is_damaged: is_command && line.ended });
        Ok(())
    }

    /// Fails if a command may not follow the lines so far.
    pub(super) fn expect_command(&mut self) -> Result<(), Fault> {
        self.strays.take().map_or(Ok(()), |strays| Err(strays.first))
    }

    pub(super) fn finish(mut self) -> Result<Vec<String>, Fault> {
        if let Some(strays) = self.strays.take_if(|strays| strays.is_damaged) {
            return Err(strays.first);
        }
        self.end_log();
        if self.unnoted_lines > 0 {
            let lines = counted(self.unnoted_lines as usize, "line");
            self.notes.push(format!("Also left out: {lines} with no command."));
        }
        Ok(self.notes)
    }

    fn end_log(&mut self) {
        if let Some(strays) = self.strays.take() {
            self.note(strays.lines, strays.note);
        }
    }

    fn note(&mut self, lines: u64, note: String) {
        if self.notes.len() < MAX_NOTES {
            self.notes.push(note);
        } else {
            self.unnoted_lines += lines;
        }
    }
}
