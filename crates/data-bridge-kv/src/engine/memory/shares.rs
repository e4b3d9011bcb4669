//! How the one memory budget is divided.

use super::budget::Amount;
use crate::model::Durability;
use kv_wal::Sizing;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

pub const MIN_BUDGET_BYTES: usize = 1 << 20;
/// Far more than any machine has, and far enough from overflow for the sums here.
const MAX_BUDGET_BYTES: usize = usize::MAX / 64;
/// This many volumes get much memory for their commits; later ones get only their even share.
const FAVOURED_VOLUMES: usize = 8;
/// A checkpoint of this much fits the reserve of disk space.
const LEAST_DISK_LIMIT_BYTES: u64 = 192 << 10;

#[derive(Debug)]
pub struct Shares {
    pub budget_bytes: usize,
    max_segment_bytes: u64,
    /// How many volumes are open, counted as at least one.
    volumes: AtomicUsize,
    /// The most that may await a checkpoint, given the disk's free space.
    disk_limit_bytes: AtomicU64,
    /// Shared by every log of the store.
    pub segments: Arc<Sizing>,
}

impl Shares {
    pub fn new(budget_bytes: usize, durability: Durability) -> Shares {
        let budget_bytes = budget_bytes.min(MAX_BUDGET_BYTES);
        // Making a segment takes four syncs, which a buffered log can spread over more bytes: its
        // segments are not filled with zeros.
        let max_segment_bytes = match durability {
            Durability::Sync => 16 << 20,
            Durability::Buffered => 64 << 20,
        };
        let (volumes, segments) = (AtomicUsize::new(1), Arc::default());
        let disk_limit_bytes = AtomicU64::new(u64::MAX);
        let shares =
            Shares { budget_bytes, max_segment_bytes, volumes, disk_limit_bytes, segments };
        shares.share_log_between(1);
        shares
    }

    /// All that is in the shards: clean and dirty entries, pages and blocks.
    pub fn shard_bytes(&self) -> usize {
        self.budget_bytes / 4 * 3
    }

    /// What may await a checkpoint, in memory and in the logs.
    pub fn dirty_limit(&self) -> Amount {
        let budget_bytes = self.budget_bytes as u64;
        Amount {
            memory_bytes: budget_bytes / 2,
            log_bytes: (budget_bytes * 2).clamp(8 << 20, 2 << 30),
        }
    }

    /// A tenant that writes no more than this for each checkpoint is not what the others wait for.
    pub fn quiet_bytes(&self) -> u64 {
        self.budget_bytes as u64 / 256
    }

    /// The keys that a tenant writes while one of its transactions is open.
    #[inline]
    pub fn recent_write_bytes(&self) -> usize {
        (self.budget_bytes / 16).max(1 << 20)
    }

    /// What one volume keeps of the gaps that scans have found.
    #[inline]
    pub fn gap_bytes(&self) -> usize {
        (self.budget_bytes / 64 / self.volumes.load(Relaxed)).max(64 << 10)
    }

    fn redb_bytes(&self) -> usize {
        self.budget_bytes / 12
    }

    /// The memory for the commits of a base that opens now, as redb cannot resize it later. `pool` has the
    /// number of open volumes and their limit, unless the store has only one.
    pub fn commit_bytes(&self, pool: Option<(usize, usize)>) -> usize {
        let Some((open, max_open)) = pool else { return self.redb_bytes() };
        let half = self.redb_bytes() / 2;
        let favour =
            if open < FAVOURED_VOLUMES { half / FAVOURED_VOLUMES.min(max_open) } else { 0 };
        (half / max_open + favour).max(64 << 10)
    }

    /// Shares the segments for this many open logs, each of which keeps about one segment mapped.
    pub fn share_log_between(&self, volumes: usize) {
        self.volumes.store(volumes.max(1), Relaxed);
        let volumes = volumes.max(1) as u64;
        let segment_bytes =
            (self.budget_bytes as u64 / 8 / volumes).clamp(256 << 10, self.max_segment_bytes);
        let disk_bytes = self.disk_limit_bytes.load(Relaxed) / volumes;
        let retained_bytes = (self.dirty_limit().log_bytes / volumes).min(disk_bytes);
        self.segments.set(1 << segment_bytes.min(disk_bytes / 2).max(1).ilog2(), retained_bytes);
    }

    /// Returns how much may await a checkpoint if the disk is to have the space for making it.
    pub fn fit_to_disk(&self, available_bytes: u64) -> Amount {
        let limit_bytes = (available_bytes / 4).max(LEAST_DISK_LIMIT_BYTES);
        self.disk_limit_bytes.store(limit_bytes, Relaxed);
        self.share_log_between(self.volumes.load(Relaxed));
        Amount { memory_bytes: limit_bytes, log_bytes: limit_bytes }
    }
}
