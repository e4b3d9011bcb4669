//! Commands on keys of either type, and on a whole database.

use data_bridge_kv::Result;

use super::failure::{Failure, Outcome, SYNTAX, integer, quoted, refuse};
use super::glob;
use super::keyspace::{Held, Keyspace};
use crate::limits::{PATTERN_BYTES, SCAN_ROWS};
use crate::resp::{Args, Replies};
use crate::tenant::Position;

const STRING: &str = "string";
/// The name that clients know documents by.
const DOCUMENT: &str = "ReJSON-RL";
const TYPES: [&str; 7] = [STRING, DOCUMENT, "list", "set", "zset", "hash", "stream"];

/// A page of `SCAN` ends once it has looked at this many bytes of keys.
const PAGE_BYTES: usize = 4 << 20;

fn count(args: Args, out: &mut Replies, mut test: impl FnMut(&[u8]) -> Result<bool>) -> Outcome {
    out.integer(args.from(1).map(|key| test(key).map(u64::from)).sum::<Result<u64>>()?);
    Ok(())
}

pub fn delete(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    count(args, out, |key| keys.delete(key))
}

pub fn exists(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    count(args, out, |key| Ok(keys.get(key)?.is_some()))
}

pub fn type_of(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    out.status(match keys.get(&args[1])? {
        Some(Held::String(_)) => STRING,
        Some(Held::Document(_)) => DOCUMENT,
        None => "none",
    });
    Ok(())
}

pub fn dbsize(keys: &mut Keyspace, _: Args, out: &mut Replies) -> Outcome {
    let strings = keys.strings_from(b"").map(|row| row.map(|_| 1)).sum::<Result<usize>>()?;
    out.integer(strings + keys.ids_from(b"").map(|id| id.map(|_| 1)).sum::<Result<usize>>()?);
    Ok(())
}

pub fn flushdb(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    if args.len() > 2 || (args.len() == 2 && !args.is(1, "sync") && !args.is(1, "async")) {
        return Err(SYNTAX);
    }
    keys.clear()?;
    out.ok();
    Ok(())
}

/// One reply of `SCAN`, as it fills.
struct Page<'a> {
    pattern: &'a [u8],
    only_type: Option<&'static str>,
    rows_left: usize,
    bytes_seen: usize,
    found: Vec<Vec<u8>>,
    next: Option<Position>,
}

impl Page<'_> {
    fn parse(args: Args<'_>) -> Outcome<Page<'_>> {
        let mut page = Page {
            pattern: b"*",
            only_type: None,
            rows_left: 10,
            bytes_seen: 0,
            found: Vec::new(),
            next: None,
        };
        for at in (2..args.len()).step_by(2) {
            let value = args.get(at + 1).ok_or(SYNTAX)?;
            if args.is(at, "count") {
                let Ok(rows @ 1..) = usize::try_from(integer(value)?) else { return Err(SYNTAX) };
                page.rows_left = rows.min(SCAN_ROWS);
            } else if args.is(at, "match") {
                page.pattern = value;
            } else if args.is(at, "type") {
                let Some(name) = TYPES.into_iter().find(|name| args.is(at + 1, name)) else {
                    return refuse(format!("ERR unknown type name '{}'", quoted(value)));
                };
                page.only_type = Some(name);
            } else {
                return Err(SYNTAX);
            }
        }
        if page.pattern.len() > PATTERN_BYTES {
            return refuse(format!("ERR the pattern is longer than {PATTERN_BYTES} bytes"));
        }
        Ok(page)
    }

    fn wants(&self, type_name: &str) -> bool {
        self.next.is_none() && self.only_type.is_none_or(|only| only == type_name)
    }

    /// Takes the next key in order, and returns whether the scan should go on.
    fn offer(&mut self, key: &[u8], in_documents: bool) -> bool {
        if !key.starts_with(glob::prefix(self.pattern)) {
            return false;
        }
        if self.rows_left == 0 || self.bytes_seen > PAGE_BYTES {
            self.next = Some(Position { in_documents, key: key.to_vec() });
            return false;
        }
        self.rows_left -= 1;
        self.bytes_seen += key.len();
        if glob::matches(self.pattern, key) {
            self.found.push(key.to_vec());
        }
        true
    }
}

pub fn scan(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    const INVALID: Failure = Failure::Refused(std::borrow::Cow::Borrowed("ERR invalid cursor"));
    let cursor = str::from_utf8(&args[1]).ok().and_then(|text| text.parse().ok()).ok_or(INVALID)?;
    let mut page = Page::parse(args)?;
    let cursors = &keys.scope.served.cursors;
    let from = cursors.lock().resume(cursor).ok_or(INVALID)?;
    let prefix = glob::prefix(page.pattern);
    if !from.in_documents && page.wants(STRING) {
        for key in keys.strings_from(prefix.max(&from.key)) {
            if !page.offer(&key?, false) {
                break;
            }
        }
    }
    if page.wants(DOCUMENT) {
        let first = if from.in_documents { prefix.max(&from.key) } else { prefix };
        for id in keys.ids_from(first) {
            if !page.offer(&id?, true) {
                break;
            }
        }
    }
    out.array(2);
    out.bulk(page.next.map_or(0, |position| cursors.lock().save(position, cursor)).to_string());
    out.array(page.found.len());
    page.found.iter().for_each(|key| out.bulk(key));
    Ok(())
}
