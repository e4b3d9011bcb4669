//! The space that a store takes while it is overwritten, and once most of its rows are gone.

use std::{
    fs,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, ensure};

use super::{
    bench::{Bench, Shape, open_loaded},
    client::{Client, writer},
    point::HOT,
};
use crate::{
    data::{Payload, key},
    engines::{Engine, Ours},
    machine::{self, MIB},
};

const VALUE_SIZES: [(&str, usize); 5] = [
    ("100 B", 100),
    ("1 KiB", 1 << 10),
    ("10 KiB", 10 << 10),
    ("100 KiB", 100 << 10),
    ("1 MiB", MIB),
];
/// One row in this many outlives the others.
const SURVIVOR_EVERY: u64 = 20;

/// Overwrites 256 MiB of rows at random, three times their size, and notes the peak beyond the log.
pub fn under_load(bench: &mut Bench) -> Result<()> {
    for (size, value_bytes) in VALUE_SIZES {
        let case = format!("disk under load, {size} values");
        if !bench.wants(&case) {
            continue;
        }
        let mut setup = bench.buffered_within(64, 1);
        setup.dir.push("store");
        let shape = bench.shape(Shape::filling(256 * MIB, value_bytes));
        let engine: Ours = open_loaded(&setup, shape)?;
        let peak_bytes = thread::scope(|scope| -> Result<u64> {
            let writing = scope.spawn(|| {
                let mut write = writer(&engine, 0, shape, 0);
                (0..3 * shape.keys).try_for_each(|_| write())
            });
            let mut peak_bytes = 0;
            loop {
                let finished = writing.is_finished();
                peak_bytes = peak_bytes.max(bytes_beyond_log(&engine, &setup.dir)?);
                if finished {
                    writing.join().map_err(|_| anyhow!("the writer panicked"))??;
                    return Ok(peak_bytes);
                }
                thread::sleep(Duration::from_millis(20));
            }
        })?;
        bench.note(case, peak_bytes as f64 / shape.bytes());
        engine.close()?;
        fs::remove_dir_all(&setup.dir)?;
    }
    Ok(())
}

/// The log may grow or shrink while the files are counted, so the larger of its two sizes is taken off.
pub fn bytes_beyond_log(engine: &Ours, dir: &Path) -> Result<u64> {
    let log_bytes = || engine.store.stats().map(|stats| stats.root.log_disk_bytes);
    let (before, all, after) = (log_bytes()?, machine::disk_bytes(dir), log_bytes()?);
    Ok(all.saturating_sub(before.max(after)))
}

const AT_REST: Shape = Shape { keys: 500_000, value_bytes: 1000 };

fn survives(id: u64) -> bool {
    id.is_multiple_of(SURVIVOR_EVERY)
}

pub fn after_deleting(bench: &mut Bench) -> Result<()> {
    let shape = bench.shape(AT_REST);
    let engine: Ours = open_loaded(&bench.buffered_within(128, 1), shape)?;
    let client = Client::new(&engine, 0, shape, 0);
    (0..shape.keys).filter(|&id| !survives(id)).try_for_each(|id| client.delete(id))?;
    at_rest(bench, &engine, shape, "deleting")
}

/// The rows expire together, after a checkpoint has moved them out of the log.
pub fn after_expiry(bench: &mut Bench) -> Result<()> {
    let shape = bench.shape(AT_REST);
    let engine = Ours::open(&bench.buffered_within(128, 1))?;
    let (family, mut payload) = (&engine.families[0], Payload::new(shape.value_bytes));
    let expiry = Instant::now() + Duration::from_secs_f64(bench.seconds(20.0));
    let time_left =
        || expiry.saturating_duration_since(Instant::now()).max(Duration::from_millis(1));
    for id in 0..shape.keys {
        if survives(id) {
            family.set(key(id), payload.tagged(id))?;
        } else {
            family.set_with_ttl(key(id), payload.tagged(id), time_left())?;
        }
    }
    engine.settle()?;
    if Instant::now() > expiry {
        eprintln!("rows expired before they were all stored; give a larger --seconds");
    }
    thread::sleep(time_left());
    at_rest(bench, &engine, shape, "expiry")
}

/// Makes no call for a minute, and notes the size of the whole store, with its log.
fn at_rest(bench: &mut Bench, engine: &Ours, shape: Shape, cause: &str) -> Result<()> {
    thread::sleep(Duration::from_secs_f64(bench.seconds(60.0)));
    let disk_mib = machine::disk_bytes(&bench.dir) as f64 / MIB as f64;
    let live = Shape { keys: shape.keys.div_ceil(SURVIVOR_EVERY), ..shape };
    let rows = Client::new(engine, 0, shape, 0).scan(&[], usize::MAX)?;
    ensure!(rows as u64 == live.keys, "{rows} rows are left instead of {}", live.keys);
    bench.note(format!("disk after {cause}, MiB"), disk_mib);
    bench.note(format!("disk allowed after {cause}, MiB"), 2.0 * live.bytes() / MIB as f64 + 32.0);
    Ok(())
}

pub fn level(bench: &mut Bench) -> Result<()> {
    let engine = Ours::open(&bench.buffered_within(64, 1))?;
    let mut write = writer(&engine, 0, bench.shape(HOT), 0);
    for half in ["first", "second"] {
        let mut peak_bytes = 0;
        for _ in 0..100 {
            (0..bench.scaled(50_000)).try_for_each(|_| write())?;
            peak_bytes = peak_bytes.max(machine::disk_bytes(&bench.dir));
        }
        bench.note(format!("peak disk in the {half} half, MiB"), peak_bytes as f64 / MIB as f64);
    }
    Ok(())
}
