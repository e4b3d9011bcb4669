//! What each of Redis's commands on strings stands for in a replay.

use crate::workload::trace::request::{Request, Size};
use crate::workload::{Operation, Ttl};

const DEFAULT_SCAN_ROWS: u32 = 10;

/// Fills in the keys and the time to live of a command that ran at `time`. `None` for a command that is not on strings,
/// and for one with the wrong arguments.
pub(super) fn translate(
    arguments: &[&[u8]],
    time: &[u8],
    request: &mut Request,
) -> Option<Operation> {
    let (operation, key, size) = match (request.command.as_slice(), arguments) {
        (b"GET" | b"GETRANGE" | b"STRLEN" | b"TTL" | b"PTTL", [key, ..]) => {
            (Operation::Read, key, Size::Unknown)
        }
        (b"GETEX", [key, options @ ..]) => {
            request.ttl = Options::read(options, time)?.ttl;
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
            push_pairs(arguments, request);
            return Some(operation);
        }
        (b"MSETEX", [count, rest @ ..]) => {
            let count = usize::try_from(integer(count)?).ok().filter(|count| *count > 0)?;
            let (pairs, options) = rest.split_at_checked(count.checked_mul(2)?)?;
            let options = Options::read(options, time)?;
            request.ttl = options.ttl;
            push_pairs(pairs, request);
            return Some(options.write());
        }
        (b"SET", [key, value, options @ ..]) => {
            let options = Options::read(options, time)?;
            request.ttl = options.ttl;
            (options.write(), key, sized(value))
        }
        (command @ (b"SETEX" | b"PSETEX"), [key, amount, value]) => {
            let unit = if command == b"SETEX" { Unit::EX } else { Unit::PX };
            request.ttl = unit.ttl(positive(amount)?, time)?;
            (Operation::Update, key, sized(value))
        }
        (command @ (b"EXPIRE" | b"PEXPIRE" | b"EXPIREAT" | b"PEXPIREAT"), [key, amount, ..]) => {
            let unit = Unit { is_ms: command.starts_with(b"P"), is_date: command.ends_with(b"AT") };
            (request.ttl, request.ttl_only) = (unit.ttl(integer(amount)?, time)?, true);
            (Operation::ReadModifyWrite, key, Size::Unknown)
        }
        (b"PERSIST", [key]) => {
            (request.ttl, request.ttl_only) = (Ttl::Removed, true);
            (Operation::ReadModifyWrite, key, Size::Unknown)
        }
        (b"SETNX", [key, value]) => (Operation::Create, key, sized(value)),
        (b"GETSET" | b"APPEND", [key, value]) | (b"SETRANGE", [key, _, value]) => {
            (Operation::ReadModifyWrite, key, sized(value))
        }
        (b"INCR" | b"DECR", [key]) | (b"INCRBY" | b"DECRBY" | b"INCRBYFLOAT", [key, _]) => {
            (Operation::Incr, key, Size::Unknown)
        }
        (b"SCAN", [_, options @ ..]) => {
            let count =
                options.as_chunks().0.iter().find(|[name, _]| name.eq_ignore_ascii_case(b"COUNT"));
            let rows = count.and_then(|[_, rows]| positive(rows));
            let rows = rows.map_or(DEFAULT_SCAN_ROWS, |rows| rows.try_into().unwrap_or(u32::MAX));
            request.push_key(b"", Size::Known(rows));
            return Some(Operation::Scan);
        }
        _ => return None,
    };
    request.push_key(key, size);
    Some(operation)
}

fn sized(value: &[u8]) -> Size {
    Size::Known(value.len() as u32)
}

fn push_pairs(pairs: &[&[u8]], request: &mut Request) {
    pairs.as_chunks().0.iter().for_each(|[key, value]| request.push_key(key, sized(value)));
}

/// The options of `SET`, `MSETEX` and `GETEX`.
#[derive(Default)]
struct Options {
    ttl: Ttl,
    if_absent: bool,
    gets: bool,
}

impl Options {
    /// `None` for an expiry that Redis refuses. A log shows such a command too, though it changed nothing.
    fn read(words: &[&[u8]], time: &[u8]) -> Option<Options> {
        let (mut options, mut words) = (Options::default(), words.iter());
        while let Some(word) = words.next() {
            match &word.to_ascii_uppercase()[..] {
                b"NX" => options.if_absent = true,
                b"GET" => options.gets = true,
                b"KEEPTTL" => options.ttl = Ttl::Kept,
                b"PERSIST" => options.ttl = Ttl::Removed,
                name @ (b"EX" | b"PX" | b"EXAT" | b"PXAT") => {
                    let unit =
                        Unit { is_ms: name.starts_with(b"P"), is_date: name.ends_with(b"AT") };
                    options.ttl = unit.ttl(positive(words.next()?)?, time)?;
                }
                // The value to compare with may be spelt like an option.
                b"IFEQ" | b"IFNE" | b"IFDEQ" | b"IFDNE" => _ = words.next(),
                _ => {}
            }
        }
        Some(options)
    }

    fn write(&self) -> Operation {
        match (self.if_absent, self.gets) {
            (true, _) => Operation::Create,
            (_, true) => Operation::ReadModifyWrite,
            _ => Operation::Update,
        }
    }
}

/// How a command states an expiry: in seconds or milliseconds, and from now or from 1970.
struct Unit {
    is_ms: bool,
    is_date: bool,
}

impl Unit {
    const EX: Unit = Unit { is_ms: false, is_date: false };
    const PX: Unit = Unit { is_ms: true, is_date: false };

    /// A replay runs long after its log, so a date counts from the `time` of its own line.
    fn ttl(&self, amount: i64, time: &[u8]) -> Option<Ttl> {
        let amount_ms = amount.saturating_mul(if self.is_ms { 1 } else { 1000 });
        let start_s: f64 =
            if self.is_date { str::from_utf8(time).ok()?.parse().ok()? } else { 0.0 };
        let left_ms = amount_ms.saturating_sub((start_s * 1e3).round() as i64);
        Some(Ttl::after_ms(left_ms.try_into().unwrap_or(0)))
    }
}

fn integer(text: &[u8]) -> Option<i64> {
    str::from_utf8(text).ok()?.parse().ok()
}

fn positive(text: &[u8]) -> Option<i64> {
    integer(text).filter(|number| *number > 0)
}
