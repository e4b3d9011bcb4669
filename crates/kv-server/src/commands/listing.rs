//! Commands that list or count a database's keys.

use data_bridge_kv::Result;

use super::failure::{Failure, Outcome, SYNTAX, check_reply_size, integer, quoted, refuse};
use super::glob;
use super::keyspace::{DOCUMENT, Keyspace, STRING};
use crate::limits::{PATTERN_BYTES, SCAN_ROWS};
use crate::resp::{Args, Replies};

const TYPES: [&str; 7] = [STRING, DOCUMENT, "list", "set", "zset", "hash", "stream"];

/// A page of `SCAN` ends once it has looked at this many bytes of keys.
const PAGE_BYTES: usize = 4 << 20;

pub fn dbsize(keys: &mut Keyspace, _: Args, out: &mut Replies) -> Outcome {
    out.integer(keys.count()?);
    Ok(())
}

fn checked(pattern: &[u8]) -> Outcome<&[u8]> {
    if pattern.len() > PATTERN_BYTES {
        return refuse(format!("ERR the pattern is longer than {PATTERN_BYTES} bytes"));
    }
    Ok(pattern)
}

/// The keys of both types from `first` on that could match, in one order, each with its type. So a
/// key that changes its type between two pages keeps its place.
fn candidates<'a>(
    keys: &mut Keyspace,
    pattern: &'a [u8],
    first: &[u8],
) -> impl Iterator<Item = Result<(Vec<u8>, &'static str)>> + use<'a> {
    let prefix = glob::prefix(pattern);
    let mut strings = keys.strings_from(prefix.max(first)).peekable();
    let mut ids = keys.ids_from(prefix.max(first)).peekable();
    let merged = std::iter::from_fn(move || match (strings.peek(), ids.peek()) {
        (Some(Ok(key)), Some(Ok(id))) if **id < **key => Some(ids.next()?.map(|id| (id, DOCUMENT))),
        (None, _) | (_, Some(Err(_))) => Some(ids.next()?.map(|id| (id, DOCUMENT))),
        _ => Some(strings.next()?.map(|key| (key.to_vec(), STRING))),
    });
    merged.take_while(move |found| found.as_ref().map_or(true, |(key, _)| key.starts_with(prefix)))
}

pub fn keys(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    let (pattern, mut found, mut count) = (checked(&args[1])?, out.sibling(), 0);
    for candidate in candidates(keys, pattern, b"") {
        let (key, _) = candidate?;
        keys.scope.check_deadline()?;
        if glob::matches(pattern, &key) {
            found.bulk(key);
            check_reply_size(&found)?;
            count += 1;
        }
    }
    out.array(count);
    out.append(&found);
    Ok(())
}

struct ScanOptions<'a> {
    pattern: &'a [u8],
    only_type: Option<&'static str>,
    rows: usize,
}

impl ScanOptions<'_> {
    fn parse(args: Args<'_>) -> Outcome<ScanOptions<'_>> {
        let mut options = ScanOptions { pattern: b"*", only_type: None, rows: 10 };
        for at in (2..args.len()).step_by(2) {
            let value = args.get(at + 1).ok_or(SYNTAX)?;
            if args.is(at, "count") {
                let Ok(rows @ 1..) = usize::try_from(integer(value)?) else { return Err(SYNTAX) };
                options.rows = rows.min(SCAN_ROWS);
            } else if args.is(at, "match") {
                options.pattern = value;
            } else if args.is(at, "type") {
                let Some(name) = TYPES.into_iter().find(|name| args.is(at + 1, name)) else {
                    return refuse(format!("ERR unknown type name '{}'", quoted(value)));
                };
                options.only_type = Some(name);
            } else {
                return Err(SYNTAX);
            }
        }
        checked(options.pattern).map(|_| options)
    }
}

pub fn scan(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    const INVALID: Failure = Failure::Refused(std::borrow::Cow::Borrowed("ERR invalid cursor"));
    let cursor = str::from_utf8(&args[1]).ok().and_then(|text| text.parse().ok()).ok_or(INVALID)?;
    let ScanOptions { pattern, only_type, rows } = ScanOptions::parse(args)?;
    let cursors = &keys.scope.served.cursors;
    let first = cursors.lock().resume(cursor).ok_or(INVALID)?;
    let (mut found, mut next, mut seen_bytes) = (Vec::new(), 0, 0);
    for (seen, candidate) in candidates(keys, pattern, &first).enumerate() {
        let (key, type_name) = candidate?;
        keys.scope.check_deadline()?;
        if seen == rows || seen_bytes > PAGE_BYTES {
            next = cursors.lock().save(key, cursor);
            break;
        }
        seen_bytes += key.len();
        let is_wanted =
            only_type.is_none_or(|only| only == type_name) && glob::matches(pattern, &key);
        found.extend(is_wanted.then_some(key));
    }
    out.array(2);
    out.bulk(next.to_string());
    out.array(found.len());
    found.iter().for_each(|key| out.bulk(key));
    Ok(())
}
