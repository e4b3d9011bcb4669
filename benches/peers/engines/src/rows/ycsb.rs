//! YCSB's workloads A (half reads, half updates), C (reads) and E (95% scans, 5% inserts).

use anyhow::{Result, ensure};

use super::{
    bench::{Bench, Shape},
    client::Client,
};
use crate::{
    data::{key, zipfian_ids},
    engines::{Engine, Mode},
};

pub const SHAPE: Shape = Shape { keys: 200_000, value_bytes: 1000 };
pub const SMALL: Shape = Shape { keys: 1_000_000, value_bytes: 100 };

pub fn a<E: Engine>(bench: &mut Bench) -> Result<()> {
    let (engine, shape, ids) = prepare::<E>(bench, SHAPE)?;
    for threads in bench.threads(&[2], &[8]) {
        bench.time_over(20.0, "YCSB A", threads, |worker| {
            let mut client = Client::new(engine, 0, shape, worker);
            let mut next_id = cycle(&ids, worker, threads);
            move || client.get_or_set(next_id())
        })?;
    }
    Ok(())
}

pub fn c<E: Engine>(bench: &mut Bench) -> Result<()> {
    let (engine, shape, ids) = prepare::<E>(bench, SHAPE)?;
    for threads in bench.threads(&[2], &[8]) {
        bench.time("YCSB C", threads, |worker| {
            let client = Client::new(engine, 0, shape, worker);
            let mut next_id = cycle(&ids, worker, threads);
            move || {
                let id = next_id();
                client.get(id, id)
            }
        })?;
    }
    Ok(())
}

pub fn e<E: Engine>(bench: &mut Bench, name: &str, defined: Shape) -> Result<()> {
    let (engine, shape, ids) = prepare::<E>(bench, defined)?;
    // Only a scan that starts among the last 400 rows or so can run out.
    let near_the_end =
        (u128::MAX - (u128::MAX / u128::from(shape.keys)).saturating_mul(400)).to_be_bytes();
    for threads in bench.threads(&[2], &[8]) {
        bench.time(name, threads, |worker| {
            let mut client = Client::new(engine, 0, shape, worker);
            let mut next_id = cycle(&ids, worker, threads);
            let mut new_id = ((threads * 100 + worker) as u64) << 32;
            move || {
                if client.dice.below(20) == 0 {
                    new_id += 1;
                    return client.set(new_id, new_id);
                }
                let (from, limit) = (key(next_id()), 1 + client.dice.below(100) as usize);
                let rows = client.scan(&from, limit)?;
                ensure!(
                    rows == limit || (rows > 0 && from >= near_the_end),
                    "a scan gave {rows} of {limit} rows"
                );
                Ok(())
            }
        })?;
    }
    Ok(())
}

/// Goes round `ids` without end. Each of the `threads` workers starts at a place of its own.
pub fn cycle(ids: &[u32], worker: usize, threads: usize) -> impl FnMut() -> u64 {
    let mut place = ids.len() / threads * worker;
    move || {
        place = if place + 1 == ids.len() { 0 } else { place + 1 };
        u64::from(ids[place])
    }
}

fn prepare<E: Engine>(bench: &Bench, defined: Shape) -> Result<(&'static E, Shape, Vec<u32>)> {
    let shape = bench.shape(defined);
    Ok((bench.loaded(Mode::Buffered, 1, shape)?, shape, zipfian_ids(shape.keys)?))
}
