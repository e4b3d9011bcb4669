//! The output of Redis's and Valkey's `MONITOR`: `SECONDS.MICROS [DB CLIENT] "COMMAND" "ARGUMENT" ...`.

mod commands;
mod other_lines;
mod words;

pub(super) use other_lines::{Fault, is_message, is_reply};

use super::request::Request;
use super::times;
use crate::text::excerpt;
use crate::workload::lines::Line;
use other_lines::{OtherLines, without_ctrl_c};
use words::{Words, is_number};

#[derive(Debug, Default)]
pub(super) struct Monitor {
    quoted_line: Words,
    words: Words,
    /// A script's commands belong to the client that came last, which called it.
    last_client: Vec<u8>,
    other_lines: OtherLines,
}

/// The parts of a line that holds a command.
struct Parts<'a> {
    time: &'a [u8],
    database: &'a [u8],
    client: &'a [u8],
    quoted_words: &'a [u8],
}

pub(super) fn is_monitor(line: &[u8]) -> bool {
    split(Words::default().unwrap_line(without_ctrl_c(line))).is_some()
}

fn split(line: &[u8]) -> Option<Parts<'_>> {
    let (time, rest) = split_at(line.strip_prefix(b"+").unwrap_or(line), b" [")?;
    let (database, rest) = split_at(rest, b" ")?;
    let (client, _) = split_at(rest, b"] \"")?;
    let parts = Parts { time, database, client, quoted_words: &rest[client.len() + 2..] };
    (is_number(time) && is_number(database) && database.len() <= 10).then_some(parts)
}

fn split_at<'a>(text: &'a [u8], mark: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    memchr::memmem::find(text, mark).map(|at| (&text[..at], &text[at + mark.len()..]))
}

impl Monitor {
    /// Fills in `request`, or returns false if the line holds no command.
    pub(super) fn parse(&mut self, line: &Line, request: &mut Request) -> Result<bool, Fault> {
        match self.parse_command(line.text(), request) {
            Ok(()) => self.other_lines.expect_command().map(|()| true),
            Err(cause) => self.other_lines.add(line, cause).map(|()| false),
        }
    }

    /// Ends the file, and returns the notes on what was left out.
    pub(super) fn finish(&mut self) -> Result<Vec<String>, Fault> {
        std::mem::take(&mut self.other_lines).finish()
    }

    fn parse_command(&mut self, line: &[u8], request: &mut Request) -> Result<(), String> {
        let line = self.quoted_line.unwrap_line(without_ctrl_c(line));
        let Parts { time, database, client, quoted_words } = split(line)
            .ok_or_else(|| format!("\"{}\" is not a line of MONITOR output", excerpt(line)))?;
        self.words.unquote(quoted_words)?;
        if client != b"lua" {
            // All the clients of a Unix socket are shown alike, so they cannot be told apart.
            let known = if client.starts_with(b"unix:") { &[] } else { client };
            known.clone_into(&mut self.last_client);
        }
        request.client.extend_from_slice(&self.last_client);
        request.tenant.extend(b"db".iter().chain(database));
        request.time_us = times::from_seconds(time);
        let mut words = self.words.iter();
        let command = words.next().unwrap_or_default();
        request.command.extend(command.iter().take(32).map(u8::to_ascii_uppercase));
        request.operation = commands::translate(&Vec::from_iter(words), time, request);
        Ok(())
    }
}
