//! The lines of a recorded trace. `docs/diagnostic.md` describes the format.

use super::event::Search;
use super::{Action, Effect, Operation, Step};
use std::hash::{BuildHasher, RandomState};
use std::io::Write;

pub(super) const HEADER: &str = "# data-bridge-kv trace 2\n\
    time_us,thread,tenant,family,operation,key,key_size,size,part,\
    ttl_ms,indexes,examined,plan,call,duration_us\n";
/// No footer is longer.
pub(super) const FOOTER_BYTES: usize = 32;
/// A call whose lines take more than this is dropped.
const MAX_CALL_BYTES: usize = 8 << 20;

pub(super) fn footer(dropped: u64) -> String {
    format!("# dropped {dropped}\n")
}

/// It is new for each recording, and is never written.
#[derive(Debug)]
pub(super) struct Secret {
    pub hasher: RandomState,
    /// A filter holds values, so it is hashed in any case.
    pub hashes_keys: bool,
}

/// The columns of one call's lines that are known before it ends.
#[derive(Debug, Default)]
pub(super) struct Lines {
    text: Vec<u8>,
    pub count: u64,
}

// A write to a `Vec` cannot fail.
impl Lines {
    pub fn add(&mut self, tenant: &str, step: &Step<'_>, secret: &Secret) {
        self.count += 1;
        if !self.is_whole() {
            return;
        }
        let (line, Effect { operation, size, ttl, indexes }) = (&mut self.text, step.effect);
        escape(line, tenant.as_bytes());
        line.push(b',');
        escape(line, step.family.as_bytes());
        let _ = write!(line, ",{},", name(operation));
        let search = match operation {
            Operation::Query(search) | Operation::Count(search) => Some(search),
            _ => None,
        };
        let key = step.key.get(usize::from(step.is_collection)..).unwrap_or_default();
        match search.is_some() || secret.hashes_keys {
            true => drop(write!(line, "{:016x}", secret.hasher.hash_one(key))),
            false => escape(line, key),
        }
        let _ = write!(line, ",{},", if search.is_some() { 0 } else { key.len() });
        column(line, Some(size).filter(|_| operation != Operation::Miss), "absent");
        column(line, Some(usize::from(self.count > 1)), "");
        column(line, ttl.map(|ttl| ttl.as_micros().div_ceil(1000).min(u64::MAX.into())), "");
        column(line, step.is_collection.then_some(indexes), "");
        column(line, search.map(|search| search.examined), "");
        let _ = writeln!(line, "{}", search.map_or("", plan));
    }

    pub fn is_whole(&self) -> bool {
        self.text.len() < MAX_CALL_BYTES
    }

    /// Appends the finished lines of a call that `client` began at `time_us`.
    pub fn write(
        &self,
        out: &mut Vec<u8>,
        (action, client): (Action, usize),
        (time_us, duration_us): (u64, u64),
    ) {
        let call = match action {
            Action::Batch => "batch",
            Action::Transaction => "transaction",
            _ => "",
        };
        for line in self.text.split_inclusive(|byte| *byte == b'\n') {
            let _ = write!(out, "{time_us},{client},");
            out.extend_from_slice(line.trim_ascii_end());
            let _ = writeln!(out, ",{call},{duration_us}");
        }
    }
}

fn column(line: &mut Vec<u8>, number: Option<impl itoa::Integer>, otherwise: &str) {
    let mut digits = itoa::Buffer::new();
    line.extend_from_slice(number.map_or(otherwise, |number| digits.format(number)).as_bytes());
    line.push(b',');
}

fn name(operation: Operation) -> &'static str {
    match operation {
        Operation::Get | Operation::Miss => "read",
        Operation::Create => "create",
        Operation::Set => "update",
        Operation::Delete => "delete",
        Operation::Incr => "incr",
        Operation::Modify => "read_modify_write",
        Operation::Expire => "expire",
        Operation::Scan => "scan",
        Operation::DeleteRange => "delete_range",
        Operation::Clear => "clear",
        Operation::Query(_) => "query",
        Operation::Count(_) => "count",
    }
}

fn plan(search: Search) -> &'static str {
    match (search.uses_index, search.sorts_in_memory) {
        (true, false) => "index",
        (true, true) => "index_sort",
        (false, false) => "scan",
        (false, true) => "scan_sort",
    }
}

/// Leaves nothing that a terminal, a CSV reader or a spreadsheet would act on.
fn escape(line: &mut Vec<u8>, text: &[u8]) {
    for (index, &byte) in text.iter().enumerate() {
        if byte.is_ascii_alphanumeric() || b"_.:/".contains(&byte) || (byte == b'-' && index > 0) {
            line.push(byte);
        } else {
            let digit = |half: u8| b"0123456789ABCDEF"[usize::from(half)];
            line.extend([b'%', digit(byte >> 4), digit(byte & 15)]);
        }
    }
}
