//! What [`Options`](crate::Options) holds.

use super::clock::WallClock;
use crate::engine::disk::claim::OpenMode;
use crate::engine::memory::shares::MIN_BUDGET_BYTES;
use crate::model::{Compression, Durability, Error, Result};
use kv_wal::fs::{Fs, OsFs};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct Settings {
    pub mode: OpenMode,
    pub durability: Durability,
    pub compression: Compression,
    pub budget_bytes: usize,
    pub max_open_tenants: usize,
    pub fs: Arc<dyn Fs>,
    pub clock: Option<WallClock>,
    /// Set for a simulation, which has no threads and no pacing, and places keys by this seed.
    pub simulation_seed: Option<u64>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            mode: OpenMode { layout: None, create: true, read_only: false },
            durability: Durability::Sync,
            compression: Compression::Lz4,
            budget_bytes: 256 << 20,
            max_open_tenants: 64,
            fs: Arc::new(OsFs),
            clock: None,
            simulation_seed: None,
        }
    }
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        if self.budget_bytes < MIN_BUDGET_BYTES {
            let bytes = self.budget_bytes;
            return Err(Error::invalid(format!(
                "a memory budget of {bytes} bytes is under the least, 1 MiB"
            )));
        }
        if self.max_open_tenants == 0 {
            return Err(Error::invalid("max_open_tenants must be at least 1"));
        }
        Ok(())
    }

    pub fn is_simulated(&self) -> bool {
        self.simulation_seed.is_some()
    }
}
