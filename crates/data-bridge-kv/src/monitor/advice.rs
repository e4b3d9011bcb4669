//! What to do about each cause. The part that is a setting stands apart, so that `kv-bench` can try
//! it, and leave it out if it does not help.

use super::evidence::Evidence;
use super::rules::Cause;
use super::text::{counted, percent, size};
use std::fmt;

/// A larger budget is worth advising if it takes away this share of the misses that any would.
const ENOUGH_OF_THE_GAIN: f64 = 0.95;

/// Internal: a change of setting. It displays as a sentence.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "each is explained by its sentence")]
pub enum Remedy {
    FilePerTenant,
    Buffered,
    /// The hit rates are the present one and the one expected, where the curve tells.
    Budget {
        bytes: u64,
        hit_rates: Option<(f64, f64)>,
    },
    Pool {
        tenants: usize,
    },
    FewerThreads {
        cores: usize,
    },
    MoreWorkers,
}

impl fmt::Display for Remedy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Remedy::FilePerTenant => out.write_str("Give each tenant its own log, with the file-per-tenant layout."),
            Remedy::Buffered => out.write_str(
                "Buffered durability does not wait for syncs. It survives a crash of the process, but \
                 power loss can take the last second of writes.",
            ),
            Remedy::Budget { bytes, hit_rates } => {
                write!(out, "Raise the memory budget to {}", size(bytes))?;
                if let Some((now, then)) = hit_rates {
                    write!(out, ", which should take the hit rate from {} to {}", percent(now), percent(then))?;
                }
                out.write_str(".")
            }
            Remedy::Pool { tenants } => write!(out, "Raise max_open_tenants to {tenants}."),
            Remedy::FewerThreads { cores } => write!(out, "Use fewer threads: there are only {}.", counted(cores, "core")),
            Remedy::MoreWorkers => out.write_str("Use more workers."),
        }
    }
}

/// Internal: what holds whatever the settings, and the setting that may help.
pub fn advise(cause: Cause, seen: &Evidence) -> (&'static str, Option<Remedy>) {
    let (load, budget_bytes) = (&seen.contention.load, seen.vitals.budget_bytes);
    let fewer_threads = Remedy::FewerThreads { cores: load.cores };
    let budget = |bytes: u64| Some(Remedy::Budget { bytes, hit_rates: None });
    let larger_budget = budget(budget_bytes.saturating_mul(4).max(256 << 20));
    match cause {
        Cause::HotKey => (
            "Writes to one key take turns in any layout. Split the key (a counter into several that \
             are summed when read), or combine its updates before they reach the store.",
            None,
        ),
        Cause::ShardCollision => (
            "Distinct keys share a shard by chance. Shards are chosen by a hash that is seeded anew at \
             each opening, so reopening the store parts them; so does renaming the keys.",
            None,
        ),
        Cause::LogLock => (
            "A log takes one writer at a time. Put several writes in a batch.",
            match !seen.has_file_per_tenant && seen.active_tenants > 1 {
                true => Some(Remedy::FilePerTenant),
                false => (load.workers > load.cores).then_some(fewer_threads),
            },
        ),
        Cause::SyncBound if seen.is_buffered => (
            "Only some calls wait for a sync in this store, such as those on leases. Make fewer of them.",
            None,
        ),
        Cause::SyncBound => (
            "The disk's syncs set the pace. More writers or batches share each sync.",
            Some(Remedy::Buffered),
        ),
        Cause::CheckpointStall => (
            "Writes arrive faster than checkpoints store them. A load that never lets up is limited by \
             the disk and the cores, so write fewer or smaller values.",
            larger_budget,
        ),
        Cause::LogSegment => (
            "Writes fill the log faster than the disk makes its segments. Write fewer or smaller values, \
             or use a faster disk.",
            // Segments grow with the budget, up to this one.
            larger_budget.filter(|_| budget_bytes < 512 << 20),
        ),
        Cause::CacheMiss => (
            "The keys that are read are not in memory.",
            // The curve covers reads of single keys, and knows nothing of scans.
            budget_by_curve(seen).or_else(|| {
                let bytes =
                    seen.vitals.stored_bytes.saturating_mul(2).checked_next_power_of_two()?;
                budget(bytes).filter(|_| bytes > budget_bytes)
            }),
        ),
        Cause::TenantChurn => (
            "Tenants are opened as they are used. The single-file layout has no pool, and opens none.",
            (seen.active_tenants > seen.max_open_tenants)
                .then_some(Remedy::Pool { tenants: seen.active_tenants }),
        ),
        Cause::CpuBound => (
            "The cores are the limit, not the store. Threads beyond one a core add latency, and only more \
             cores add much throughput.",
            Some(fewer_threads),
        ),
        Cause::ClientBound => (
            "The store is waiting for its clients. Do less between requests.",
            Some(Remedy::MoreWorkers),
        ),
    }
}

/// The least doubling of the budget that gains nearly all that the largest would.
fn budget_by_curve(seen: &Evidence) -> Option<Remedy> {
    let mut points =
        seen.budget_curve.iter().skip_while(|it| it.budget_bytes < seen.vitals.budget_bytes);
    let (now, best) = (points.next()?.hit_rate, seen.budget_curve.last()?.hit_rate);
    let is_worth_it = 1.0 - best < 0.8 * (1.0 - now);
    let enough = points
        .skip(1)
        .step_by(2)
        .find(|it| it.hit_rate - now >= ENOUGH_OF_THE_GAIN * (best - now))?;
    is_worth_it.then_some(Remedy::Budget {
        bytes: enough.budget_bytes,
        hit_rates: Some((now, enough.hit_rate)),
    })
}
