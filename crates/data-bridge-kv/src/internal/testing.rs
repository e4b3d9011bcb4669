//! What only tests need: control over the disk, the clock and the threads, and a look inside.

use crate::base::Zeal;
#[cfg(feature = "documents")]
pub use crate::document::check;
use crate::engine::Call;
use crate::engine::env::clock::WallClock;
use crate::engine::volume::upkeep;
use crate::{Options, Store};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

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
    Store::with_settings(options.settings, None)
}

/// Decodes `bytes` as each kind of row that a base stores, and encodes again those that decode.
pub fn recode_base_rows(bytes: &[u8]) -> Vec<Vec<u8>> {
    crate::base::recode(bytes)
}

/// The engine's accounts, counted afresh.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Audit {
    /// What the dirty entries take. `None` if a shard's running totals are wrong.
    pub dirty_bytes: Option<u64>,
    /// The memory that writes have paid for since their volumes' last cuts.
    pub paid_bytes: u64,
    /// The same with the volumes' unspent credit.
    pub granted_bytes: u64,
    /// The most attempts of one write that have been missing something.
    pub most_retries: u64,
}

/// Counts what the store holds. No call or job may be running.
pub fn audit(store: &Store) -> Audit {
    let env = &store.engine.env;
    let dirty = (0..=u8::MAX).map(|shard| env.memory.shards.get(shard).read().recount());
    let dirty_bytes = dirty.sum::<Option<usize>>().map(|bytes| bytes as u64);
    let most_retries = env.most_retries.load(Ordering::Relaxed);
    let mut audit = Audit { dirty_bytes, most_retries, ..Audit::default() };
    for open in store.engine.pool.open_volumes(true) {
        let log = open.log.lock();
        audit.granted_bytes += log.granted.memory_bytes;
        audit.paid_bytes += log.granted.memory_bytes - log.credit.memory_bytes;
    }
    audit
}

/// How many deleted or expired rows the tenant's scans have had to pass.
pub fn dead_rows_passed(tenant: &crate::Tenant) -> u64 {
    tenant.state.counters.total(crate::observe::Counter::DeadRows)
}

/// How many rows the counts of the tenant's keys have had to look at.
pub fn counted_rows(tenant: &crate::Tenant) -> u64 {
    tenant.state.counted_rows.load(Ordering::Relaxed)
}

/// How many more of the tenant's calls may take a blocking thread now.
#[cfg(feature = "tokio")]
pub fn free_threads(tenant: &crate::Tenant) -> usize {
    tenant.state.threads.available_permits()
}

/// Queues the background work that is due.
pub fn tick(store: &Store) {
    store.engine.background.tick();
}

/// Copies about `bytes` more of the tenant's volume, as [`Store::compact`] does between
/// checkpoints. `true` if the volume has now switched to the copy.
pub fn compact_step(tenant: &crate::Tenant, bytes: u64) -> crate::Result<bool> {
    upkeep::compact_step(&*tenant.state.pin(Call::BLOCKING)?, bytes)
}

/// Does about `bytes` of collection in the tenant's volume, if it has any garbage. `true` if there
/// is more to do.
pub fn collect_step(tenant: &crate::Tenant, bytes: u64) -> crate::Result<bool> {
    upkeep::collect_step(&*tenant.state.pin(Call::BLOCKING)?, Zeal::Thorough, bytes)
}

/// Runs one queued job on this thread. `false` if there was none.
pub fn run_job(store: &Store) -> bool {
    store.engine.env.threads.run_one()
}

#[cfg(feature = "documents")]
pub use crate::document::rows_read_by_queries;
