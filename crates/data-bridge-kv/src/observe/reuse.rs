//! Measures how much else is used between two uses of a key, which says how large a cache must be
//! to keep it.
//!
//! It follows only the keys whose hash is below a threshold, as in Waldspurger and others' SHARDS,
//! and halves that threshold whenever it holds too many. The sampled keys stand in the order of
//! their last use. A key's depth is the bytes of all that stand above it, scaled by the sampling.

use ahash::AHashMap;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Depths are counted at each half doubling, from 1/32 of the cache to 16 times it.
const POINTS: usize = 19;
const OWN_POINT: usize = 10;
const MAX_KEYS: usize = 8192;
/// Each use takes a new place. When they run out, the keys move down to close the gaps.
const PLACES: usize = 2 * MAX_KEYS;
/// At first one key in 2 to the power of this is followed.
const FIRST_SHIFT: u32 = 4;
const LAST_SHIFT: u32 = 16;

/// For each of the [`scales`], the reads that a cache of that scale would be the smallest to answer,
/// if it held only entries. The last count is of those that none would.
pub(crate) type Depths = [u64; POINTS + 1];

/// The sizes at which depths are counted, as multiples of the store's own cache.
pub(crate) fn scales() -> [f64; POINTS] {
    std::array::from_fn(|point| 2_f64.powf((point as f64 - OWN_POINT as f64) / 2.0))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Hit,
    Miss,
    Write,
}

#[derive(Debug)]
pub(super) struct Reuse {
    /// What the cache would hold at each scale.
    capacities: [u64; POINTS],
    shift: AtomicU32,
    stack: Mutex<Stack>,
}

#[derive(Debug, Default)]
struct Stack {
    /// For each hash, the key's place and bytes.
    keys: AHashMap<u64, (u32, u32)>,
    /// A Fenwick tree of the bytes at each place. Places count from 1, and the highest is the newest.
    sums: Vec<u64>,
    top: u32,
    depths: Depths,
}

#[inline]
fn is_sampled(hash: u64, shift: u32) -> bool {
    hash.leading_zeros() >= shift
}

impl Reuse {
    pub fn new(capacity_bytes: usize) -> Reuse {
        let (capacities, stack) =
            (scales().map(|it| (capacity_bytes as f64 * it) as u64), Mutex::default());
        Reuse { capacities, shift: FIRST_SHIFT.into(), stack }
    }

    /// Notes a use of the key with this hash, whose entry takes `bytes` in the cache.
    #[inline]
    pub fn used(&self, hash: u64, bytes: impl FnOnce() -> usize, access: Access) {
        if is_sampled(hash, self.shift.load(Relaxed)) {
            self.sample(hash, bytes(), access);
        }
    }

    /// The caller may hold a shard lock, so a use that would have to wait is passed over.
    #[inline(never)]
    fn sample(&self, hash: u64, bytes: usize, access: Access) {
        let Some(mut stack) = self.stack.try_lock() else { return };
        if stack.sums.len() <= stack.top as usize + 1 {
            self.make_room(&mut stack);
        }
        let shift = self.shift.load(Relaxed);
        if !is_sampled(hash, shift) {
            return;
        }
        let above_bytes = stack.raise(hash, bytes as u32);
        let point = match (above_bytes, access) {
            (_, Access::Write) => return,
            (Some(above), _) => self.capacities.partition_point(|bytes| *bytes < above << shift),
            // It was last used before the sampling began, and the cache has kept it since.
            (None, Access::Hit) => OWN_POINT,
            (None, Access::Miss) => POINTS,
        };
        stack.depths[point] += 1 << shift;
    }

    /// Forgets the keys that no budget would keep, and follows fewer if there are still too many.
    #[cold]
    fn make_room(&self, stack: &mut Stack) {
        let mut shift = self.shift.load(Relaxed);
        let mut keys = Vec::from_iter(stack.keys.drain());
        keys.sort_unstable_by_key(|(_, (place, _))| std::cmp::Reverse(*place));
        let mut depth_bytes = 0;
        keys.retain(|(_, (_, bytes))| {
            depth_bytes += u64::from(*bytes) << shift;
            depth_bytes <= self.capacities[POINTS - 1]
        });
        while keys.len() > MAX_KEYS && shift < LAST_SHIFT {
            shift += 1;
            keys.retain(|(hash, _)| is_sampled(*hash, shift));
        }
        self.shift.store(shift, Relaxed);
        (stack.sums, stack.top) = (vec![0; PLACES], 0);
        for (hash, (_, bytes)) in keys.into_iter().take(MAX_KEYS).rev() {
            stack.raise(hash, bytes);
        }
    }

    pub fn depths(&self) -> Depths {
        self.stack.lock().depths
    }
}

impl Stack {
    /// Puts a key on top. If it was known, returns the bytes that were above it.
    fn raise(&mut self, hash: u64, bytes: u32) -> Option<u64> {
        self.top += 1;
        let above_bytes = self.keys.insert(hash, (self.top, bytes)).map(|(place, old_bytes)| {
            self.add(place, -i64::from(old_bytes));
            self.sum_up_to(self.top) - self.sum_up_to(place)
        });
        self.add(self.top, bytes.into());
        above_bytes
    }

    fn add(&mut self, place: u32, bytes: i64) {
        let mut at = place as usize;
        while let Some(sum) = self.sums.get_mut(at) {
            *sum = sum.wrapping_add_signed(bytes);
            at += at & at.wrapping_neg();
        }
    }

    fn sum_up_to(&self, place: u32) -> u64 {
        let places =
            std::iter::successors(Some(place as usize), |at| Some(at & at.checked_sub(1)?));
        places.map(|at| self.sums[at]).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uniform_reads_hit_in_proportion_to_the_cache_in_bounded_memory() {
        const KEYS: u64 = 400_000;
        let (reuse, mut rng) = (Reuse::new(KEYS as usize * 100 / 4), fastrand::Rng::with_seed(1));
        let hash = |key: u64| xxhash_rust::xxh3::xxh3_64(&key.to_le_bytes());
        (0..KEYS).for_each(|key| reuse.used(hash(key), || 100, Access::Write));
        (0..4 * KEYS).for_each(|_| reuse.used(hash(rng.u64(..KEYS)), || 100, Access::Miss));
        let (depths, mut hits) = (reuse.depths(), 0);
        for (reads, capacity) in depths.iter().zip(reuse.capacities) {
            hits += reads;
            let expected = (capacity as f64 / (KEYS * 100) as f64).min(1.0);
            let found = hits as f64 / depths.iter().sum::<u64>() as f64;
            assert!((found - expected).abs() < 0.03, "{found} for {expected}");
        }
        assert!(reuse.stack.lock().keys.len() <= PLACES);
    }
}
