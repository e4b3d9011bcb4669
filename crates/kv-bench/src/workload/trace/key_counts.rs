//! Counts the uses of each key in bounded memory: exactly while the keys fit, and by estimate beyond.

use std::collections::HashMap;
use std::hash::DefaultHasher;

use cardinality_estimator::CardinalityEstimator;

const MEMORY_BYTES: usize = 64 << 20;
const ENTRY_OVERHEAD_BYTES: usize = 64;

#[derive(Debug)]
pub(super) struct KeyCounts {
    counts: HashMap<Box<[u8]>, u64>,
    bytes: usize,
    limit_bytes: usize,
    /// A HyperLogLog of 2¹⁴ registers, which counts the distinct keys to within about 1%.
    distinct: CardinalityEstimator<[u8], DefaultHasher, 14, 6>,
    pruned: bool,
}

impl Default for KeyCounts {
    fn default() -> KeyCounts {
        KeyCounts {
            counts: HashMap::new(),
            bytes: 0,
            limit_bytes: MEMORY_BYTES,
            distinct: CardinalityEstimator::new(),
            pruned: false,
        }
    }
}

impl KeyCounts {
    pub(super) fn add(&mut self, key: &[u8], uses: u64) {
        if let Some(count) = self.counts.get_mut(key) {
            *count += uses;
            return;
        }
        self.distinct.insert(key);
        self.counts.insert(key.into(), uses);
        self.bytes += key.len() + ENTRY_OVERHEAD_BYTES;
        while self.bytes > self.limit_bytes {
            self.forget_colder_half();
        }
    }

    fn forget_colder_half(&mut self) {
        let mut counts: Vec<u64> = self.counts.values().copied().collect();
        let middle = counts.len() / 2;
        let median = *counts.select_nth_unstable(middle).1;
        self.counts.retain(|_, count| *count > median);
        self.bytes = self.counts.keys().map(|key| key.len() + ENTRY_OVERHEAD_BYTES).sum();
        self.pruned = true;
    }

    pub(super) fn is_approximate(&self) -> bool {
        self.pruned
    }

    pub(super) fn distinct(&self) -> u64 {
        (if self.pruned { self.distinct.estimate() } else { self.counts.len() }) as u64
    }

    /// Hottest first, and in key order among equals.
    pub(super) fn hottest(&self, count: usize) -> Vec<(&[u8], u64)> {
        let mut all: Vec<(&[u8], u64)> =
            self.counts.iter().map(|(key, uses)| (&**key, *uses)).collect();
        all.sort_unstable_by(|a, b| b.1.cmp(&a.1).then(a.0.cmp(b.0)));
        all.truncate(count);
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_its_memory_it_keeps_the_hot_key_and_estimates_the_rest() {
        let mut counts = KeyCounts { limit_bytes: 100_000, ..KeyCounts::default() };
        for n in 0..50_000_u32 {
            counts.add(&n.to_le_bytes(), 1);
            if n % 10 == 0 {
                counts.add(b"hot", 1);
            }
            assert!(counts.bytes <= 100_000);
        }
        assert!(counts.is_approximate());
        assert_eq!(counts.hottest(1), [(&b"hot"[..], 5000)]);
        assert!((48_000..52_000).contains(&counts.distinct()), "{}", counts.distinct());
    }
}
