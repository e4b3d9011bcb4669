//! The 256 shards: one map that is the whole store's write buffer and read cache. They do no I/O.
//!
//! A shard holds the newest version of a key. A dirty one stays until a checkpoint has put it in a
//! published header; a clean one may be evicted at any time. Shards are locked in ascending order.

mod map;

use crate::model::CacheId;
use crossbeam_utils::CachePadded;
pub(crate) use map::{Address, Shard, Slot, Version, footprint};
use parking_lot::RwLock;
use std::hash::{BuildHasher, Hasher};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(crate) const SHARD_COUNT: usize = 256;

#[derive(Debug)]
pub(crate) struct Shards {
    shards: Box<[CachePadded<RwLock<Shard>>; SHARD_COUNT]>,
    hasher: ahash::RandomState,
    capacity_bytes: usize,
    /// The size past which a shard evicts.
    share_bytes: AtomicUsize,
}

impl Shards {
    /// A `seed` makes the placement of keys repeatable, for simulations.
    pub fn new(capacity_bytes: usize, seed: Option<u64>) -> Shards {
        let seeded = |seed| ahash::RandomState::with_seeds(seed, 1, 2, 3);
        Shards {
            shards: Box::new(std::array::from_fn(|_| CachePadded::default())),
            hasher: seed.map_or_else(ahash::RandomState::new, seeded),
            capacity_bytes,
            share_bytes: AtomicUsize::new(capacity_bytes / SHARD_COUNT),
        }
    }

    #[inline]
    pub fn address<'a>(&self, cache_id: CacheId, key: &'a [u8]) -> Address<'a> {
        let mut hasher = self.hasher.build_hasher();
        hasher.write_u64(cache_id.0);
        hasher.write(key);
        Address { cache_id, key, hash: hasher.finish() }
    }

    #[inline]
    pub fn get(&self, shard: u8) -> &RwLock<Shard> {
        &self.shards[usize::from(shard)]
    }

    #[inline]
    pub fn share_bytes(&self) -> usize {
        self.share_bytes.load(Relaxed)
    }

    /// Shrinks the cache by what snapshots hold outside it.
    pub fn leave_room(&self, pinned_bytes: usize) {
        let share_bytes = self.capacity_bytes.saturating_sub(pinned_bytes) / SHARD_COUNT;
        if share_bytes != self.share_bytes() {
            self.share_bytes.store(share_bytes, Relaxed);
        }
    }

    pub fn used_bytes(&self) -> usize {
        self.shards.iter().map(|shard| shard.read().used_bytes()).sum()
    }

    /// Frees everything, once the store has closed.
    pub fn clear(&self) {
        self.shards.iter().for_each(|shard| *shard.write() = Shard::default());
    }
}
