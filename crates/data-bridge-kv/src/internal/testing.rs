//! Internal: for this project's own tests and crates. Any of it may change in any release.

pub use crate::engine::Audit;
use crate::engine::WallClock;
use crate::{Options, Store};
use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "tokio")]
pub use super::task::Pipeline;
#[cfg(feature = "documents")]
pub use crate::document::{check, ids::ids_from, import};

/// Puts another file system under the store.
pub fn with_fs(mut options: Options, fs: Arc<dyn kv_wal::fs::Fs>) -> Options {
    options.settings.fs = fs;
    options
}

/// Takes the time since 1970 from `clock`.
pub fn with_clock(
    mut options: Options,
    clock: impl Fn() -> Duration + Send + Sync + 'static,
) -> Options {
    options.settings.clock = Some(WallClock(Arc::new(clock)));
    options
}

/// Starts no thread: the caller drives the store with [`tick`] and [`run_job`], and the same calls
/// then do the same I/O.
pub fn simulated(mut options: Options, seed: u64) -> Options {
    options.settings.simulation_seed = Some(seed);
    options
}

/// [`Store::in_memory`], with these options.
pub fn in_memory(options: Options) -> crate::Result<Store> {
    crate::engine::Engine::open(options.settings, None).map(Store::new)
}

/// Decodes `bytes` as each kind of row that a base stores, and encodes again those that decode.
pub fn recode_base_rows(bytes: &[u8]) -> Vec<Vec<u8>> {
    crate::base::recode(bytes)
}

/// Counts what the store holds. No call or job may be running.
pub fn audit(store: &Store) -> Audit {
    store.engine().audit()
}

/// How many deleted or expired rows the tenant's scans have had to pass.
pub fn dead_rows_passed(tenant: &crate::Tenant) -> u64 {
    tenant.state.counters.total(crate::observe::Counter::DeadRows)
}

/// How many more of the tenant's calls may take a blocking thread now.
#[cfg(feature = "tokio")]
pub fn free_threads(tenant: &crate::Tenant) -> usize {
    tenant.state.threads.available_permits()
}

/// Queues the background work that is due.
pub fn tick(store: &Store) {
    store.engine().tick();
}

/// Copies about `bytes` more of the tenant's volume, as [`Store::compact`] does between
/// checkpoints. `true` if the volume has now switched to the copy.
pub fn compact_step(tenant: &crate::Tenant, bytes: u64) -> crate::Result<bool> {
    tenant.engine().compact_step(&tenant.state, bytes)
}

/// Runs one queued job on this thread. `false` if there was none.
pub fn run_job(store: &Store) -> bool {
    store.engine().run_job()
}

/// The shard that holds `key`, until the family is cleared or the store is closed.
pub fn shard_of(family: &crate::Family, key: &[u8]) -> u8 {
    family.engine().shards.address(family.state.cache_id(), key).shard()
}
