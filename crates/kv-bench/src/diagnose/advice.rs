//! What to do about each cause, and the changed workload that puts the advice to the test.

use data_bridge_kv::{Durability, Layout};

use super::contention::Usage;
use super::rules::Cause;
use crate::Workload;
use crate::text::counted;
use crate::text::units::size;

/// A trial never takes more memory than this.
const MOST_TRIAL_BUDGET: u64 = 4 << 30;

pub(super) struct Advice {
    pub text: &'static str,
    /// The setting to try, in words, and the workload with it.
    pub trial: Option<(String, Workload)>,
}

pub(super) fn advise(cause: Cause, workload: &Workload, load: &Usage) -> Advice {
    let changed = |setting: String, workload: Workload| {
        workload.check().is_ok().then_some((setting, workload))
    };
    let with_workers = |factor: f64| {
        let other = scale_workers(workload, factor)?;
        changed(counted(other.workers(), "worker"), other)
    };
    let with_budget = |bytes: u64| {
        let memory_budget =
            usize::try_from(bytes.next_power_of_two().min(MOST_TRIAL_BUDGET)).ok()?;
        let other = Workload { memory_budget, ..workload.clone() };
        changed(format!("a budget of {}", size(memory_budget as u64)), other)
            .filter(|_| memory_budget > workload.memory_budget)
    };
    let one_worker_a_core = || {
        with_workers(load.cores as f64 / load.workers as f64).filter(|_| load.workers > load.cores)
    };
    let budget = (workload.memory_budget as u64).min(MOST_TRIAL_BUDGET);
    let (text, trial) = match cause {
        Cause::HotKey => (
            "Writes to one key take turns in any layout. Split the key (a counter into several that are summed when \
             read), or combine its updates before they reach the store.",
            None,
        ),
        Cause::ShardCollision => (
            "Distinct keys share a shard by chance. Shards are chosen by a hash that is seeded anew at each opening, so \
             reopening the store parts them; so does renaming the keys.",
            None,
        ),
        Cause::LogLock if workload.layout == Layout::SingleFile && workload.tenants > 1 => (
            "All tenants append to one log. Give each its own with the file-per-tenant layout, or put several writes in a batch.",
            changed(
                "file-per-tenant".to_owned(),
                Workload { layout: Layout::FilePerTenant, ..workload.clone() },
            ),
        ),
        Cause::LogLock if load.workers > load.cores => (
            "A log takes one writer at a time. Put several writes in a batch, or use no more writing threads than cores.",
            one_worker_a_core(),
        ),
        Cause::LogLock => {
            ("A log takes one writer at a time. Put several writes in a batch.", None)
        }
        Cause::SyncBound if workload.durability == Durability::Sync => (
            "The disk's syncs set the pace. More writers or batches share each sync. Buffered durability does not wait for \
             them: it survives a crash of the process, but power loss can take the last second of writes.",
            changed(
                "buffered durability".to_owned(),
                Workload { durability: Durability::Buffered, ..workload.clone() },
            ),
        ),
        Cause::SyncBound => (
            "Writes arrive faster than the disk takes the log. Write fewer or smaller values, or use a faster disk.",
            None,
        ),
        Cause::CheckpointStall => (
            "Writes arrive faster than checkpoints store them. A larger memory budget absorbs bursts and makes checkpoints \
             more efficient; a load that never lets up is limited by the disk.",
            with_budget((4 * budget).max(256 << 20)),
        ),
        Cause::CacheMiss => (
            "The keys that are read are not in memory. Raise the memory budget until they fit.",
            with_budget(
                (2 * budget).max(load.loaded_bytes.saturating_mul(3)).min(MOST_TRIAL_BUDGET),
            ),
        ),
        Cause::TenantChurn => (
            "More tenants are in use than the pool keeps open. Raise max_open_tenants, or use the single-file layout, which has no pool.",
            changed(
                format!("a pool of {}", workload.tenants),
                Workload { max_open_tenants: workload.tenants, ..workload.clone() },
            )
            .filter(|_| workload.tenants > workload.max_open_tenants),
        ),
        Cause::CpuBound => (
            "The cores are the limit, not the store. Workers beyond one a core add latency; only more cores add much throughput.",
            one_worker_a_core(),
        ),
        Cause::ClientBound => (
            "The store is waiting for its clients. Use more workers, or do less between requests.",
            with_workers(4.0),
        ),
    };
    Advice { text, trial }
}

/// The workload with each tenant's workers multiplied by `factor`, keeping at least one. `None` if that changes nothing.
pub(super) fn scale_workers(workload: &Workload, factor: f64) -> Option<Workload> {
    let workers_per_tenant = fixed_workers(workload)
        .iter()
        .map(|&workers| ((workers as f64 * factor).round() as usize).max(1))
        .collect();
    let scaled = Workload { workers_per_tenant, ..workload.clone() };
    (scaled.workers() != workload.workers() && scaled.check().is_ok()).then_some(scaled)
}

/// The workers of each tenant, also where a trace's clients decide their number.
fn fixed_workers(workload: &Workload) -> Vec<usize> {
    match workload.requests {
        crate::workload::Requests::Trace(_) => vec![workload.workers().div_ceil(workload.tenants)],
        crate::workload::Requests::Generated(_) => workload.workers_per_tenant.clone(),
    }
}
