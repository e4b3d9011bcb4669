//! Peak memory with data ten times the budget.

use std::thread;

use anyhow::{Result, anyhow, ensure};

use super::{
    bench::{Bench, Shape},
    client::{Client, reader, writer},
};
use crate::{
    engines::{Engine, Ours},
    machine, timed,
};

/// Writes ten times the budget, reads, scans it all while another thread overwrites, makes as much garbage
/// as there is data, takes a backup, and compacts.
pub fn peak_rss(bench: &mut Bench, value_bytes: usize) -> Result<()> {
    let mut setup = bench.buffered_within(32, 1);
    setup.dir.push("store");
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
    (0..shape.keys).try_for_each(|_| client.set_any())?;
    engine.store.backup(bench.dir.join("backup"))?;
    bench.note(format!("peak RSS with {value_bytes} B values, MiB"), machine::peak_rss_mib()?);
    engine.store.compact()?;
    engine.close()?;
    let disk_bytes = machine::disk_bytes(&setup.dir) as f64;
    bench.note(format!("compacted size with {value_bytes} B values"), disk_bytes / shape.bytes());
    let case = format!("peak RSS after compacting {value_bytes} B values, MiB");
    bench.note(case, machine::peak_rss_mib()?);
    Ok(())
}
