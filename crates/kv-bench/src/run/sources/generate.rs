//! Requests made from a mix and a distribution.
//!
//! Records are numbered. The first `records` are loaded; after them, each worker of a tenant creates every
//! `workers`-th number. While creates outweigh deletes, a delete removes its worker's oldest creation, so every loaded
//! record must always be found.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fastrand::Rng;

use crate::run::loader::Loader;
use crate::run::step::{BATCH_STEPS, Batch, Expect, Filled, Source, Step};
use crate::run::worker::Assignment;
use crate::system::interrupt;
use crate::target::{Client, Schema, Table};
use crate::workload::distribution::{Zipfian, scatter};
use crate::workload::{Generated, Keys, Operation, Pacing};
use crate::{Result, Workload};

type Key = [u8; 16];

pub(crate) fn schema(tenants: usize) -> Schema {
    Schema {
        tenants: (0..tenants).map(|tenant| format!("tenant-{tenant}")).collect(),
        tables: (0..tenants)
            .map(|tenant| Table { tenant, family: "records".to_owned(), indexes: None })
            .collect(),
    }
}

/// What the workers of one tenant share.
struct Records {
    spec: Generated,
    table: u32,
    /// With one-shard keys, the numbers that stand in for the loaded records, and for their counters.
    picked: [Vec<u64>; 2],
    /// How many records each worker has finished creating.
    created: Vec<AtomicU64>,
    ranks: Zipfian,
    scan_ranks: Zipfian,
}

impl Records {
    #[inline]
    fn key(&self, record: u64, counter: bool) -> Key {
        let number =
            self.picked[usize::from(counter)].get(record as usize).copied().unwrap_or(record);
        let mut key = hex(if self.spec.ordered { number } else { scatter(number) });
        if counter {
            // It sorts before every record, so no scan meets it.
            key[0] = b'#';
        }
        key
    }

    fn pick_one_shard(&mut self, client: &dyn Client) -> Result<()> {
        for counter in [false, true] {
            // The search starts far above any number that a created record will get.
            let (mut picked, mut number) = (Vec::new(), 1 << 56);
            while picked.len() < self.spec.records {
                interrupt::check()?;
                if client.shard_of(self.table as usize, &self.key(number, counter))? == 0 {
                    picked.push(number);
                }
                number += 1;
            }
            self.picked[usize::from(counter)] = picked;
        }
        Ok(())
    }

    fn load(&self, loader: &mut Loader<'_>) -> Result<()> {
        let counters = self.spec.mix.share(Operation::Incr);
        let record =
            Step { table: self.table, size: self.spec.value_bytes as u32, ..Step::default() };
        for number in 0..self.spec.records as u64 {
            if counters < 1.0 {
                loader.add(record, &self.key(number, false))?;
            }
            if counters > 0.0 {
                loader.add(
                    Step { expect: Expect::Counter, size: 1, ..record },
                    &self.key(number, true),
                )?;
            }
        }
        Ok(())
    }
}

/// Formats `number` as sixteen hex digits. Every request needs this, so it converts eight at once.
#[inline]
fn hex(number: u64) -> Key {
    let digits = |half: u64| {
        let spread = (half | half << 16) & 0x0000_ffff_0000_ffff;
        let spread = (spread | spread << 8) & 0x00ff_00ff_00ff_00ff;
        let spread = (spread | spread << 4) & 0x0f0f_0f0f_0f0f_0f0f;
        let letters = ((spread + 0x0606_0606_0606_0606) >> 4) & 0x0101_0101_0101_0101;
        u128::from(spread + 0x3030_3030_3030_3030 + letters * u64::from(b'a' - b'9' - 1))
    };
    (digits(number >> 32) << 64 | digits(number & 0xffff_ffff)).to_be_bytes()
}

/// Loads every tenant's records, and gives each worker its requests.
pub(crate) fn prepare(
    workload: &Workload,
    spec: &Generated,
    loader: &mut Loader<'_>,
) -> Result<Vec<Assignment<'static>>> {
    let ranks = if spec.keys == Keys::Latest {
        Zipfian::new(spec.records.max(1) as u64)
    } else {
        Zipfian::for_scrambling()
    };
    let scan_ranks = Zipfian::new((spec.scan_rows.1 - spec.scan_rows.0 + 1) as u64);
    let all_workers = workload.workers() as u64;
    let mut assignments = Vec::new();
    for tenant in 0..workload.tenants {
        let workers = workload.workers_of(tenant);
        let created = (0..workers).map(|_| AtomicU64::new(0)).collect();
        let mut records = Records {
            spec: spec.clone(),
            table: tenant as u32,
            picked: Default::default(),
            created,
            ranks,
            scan_ranks,
        };
        if spec.keys == Keys::OneShard {
            records.pick_one_shard(&*loader.client)?;
        }
        records.load(loader)?;
        let records = Arc::new(records);
        for worker in 0..workers {
            let index = assignments.len() as u64;
            let left = match (workload.duration, workload.operation_count) {
                (None, Some(count)) => count / all_workers + u64::from(index < count % all_workers),
                _ => u64::MAX,
            };
            let rng = Rng::with_seed(scatter(scatter(workload.seed) ^ index));
            let mut source = Box::new(Generator::new(Arc::clone(&records), worker, rng, left));
            if let Pacing::Rate(rate) = workload.pacing {
                source.schedule =
                    Some((index as f64 * 1e9 / rate, all_workers as f64 * 1e9 / rate));
            }
            assignments.push(Assignment { source, tenants: tenant..tenant + 1 });
        }
    }
    Ok(assignments)
}

struct Generator {
    records: Arc<Records>,
    worker: usize,
    rng: Rng,
    /// An operation is drawn when a number below 2³² falls under its bound and no earlier one.
    bounds: [u64; Operation::COUNT],
    deletes_own: bool,
    expect: Expect,
    left: u64,
    created: u64,
    deleted: u64,
    next_in_sequence: u64,
    /// When its next request is due, and the time from each to the next, in nanoseconds.
    schedule: Option<(f64, f64)>,
}

impl Generator {
    fn new(records: Arc<Records>, worker: usize, rng: Rng, left: u64) -> Generator {
        let Generated { mix, keys, value_bytes, .. } = &records.spec;
        let mut sum = 0.0;
        let bounds = Operation::ALL.map(|operation| {
            sum += mix.share(operation);
            (sum * (1_u64 << 32) as f64).round() as u64
        });
        let deletes = mix.share(Operation::Delete);
        let deletes_own = mix.share(Operation::Create) >= deletes;
        let reads_creations = matches!(keys, Keys::Latest | Keys::Exponential { .. });
        let always_found = deletes == 0.0 || (deletes_own && !reads_creations);
        let expect = if always_found { Expect::Exactly(*value_bytes as u32) } else { Expect::Own };
        let next_in_sequence = worker as u64;
        Generator {
            records,
            worker,
            rng,
            bounds,
            deletes_own,
            expect,
            left,
            created: 0,
            deleted: 0,
            next_in_sequence,
            schedule: None,
        }
    }

    #[inline]
    fn step(&mut self) -> (Step, Key) {
        let drawn = self.rng.u64(..) >> 32;
        let mut operation = Operation::ALL[self.bounds[..Operation::GENERATED - 1]
            .iter()
            .filter(|bound| **bound <= drawn)
            .count()];
        if operation == Operation::Delete && self.deletes_own && self.deleted == self.created {
            operation = Operation::Create;
        }
        let record = match operation {
            Operation::Create => {
                self.created += 1;
                self.creation(self.worker, self.created - 1)
            }
            Operation::Delete if self.deletes_own => {
                self.deleted += 1;
                self.creation(self.worker, self.deleted - 1)
            }
            _ => self.choose(),
        };
        let Records { spec, table, scan_ranks, .. } = &*self.records;
        let size = match operation {
            Operation::Scan if spec.zipfian_scans => {
                spec.scan_rows.0 + scan_ranks.rank(&mut self.rng) as usize
            }
            Operation::Scan => self.rng.usize(spec.scan_rows.0..=spec.scan_rows.1),
            _ => spec.value_bytes,
        };
        let step = Step {
            operation,
            expect: self.expect,
            joined: false,
            table: *table,
            size: size as u32,
            due_ns: self
                .schedule
                .as_mut()
                .map(|(due, gap)| std::mem::replace(due, *due + *gap) as u64),
            ..Step::default()
        };
        (step, self.records.key(record, operation == Operation::Incr))
    }

    fn creation(&self, worker: usize, nth: u64) -> u64 {
        self.records.spec.records as u64 + nth * self.records.created.len() as u64 + worker as u64
    }

    #[inline]
    fn choose(&mut self) -> u64 {
        let loaded = self.records.spec.records as u64;
        match self.records.spec.keys {
            Keys::Uniform | Keys::OneShard => self.rng.u64(..loaded),
            Keys::Zipfian => self.records.ranks.scrambled(&mut self.rng, loaded),
            Keys::Latest => {
                let age = self.records.ranks.rank(&mut self.rng);
                self.newest_but(age)
            }
            Keys::Sequential => {
                let record = self.next_in_sequence % loaded;
                self.next_in_sequence += self.records.created.len() as u64;
                record
            }
            Keys::Hotspot { records, requests } => {
                let hot = ((loaded as f64 * records) as u64).max(1);
                if hot == loaded || self.rng.f64() < requests {
                    self.rng.u64(..hot)
                } else {
                    self.rng.u64(hot..loaded)
                }
            }
            Keys::Exponential { records, requests } => {
                let age =
                    (1.0 - self.rng.f64()).ln() / (1.0 - requests).ln() * records * loaded as f64;
                self.newest_but(age as u64 % loaded)
            }
        }
    }

    /// The record that was made `age` before the newest, taking the workers' creations in turn. `age` is below the
    /// number of loaded records.
    fn newest_but(&self, age: u64) -> u64 {
        let workers = self.records.created.len() as u64;
        let (worker, back) = ((age % workers) as usize, age / workers);
        let created = self.records.created[worker].load(Ordering::Acquire);
        if back < created {
            self.creation(worker, created - 1 - back)
        } else {
            self.records.spec.records as u64 - 1 - (age - created * workers)
        }
    }
}

impl Source for Generator {
    fn fill(&mut self, batch: &mut Batch) -> Result<Filled> {
        let published = &self.records.created[self.worker];
        if published.load(Ordering::Relaxed) != self.created {
            published.store(self.created, Ordering::Release);
        }
        let steps = self.left.min(BATCH_STEPS as u64);
        self.left -= steps;
        for _ in 0..steps {
            let (step, key) = self.step();
            batch.push(step, &key);
        }
        Ok(if steps == 0 { Filled::Finished } else { Filled::Requests })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn keys_are_the_hex_digits_of_their_number() {
        for number in [0, 9, 10, 0x0123_4567_89ab_cdef, u64::MAX] {
            assert_eq!(super::hex(number), format!("{number:016x}").as_bytes());
        }
    }
}
