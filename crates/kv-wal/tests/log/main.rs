//! The log on a real disk, and the simulated one.

mod damage;
mod failed_sync;
mod group_commit;
mod recycling;
mod simulated_disk;

use kv_wal::fs::OsFs;
use kv_wal::{Config, Log, Mode, Recovery, Result};
use std::path::Path;
use std::sync::Arc;

const MODES: [Mode; 2] = [Mode::Sync, Mode::Buffered];

fn config(mode: Mode) -> Config {
    let mut config = Config::default();
    config.mode = mode;
    config.sizing.set(64 << 10, 1 << 20);
    config
}

fn create(dir: &Path, mode: Mode) -> Log {
    Recovery::create(Arc::new(OsFs), dir, b"").unwrap().finish(config(mode), ()).unwrap()
}

fn reopen(dir: &Path, mode: Mode) -> Result<(Vec<Vec<u8>>, Log)> {
    let mut recovery = Recovery::open(Arc::new(OsFs), dir)?;
    let mut records = Vec::new();
    while let Some((_, payload)) = recovery.next_record()? {
        records.push(payload.to_vec());
    }
    Ok((records, recovery.finish(config(mode), ())?))
}
