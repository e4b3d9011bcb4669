//! Divides a trace among tenants and workers, keeping each client's order, and loads what it reads.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::generate;
use super::player::{Player, Score};
use super::spool::{Entry, Spool, spool_error};
use crate::run::loader::Loader;
use crate::run::step::{Expect, Step};
use crate::run::worker::Assignment;
use crate::system::scratch::Scratch;
use crate::target::interface::SEARCHED_PREFIX;
use crate::target::{Schema, Table};
use crate::text::counted;
use crate::workload::trace::{Request, Shape, Size, Summary, Trace, name_of};
use crate::workload::{Operation, Pacing, limits};
use crate::{Result, Workload};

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
    length_us: u64,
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
            length_us: summary.times.length_us(),
        };
        let mut dealer = Dealer {
            replay,
            summary,
            own_tenants,
            tables: HashMap::new(),
            seen: HashSet::new(),
            turn: 0,
            last_tenant: 0,
            last_time: (0, 0),
        };
        trace.read(|request| dealer.deal(request))?;
        Ok(dealer.replay)
    }

    /// Loads the keys that are read before they are written, and gives each worker its requests.
    pub(crate) fn prepare(
        &self,
        workload: &Workload,
        loader: &mut Loader<'_>,
    ) -> Result<Vec<Assignment<'_>>> {
        let mut preload = self.spool.cursor(self.workers);
        while let Some((entry, key)) = preload.peek().map_err(spool_error)? {
            loader.add(entry.step, key)?;
            let key_bytes = key.len();
            preload.advance(key_bytes);
        }
        let score = Arc::new(Score {
            positions: (0..self.workers).map(|_| AtomicU64::new(0)).collect(),
            requests: self.requests,
            length_us: self.length_us,
            pacing: workload.pacing,
            repeats: workload.pacing != Pacing::Trace || workload.duration.is_some(),
        });
        let assign = |worker| {
            let source = Box::new(Player::new(self.spool.cursor(worker), score.clone(), worker));
            Assignment { source, tenants: 0..self.schema.tenants.len() }
        };
        Ok((0..self.workers).map(assign).collect())
    }
}

fn describe(summary: &Summary, tenants: usize, workers: usize) -> String {
    let on_workers = counted(workers, "worker");
    let clients = match (summary.clients.len(), summary.has_nameless_clients) {
        (0, _) => format!(
            "The trace names no clients, so its requests are dealt in turn to {on_workers}."
        ),
        (clients, nameless) => format!(
            "The trace's {} {} on {on_workers}, each client in its own order{}.",
            counted(clients, "client"),
            if clients == 1 { "runs" } else { "run" },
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
    last_tenant: usize,
    /// The time of the last line, and how many before it had the same.
    last_time: (u64, u32),
}

impl Dealer<'_> {
    fn deal(&mut self, request: &Request) -> Result<(), String> {
        let Some(operation) = request.operation else { return Ok(()) };
        let known_tables = self.replay.schema.tables.len();
        let (table, shape) =
            self.table_of(request).ok_or("the file changed while it was in use")?;
        let mean_bytes = shape.mean_value_bytes().unwrap_or(self.summary.mean_value_bytes());
        if table as usize == known_tables {
            self.preload_for_queries(table, shape.searched, mean_bytes)?;
        }
        let time_us = request.time_us.unwrap_or(0);
        self.last_time = (
            time_us,
            if self.last_time.0 == time_us { self.last_time.1.wrapping_add(1) } else { 1 },
        );
        let time_us = self.summary.times.due_us(time_us, self.last_time.1.wrapping_sub(1));
        let is_on_keys = !matches!(operation, Operation::Scan | Operation::Query);
        let workers = self.replay.workers;
        self.turn += usize::from(!request.continues);
        let worker = self.summary.client_of(request).unwrap_or(self.turn) % workers;
        let position = self.replay.requests.saturating_sub(request.continues.into());
        self.replay.requests += if request.continues { 0 } else { request.repeat.into() };
        for (index, (key, size)) in request.keys().enumerate() {
            let expect = if is_on_keys && self.summary.is_counter(key) {
                Expect::Counter
            } else {
                Expect::Own
            };
            let bytes = match size {
                _ if operation == Operation::Query => size.known().unwrap_or(0).min(shape.searched),
                Size::Known(bytes) if !request.ttl_only => bytes,
                _ if operation == Operation::Scan => DEFAULT_SCAN_ROWS,
                _ => mean_bytes,
            };
            let Request { ttl, ttl_only, call, search, repeat, .. } = *request;
            // The same query reads the same documents, and a scan of the collection starts at the first.
            let spare = shape.searched.saturating_sub(bytes.max(search.examined));
            let first = if search.uses_index { xxh3_64(key) as u32 % (spare + 1) } else { 0 };
            let search = (search, first);
            let step = Step {
                operation,
                expect,
                call,
                table,
                size: bytes,
                ttl,
                ttl_only,
                search,
                ..Step::default()
            };
            let entry = Entry { step, position, repeat, time_us };
            let fail = |cause| spool_error(cause).to_string();
            self.replay
                .spool
                .push(worker, entry, key, request.continues || index > 0)
                .map_err(fail)?;
            let is_first = is_on_keys && self.is_first_use(table, key);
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

    /// A trace holds no values, so its queries are given documents of their own to find.
    fn preload_for_queries(&mut self, table: u32, documents: u32, size: u32) -> Result<(), String> {
        let entry = Entry {
            step: Step { table, size, ..Step::default() },
            position: 0,
            repeat: 1,
            time_us: 0,
        };
        for number in 0..documents {
            let key = format!("{SEARCHED_PREFIX}{number:07}");
            self.replay.preload_bytes += key.len() as u64 + u64::from(size);
            let pushed = self.replay.spool.push(self.replay.workers, entry, key.as_bytes(), false);
            pushed.map_err(|cause| spool_error(cause).to_string())?;
        }
        Ok(())
    }

    /// A request on several keys goes whole to the tenant of its first.
    fn table_of(&mut self, request: &Request) -> Option<(u32, Shape)> {
        let schema = &mut self.replay.schema;
        let own_tenant = self.summary.tenants.get_index_of(name_of(&request.tenant)?)?;
        let by_key = || Some(xxh3_64(request.keys().next()?.0) as usize % schema.tenants.len());
        if !(request.continues && request.call.is_some()) {
            self.last_tenant = if self.own_tenants { own_tenant } else { by_key()? };
        }
        let tenant = self.last_tenant;
        let family = self.summary.families.get_index_of(name_of(&request.family)?)?;
        let shape = self.summary.shapes[family];
        let table = self.tables.entry((tenant, family)).or_insert_with(|| {
            let family = self.summary.families[family].clone();
            schema.tables.push(Table { tenant, family, indexes: shape.indexes });
            schema.tables.len() as u32 - 1
        });
        Some((*table, shape))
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
