//! Where one run's time went: the engine's profile and the workers' own clocks, as shares.

use serde::{Deserialize, Serialize};

use crate::Workload;
use crate::run::Measured;
use crate::system::machine;
use crate::target::describe_row;
use crate::text::printable;
use crate::text::units::ratio;

const HOT_KEYS: usize = 16;

/// Shares of worker time. They do not overlap; the rest is work, or waiting for a core.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Waits {
    pub shard_lock: f64,
    pub log_lock: f64,
    pub sync: f64,
    pub back_pressure: f64,
    pub base_read: f64,
    pub tenant_open: f64,
    /// Time spent preparing requests and thinking between them.
    pub client: f64,
}

impl Waits {
    pub(crate) const STAGES: [&str; 7] =
        ["shard lock", "log lock", "sync", "back-pressure", "base read", "tenant open", "client"];

    pub(crate) fn shares(&self) -> [f64; 7] {
        [
            self.shard_lock,
            self.log_lock,
            self.sync,
            self.back_pressure,
            self.base_read,
            self.tenant_open,
            self.client,
        ]
    }

    pub(crate) fn rest(&self) -> f64 {
        (1.0 - self.shares().iter().sum::<f64>()).max(0.0)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SampledKey {
    pub tenant: String,
    pub family: String,
    pub key: String,
    pub shard: usize,
    /// The key's share of all key uses.
    pub share: f64,
}

/// Everything that the rules judge a run by. It can be saved, so they are tested on recorded runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Contention {
    pub waits: Waits,
    pub load: Usage,
    /// For each shard, its share of the key uses.
    pub shard_uses: Vec<f64>,
    /// For each shard, the share of worker time spent waiting for its lock.
    pub shard_waits: Vec<f64>,
    pub hot_keys: Vec<SampledKey>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub workers: usize,
    pub cores: usize,
    /// The process's CPU time, as a share of what the cores could give.
    pub cpu_use: Option<f64>,
    /// The share of worker time spent ready to run with no core free. It overlaps the waits.
    pub core_queue: Option<f64>,
    pub sampled_uses: u64,
    pub mean_sync_wait_us: f64,
    /// The syncs of all the logs together.
    pub syncs_per_s: f64,
    pub records_per_sync: f64,
    pub base_reads_per_op: f64,
    pub tenant_waits_per_s: f64,
    pub loaded_bytes: u64,
    pub think_time_us: f64,
}

impl Contention {
    pub(crate) fn new(workload: &Workload, measured: &Measured) -> Contention {
        let Measured { run, timed, loaded_bytes, syncs } = measured;
        let Some(profile) = &timed.profile else { return Contention::default() };
        let tallies = || timed.tallies.iter();
        let worker_ns: u64 =
            tallies().map(|tally| tally.end_ns.saturating_sub(tally.held_ns)).sum();
        let share = |nanos: u64| rounded(ratio(nanos as f64, worker_ns as f64).min(1.0));
        let of_uses = |uses: u64| rounded(ratio(uses as f64, profile.operations as f64).min(1.0));
        let waits = &profile.waits;
        let cores = machine::cores();
        // A worker that sleeps for the rest of a replay to catch up waits for a core each time it wakes. The
        // store does not cause that wait, so it is left out.
        let queued = tallies().map(|tally| {
            let active = 1.0 - ratio(tally.held_ns as f64, tally.end_ns as f64);
            tally.queued.map(|queued| (queued.as_nanos() as f64 * active) as u64)
        });
        Contention {
            waits: Waits {
                shard_lock: share(waits.shard_lock.total_ns),
                log_lock: share(waits.log_lock.total_ns),
                sync: share(waits.sync.total_ns),
                back_pressure: share(waits.back_pressure.total_ns),
                base_read: share(waits.base_read.total_ns),
                tenant_open: share(waits.tenant_open.total_ns),
                client: share(tallies().map(|tally| tally.client_ns).sum()),
            },
            load: Usage {
                workers: run.workers,
                cores,
                cpu_use: timed.cpu_time.map(|cpu| {
                    rounded(ratio(cpu.as_secs_f64(), run.duration_s * cores as f64).min(1.0))
                }),
                core_queue: queued.sum::<Option<u64>>().map(share),
                sampled_uses: profile.samples,
                mean_sync_wait_us: rounded(ratio(
                    waits.sync.total_ns as f64 / 1e3,
                    waits.sync.count as f64,
                )),
                syncs_per_s: ratio(syncs.count as f64, run.duration_s).round(),
                records_per_sync: rounded(ratio(syncs.records as f64, syncs.count as f64)),
                base_reads_per_op: rounded(ratio(waits.base_read.count as f64, run.all.ops as f64)),
                tenant_waits_per_s: ratio(waits.tenant_open.count as f64, run.duration_s).round(),
                loaded_bytes: *loaded_bytes,
                think_time_us: workload.think_time.as_secs_f64() * 1e6,
            },
            shard_uses: profile.shards.iter().map(|shard| of_uses(shard.operations)).collect(),
            shard_waits: profile
                .shards
                .iter()
                .map(|shard| share(shard.shard_lock.total_ns))
                .collect(),
            hot_keys: (profile.hot_keys.iter().take(HOT_KEYS))
                .map(|hot| SampledKey {
                    tenant: printable(hot.tenant.as_bytes()),
                    family: printable(hot.family.as_bytes()),
                    key: printable(if workload.documents {
                        describe_row(&hot.key)
                    } else {
                        &hot.key
                    }),
                    shard: hot.shard,
                    share: of_uses(hot.operations),
                })
                .collect(),
        }
    }

    /// The shard with the most key uses, and its share of them.
    pub(crate) fn busiest_shard(&self) -> (usize, f64) {
        self.shard_uses
            .iter()
            .copied()
            .enumerate()
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .unwrap_or_default()
    }
}

fn rounded(share: f64) -> f64 {
    (share * 1e5).round() / 1e5
}
