//! The plain data that an open volume keeps behind its mutexes.

use crate::base::{Header, Tables};
use crate::engine::memory::gaps::Gaps;
use crate::engine::memory::range_deletions::RangeDeletions;
use crate::engine::{Amount, Delta};
use crate::model::{Error, Key, Seq, TableId};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// What changes in the order of the log's records. The log's mutex guards it.
#[derive(Debug, Default)]
#[repr(C)]
pub struct LogState {
    /// The part of `granted` that is unspent. Every write changes it, so it comes first, where it
    /// shares the mutex's cache line.
    pub credit: Amount,
    /// Why the volume will never take a write again.
    pub refusal: Option<Error>,
    /// Why it takes no new values for now.
    pub setback: Option<Box<Setback>>,
    /// The last record that the latest checkpoint covers, whether or not that has finished.
    pub cut: Seq,
    /// The newest snapshot's sequence, whether or not it is still open.
    pub newest_snapshot: Seq,
    /// The delta of the records after `cut`.
    pub active: Arc<Delta>,
    /// The delta of those up to `cut`, until their checkpoint has marked them all clean.
    pub frozen: Option<Arc<Delta>>,
    /// The checkpoint that is writing `frozen`.
    pub unfinished: Option<Unfinished>,
    /// Tables that were dropped after `cut`.
    pub dropped: Vec<TableId>,
    /// What writers have brought from the budget since `cut`.
    pub granted: Amount,
    pub gaps: Gaps,
}

impl LogState {
    /// Whether an open snapshot may read the version `seq`, which is after the cut.
    #[inline]
    pub fn is_read_by_snapshot(&self, seq: Seq) -> bool {
        seq <= self.newest_snapshot && Arc::strong_count(&self.active) > 1
    }
}

/// A checkpoint that has cut the log, and has not marked its writes clean yet.
#[derive(Clone, Debug)]
pub struct Unfinished {
    pub cut: kv_wal::Cut,
    pub dropped: Vec<TableId>,
    pub range_deletions: Option<Arc<RangeDeletions>>,
}

/// An error that may pass, and when to try again.
#[derive(Clone, Debug)]
pub struct Setback {
    pub error: Error,
    pub since: Instant,
    pub delay: Duration,
    /// The log's last record when the last try failed.
    pub last: Seq,
    /// The disk's free space at that time.
    pub free_bytes: u64,
}

/// What a volume remembers from one checkpoint on a full disk to the next.
#[derive(Debug, Default)]
pub struct ReclaimState {
    /// All of its checkpoints work in small steps while less than this is free.
    pub below_bytes: u64,
    /// The deletions up to this record are in the base.
    pub removed_up_to: Seq,
    /// When the waiting writes were last tried or found not to fit, and how much space they had to
    /// spare when they last failed.
    pub tried: Option<(Instant, u64)>,
    /// Where the packing of pages has got to, if it is under way.
    pub packing: Option<(TableId, Key)>,
    /// The most bytes that the volume has stored since it was last packed.
    pub packed_bytes: Option<u64>,
    /// Whether the last checkpoint ran out of steps before it had drained and packed all it could.
    pub has_more_to_do: bool,
}

/// What background work saw when it last looked at the volume.
#[derive(Debug)]
pub struct LastSeen {
    pub seq: Seq,
    pub written: Instant,
    pub swept: Instant,
    /// When a checkpoint last moved writes, and when the volume last had none to move.
    pub checkpointed: Instant,
    pub clean: Instant,
    /// What its trees held, and the size of its base, when that was last copied.
    pub copied: Option<(u64, u64)>,
    pub stalls: u64,
}

/// What a volume has done since the store was opened.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub syncs: u64,
    pub synced_records: u64,
    pub largest_group: u64,
    /// The most syncs and records that have been reported, with those of the open log.
    pub most_seen: (u64, u64),
    /// The size of its files while it is closed, and how often it had been opened by then.
    pub closed_bytes: Option<(u64, u64)>,
    pub checkpoints: u64,
    pub stalls: u64,
    pub stalled_us: u64,
    pub opens: u64,
    /// The sizes of its tables and value files, as of the last header.
    pub tables: Arc<Tables>,
    pub value_file_bytes: u64,
    pub garbage_bytes: u64,
}

impl Totals {
    pub fn take_sizes(&mut self, header: &Header) {
        self.tables = header.states.clone();
        (self.value_file_bytes, self.garbage_bytes) =
            (header.inventory.file_bytes, header.inventory.garbage_bytes);
    }

    pub fn add_syncs(&mut self, counts: kv_wal::SyncCounts) {
        self.syncs += counts.syncs;
        self.synced_records += counts.records;
        self.largest_group = self.largest_group.max(counts.largest_group);
    }
}
