//! Rows of single gets and sets on uniformly chosen keys.

use std::time::Instant;

use anyhow::Result;

use super::{
    bench::{Bench, Shape},
    client::{Client, reader, writer},
};
use crate::{
    engines::{Engine, Mode, Ours},
    machine,
};

pub const HOT: Shape = Shape { keys: 100_000, value_bytes: 100 };

pub fn hot_get<E: Engine>(bench: &mut Bench) -> Result<()> {
    let shape = bench.shape(HOT);
    let engine = bench.loaded::<E>(Mode::Buffered, 1, shape)?;
    for threads in bench.threads(&[2], &[8, 20]) {
        bench.time("hot get", threads, |worker| reader(engine, shape, worker))?;
    }
    Ok(())
}

pub fn buffered_set<E: Engine>(bench: &mut Bench) -> Result<()> {
    overwrite::<E>(bench, "buffered set burst", Mode::Buffered, bench.threads(&[1, 2, 8], &[80]))
}

pub fn sync_set<E: Engine>(bench: &mut Bench) -> Result<()> {
    overwrite::<E>(bench, "sync set burst", Mode::Sync, bench.threads(&[1, 8, 64], &[640]))
}

fn overwrite<E: Engine>(
    bench: &mut Bench,
    name: &str,
    mode: Mode,
    thread_counts: Vec<usize>,
) -> Result<()> {
    let shape = bench.shape(HOT);
    let engine = bench.loaded::<E>(mode, 1, shape)?;
    for threads in thread_counts {
        bench.time(name, threads, |worker| writer(engine, 0, shape, worker))?;
    }
    read_back(engine, shape)
}

fn read_back(engine: &impl Engine, shape: Shape) -> Result<()> {
    let mut read = reader(engine, shape, 0);
    (0..1000).try_for_each(|_| read())
}

pub fn sync_set_by_tenant(bench: &mut Bench) -> Result<()> {
    let shape = bench.shape(Shape { keys: HOT.keys / 8, ..HOT });
    let engine = bench.loaded::<Ours>(Mode::Sync, 8, shape)?;
    bench.time("sync set to 8 tenants burst", 8, |worker| writer(engine, worker, shape, worker))
}

pub fn many_keys(bench: &mut Bench) -> Result<()> {
    let shape = bench.shape(Shape { keys: HOT.keys * 10, ..HOT });
    let engine = bench.loaded::<Ours>(Mode::Buffered, 1, shape)?;
    bench.time("hot get of 1M keys", 2, |worker| reader(engine, shape, worker))?;
    bench.time("buffered set of 1M keys burst", 2, |worker| writer(engine, 0, shape, worker))
}

pub fn in_memory<E: Engine>(bench: &mut Bench) -> Result<()> {
    let shape = Shape { keys: 10_000, value_bytes: 64 };
    let engine = bench.loaded::<E>(Mode::Memory, 1, shape)?;
    for threads in bench.threads(&[2], &[8]) {
        bench.time("memory get", threads, |worker| reader(engine, shape, worker))?;
        bench.time("memory set burst", threads, |worker| writer(engine, 0, shape, worker))?;
        bench.time("memory 50/50 burst", threads, |worker| {
            let mut client = Client::new(engine, 0, Shape { keys: 1000, ..shape }, worker);
            move || if client.dice.below(2) == 0 { client.get_any() } else { client.set_any() }
        })?;
    }
    Ok(())
}

/// Ingest, and then cold gets from the same store, reopened.
pub fn ingest<E: Engine>(bench: &mut Bench) -> Result<()> {
    let shape = bench.shape(Shape { keys: 5_000_000, value_bytes: 100 });
    let setup = bench.buffered_within(64, 1);
    let engine = E::open(&setup)?;
    let mut client = Client::new(&engine, 0, shape, 0);
    let start = Instant::now();
    (0..shape.keys).try_for_each(|id| client.set(id, id))?;
    engine.close()?;
    bench.note("ingest", shape.keys as f64 / start.elapsed().as_secs_f64());
    bench.note("peak RSS of ingest, MiB", machine::peak_rss_mib()?);

    let engine = Box::leak(Box::new(E::open(&setup)?));
    bench.time("cold get", 2, |worker| reader(engine, shape, worker))
}
