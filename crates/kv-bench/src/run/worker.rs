//! One worker's loop: make each request, and time it with one reading of the clock.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::latency::Latencies;
use super::requests::Requester;
use super::step::{Batch, Filled, Source};
use super::timer::Timer;
use crate::Result;
use crate::system::interrupt;
use crate::target::{Client, Schema};
use crate::workload::Operation;

const MAX_ERROR_MESSAGES: usize = 3;

pub(crate) struct Assignment<'a> {
    pub source: Box<dyn Source + 'a>,
    /// The tenants that its requests go to.
    pub tenants: Range<usize>,
}

#[derive(Debug, Default)]
pub(crate) struct TenantTally {
    /// The latencies of the requests that succeeded, by operation.
    pub latencies: [Option<Latencies>; Operation::COUNT],
    pub errors: u64,
}

/// What a worker did after the warm-up. Its errors are those of the warm-up too.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub first_tenant: usize,
    pub tenants: Vec<Option<Box<TenantTally>>>,
    pub ops_by_second: Vec<u64>,
    pub error_messages: Vec<String>,
    pub misses: u64,
    /// For how long it was measured.
    pub length_ns: u64,
    /// Time spent preparing requests and thinking between them.
    pub client_ns: u64,
    /// Time spent waiting for the other workers of a replay to catch up.
    pub held_ns: u64,
    /// For how long its next request had been due when the run ended.
    pub behind_ns: u64,
}

/// The requests that a worker has made so far, on a cache line of their own.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(super) struct Done(pub AtomicU64);

pub(super) struct Worker<'a> {
    pub client: Box<dyn Client + 'a>,
    pub schema: &'a Schema,
    pub timer: &'a Timer,
    pub done: &'a Done,
    pub think_time: Duration,
}

/// A worker's state between its requests.
#[derive(Default)]
struct Progress {
    tally: Tally,
    requester: Requester,
    now_ns: u64,
    /// When the warm-up ended, once it has.
    from_ns: Option<u64>,
}

impl Progress {
    /// Reads the clock, and returns how much of the time since the last reading is measured.
    #[inline]
    fn tick(&mut self, timer: &Timer) -> u64 {
        let before_ns = std::mem::replace(&mut self.now_ns, timer.now_ns());
        if self.from_ns.is_none() && self.now_ns >= timer.measured_from_ns() {
            self.from_ns = Some(timer.measured_from_ns());
            self.requester.checker.misses *= u64::from(self.from_ns == Some(0));
        }
        self.from_ns.map_or(0, |from_ns| self.now_ns.saturating_sub(before_ns.max(from_ns)))
    }
}

impl Worker<'_> {
    pub fn run(mut self, Assignment { mut source, tenants }: Assignment<'_>) -> Result<Tally> {
        let (mut progress, mut batch) = (Progress::default(), Batch::default());
        progress.tally.first_tenant = tenants.start;
        progress.tally.tenants = tenants.map(|_| None).collect();
        progress.tick(self.timer);
        while progress.now_ns < self.timer.end_ns() && !interrupt::is_set() {
            batch.clear();
            match source.fill(&mut batch)? {
                Filled::Requests => progress.tally.client_ns += progress.tick(self.timer),
                Filled::Ahead(pause) => {
                    std::thread::sleep(pause);
                    progress.tally.held_ns += progress.tick(self.timer);
                }
                Filled::Finished => break,
            }
            self.run_batch(&batch, &mut progress);
        }
        let Progress { tally, requester, now_ns, from_ns } = progress;
        let length_ns = from_ns.map_or(0, |from_ns| now_ns - from_ns);
        Ok(Tally { length_ns, misses: requester.checker.misses, ..tally })
    }

    fn run_batch(&mut self, batch: &Batch, progress: &mut Progress) {
        let (timer, mut next) = (self.timer, 0);
        while next < batch.len() {
            let (first, step) = (next, batch.get(next).0);
            if let Some(due_ns) = step.due_ns {
                if due_ns > progress.now_ns {
                    timer.sleep_until(due_ns);
                    progress.tally.client_ns += progress.tick(timer);
                }
                progress.tally.behind_ns = progress.now_ns.saturating_sub(due_ns);
            }
            if progress.now_ns >= timer.end_ns() || interrupt::is_set() {
                return;
            }
            while batch.get(next).0.joined {
                next += 1;
            }
            next += 1;
            let started_ns = step.due_ns.unwrap_or(progress.now_ns);
            let outcome = progress.requester.make(&mut *self.client, batch, first..next);
            progress.tick(timer);
            let tenant = self.schema.tables[step.table as usize].tenant;
            self.count(
                progress,
                (tenant, step.call.unwrap_or(step.operation)),
                started_ns,
                outcome,
            );
            if !self.think_time.is_zero() && step.due_ns.is_none() {
                timer.sleep_until(progress.now_ns + self.think_time.as_nanos() as u64);
                progress.tally.client_ns += progress.tick(timer);
            }
        }
    }

    #[inline]
    fn count(
        &self,
        progress: &mut Progress,
        (tenant, operation): (usize, Operation),
        started_ns: u64,
        outcome: Result<()>,
    ) {
        let Progress { tally, now_ns, from_ns, .. } = progress;
        let tenant = tally.tenants[tenant - tally.first_tenant].get_or_insert_default();
        if let Err(error) = outcome {
            tenant.errors += 1;
            if tally.error_messages.len() < MAX_ERROR_MESSAGES {
                tally.error_messages.push(format!("{}: {error}", operation.name()));
            }
            return;
        }
        self.done.0.store(self.done.0.load(Relaxed) + 1, Relaxed);
        let Some(from_ns) = *from_ns else { return };
        tenant.latencies[operation as usize]
            .get_or_insert_default()
            .record(now_ns.saturating_sub(started_ns));
        // A request that ends after the run counts in its last second.
        let second = ((*now_ns).min(self.timer.end_ns() - 1).saturating_sub(from_ns)
            / 1_000_000_000) as usize;
        if tally.ops_by_second.len() <= second {
            tally.ops_by_second.resize(second + 1, 0);
        }
        tally.ops_by_second[second] += 1;
    }
}
