//! Buffered work on data several times the budget, for long enough that checkpoints and compactions cycle.

use std::time::Instant;

use anyhow::Result;

use super::{
    bench::{Bench, Shape, open_loaded},
    client::Client,
    crud, limits, ycsb,
};
use crate::{
    data::zipfian_ids,
    engines::{Engine, Ours, Setup},
    machine::{self, MIB},
    results::median,
    timed::{self, Tally},
};

pub const SECONDS: f64 = 20.0;
const THREADS_PER_TENANT: usize = 2;
/// In each workload half of the operations set a row.
const SHARE_OF_SETS: f64 = 0.5;
const WARM_UP_SECONDS: usize = 5;

#[derive(Clone, Copy)]
pub enum Workload {
    Crud,
    A,
    Large,
}

impl Workload {
    fn name(self) -> &'static str {
        match self {
            Self::Crud => "steady CRUD",
            Self::A => "steady A",
            Self::Large => "steady large",
        }
    }

    /// The store, and the rows of each of its tenants.
    pub fn plan(self, bench: &Bench) -> (Setup, Shape) {
        let (tenants, keys, value_bytes) = match self {
            Self::Crud => (3, 100_000, 1024),
            Self::A => (1, 500_000, 1000),
            Self::Large => (1, 50_000, 10_000),
        };
        let setup = Setup { value_bytes: Some(value_bytes), ..bench.buffered_within(128, tenants) };
        (setup, bench.shape(Shape { keys, value_bytes }))
    }

    pub fn drive(
        self,
        engine: &impl Engine,
        setup: &Setup,
        shape: Shape,
        seconds: f64,
    ) -> Result<Tally> {
        match self {
            Self::Crud => crud::drive(engine, shape, setup.tenants, THREADS_PER_TENANT, seconds),
            Self::A => {
                let ids = zipfian_ids(shape.keys)?;
                timed::run(THREADS_PER_TENANT, seconds, |worker| {
                    let mut client = Client::new(engine, 0, shape, worker);
                    let mut next_id = ycsb::cycle(&ids, worker, THREADS_PER_TENANT);
                    move || client.get_or_set(next_id())
                })
            }
            Self::Large => timed::run(THREADS_PER_TENANT, seconds, |worker| {
                let mut client = Client::new(engine, 0, shape, worker);
                move || {
                    let id = client.dice.below(shape.keys);
                    client.get_or_set(id)
                }
            }),
        }
    }
}

pub fn run<E: Engine>(bench: &mut Bench, workload: Workload) -> Result<()> {
    let (setup, shape) = workload.plan(bench);
    let engine: E = open_loaded(&setup, shape)?;
    let written_by_load = machine::written_bytes()?;
    let tally = workload.drive(&engine, &setup, shape, bench.seconds(SECONDS))?;
    let disk_bytes = machine::disk_bytes(&bench.dir) as f64;
    let closing = Instant::now();
    engine.close()?;
    let seconds = (tally.elapsed + closing.elapsed()).as_secs_f64();
    let written_bytes = (machine::written_bytes()? - written_by_load) as f64;
    let set_bytes = tally.operations() * SHARE_OF_SETS * shape.row_bytes();
    let peak_rss_mib = machine::peak_rss_mib()?;
    let limit_bytes_per_s = limits::sequential_write(bench)?;

    let name = workload.name();
    bench.note_tally(name, &tally);
    for (what, figure) in [
        ("written", written_bytes / set_bytes),
        ("disk, MiB", disk_bytes / MIB as f64),
        ("peak RSS, MiB", peak_rss_mib),
        ("disk's limit, MiB/s", limit_bytes_per_s / MIB as f64),
        ("set / limit", set_bytes / seconds / limit_bytes_per_s),
        ("written / limit", written_bytes / seconds / limit_bytes_per_s),
    ] {
        bench.note(format!("{name}: {what}"), figure);
    }
    Ok(())
}

pub fn steadiness(bench: &mut Bench) -> Result<()> {
    let (setup, shape) = Workload::Crud.plan(bench);
    let engine: Ours = open_loaded(&setup, shape)?;
    let seconds = bench.seconds(60.0).ceil().max(WARM_UP_SECONDS as f64 + 1.0);
    let tally = Workload::Crud.drive(&engine, &setup, shape, seconds)?;
    bench.note_tally("steady CRUD for a minute", &tally);
    let totals: Vec<_> = tally.timeline().into_iter().map(|count| count as f64).collect();
    let slowest = totals[WARM_UP_SECONDS..].iter().copied().fold(f64::INFINITY, f64::min);
    bench.note("slowest second", slowest);
    bench.note("median second", median(totals));
    Ok(())
}
