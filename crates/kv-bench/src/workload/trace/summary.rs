//! What one pass over a trace finds, in bounded memory.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use super::key_counts::KeyCounts;
use super::request::{Request, Size};
use super::times::Times;
use crate::text::{excerpt, printable};
use crate::workload::{Mix, Operation, limits};

const HOT_KEYS: usize = 10;
const MAX_COMMAND_NAMES: usize = 100;
const MAX_CLIENTS: usize = 1 << 20;
const MAX_FAMILIES: usize = 100_000;
const COUNTER_BITS: usize = 1 << 26;

/// Names in the order in which they first appear.
type Names = indexmap::IndexSet<String>;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct HotKey {
    pub key: String,
    pub tenant: String,
    pub requests: u64,
}

/// A tenant's or a family's name. Where a trace gives none, it is `default`.
pub(crate) fn name_of(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(if bytes.is_empty() { b"default" } else { bytes }).ok()
}

/// The index of a name in `names`, to which it is added if it is new.
fn intern(names: &mut Names, bytes: &[u8], what: &str, limit: usize) -> Result<u32, String> {
    let name = name_of(bytes).filter(|name| name.len() <= 255).ok_or_else(|| {
        format!("{what}: \"{}\" is not a name of at most 255 bytes of UTF-8", excerpt(bytes))
    })?;
    let index = names.get_index_of(name).unwrap_or_else(|| names.insert_full(name.to_owned()).0);
    if index == limit {
        return Err(format!("{what}: more names than the limit of {limit}"));
    }
    Ok(index as u32)
}

/// The part of a summary that `kv-bench inspect` shows.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Counts {
    /// The requests that can be replayed. A command on several keys counts once.
    pub requests: u64,
    pub key_uses: u64,
    pub keys: u64,
    /// True when there were too many keys or clients to count one by one.
    pub approximate: bool,
    pub clients: usize,
    pub hot_keys: Vec<HotKey>,
    pub commands: BTreeMap<String, u64>,
    pub skipped: BTreeMap<String, u64>,
}

/// What a family must be for the trace's calls on it to be replayed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Shape {
    /// `None` unless it is a collection.
    pub indexes: Option<u32>,
    /// The most documents that one query has read or found.
    pub searched: u32,
    /// The count and the bytes of the values whose size the trace shows.
    sized: (u64, u64),
}

impl Shape {
    pub(crate) fn mean_value_bytes(&self) -> Option<u32> {
        self.sized.1.checked_div(self.sized.0).map(|bytes| bytes as u32)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Summary {
    pub counts: Counts,
    pub tenants: Names,
    pub families: Names,
    /// For each of `families`.
    pub shapes: Vec<Shape>,
    pub times: Times,
    /// The hash of each client's name, and the order in which it appeared.
    pub clients: HashMap<u64, usize>,
    pub has_nameless_clients: bool,
    pub largest_value_bytes: usize,
    by_operation: [u64; Operation::COUNT],
    sized_values: u64,
    sized_bytes: u64,
    /// A Bloom filter of the keys that are incremented. A false positive only gives a key a number as its value.
    counters: Vec<u64>,
}

impl Summary {
    pub(crate) fn mix(&self) -> BTreeMap<Operation, f64> {
        let weights =
            Operation::ALL.into_iter().zip(self.by_operation.map(|requests| requests as f64));
        Mix::new(weights).map(|mix| mix.shares()).unwrap_or_default()
    }

    /// The size that a replay uses for values whose size the trace does not show.
    pub(crate) fn mean_value_bytes(&self) -> u32 {
        self.sized_bytes.checked_div(self.sized_values).unwrap_or(100) as u32
    }

    pub(crate) fn is_counter(&self, key: &[u8]) -> bool {
        let (word, bit) = counter_bit(key);
        self.counters.get(word).is_some_and(|word| word & bit != 0)
    }

    /// A number for the request's client, if the trace names it.
    pub(crate) fn client_of(&self, request: &Request) -> Option<usize> {
        let hash = xxh3_64(&request.client);
        (!request.client.is_empty())
            .then(|| self.clients.get(&hash).copied().unwrap_or(hash as usize))
    }
}

fn counter_bit(key: &[u8]) -> (usize, u64) {
    let bit = xxh3_64(key) as usize % COUNTER_BITS;
    (bit / 64, 1 << (bit % 64))
}

#[derive(Debug, Default)]
pub(super) struct Builder {
    summary: Summary,
    /// Keyed by the tenant's number, the family's and the key.
    keys: KeyCounts,
    counted_key: Vec<u8>,
}

impl Builder {
    pub(super) fn add(&mut self, request: &Request) -> Result<(), String> {
        let summary = &mut self.summary;
        let repeat = u64::from(request.repeat);
        let requests = if request.continues { 0 } else { repeat };
        let Some(operation) = request.operation else {
            count_command(&mut summary.counts.skipped, &request.command, requests);
            return Ok(());
        };
        let call = request.call.map(|call| call.name().to_uppercase());
        let command = call.as_ref().map_or(&request.command[..], String::as_bytes);
        count_command(&mut summary.counts.commands, command, requests);
        summary.times.add(request.time_us);
        summary.counts.requests += requests;
        summary.by_operation[request.call.unwrap_or(operation) as usize] += requests;
        let tenant =
            intern(&mut summary.tenants, &request.tenant, "tenant", *limits::TENANTS.end())?;
        let family = intern(&mut summary.families, &request.family, "family", MAX_FAMILIES)?;
        let clients = summary.clients.len();
        if request.client.is_empty() {
            summary.has_nameless_clients = true;
        } else if clients < MAX_CLIENTS {
            summary.clients.entry(xxh3_64(&request.client)).or_insert(clients);
        } else {
            summary.counts.approximate = true;
        }
        summary.shapes.resize(summary.families.len(), Shape::default());
        let shape = &mut summary.shapes[family as usize];
        shape.indexes = shape.indexes.max(request.indexes);
        if operation == Operation::Query {
            let found = request.keys().filter_map(|(_, size)| size.known()).max().unwrap_or(0);
            let searched = found.min(limits::QUERY_DOCUMENTS).max(request.search.examined);
            shape.searched = shape.searched.max(searched);
        }
        if matches!(operation, Operation::Scan | Operation::Query) {
            return Ok(());
        }
        for (key, size) in request.keys() {
            summary.counts.key_uses += repeat;
            self.counted_key.clear();
            self.counted_key
                .extend(tenant.to_be_bytes().iter().chain(&family.to_be_bytes()).chain(key));
            self.keys.add(&self.counted_key, repeat);
            if operation == Operation::Incr {
                if summary.counters.is_empty() {
                    // Pages that are allocated as zeros take no memory until they are written.
                    summary.counters = vec![0; COUNTER_BITS / 64];
                }
                let (word, bit) = counter_bit(key);
                summary.counters[word] |= bit;
            } else if let (Size::Known(bytes), false) =
                (size, operation == Operation::Delete || request.ttl_only)
            {
                shape.sized = (shape.sized.0 + 1, shape.sized.1 + u64::from(bytes));
                summary.sized_values += 1;
                summary.sized_bytes += u64::from(bytes);
                summary.largest_value_bytes = summary.largest_value_bytes.max(bytes as usize);
            }
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Summary {
        let Builder { mut summary, keys, .. } = self;
        summary.counts.keys = keys.distinct();
        summary.counts.clients = summary.clients.len();
        summary.counts.approximate |= keys.is_approximate();
        for (counted_key, requests) in keys.hottest(HOT_KEYS) {
            let Some((&tenant, rest)) = counted_key.split_first_chunk() else { continue };
            let tenant = printable(summary.tenants[u32::from_be_bytes(tenant) as usize].as_bytes());
            summary.counts.hot_keys.push(HotKey { key: printable(&rest[4..]), tenant, requests });
        }
        summary
    }
}

fn count_command(counts: &mut BTreeMap<String, u64>, command: &[u8], requests: u64) {
    if let Some(count) = str::from_utf8(command).ok().and_then(|name| counts.get_mut(name)) {
        *count += requests;
    } else if requests > 0 {
        let name =
            if counts.len() < MAX_COMMAND_NAMES { printable(command) } else { "others".to_owned() };
        *counts.entry(name).or_default() += requests;
    }
}
