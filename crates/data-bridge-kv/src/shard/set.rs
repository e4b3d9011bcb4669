//! All the shards, and where a key or a block belongs among them.

use super::hint::TableHint;
use super::map::{Address, BlockId, Shard, Slot};
use crate::model::CacheId;
use crossbeam_utils::CachePadded;
use parking_lot::RwLock;
use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

pub(crate) const SHARD_COUNT: usize = 256;
/// A processor has about this many loads from memory under way at once, so whoever looks up many
/// keys prefetches them in lots of this size.
pub(crate) const PREFETCHED_KEYS: usize = 16;

struct Shared {
    shards: [CachePadded<RwLock<Shard>>; SHARD_COUNT],
    hints: [Arc<TableHint<Slot>>; SHARD_COUNT],
    /// The size past which a shard evicts.
    share_bytes: AtomicUsize,
    last_id: AtomicU64,
}

/// A clone is the same shards.
#[derive(Clone, derive_more::Debug)]
#[debug("Shards({capacity_bytes})")]
pub(crate) struct Shards {
    shared: Arc<Shared>,
    hasher: ahash::RandomState,
    capacity_bytes: usize,
}

impl Shards {
    /// A `seed` makes the placement of keys repeatable, for simulations.
    pub fn new(capacity_bytes: usize, seed: Option<u64>) -> Shards {
        let seeded = |seed| ahash::RandomState::with_seeds(seed, 1, 2, 3);
        let shards = std::array::from_fn(|_| CachePadded::<RwLock<Shard>>::default());
        let shared = Shared {
            hints: shards.each_ref().map(|shard| shard.read().hint.clone()),
            shards,
            share_bytes: AtomicUsize::new(capacity_bytes / SHARD_COUNT),
            last_id: AtomicU64::new(0),
        };
        let hasher = seed.map_or_else(ahash::RandomState::new, seeded);
        Shards { shared: Arc::new(shared), hasher, capacity_bytes }
    }

    pub fn new_id(&self) -> CacheId {
        CacheId(self.shared.last_id.fetch_add(1, Relaxed) + 1)
    }

    #[inline]
    pub(super) fn block_address(&self, id: BlockId) -> Address<'static> {
        let hash = self.hasher.hash_one((id.owner.0, id.place));
        self.prefetched(Address { cache_id: id.owner, key: &[], hash })
    }

    #[inline]
    pub fn address<'a>(&self, cache_id: CacheId, key: &'a [u8]) -> Address<'a> {
        let mut hasher = self.hasher.build_hasher();
        hasher.write_u64(cache_id.0);
        hasher.write(key);
        self.prefetched(Address { cache_id, key, hash: hasher.finish() })
    }

    /// Whoever works out an address is about to look it up.
    #[inline]
    fn prefetched<'a>(&self, address: Address<'a>) -> Address<'a> {
        self.shared.hints[usize::from(address.shard())].prefetch(address.hash);
        address
    }

    /// Asks the processor for the key's entry. `false` if it seems to have none. It never waits.
    #[inline]
    pub fn prefetch_entry(&self, address: &Address<'_>) -> bool {
        self.get(address.shard()).try_read().is_some_and(|shard| shard.prefetch(address))
    }

    #[inline]
    pub fn get(&self, shard: u8) -> &RwLock<Shard> {
        &self.shared.shards[usize::from(shard)]
    }

    #[inline]
    pub fn share_bytes(&self) -> usize {
        self.shared.share_bytes.load(Relaxed)
    }

    /// Shrinks the cache by what snapshots hold outside it.
    pub fn leave_room(&self, pinned_bytes: usize) {
        let share_bytes = self.capacity_bytes.saturating_sub(pinned_bytes) / SHARD_COUNT;
        if share_bytes != self.share_bytes() {
            self.shared.share_bytes.store(share_bytes, Relaxed);
        }
    }

    pub fn used_bytes(&self) -> usize {
        self.shared.shards.iter().map(|shard| shard.read().used_bytes()).sum()
    }

    /// All that has been evicted, in the shards that are not locked now.
    pub fn evicted_bytes(&self) -> u64 {
        self.shared.shards.iter().filter_map(|shard| Some(shard.try_read()?.evicted_bytes)).sum()
    }

    /// Frees everything, once the store has closed.
    pub fn clear(&self) {
        self.shared.shards.iter().for_each(|shard| *shard.write() = Shard::default());
    }
}
