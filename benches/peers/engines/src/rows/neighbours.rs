//! A quiet tenant's latency beside a loop that only burns a core, and beside a tenant that writes flat out.

use std::{
    hint::black_box,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};

use super::{
    bench::{Bench, Shape, open_loaded},
    client::Client,
};
use crate::{
    data::{Dice, Payload, key},
    engines::{Engine, Mode, Ours, Setup},
    latency::Latencies,
};

const QUIET_TENANT: usize = 0;
const BUSY_TENANT: usize = 1;
const QUIET: Shape = Shape { keys: 100, value_bytes: 100 };
const BUSY: Shape = Shape { keys: 500_000, value_bytes: 1000 };
/// The store syncs every write, so single sets would leave the busy tenant mostly waiting.
const BATCH_ROWS: usize = 256;

pub fn run(bench: &mut Bench) -> Result<()> {
    let setup = Setup { mode: Mode::Sync, ..bench.buffered_within(128, 2) };
    let engine: Ours = open_loaded(&setup, QUIET)?;
    let busy = bench.shape(BUSY);
    let (mut dice, mut payload) = (Dice::new(0), Payload::new(busy.value_bytes));
    let mut batch = || -> Vec<_> {
        let ids = (0..BATCH_ROWS).map(|_| QUIET.keys + dice.below(busy.keys));
        ids.map(|id| (key(id), payload.tagged(id).to_vec())).collect()
    };
    beside(bench, &engine, "a busy loop", || {
        black_box(batch());
        Ok(())
    })?;
    beside(bench, &engine, "a writer", || engine.load(BUSY_TENANT, &batch()))
}

/// Repeats `work` on another thread while the quiet tenant gets and sets, with a millisecond's pause between turns.
fn beside(
    bench: &mut Bench,
    engine: &Ours,
    neighbour: &str,
    mut work: impl FnMut() -> Result<()> + Send,
) -> Result<()> {
    let mut client = Client::new(engine, QUIET_TENANT, QUIET, 0);
    (0..QUIET.keys).try_for_each(|id| client.get(id, id))?;
    let (mut gets, mut sets) = (Latencies::default(), Latencies::default());
    let end = Instant::now() + Duration::from_secs_f64(bench.seconds(20.0));
    let mut quiet = || -> Result<()> {
        loop {
            thread::sleep(Duration::from_millis(1));
            gets.time(|| client.get_any())?;
            sets.time(|| client.set_any())?;
            if Instant::now() > end {
                return Ok(());
            }
        }
    };
    let stop = AtomicBool::new(false);
    thread::scope(|scope| {
        let busy = scope.spawn(|| -> Result<()> {
            while !stop.load(Relaxed) {
                work()?;
            }
            Ok(())
        });
        let outcome = quiet();
        stop.store(true, Relaxed);
        outcome.and(busy.join().map_err(|_| anyhow!("the neighbour panicked"))?)
    })?;
    bench.note(format!("p99 of a get beside {neighbour}, µs"), gets.quantile_us(0.99));
    bench.note(format!("p99 of a set beside {neighbour}, µs"), sets.quantile_us(0.99));
    Ok(())
}
