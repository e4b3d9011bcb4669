//! Traces of real requests. They are streamed: once for a summary, and again for each way of replaying them.

mod columns;
mod key_counts;
mod monitor;
mod request;
mod summary;
mod times;

use std::fs::File;
use std::io::Seek;
use std::sync::{Mutex, PoisonError};

use request::cut_short_note;
pub(crate) use request::{Request, Size};
pub(crate) use summary::{Counts, Shape, Summary, name_of};

use super::lines::{Line, Lines};
use crate::system::interrupt;
use crate::text::counted;
use crate::text::units::grouped;
use crate::{Error, Result};

/// How far down a file its first request or its header may be, past titles and banners.
const RECOGNISE_WITHIN_LINES: usize = 8;
const DEFAULT_WORKERS: usize = 8;
const MOST_DEFAULT_WORKERS: usize = 64;

#[derive(Debug)]
enum Parser {
    Monitor(Box<monitor::Monitor>),
    Columns(Box<columns::Columns>),
}

/// Turns the lines of one trace into requests.
#[derive(Debug)]
pub(crate) struct Reader {
    parser: Parser,
    notes: Vec<String>,
}

impl Reader {
    /// Looks for a trace at the start of `lines`. If there is one, whatever comes before it is consumed.
    pub(crate) fn recognise(lines: &mut Lines<'_>) -> Result<Option<Reader>> {
        let name = lines.name().to_owned();
        let mut notes = Vec::new();
        let mut is_redis_cli = lines.peek(0)?.is_some();
        for ahead in 0..RECOGNISE_WITHIN_LINES {
            let Some(line) = lines.peek(ahead)? else { break };
            is_redis_cli &= monitor::is_message(line.text()) || monitor::is_reply(line.text());
            let fail = |cause| Error::at_line(&name, line.number, cause);
            let left_out =
                || format!("Line {} comes before the trace and was left out.", line.number);
            let parser = if line.text().starts_with(b"#") {
                columns::check_version(line.text()).map_err(fail)?;
                // Not plainly a comment: it may be a row that starts with a spreadsheet's `#N/A`.
                notes.extend((!line.text().starts_with(b"# ")).then(left_out));
                continue;
            } else if line.text().starts_with(b"!") {
                // A comment among Java's properties may hold the words of a header.
                notes.push(left_out());
                continue;
            } else if monitor::is_monitor(line.text()) {
                Parser::Monitor(Box::default())
            } else if let Some(columns) = columns::Columns::recognise(line.text()).map_err(fail)? {
                Parser::Columns(Box::new(columns))
            } else {
                notes.extend((!monitor::is_reply(line.text())).then(left_out));
                continue;
            };
            for _ in 0..ahead {
                lines.read(&mut Line::default())?;
            }
            return Ok(Some(Reader { parser, notes }));
        }
        // `redis-cli` may have failed to connect any number of times before its first command.
        Ok(is_redis_cli
            .then(|| Reader { parser: Parser::Monitor(Box::default()), notes: Vec::new() }))
    }

    fn format(&self) -> &'static str {
        match &self.parser {
            Parser::Monitor(_) => "redis-monitor",
            Parser::Columns(columns) => columns.format(),
        }
    }

    fn read_all(
        &mut self,
        mut lines: Lines<'_>,
        mut visit: impl FnMut(&Request) -> Result<(), String>,
    ) -> Result<()> {
        let (mut line, mut request) = (Line::default(), Request::default());
        let mut clock = times::Clock::default();
        let name = lines.name().to_owned();
        let refuse = |(number, cause): monitor::Fault| Error::at_line(&name, number, cause);
        while lines.read(&mut line)? {
            interrupt::check()?;
            request.clear();
            let parsed = match &mut self.parser {
                _ if line.text().starts_with(b"# ") => {
                    self.notes.extend(
                        columns::dropped_note(line.text()).filter(|_| self.notes.len() < 20),
                    );
                    Ok(false)
                }
                Parser::Monitor(monitor) => {
                    Ok(monitor.parse(&line, &mut request).map_err(refuse)?)
                }
                Parser::Columns(columns) => columns.parse(&line.bytes, &mut request),
            };
            match parsed {
                Ok(true) => {
                    request.time_us = request.time_us.map(|time_us| clock.relative(time_us));
                    visit(&request).map_err(|cause| refuse((line.number, cause)))?;
                }
                Ok(false) => {}
                Err(cause) if line.ended => return Err(refuse((line.number, cause))),
                Err(cause) => self.notes.push(cut_short_note(line.number, &cause)),
            }
        }
        if let Parser::Monitor(monitor) = &mut self.parser {
            self.notes.extend(monitor.finish().map_err(refuse)?);
        }
        Ok(())
    }
}

#[derive(Debug)]
pub(crate) struct Trace {
    name: String,
    file: Mutex<File>,
    notes: Vec<String>,
    pub format: &'static str,
    pub summary: Summary,
}

impl Trace {
    /// Reads `lines` to their end. `file` then holds the same bytes, for reading them again.
    pub(crate) fn summarise(mut reader: Reader, lines: Lines<'_>, file: &File) -> Result<Trace> {
        let name = lines.name().to_owned();
        let mut builder = summary::Builder::default();
        reader.read_all(lines, |request| builder.add(request))?;
        let file = file
            .try_clone()
            .map_err(|cause| Error::new(format!("cannot keep {name} open: {cause}")))?;
        let format = reader.format();
        let trace = Trace {
            name,
            file: Mutex::new(file),
            notes: reader.notes,
            format,
            summary: builder.finish(),
        };
        if trace.summary.counts.requests == 0 {
            let message = format!(
                "{} holds no request that can be replayed. {}",
                trace.name,
                trace.notes().join(" ")
            );
            return Err(Error::new(message.trim_end()));
        }
        Ok(trace)
    }

    /// Streams the trace again. `visit` sees the requests that cannot be replayed too.
    pub(crate) fn read(&self, visit: impl FnMut(&Request) -> Result<(), String>) -> Result<()> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.rewind()
            .map_err(|cause| Error::new(format!("cannot read {} again: {cause}", self.name)))?;
        let mut lines = Lines::new(&self.name, &*file)?;
        let reader = Reader::recognise(&mut lines)?;
        reader
            .ok_or_else(|| Error::new(format!("{} changed while it was in use", self.name)))?
            .read_all(lines, visit)
    }

    /// The workers that replay the trace when `asked` are asked for (0 for the default). There are never
    /// more workers than clients, because one client's requests must stay in order.
    pub(crate) fn workers(&self, asked: usize) -> usize {
        let most = match self.summary.clients.len() {
            clients if clients > 0 && !self.summary.has_nameless_clients => clients,
            _ if asked == 0 => DEFAULT_WORKERS,
            _ => asked,
        };
        most.min(if asked == 0 { MOST_DEFAULT_WORKERS } else { asked })
    }

    pub(crate) fn notes(&self) -> Vec<String> {
        let mut notes = self.notes.clone();
        let skipped = &self.summary.counts.skipped;
        if !skipped.is_empty() {
            let named: Vec<String> =
                skipped.iter().map(|(name, n)| format!("{name} {}", grouped(*n as f64))).collect();
            let total = counted(skipped.values().sum::<u64>() as usize, "command");
            notes.push(format!("{total} cannot be replayed: {}.", named.join(", ")));
        }
        notes
    }
}
