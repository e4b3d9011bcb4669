//! YCSB's workloads C (reads), E (95% scans, 5% inserts) and A (half reads, half updates), in that order on one store.

use anyhow::{Result, ensure};

use super::{
    bench::{Bench, Shape},
    client::Client,
};
use crate::{
    data::{key, zipfian_ids},
    engines::{Engine, Mode},
};

const SHAPE: Shape = Shape { keys: 200_000, value_bytes: 1000 };

pub fn run<E: Engine>(bench: &mut Bench) -> Result<()> {
    let engine = bench.loaded::<E>(Mode::Buffered, 1, SHAPE)?;
    let ids = zipfian_ids(SHAPE.keys)?;
    let ids = &ids[..];
    let start = |worker: usize, threads: usize| {
        let mut place = ids.len() / threads * worker;
        let next_id = move || {
            place = if place + 1 == ids.len() { 0 } else { place + 1 };
            u64::from(ids[place])
        };
        (Client::new(engine, 0, SHAPE, worker), next_id)
    };
    for threads in bench.threads(&[2], &[8]) {
        bench.time("YCSB C", threads, |worker| {
            let (client, mut next_id) = start(worker, threads);
            move || {
                let id = next_id();
                client.get(id, id)
            }
        })?;
    }
    for threads in bench.threads(&[2], &[8]) {
        bench.time("YCSB E", threads, |worker| {
            let (mut client, mut next_id) = start(worker, threads);
            let mut new_id = ((threads * 100 + worker) as u64) << 32;
            move || {
                if client.dice.below(20) == 0 {
                    new_id += 1;
                    return client.set(new_id, new_id);
                }
                let (from, limit) = (key(next_id()), 1 + client.dice.below(100) as usize);
                let rows = client.scan(&from, limit)?;
                // Only the last 256th of the key space, some 780 rows, can run out.
                ensure!(
                    rows == limit || (rows > 0 && from[0] == 0xFF),
                    "a scan gave {rows} of {limit} rows"
                );
                Ok(())
            }
        })?;
    }
    for threads in bench.threads(&[2], &[8]) {
        bench.time("YCSB A", threads, |worker| {
            let (mut client, mut next_id) = start(worker, threads);
            move || {
                let id = next_id();
                if client.dice.below(2) == 0 { client.get(id, id) } else { client.set(id, id) }
            }
        })?;
    }
    Ok(())
}
