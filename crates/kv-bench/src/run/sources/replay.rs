//! Replays a trace, over and over, keeping each client's order and the trace's mix.
//!
//! Left alone, a client that only reads would run far ahead of one that writes, and the mix would no longer be the trace's. So no
//! worker may be much further into the trace than the slowest.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::generate;
use super::spool::{Cursor, Entry, Spool};
use crate::run::loader::Loader;
use crate::run::step::{BATCH_STEPS, Batch, Expect, Filled, Source, Step};
use crate::run::worker::Assignment;
use crate::system::scratch::Scratch;
use crate::target::{Schema, Table};
use crate::text::counted;
use crate::workload::trace::{Request, Size, Summary, Trace, name_of};
use crate::workload::{Operation, limits};
use crate::{Error, Result};

/// A worker may be ahead of the slowest by the slowest's position divided by this, plus a few requests a worker.
const LEAD_DIVISOR: u64 = 32;
const LEAD_REQUESTS_PER_WORKER: u64 = 8;
const AHEAD_PAUSE: Duration = Duration::from_micros(100);
/// Past this many keys, one may be preloaded that did not need it.
const MAX_SEEN_KEYS: usize = 3_000_000;
const DEFAULT_SCAN_ROWS: u32 = 10;

/// A trace, divided among a number of tenants and workers.
#[derive(Debug)]
pub(crate) struct Replay {
    pub schema: Schema,
    pub workers: usize,
    pub preload_bytes: u64,
    /// A sentence that tells the user how the trace was divided.
    pub note: String,
    /// A stream for each worker, and then one of the keys to preload.
    spool: Spool,
    requests: u64,
}

impl Replay {
    pub(crate) fn new(
        trace: &Trace,
        tenants: usize,
        workers: usize,
        scratch: &Scratch,
    ) -> Result<Replay> {
        let summary = &trace.summary;
        let file = tempfile::tempfile_in(scratch.path()).map_err(spool_error)?;
        let own_tenants = tenants == summary.tenants.len();
        let names = if own_tenants {
            summary.tenants.iter().cloned().collect()
        } else {
            generate::schema(tenants).tenants
        };
        let replay = Replay {
            schema: Schema { tenants: names, tables: Vec::new() },
            workers,
            preload_bytes: 0,
            note: describe(summary, tenants, workers),
            spool: Spool::new(file, workers + 1),
            requests: 0,
        };
        let mut dealer = Dealer {
            replay,
            summary,
            own_tenants,
            tables: HashMap::new(),
            seen: HashSet::new(),
            turn: 0,
        };
        trace.read(|request| dealer.deal(request))?;
        Ok(dealer.replay)
    }

    /// Loads the keys that are read before they are written, and gives each worker its requests.
    pub(crate) fn prepare(&self, loader: &mut Loader<'_>) -> Result<Vec<Assignment<'_>>> {
        let mut preload = self.spool.cursor(self.workers);
        while let Some((entry, key)) = preload.peek().map_err(spool_error)? {
            loader.add(entry.step, key)?;
            let key_bytes = key.len();
            preload.advance(key_bytes);
        }
        let positions: Arc<[AtomicU64]> = (0..self.workers).map(|_| AtomicU64::new(0)).collect();
        let assign = |worker| {
            let (cursor, positions) = (self.spool.cursor(worker), Arc::clone(&positions));
            let source = Player {
                cursor,
                positions,
                worker,
                requests: self.requests,
                pass_start: 0,
                repeated: 0,
                limit: 0,
            };
            Assignment { source: Box::new(source), tenants: 0..self.schema.tenants.len() }
        };
        Ok((0..self.workers).map(assign).collect())
    }
}

fn spool_error(cause: io::Error) -> Error {
    Error::new(format!("cannot keep the trace in the scratch directory: {cause}"))
}

fn describe(summary: &Summary, tenants: usize, workers: usize) -> String {
    let on_workers = counted(workers, "worker");
    let clients = match (summary.clients.len(), summary.has_nameless_clients) {
        (0, _) => format!(
            "The trace names no clients, so its requests are dealt in turn to {on_workers}."
        ),
        (clients, nameless) => format!(
            "The trace's {} run on {on_workers}, each client in its own order{}.",
            counted(clients, "client"),
            if nameless { "; requests with no client are dealt in turn" } else { "" }
        ),
    };
    let spread = match summary.tenants.len() {
        own if own != tenants => {
            format!("Its keys are spread by their hash over {}.", counted(tenants, "tenant"))
        }
        1 => "It has one tenant; --tenants spreads its keys over more.".to_owned(),
        own => format!("It keeps its {own} tenants."),
    };
    format!("{clients} {spread}")
}

/// Puts each request of a trace into the stream of the worker that will make it.
struct Dealer<'a> {
    replay: Replay,
    summary: &'a Summary,
    own_tenants: bool,
    tables: HashMap<(usize, usize), u32>,
    seen: HashSet<u64>,
    turn: usize,
}

impl Dealer<'_> {
    fn deal(&mut self, request: &Request) -> Result<(), String> {
        let Some(operation) = request.operation else { return Ok(()) };
        let table = self.table_of(request).ok_or("the file changed while it was in use")?;
        let workers = self.replay.workers;
        self.turn += usize::from(!request.continues);
        let worker = self.summary.client_of(request).unwrap_or(self.turn) % workers;
        let position = self.replay.requests.saturating_sub(request.continues.into());
        self.replay.requests += if request.continues { 0 } else { request.repeat.into() };
        for (index, (key, size)) in request.keys().enumerate() {
            let expect = if operation != Operation::Scan && self.summary.is_counter(key) {
                Expect::Counter
            } else {
                Expect::Own
            };
            let bytes = match size {
                Size::Known(bytes) => bytes,
                _ if operation == Operation::Scan => DEFAULT_SCAN_ROWS,
                _ => self.summary.mean_value_bytes(),
            };
            let Request { ttl, ttl_only, .. } = *request;
            let step = Step { operation, expect, joined: false, table, size: bytes, ttl, ttl_only };
            let entry = Entry { step, position, repeat: request.repeat };
            let fail = |cause| spool_error(cause).to_string();
            self.replay
                .spool
                .push(worker, entry, key, request.continues || index > 0)
                .map_err(fail)?;
            let is_first = operation != Operation::Scan && self.is_first_use(table, key);
            if is_first
                && operation.reads()
                && size != Size::Absent
                && key.len() <= limits::KEY_BYTES
            {
                self.replay.preload_bytes += key.len() as u64 + u64::from(bytes);
                self.replay.spool.push(workers, entry, key, false).map_err(fail)?;
            }
        }
        Ok(())
    }

    /// A request on several keys goes whole to the tenant of its first.
    fn table_of(&mut self, request: &Request) -> Option<u32> {
        let schema = &mut self.replay.schema;
        let own_tenant = self.summary.tenants.get_index_of(name_of(&request.tenant)?)?;
        let by_key = || Some(xxh3_64(request.keys().next()?.0) as usize % schema.tenants.len());
        let tenant = if self.own_tenants { own_tenant } else { by_key()? };
        let family = self.summary.families.get_index_of(name_of(&request.family)?)?;
        Some(*self.tables.entry((tenant, family)).or_insert_with(|| {
            schema.tables.push(Table { tenant, family: self.summary.families[family].clone() });
            schema.tables.len() as u32 - 1
        }))
    }

    fn is_first_use(&mut self, table: u32, key: &[u8]) -> bool {
        let hash = xxh3_64_with_seed(key, table.into());
        if self.seen.len() < MAX_SEEN_KEYS {
            self.seen.insert(hash)
        } else {
            !self.seen.contains(&hash)
        }
    }
}

/// One worker's place in its stream.
struct Player<'a> {
    cursor: Cursor<'a>,
    /// The position of each worker's next request. It keeps rising when the trace starts over.
    positions: Arc<[AtomicU64]>,
    worker: usize,
    requests: u64,
    pass_start: u64,
    /// How often the entry at the cursor has been played.
    repeated: u32,
    /// The position that this worker may not pass until the slowest has advanced.
    limit: u64,
}

impl Source for Player<'_> {
    fn fill(&mut self, batch: &mut Batch) -> Result<Filled> {
        let (mut joined, mut rewound) = (false, false);
        while joined || batch.len() < BATCH_STEPS {
            let Some((entry, key)) = self.cursor.peek().map_err(spool_error)? else {
                if rewound {
                    return Ok(Filled::Finished);
                }
                self.cursor.rewind();
                (self.pass_start, rewound) = (self.pass_start + self.requests, true);
                continue;
            };
            let position = self.pass_start + entry.position + u64::from(self.repeated);
            if batch.len() == 0 {
                self.positions[self.worker].store(position, Ordering::Relaxed);
                if position > self.limit {
                    let slowest = self
                        .positions
                        .iter()
                        .map(|at| at.load(Ordering::Relaxed))
                        .fold(position, u64::min);
                    self.limit = slowest
                        + slowest / LEAD_DIVISOR
                        + LEAD_REQUESTS_PER_WORKER * self.positions.len() as u64;
                }
            }
            if position > self.limit && !joined {
                break;
            }
            batch.push(entry.step, key);
            (joined, rewound) = (entry.step.joined, false);
            self.repeated += 1;
            if self.repeated >= entry.repeat {
                let key_bytes = key.len();
                self.cursor.advance(key_bytes);
                self.repeated = 0;
            }
        }
        Ok(if batch.len() == 0 { Filled::Ahead(AHEAD_PAUSE) } else { Filled::Requests })
    }
}

impl Drop for Player<'_> {
    /// A worker that has stopped holds no other back.
    fn drop(&mut self) {
        self.positions[self.worker].store(u64::MAX, Ordering::Relaxed);
    }
}
