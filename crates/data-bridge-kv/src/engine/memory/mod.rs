//! The store's memory: the shards, and the accounts that keep them within the budget. No I/O.
//!
//! Dirty entries are bounded by the [`Budget`], and clean ones by eviction. What only snapshots keep
//! alive is taken off the room for clean entries.

pub mod budget;
pub mod delta;
pub mod dirty_keys;
pub mod feed;
pub mod gaps;
mod heap;
pub mod outbox;
pub mod range_deletions;
pub mod shares;

use crate::model::{Bounds, CacheId, Direction, Durability};
use crate::shard::Shards;
use budget::Budget;
use delta::{Delta, RetainedDeltas};
use shares::Shares;
use std::sync::Arc;

pub struct Memory {
    pub shards: Shards,
    pub budget: Budget,
    pub shares: Shares,
    pub retained: Arc<RetainedDeltas>,
    heap: heap::HeapTrimmer,
}

impl Memory {
    /// A simulation gives a `seed`. Keys then always land in the same shards, and nobody is paced.
    pub fn new(budget_bytes: usize, durability: Durability, seed: Option<u64>) -> Memory {
        let shares = Shares::new(budget_bytes, durability);
        Memory {
            shards: Shards::new(shares.shard_bytes(), seed),
            budget: Budget::new(shares.dirty_limit(), seed.is_none()),
            shares,
            retained: Arc::default(),
            heap: Default::default(),
        }
    }

    pub fn new_cache_id(&self) -> CacheId {
        self.shards.new_id()
    }

    /// Takes a delta that has been checkpointed, and counts it for as long as snapshots hold it.
    pub fn retain(&self, delta: Arc<Delta>) {
        self.retained.add(delta, self.shares.budget_bytes);
        self.resize_cache();
    }

    /// Gives the cache whatever snapshots do not hold now.
    pub fn resize_cache(&self) {
        self.shards.leave_room(self.retained.bytes());
    }

    pub fn trim_heap(&self) {
        self.heap.trim_if_due(self.shards.evicted_bytes(), self.shares.shard_bytes());
    }

    /// Frees a delta that will never be checkpointed, together with its dirty entries.
    pub fn discard(&self, delta: &Delta) {
        for (cache_id, table) in delta.tables() {
            for key in table.keys.range(Bounds::ALL, Direction::Ascending) {
                let address = self.shards.address(cache_id, &key);
                self.shards.get(address.shard()).write().remove(&address);
            }
        }
        delta.lose();
    }
}
