//! The real engine on a simulated disk: crashes, failing calls and damage.
#![cfg(feature = "documents")]

#[path = "../operations/archive.rs"]
mod archive;
mod crashes;
mod damage;
mod decoders;
mod faults;
mod follower;
mod full_disk;
mod heritage;
mod history;
mod model;
mod perform;
mod quota;
mod repairs;
mod resuming;
mod step;
mod support;
mod tally;
mod watcher;
mod world;

use data_bridge_kv::{Durability, Layout, Options, internal};
use kv_wal::sim::SimDisk;
use std::sync::Arc;

const DIR: &str = "/data/store";
const LAYOUTS: [Layout; 2] = [Layout::SingleFile, Layout::FilePerTenant];
const DURABILITIES: [Durability; 2] = [Durability::Sync, Durability::Buffered];

/// The least budget, so that checkpoints come often.
fn options(disk: &SimDisk) -> Options {
    internal::with_fs(Options::new().memory_budget(1 << 20), Arc::new(disk.clone()))
}

fn pick<T: Copy>(rng: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
