//! One worker's loop: make each request, check its answer, and time it with one reading of the clock.

use std::ops::Range;
use std::time::Duration;

use quanta::Clock;

use super::latency::Latencies;
use super::loader;
use super::step::{Batch, Expect, Filled, Source, Step};
use super::value::{Checker, Values, wrong};
use crate::Result;
use crate::system::{interrupt, machine};
use crate::target::{Client, Schema};
use crate::workload::{Operation, Ttl};

const MAX_ERROR_MESSAGES: usize = 3;
const LONGEST_SLEEP: Duration = Duration::from_millis(50);

pub(crate) struct Assignment<'a> {
    pub source: Box<dyn Source + 'a>,
    /// The tenants that its requests go to.
    pub tenants: Range<usize>,
}

/// The clock of one run, counting from its start.
#[derive(Debug)]
pub(crate) struct Timer {
    clock: Clock,
    start: u64,
    end_ns: u64,
}

impl Timer {
    pub(crate) fn start(clock: Clock, duration: Option<Duration>) -> Timer {
        Timer {
            start: clock.raw(),
            clock,
            end_ns: duration.map_or(u64::MAX, |duration| duration.as_nanos() as u64),
        }
    }

    #[inline]
    pub(crate) fn now_ns(&self) -> u64 {
        self.clock.delta_as_nanos(self.start, self.clock.raw())
    }

    fn sleep(&self, length: Duration) {
        let until = (self.now_ns() + length.as_nanos() as u64).min(self.end_ns);
        while let Some(left) = until.checked_sub(self.now_ns()).filter(|_| !interrupt::is_set()) {
            std::thread::sleep(Duration::from_nanos(left).min(LONGEST_SLEEP));
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct TenantTally {
    /// The latencies of the requests that succeeded, by operation.
    pub latencies: [Option<Latencies>; Operation::COUNT],
    pub errors: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub first_tenant: usize,
    pub tenants: Vec<Option<Box<TenantTally>>>,
    pub ops_by_second: Vec<u64>,
    pub error_messages: Vec<String>,
    pub misses: u64,
    pub end_ns: u64,
    /// Time spent preparing requests and thinking between them.
    pub client_ns: u64,
    /// Time spent waiting for the other workers of a replay to catch up.
    pub held_ns: u64,
    /// Time spent ready to run, with no core free.
    pub queued: Option<Duration>,
}

pub(crate) struct Worker<'a> {
    client: Box<dyn Client + 'a>,
    schema: &'a Schema,
    values: Values,
    checker: Checker,
    /// Read before the clock starts, so that the wait for a first turn on a core counts.
    queued_before: Option<Duration>,
}

impl<'a> Worker<'a> {
    pub(crate) fn new(client: Box<dyn Client + 'a>, schema: &'a Schema) -> Worker<'a> {
        Worker {
            client,
            schema,
            values: Values::default(),
            checker: Checker::default(),
            queued_before: machine::thread_queue_time(),
        }
    }

    pub(crate) fn run(
        mut self,
        assignment: Assignment<'_>,
        timer: &Timer,
        think_time: Duration,
    ) -> Result<Tally> {
        let Assignment { mut source, tenants } = assignment;
        let mut tally = Tally {
            first_tenant: tenants.start,
            tenants: tenants.map(|_| None).collect(),
            ..Tally::default()
        };
        let mut batch = Batch::default();
        let mut now = timer.now_ns();
        while now < timer.end_ns && !interrupt::is_set() {
            batch.clear();
            let filled = source.fill(&mut batch)?;
            if let Filled::Ahead(pause) = filled {
                std::thread::sleep(pause);
            }
            let before = std::mem::replace(&mut now, timer.now_ns());
            match filled {
                Filled::Requests => tally.client_ns += now.saturating_sub(before),
                Filled::Ahead(_) => tally.held_ns += now.saturating_sub(before),
                Filled::Finished => break,
            }
            now = self.run_batch(&batch, now, timer, think_time, &mut tally);
        }
        tally.queued = machine::thread_queue_time()
            .zip(self.queued_before)
            .map(|(after, before)| after.saturating_sub(before));
        Ok(Tally { end_ns: now, misses: self.checker.misses, ..tally })
    }

    /// Returns the time at which it ended.
    fn run_batch(
        &mut self,
        batch: &Batch,
        mut now: u64,
        timer: &Timer,
        think_time: Duration,
        tally: &mut Tally,
    ) -> u64 {
        let (mut next, mut done) = (0, 0);
        while next < batch.len() && now < timer.end_ns {
            let (first, step) = (next, batch.get(next).0);
            while batch.get(next).0.joined {
                next += 1;
            }
            next += 1;
            let outcome = if step.joined {
                self.request_many(batch, first..next)
            } else {
                self.request(batch, first)
            };
            let started = std::mem::replace(&mut now, timer.now_ns());
            let tenant = self.schema.tables[step.table as usize].tenant - tally.first_tenant;
            let tenant = tally.tenants[tenant].get_or_insert_default();
            match outcome {
                Ok(()) => {
                    tenant.latencies[step.operation as usize]
                        .get_or_insert_default()
                        .record(now.saturating_sub(started));
                    done += 1;
                }
                Err(error) => {
                    tenant.errors += 1;
                    if tally.error_messages.len() < MAX_ERROR_MESSAGES {
                        tally.error_messages.push(format!("{}: {error}", step.operation.name()));
                    }
                }
            }
            if !think_time.is_zero() {
                timer.sleep(think_time);
                let before = std::mem::replace(&mut now, timer.now_ns());
                tally.client_ns += now.saturating_sub(before);
            }
        }
        let second = (now.min(timer.end_ns - 1) / 1_000_000_000) as usize;
        if tally.ops_by_second.len() <= second {
            tally.ops_by_second.resize(second + 1, 0);
        }
        tally.ops_by_second[second] += done;
        now
    }

    #[inline]
    fn request(&mut self, batch: &Batch, index: usize) -> Result<()> {
        let Worker { client, values, checker, .. } = self;
        let (step, key) = batch.get(index);
        let table = step.table as usize;
        let mut check =
            |key: &[u8], value: Option<&[u8]>| checker.check(step.table, key, value, step.expect);
        match step.operation {
            Operation::Read => {
                client.get(table, key, &mut check)?;
                change_ttl(&mut **client, step, key)
            }
            Operation::Create | Operation::Update => {
                let value = values.make(step.table, key, step.size, step.expect);
                match step.ttl {
                    Ttl::Kept => client.set_keeping_ttl(table, key, value),
                    ttl => client.set(table, key, value, ttl.duration()),
                }
            }
            Operation::Delete => client.delete(table, key),
            Operation::Incr if client.incr(table, key)? > 0 => Ok(()),
            Operation::Incr => Err(wrong(key, "did not count up")),
            Operation::ReadModifyWrite => {
                if !step.ttl_only {
                    let value = values.make(step.table, key, step.size, step.expect);
                    client.read_modify_write(table, key, value, &mut check)?;
                }
                change_ttl(&mut **client, step, key)
            }
            Operation::Scan => {
                let (mut rows, mut previous) = (0, key.to_vec());
                let must_start_at_key = matches!(step.expect, Expect::Exactly(_));
                client.scan(table, key, step.size as usize, &mut |row_key, value| {
                    let in_order = if rows > 0 {
                        row_key > &previous[..]
                    } else {
                        row_key == key || (row_key > key && !must_start_at_key)
                    };
                    rows += 1;
                    row_key.clone_into(&mut previous);
                    if in_order {
                        check(row_key, value)
                    } else {
                        Err(wrong(row_key, "is out of place in a scan"))
                    }
                })?;
                if rows == 0 && must_start_at_key {
                    Err(wrong(key, "is missing from a scan"))
                } else {
                    Ok(())
                }
            }
        }
    }

    fn request_many(&mut self, batch: &Batch, mut steps: Range<usize>) -> Result<()> {
        // A client has no call that writes several keys with a time to live.
        if batch.get(steps.start).0.ttl != Ttl::Unstated {
            return steps.try_for_each(|index| self.request(batch, index));
        }
        let Worker { client, values, checker, .. } = self;
        let first = batch.get(steps.start).0;
        let keys = || steps.clone().map(|index| batch.get(index).1).collect::<Vec<_>>();
        match first.operation {
            Operation::Read => client.get_many(first.table as usize, &keys(), &mut |key, value| {
                checker.check(first.table, key, value, Expect::Own)
            }),
            Operation::Delete => client.delete_many(first.table as usize, &keys()),
            _ => loader::set_many(&mut **client, values, batch, steps),
        }
    }
}

/// Changes the time to live in a second call, for the operations whose own call cannot.
#[inline]
fn change_ttl(client: &mut dyn Client, step: &Step, key: &[u8]) -> Result<()> {
    match step.ttl {
        Ttl::Unstated | Ttl::Kept => Ok(()),
        ttl => client.expire(step.table as usize, key, ttl.duration()),
    }
}
