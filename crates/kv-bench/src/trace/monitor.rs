//! The output of Redis's and Valkey's `MONITOR`: `SECONDS.MICROS [DB CLIENT] "COMMAND" "ARGUMENT" ...`.

use std::ops::Range;

use super::{Request, Size};
use crate::text::excerpt;
use crate::workload::Operation;

const DEFAULT_SCAN_ROWS: u32 = 10;

#[derive(Debug, Default)]
pub(super) struct Monitor {
    bytes: Vec<u8>,
    arguments: Vec<Range<usize>>,
    /// A script's commands belong to the client that came last, which called it.
    last_client: Vec<u8>,
}

/// What `redis-cli` prints around the commands.
pub(super) fn is_reply(line: &[u8]) -> bool {
    [&b"OK"[..], b"+OK", b"^C"].iter().any(|reply| line.eq_ignore_ascii_case(reply))
}

pub(super) fn is_monitor(line: &[u8]) -> bool {
    split(line).is_some()
}

/// The database, the client and the quoted arguments.
fn split(line: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let (time, rest) = split_at(line.strip_prefix(b"+").unwrap_or(line), b" [")?;
    let (database, rest) = split_at(rest, b" ")?;
    let (client, _) = split_at(rest, b"] \"")?;
    let is_number = |text: &[u8]| {
        !text.is_empty() && text.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.')
    };
    (is_number(time) && is_number(database) && database.len() <= 10)
        .then(|| (database, client, &rest[client.len() + 2..]))
}

fn split_at<'a>(text: &'a [u8], mark: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    memchr::memmem::find(text, mark).map(|at| (&text[..at], &text[at + mark.len()..]))
}

impl Monitor {
    /// False for a line that holds no command.
    pub(super) fn parse(&mut self, line: &[u8], request: &mut Request) -> Result<bool, String> {
        if is_reply(line) {
            return Ok(false);
        }
        let (database, client, quoted) = split(line)
            .ok_or_else(|| format!("\"{}\" is not a line of MONITOR output", excerpt(line)))?;
        self.unquote(quoted)?;
        if client != b"lua" {
            // All the clients of a Unix socket are shown alike, so they cannot be told apart.
            let known = if client.starts_with(b"unix:") { &[] } else { client };
            known.clone_into(&mut self.last_client);
        }
        request.client.extend_from_slice(&self.last_client);
        request.tenant.extend(b"db".iter().chain(database));
        let arguments: Vec<&[u8]> =
            self.arguments.iter().map(|range| &self.bytes[range.clone()]).collect();
        let Some((command, arguments)) = arguments.split_first() else { return Ok(false) };
        request.command.extend(command.iter().take(32).map(u8::to_ascii_uppercase));
        request.operation = translate(arguments, request);
        Ok(true)
    }

    fn unquote(&mut self, mut rest: &[u8]) -> Result<(), String> {
        self.bytes.clear();
        self.arguments.clear();
        while !rest.is_empty() {
            rest = rest
                .strip_prefix(b"\"")
                .ok_or_else(|| format!("expected a quote at {}", excerpt(rest)))?;
            let start = self.bytes.len();
            loop {
                let at =
                    memchr::memchr2(b'"', b'\\', rest).ok_or("an argument has no closing quote")?;
                self.bytes.extend_from_slice(&rest[..at]);
                let (byte, length) = match rest[at..] {
                    [b'"', ..] => {
                        rest = rest[at + 1..].trim_ascii_start();
                        break;
                    }
                    [_, b'x', high, low, ..] => {
                        (hex_byte(high, low).ok_or("a \\x escape needs two hex digits")?, 4)
                    }
                    [_, b'n', ..] => (b'\n', 2),
                    [_, b'r', ..] => (b'\r', 2),
                    [_, b't', ..] => (b'\t', 2),
                    [_, b'a', ..] => (7, 2),
                    [_, b'b', ..] => (8, 2),
                    [_, literal @ (b'"' | b'\\'), ..] => (literal, 2),
                    _ => return Err(format!("unknown escape at {}", excerpt(&rest[at..]))),
                };
                self.bytes.push(byte);
                rest = &rest[at + length..];
            }
            self.arguments.push(start..self.bytes.len());
        }
        Ok(())
    }
}

pub(super) fn hex_byte(high: u8, low: u8) -> Option<u8> {
    Some((char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?) as u8)
}

/// Fills in the keys of a command on strings. `None` for any other, and for one with the wrong arguments.
fn translate(arguments: &[&[u8]], request: &mut Request) -> Option<Operation> {
    let sized = |value: &[u8]| Size::Known(value.len() as u32);
    let (operation, key, size) = match (request.command.as_slice(), arguments) {
        (b"GET" | b"GETEX" | b"GETRANGE" | b"STRLEN" | b"TTL" | b"PTTL", [key, ..]) => {
            (Operation::Read, key, Size::Unknown)
        }
        (command @ (b"MGET" | b"EXISTS" | b"DEL" | b"UNLINK" | b"GETDEL"), [_, ..]) => {
            let operation = if matches!(command, b"MGET" | b"EXISTS") {
                Operation::Read
            } else {
                Operation::Delete
            };
            arguments.iter().for_each(|key| request.push_key(key, Size::Unknown));
            return Some(operation);
        }
        (command @ (b"MSET" | b"MSETNX"), [_, _, ..]) if arguments.len().is_multiple_of(2) => {
            let operation = if command == b"MSET" { Operation::Update } else { Operation::Create };
            arguments.chunks(2).for_each(|pair| request.push_key(pair[0], sized(pair[1])));
            return Some(operation);
        }
        (b"SET", [key, value, options @ ..]) => {
            let has = |name: &[u8]| options.iter().any(|option| option.eq_ignore_ascii_case(name));
            request.ttl_s = option(options, b"EX")
                .or(option(options, b"PX").map(|ms| ms.div_ceil(1000)))
                .unwrap_or(0);
            let operation = match (has(b"NX"), has(b"GET")) {
                (true, _) => Operation::Create,
                (_, true) => Operation::ReadModifyWrite,
                _ => Operation::Update,
            };
            (operation, key, sized(value))
        }
        (command @ (b"SETEX" | b"PSETEX"), [key, ttl, value]) => {
            request.ttl_s = number(ttl)?.div_ceil(if command == b"SETEX" { 1 } else { 1000 });
            (Operation::Update, key, sized(value))
        }
        (b"SETNX", [key, value]) => (Operation::Create, key, sized(value)),
        (b"GETSET" | b"APPEND", [key, value]) | (b"SETRANGE", [key, _, value]) => {
            (Operation::ReadModifyWrite, key, sized(value))
        }
        (b"INCR" | b"DECR", [key]) | (b"INCRBY" | b"DECRBY" | b"INCRBYFLOAT", [key, _]) => {
            (Operation::Incr, key, Size::Unknown)
        }
        (b"SCAN", [_, options @ ..]) => {
            request
                .push_key(b"", Size::Known(option(options, b"COUNT").unwrap_or(DEFAULT_SCAN_ROWS)));
            return Some(Operation::Scan);
        }
        _ => return None,
    };
    request.push_key(key, size);
    Some(operation)
}

fn option(options: &[&[u8]], name: &[u8]) -> Option<u32> {
    options
        .windows(2)
        .find(|pair| pair[0].eq_ignore_ascii_case(name))
        .and_then(|pair| number(pair[1]))
}

fn number(text: &[u8]) -> Option<u32> {
    let number: u64 = str::from_utf8(text).ok()?.parse().ok()?;
    Some(number.try_into().unwrap_or(u32::MAX))
}
