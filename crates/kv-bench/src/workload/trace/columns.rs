//! Traces in rows and columns: Twitter's and Meta's cache traces, and the store's own recordings.
//!
//! A header names the columns, in any order and letter case. Only Twitter's traces come without one.

use std::ops::RangeInclusive;

use csv_core::{ReadRecordResult, ReaderBuilder};
use percent_encoding::percent_decode;

use super::request::{Request, Size};
use super::times;
use crate::text::excerpt;
use crate::text::units::grouped;
use crate::workload::{Operation, Ttl, limits};

const MAX_COLUMNS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Column {
    Key,
    Operation,
    Size,
    Client,
    Ttl,
    Repeat,
    Tenant,
    Family,
    Part,
    Seconds,
    Microseconds,
    TtlMs,
    Indexes,
    Examined,
    Plan,
    Call,
    Other,
}

const TWITTER: [Column; 7] = [
    Column::Seconds,
    Column::Key,
    Column::Other,
    Column::Size,
    Column::Client,
    Column::Operation,
    Column::Ttl,
];

impl Column {
    fn named(name: &[u8]) -> Column {
        let name: Vec<u8> = name
            .iter()
            .filter(|byte| byte.is_ascii_alphanumeric())
            .map(u8::to_ascii_lowercase)
            .collect();
        match name.as_slice() {
            b"key" | b"anonymizedkey" | b"anonymisedkey" => Column::Key,
            b"op" | b"operation" => Column::Operation,
            b"size" | b"valuesize" => Column::Size,
            b"client" | b"clientid" | b"thread" => Column::Client,
            b"ttl" => Column::Ttl,
            b"opcount" => Column::Repeat,
            b"tenant" => Column::Tenant,
            b"family" => Column::Family,
            b"part" => Column::Part,
            b"time" | b"timestamp" | b"optime" => Column::Seconds,
            b"timeus" => Column::Microseconds,
            b"ttlms" => Column::TtlMs,
            b"indexes" => Column::Indexes,
            b"examined" => Column::Examined,
            b"plan" => Column::Plan,
            b"call" => Column::Call,
            _ => Column::Other,
        }
    }

    /// Whether it means anything only in the store's own recordings.
    fn is_recorders(self) -> bool {
        use Column::{Call, Examined, Indexes, Plan, TtlMs};
        matches!(self, TtlMs | Indexes | Examined | Plan | Call)
    }
}

fn operation_named(name: &[u8]) -> Option<Operation> {
    Some(match name {
        b"GET" | b"GETS" | b"GET_LEASE" | b"READ" => Operation::Read,
        b"ADD" | b"CREATE" => Operation::Create,
        b"SET" | b"SET_LEASE" | b"REPLACE" | b"UPDATE" => Operation::Update,
        b"DELETE" => Operation::Delete,
        b"INCR" | b"DECR" => Operation::Incr,
        b"SCAN" => Operation::Scan,
        b"CAS" | b"APPEND" | b"PREPEND" | b"READ_MODIFY_WRITE" => Operation::ReadModifyWrite,
        _ => return None,
    })
}

/// The fields of one line.
#[derive(Debug)]
struct Fields {
    reader: csv_core::Reader,
    delimiter: u8,
    bytes: Vec<u8>,
    ends: [usize; MAX_COLUMNS],
    count: usize,
}

impl Fields {
    fn new(delimiter: u8) -> Fields {
        let reader = ReaderBuilder::new().delimiter(delimiter).build();
        Fields { reader, delimiter, bytes: Vec::new(), ends: [0; MAX_COLUMNS], count: 0 }
    }

    fn split(&mut self, line: &[u8]) -> Result<(), String> {
        self.reader.reset();
        self.bytes.resize(line.len() + 1, 0);
        let (_, _, written, ended) = self.reader.read_record(line, &mut self.bytes, &mut self.ends);
        let (result, _, _, last) =
            self.reader.read_record(&[], &mut self.bytes[written..], &mut self.ends[ended..]);
        self.count = ended + last;
        if result == ReadRecordResult::Record {
            Ok(())
        } else {
            Err(format!("more than {MAX_COLUMNS} columns"))
        }
    }

    fn get(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.bytes[start..self.ends[index]].trim_ascii()
    }

    fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.count).map(|index| self.get(index))
    }
}

#[derive(Debug)]
pub(super) struct Columns {
    fields: Fields,
    columns: Vec<Column>,
    /// The header is skipped wherever it comes, so that files joined end to end can be read.
    header: Option<Vec<u8>>,
}

impl Columns {
    /// Recognises a header, or a row of Twitter's.
    pub(super) fn recognise(line: &[u8]) -> Result<Option<Columns>, String> {
        for delimiter in [b',', b';', b'\t', b'|'].into_iter().filter(|byte| line.contains(byte)) {
            let mut fields = Fields::new(delimiter);
            if fields.split(line).is_err() || fields.count < 2 {
                continue;
            }
            let mut columns: Vec<Column> = fields.iter().map(Column::named).collect();
            if !columns.contains(&Column::Family) {
                columns
                    .iter_mut()
                    .filter(|it| it.is_recorders())
                    .for_each(|it| *it = Column::Other);
            }
            let has = |column| columns.contains(&column);
            if has(Column::Key) && has(Column::Operation) {
                let may_repeat = [Column::Other, Column::Seconds, Column::Microseconds];
                let twice = (1..columns.len()).find(|&i| {
                    !may_repeat.contains(&columns[i]) && columns[..i].contains(&columns[i])
                });
                if let Some(index) = twice {
                    return Err(format!(
                        "the column {} repeats an earlier one",
                        excerpt(fields.get(index))
                    ));
                }
                let header = Some(line.to_vec());
                return Ok(Some(Columns { fields, columns, header }));
            }
            if fields.count < TWITTER.len() {
                continue;
            }
            let is_operation =
                |field: &[u8]| operation_named(&field.to_ascii_uppercase()).is_some();
            let last = fields.count - 1 - usize::from(fields.get(fields.count - 1).is_empty());
            if is_operation(fields.get(last - 1)) {
                return Ok(Some(Columns { fields, columns: TWITTER.to_vec(), header: None }));
            }
            if fields.iter().any(is_operation) {
                return Err("the columns are not in Twitter's order, and no header above them names both key and op".to_owned());
            }
        }
        Ok(None)
    }

    pub(super) fn format(&self) -> &'static str {
        match (self.columns.contains(&Column::Family), self.columns.contains(&Column::Client)) {
            (true, _) => "recorded",
            (_, true) => "twitter",
            _ => "meta",
        }
    }

    /// Fills in `request`, or returns false if the line is the header.
    pub(super) fn parse(&mut self, line: &[u8], request: &mut Request) -> Result<bool, String> {
        if self.header.as_deref() == Some(line.trim_ascii()) {
            return Ok(false);
        }
        self.fields.split(line)?;
        let (fields, expected) = (&self.fields, self.columns.len());
        let found = (expected..fields.count)
            .rfind(|&i| !fields.get(i).is_empty())
            .map_or(fields.count.min(expected), |i| i + 1);
        // Twitter's keys may hold commas, unquoted.
        let in_key = if self.header.is_none() { found.saturating_sub(expected) } else { 0 };
        if found - in_key != expected {
            let unclosed = memchr::memchr_iter(b'"', line).count() % 2 == 1;
            let why = if unclosed { "; a quote is not closed on this line" } else { "" };
            return Err(format!("expected {expected} columns, found {found}{why}"));
        }
        let recorded = self.format() == "recorded";
        // Only the store's recorder writes `%XX` escapes.
        let decode = |field: &[u8], into: &mut Vec<u8>| {
            if recorded {
                into.extend(percent_decode(field))
            } else {
                into.extend_from_slice(field)
            }
        };
        let (mut size, mut ttl_s) = (Size::Unknown, 0);
        for (index, column) in self.columns.iter().enumerate() {
            let field = fields.get(if index > 1 { index + in_key } else { index });
            match column {
                Column::Key => {
                    decode(field, &mut request.key_bytes);
                    for further in 1..=in_key {
                        request.key_bytes.push(fields.delimiter);
                        request.key_bytes.extend_from_slice(fields.get(index + further));
                    }
                }
                Column::Operation if field.first().is_some_and(u8::is_ascii_alphabetic) => {
                    request.command.extend(field.iter().take(32).map(u8::to_ascii_uppercase));
                }
                Column::Operation => {
                    return Err(format!(
                        "operation: \"{}\" is not the name of one",
                        excerpt(field)
                    ));
                }
                Column::Client => request.client.extend_from_slice(field),
                Column::Tenant => decode(field, &mut request.tenant),
                Column::Family => decode(field, &mut request.family),
                Column::Size if recorded && field == b"absent" => size = Size::Absent,
                _ if field.is_empty() => {}
                Column::Size => {
                    size = Size::Known(number(field, "size", limits::VALUE_BYTES)? as u32)
                }
                Column::Ttl => ttl_s = number(field, "ttl", 0..=usize::MAX)? as u64,
                Column::Repeat => {
                    request.repeat = number(field, "op_count", limits::REPEATS)? as u32
                }
                Column::Part => request.continues = number(field, "part", 0..=usize::MAX)? > 0,
                Column::Seconds => request.time_us = times::from_seconds(field),
                Column::Microseconds => {
                    request.time_us = times::from_seconds(field).map(|it| it / 1_000_000)
                }
                Column::TtlMs => {
                    request.ttl = Ttl::after_ms(number(field, "ttl_ms", 0..=usize::MAX)? as u64)
                }
                Column::Indexes => {
                    request.indexes = Some(number(field, "indexes", limits::INDEXES)? as u32)
                }
                Column::Examined => {
                    let examined = number(field, "examined", 0..=usize::MAX)?;
                    request.search.examined = examined.min(limits::QUERY_DOCUMENTS as usize) as u32;
                }
                Column::Plan => {
                    let plan =
                        one_of(field, "plan", &["index", "index_sort", "scan", "scan_sort"])?;
                    request.search.uses_index = plan.starts_with("index");
                    request.search.sorts_in_memory = plan.ends_with("sort");
                }
                Column::Call => {
                    let is_batch = one_of(field, "call", &["batch", "transaction"])? == "batch";
                    request.call =
                        Some(if is_batch { Operation::Batch } else { Operation::Transaction });
                }
                Column::Other => {}
            }
        }
        request.operation = operation_named(&request.command)
            .or_else(|| recorded.then(|| own_operation(request))?);
        // A cache ignores the time to live of a request that stores no whole value.
        let stores = matches!(request.operation, Some(Operation::Create | Operation::Update));
        if ttl_s > 0 && (stores || request.command == b"CAS") {
            request.ttl = Ttl::after_ms(ttl_s.saturating_mul(1000));
        }
        // The cache traces show a miss as a value of no bytes.
        if !recorded && request.operation == Some(Operation::Read) && size == Size::Known(0) {
            size = Size::Absent;
        }
        request.end_key(size);
        Ok(true)
    }
}

/// The operations that only the store's recorder writes.
fn own_operation(request: &mut Request) -> Option<Operation> {
    match &request.command[..] {
        b"EXPIRE" => {
            request.ttl_only = true;
            if request.ttl == Ttl::Unstated {
                request.ttl = Ttl::Removed;
            }
            Some(Operation::ReadModifyWrite)
        }
        command @ (b"QUERY" | b"COUNT") => {
            request.search.only_counts = command == b"COUNT";
            request.indexes = request.indexes.max(Some(request.search.uses_index.into()));
            Some(Operation::Query)
        }
        _ => None,
    }
}

fn one_of(field: &[u8], name: &str, words: &[&'static str]) -> Result<&'static str, String> {
    let found = words.iter().find(|word| field.eq_ignore_ascii_case(word.as_bytes()));
    found
        .copied()
        .ok_or_else(|| format!("{name}: \"{}\" is none of {}", excerpt(field), words.join(", ")))
}

/// A whole number, which a spreadsheet may have saved as `87.0`.
fn number(field: &[u8], name: &str, range: RangeInclusive<usize>) -> Result<usize, String> {
    let text = str::from_utf8(field).unwrap_or_default();
    let digits = text.strip_suffix(".0").or(text.strip_suffix(".00")).unwrap_or(text);
    match digits.parse::<i128>() {
        Ok(count)
            if count >= 0 && usize::try_from(count).is_ok_and(|count| range.contains(&count)) =>
        {
            Ok(count as usize)
        }
        Ok(count) => limits::within(count, range).map_err(|cause| format!("{name}: {cause}")),
        Err(_) => Err(format!("{name}: \"{}\" is not a whole number", excerpt(field))),
    }
}

/// The number after `prefix` in one of the recorder's comments.
fn comment_number(comment: &[u8], prefix: &str) -> Option<u64> {
    str::from_utf8(comment).ok()?.strip_prefix(prefix)?.trim_end_matches([',', ';']).parse().ok()
}

pub(super) fn check_version(comment: &[u8]) -> Result<(), String> {
    match comment_number(comment, "# data-bridge-kv trace ") {
        Some(version @ 3..) => {
            Err(format!("the trace has format {version}, which needs a newer kv-bench"))
        }
        _ => Ok(()),
    }
}

pub(super) fn dropped_note(comment: &[u8]) -> Option<String> {
    let dropped = comment_number(comment, "# dropped ").filter(|dropped| *dropped > 0)?;
    Some(format!("The recorder dropped {} operations.", grouped(dropped as f64)))
}
