//! What [`Options`](crate::Options) holds.

use super::clock::WallClock;
use crate::engine::disk::claim::OpenMode;
use crate::engine::memory::shares::MIN_BUDGET_BYTES;
use crate::model::{Compression, Durability, Error, Result};
use kv_wal::fs::{Fs, OsFs};
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Settings {
    pub mode: OpenMode,
    pub durability: Durability,
    pub compression: Compression,
    pub budget_bytes: usize,
    pub max_open_tenants: usize,
    /// How much of the tenants' changes is kept for watchers, and for how long.
    pub kept_bytes: u64,
    pub kept_age: Duration,
    /// A repair must be able to rebuild the indexes of any tenant.
    pub enforces_quotas: bool,
    pub fs: Arc<dyn Fs>,
    pub clock: Option<WallClock>,
    /// Set for a simulation, which has no threads and no pacing, and places keys by this seed.
    pub simulation_seed: Option<u64>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            mode: OpenMode { create: true, ..OpenMode::default() },
            durability: Durability::Sync,
            compression: Compression::Lz4,
            budget_bytes: 256 << 20,
            max_open_tenants: 64,
            kept_bytes: 16 << 20,
            kept_age: Duration::from_secs(24 * 3600),
            enforces_quotas: true,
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
        if self.kept_age < Duration::from_secs(1) {
            return Err(Error::invalid("changes must be kept for at least a second"));
        }
        Ok(())
    }

    pub fn is_simulated(&self) -> bool {
        self.simulation_seed.is_some()
    }
}
