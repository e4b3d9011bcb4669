//! Says what a read must wait for, where handles of both durabilities write.
//!
//! No read shows a `Sync` write before it is durable, and none need wait for a `Buffered` one. A
//! version does not say which it is. So a read waits for the version that it has found, or for the
//! last `Sync` write if that is earlier.

use crate::model::Seq;
use std::sync::atomic::{AtomicU64, Ordering};

/// Every write so far has had the store's own durability.
const UNMIXED: u64 = u64::MAX;

/// The last `Sync` write to a family or a volume. It changes under the log's mutex.
#[derive(Debug)]
pub struct SyncMark(AtomicU64);

impl Default for SyncMark {
    fn default() -> SyncMark {
        SyncMark(UNMIXED.into())
    }
}

impl SyncMark {
    /// Notes whether the record `seq` `syncs`. It comes before any reader can find that record.
    #[inline]
    pub fn note(&self, seq: Seq, syncs: bool, store_syncs: bool) {
        let is_unmixed = self.0.load(Ordering::Relaxed) == UNMIXED;
        if if is_unmixed { syncs != store_syncs } else { syncs } {
            self.0.store(seq.0 - u64::from(!syncs), Ordering::Release);
        }
    }

    /// The record that must be durable before the version `seq` is shown, if any must.
    #[inline]
    pub fn awaited(&self, seq: Seq, store_syncs: bool) -> Option<Seq> {
        match self.0.load(Ordering::Acquire) {
            UNMIXED => store_syncs.then_some(seq),
            last => Some(seq.min(Seq(last))),
        }
    }
}
