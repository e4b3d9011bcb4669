//! 1 to 8 writers, each committing durable batches of 1,000 × 1 KiB: plain redb with one file and with a file each,
//! and this store in both layouts.
//!
//! ```sh
//! cargo run --release --example redb_parallel_files
//! ```

mod common;

use std::time::{Duration, Instant};

use anyhow::Result;
use data_bridge_kv::{Layout, Options};
use redb::{Database, TableDefinition};

const WRITERS: [usize; 4] = [1, 2, 4, 8];
const RUN: Duration = Duration::from_millis(700);
const BATCH_ROWS: u64 = 1000;
static VALUE: [u8; 1024] = [b'v'; 1024];

fn keys(batch: u64) -> impl Iterator<Item = [u8; 8]> {
    (batch * BATCH_ROWS..(batch + 1) * BATCH_ROWS).map(u64::to_be_bytes)
}

/// Rows a second. Each writer has a table of its own.
fn plain_redb(writers: usize, files: usize) -> Result<f64> {
    let dir = common::scratch()?;
    let files = (0..files)
        .map(|n| Database::create(dir.path().join(format!("{n}.redb"))))
        .collect::<Result<Vec<_>, _>>()?;
    let batches = common::per_second(writers, RUN, |writer, batch| {
        let transaction = files[writer % files.len()].begin_write()?;
        let mut table = transaction
            .open_table(TableDefinition::<&[u8], &[u8]>::new(&format!("writer-{writer}")))?;
        keys(batch).try_for_each(|key| table.insert(&key[..], &VALUE[..]).map(drop))?;
        drop(table);
        Ok(transaction.commit()?)
    })?;
    Ok(batches * BATCH_ROWS as f64)
}

/// Rows a second as they are acknowledged, and counting the time to move the rest of the log into the base too. Each
/// writer has a tenant of its own.
fn this_store(writers: usize, layout: Layout) -> Result<(f64, f64)> {
    let dir = common::scratch()?;
    let store = Options::new().layout(layout).open(dir.path())?;
    let families = (0..writers)
        .map(|n| store.tenant(&format!("writer-{n}"))?.family("rows"))
        .collect::<Result<Vec<_>, _>>()?;
    let began = Instant::now();
    let batches = common::per_second(writers, RUN, |writer, batch| {
        Ok(families[writer].set_many(keys(batch).map(|key| (key, &VALUE)))?)
    })?;
    let (rows, writing) = (batches * BATCH_ROWS as f64, began.elapsed());
    store.checkpoint()?;
    Ok((rows, rows * writing.div_duration_f64(began.elapsed())))
}

fn main() -> Result<()> {
    println!(
        "Durable rows a second, and the speed-up over one writer\n\n{}",
        common::header("", "writer", &WRITERS)
    );
    for (name, most_files) in [("redb, one file", 1), ("redb, a file each", usize::MAX)] {
        let rates = WRITERS
            .iter()
            .map(|&writers| plain_redb(writers, writers.min(most_files)))
            .collect::<Result<Vec<_>>>()?;
        println!("{}", common::row(name, &rates));
    }
    for (name, layout) in
        [("single-file", Layout::SingleFile), ("file-per-tenant", Layout::FilePerTenant)]
    {
        let (logged, checkpointed): (Vec<_>, Vec<_>) =
            WRITERS.iter().map(|&writers| this_store(writers, layout)).collect::<Result<_>>()?;
        println!(
            "{}\n{}",
            common::row(name, &logged),
            common::row("  with checkpoint", &checkpointed)
        );
    }
    Ok(())
}
