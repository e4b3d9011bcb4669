//! Rows about what the store uses and how it recovers: memory, disk, stalls and reopening.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};

use super::{
    bench::{Bench, Shape, open_loaded},
    client::{Client, reader, writer},
    point::HOT,
};
use crate::{
    engines::{Engine, EngineName, Mode, Ours},
    machine::{self, MIB},
    settings::Settings,
    timed,
};

/// Writes left in the log of a killed store, whatever its size.
const LOGGED_WRITES: u64 = 50_000;

/// Writes ten times the budget, reads, scans it all while another thread overwrites, and compacts.
pub fn peak_rss(bench: &mut Bench, value_bytes: usize) -> Result<()> {
    let setup = bench.buffered_within(32, 1);
    let shape = Shape::filling(10 * setup.budget_bytes, value_bytes);
    let engine = Ours::open(&setup)?;
    let mut client = Client::new(&engine, 0, shape, 0);
    (0..shape.keys).try_for_each(|id| client.set(id, id))?;
    timed::run(2, bench.seconds(1.0), |worker| reader(&engine, shape, worker))?;
    thread::scope(|scope| {
        let scan = scope.spawn(|| client.scan(&[], usize::MAX));
        let mut write = writer(&engine, 0, shape, 1);
        while !scan.is_finished() {
            write()?;
        }
        let rows = scan.join().map_err(|_| anyhow!("the scan panicked"))??;
        ensure!(rows as u64 == shape.keys, "the scan gave {rows} of {} rows", shape.keys);
        Ok(())
    })?;
    bench.note(format!("peak RSS with {value_bytes} B values, MiB"), machine::peak_rss_mib()?);
    engine.store.compact()?;
    engine.close()?;
    let disk_bytes = machine::disk_bytes(&bench.dir) as f64;
    bench.note(format!("compacted size with {value_bytes} B values"), disk_bytes / shape.bytes());
    let case = format!("peak RSS after compacting {value_bytes} B values, MiB");
    bench.note(case, machine::peak_rss_mib()?);
    Ok(())
}

pub fn disk_level(bench: &mut Bench) -> Result<()> {
    let engine = Ours::open(&bench.buffered_within(64, 1))?;
    let mut write = writer(&engine, 0, HOT, 0);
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

/// One tenant writes new keys faster than checkpoints can take them, and another writes once a millisecond.
pub fn quiet_tenant(bench: &mut Bench) -> Result<()> {
    let engine = Ours::open(&bench.buffered_within(32, 2))?;
    let waits_ms = Mutex::new(Vec::new());
    timed::run(2, bench.seconds(5.0), |tenant| {
        let (mut client, waits_ms) = (Client::new(&engine, tenant, HOT, tenant), &waits_ms);
        let mut id = 0;
        move || {
            id += 1;
            if tenant == 0 {
                return client.set(id, id);
            }
            thread::sleep(Duration::from_millis(1));
            let start = Instant::now();
            client.set(id, id)?;
            waits_ms
                .lock()
                .map_err(|_| anyhow!("a worker panicked"))?
                .push(start.elapsed().as_secs_f64() * 1e3);
            Ok(())
        }
    })?;
    let mut waits_ms = waits_ms.into_inner()?;
    waits_ms.sort_by(f64::total_cmp);
    bench.note(
        "quiet tenant's longest write, ms",
        *waits_ms.last().context("the quiet tenant wrote nothing")?,
    );
    bench.note("quiet tenant's p99, ms", waits_ms[waits_ms.len() * 99 / 100]);
    Ok(())
}

pub fn reopen(bench: &mut Bench) -> Result<()> {
    for keys in [HOT.keys, HOT.keys * 10] {
        let mut setup = bench.setup(Mode::Buffered, 1);
        setup.dir.push(keys.to_string());
        let mut child = Command::new(std::env::current_exe()?)
            .args(["--await-kill", &keys.to_string(), "--dir"])
            .arg(&setup.dir)
            .args(bench.settings.flags())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let ready = BufReader::new(child.stdout.take().context("no pipe")?).lines().next();
        child.kill()?;
        child.wait()?;
        ready.context("the writer ended before it was killed")??;

        let start = Instant::now();
        let engine = Ours::open(&setup)?;
        let client = Client::new(&engine, 0, HOT, 0);
        client.get(keys, keys)?;
        bench.note(format!("reopening {keys} keys, ms"), start.elapsed().as_secs_f64() * 1e3);
        (keys..keys + LOGGED_WRITES).try_for_each(|id| client.get(id, id))?;
    }
    Ok(())
}

/// The process that `reopen` kills.
pub fn await_kill(dir: &Path, settings: &Settings, keys: u64) -> Result<()> {
    let setup = Bench::new(EngineName::Ours, dir, settings).setup(Mode::Buffered, 1);
    let engine: Ours = open_loaded(&setup, Shape { keys, ..HOT })?;
    let mut client = Client::new(&engine, 0, HOT, 0);
    (keys..keys + LOGGED_WRITES).try_for_each(|id| client.set(id, id))?;
    println!("ready");
    std::io::stdin().read_line(&mut String::new())?;
    Ok(())
}
