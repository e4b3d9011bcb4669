//! Where the time of one window went, as shares. It can be saved, so the rules are tested on
//! recorded runs, and it can be sent to another process.

#![expect(missing_docs, reason = "the internal types' fields are named for what they hold")]

use super::census::Vitals;
use super::curve::BudgetPoint;
use serde::{Deserialize, Serialize};

/// Shares of the time that calls spent in the store. They do not overlap, and the rest is work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct WaitShares {
    /// For a shard's lock.
    pub shard_lock: f64,
    /// For the log's mutex.
    pub log_lock: f64,
    /// For the disk to make the log durable.
    pub sync: f64,
    /// For a checkpoint to free memory or log.
    pub back_pressure: f64,
    /// For keys that were not in memory.
    pub base_read: f64,
    /// For a tenant's files to open.
    pub tenant_open: f64,
    /// For the log's next segment to be made.
    pub log_segment: f64,
    /// For a transaction that has kept conflicting.
    pub conflict: f64,
    /// Ready to work, with no core free. It is an estimate.
    pub core: f64,
    /// Outside the store. Only `kv-bench` can know that, of its own workers.
    pub client: f64,
}

/// Internal: each wait's name and share.
pub fn stages(waits: &WaitShares) -> [(&'static str, f64); 10] {
    [
        ("shard lock", waits.shard_lock),
        ("log lock", waits.log_lock),
        ("sync", waits.sync),
        ("back-pressure", waits.back_pressure),
        ("base read", waits.base_read),
        ("tenant open", waits.tenant_open),
        ("log segment", waits.log_segment),
        ("conflict", waits.conflict),
        ("waiting for a core", waits.core),
        ("client", waits.client),
    ]
}

/// Internal: the share that no wait takes.
pub fn work(waits: &WaitShares) -> f64 {
    (1.0 - stages(waits).iter().map(|(_, share)| share).sum::<f64>()).max(0.0)
}

/// Internal: all that the rules judge a window by.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    pub contention: Contention,
    pub budget_curve: Vec<BudgetPoint>,
    /// The reads that the curve is of.
    pub key_reads: u64,
    /// At the end of the window.
    pub vitals: Vitals,
    pub has_file_per_tenant: bool,
    pub is_buffered: bool,
    pub max_open_tenants: usize,
    /// Whether the shares are of the time in calls, and not of the time of `kv-bench`'s workers.
    pub is_live: bool,
    pub elapsed_s: f64,
    /// The time that the shares are of, over the length of the window.
    pub callers: f64,
    /// The mean number of the process's threads that were ready to run, with no core free.
    pub queued_threads: Option<f64>,
    /// The mean number of cores on which other processes ran.
    pub others_cores: Option<f64>,
    /// The tenants that had to be opened, or were used.
    pub active_tenants: usize,
}

/// Internal: the part of the evidence that is in the JSON of `kv-bench diagnose`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Contention {
    pub waits: WaitShares,
    pub load: Usage,
    /// For each shard, its share of the key uses.
    pub shard_uses: Vec<f64>,
    /// For each shard, the share of the time spent waiting for its lock.
    pub shard_waits: Vec<f64>,
    pub hot_keys: Vec<SampledKey>,
}

/// Internal: a much used key or document. Its names are printable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SampledKey {
    pub tenant: String,
    pub family: String,
    pub key: String,
    pub shard: usize,
    /// The key's share of all key uses.
    pub share: f64,
}

/// Internal: the figures that findings quote.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub workers: usize,
    pub cores: usize,
    /// The process's CPU time, as a share of what the cores could give.
    pub cpu_use: Option<f64>,
    /// [`WaitShares::core`], where the system reports its queues.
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
    /// The hot keys, without those that the sample met so seldom that it may have been by chance.
    pub fn outstanding_keys(&self) -> impl Iterator<Item = &SampledKey> {
        let samples = self.load.sampled_uses as f64;
        self.hot_keys.iter().filter(move |hot| hot.share * samples >= 8.0 && hot.share >= 0.001)
    }
}

impl Evidence {
    /// Whether other processes ran on the cores, and this one's threads had to wait for a core.
    pub fn others_competed(&self) -> bool {
        // The system counts in hundredths of a second, which is too coarse for a short window.
        self.elapsed_s >= 0.5
            && self.others_cores.is_some_and(|cores| cores >= 0.2)
            && self.queued_threads.is_some_and(|threads| threads >= 0.1)
    }
}
