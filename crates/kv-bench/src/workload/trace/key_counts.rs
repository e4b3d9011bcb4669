//! Counts the uses of each key in bounded memory: exactly while the keys fit, and by estimate beyond.

use std::collections::{BTreeSet, HashMap};

use xxhash_rust::xxh3::xxh3_64;

const MEMORY_BYTES: usize = 64 << 20;
const ENTRY_OVERHEAD_BYTES: usize = 64;
/// Gives the number of distinct keys to within about 1%.
const SMALLEST_HASHES: usize = 8192;

#[derive(Debug)]
pub(super) struct KeyCounts {
    counts: HashMap<Box<[u8]>, u64>,
    bytes: usize,
    limit_bytes: usize,
    /// How closely the smallest hashes lie tells how many there are in all.
    smallest: BTreeSet<u64>,
    pruned: bool,
}

impl Default for KeyCounts {
    fn default() -> KeyCounts {
        KeyCounts {
            counts: HashMap::new(),
            bytes: 0,
            limit_bytes: MEMORY_BYTES,
            smallest: BTreeSet::new(),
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
        let hash = xxh3_64(key);
        if self.smallest.len() < SMALLEST_HASHES {
            self.smallest.insert(hash);
        } else if self.smallest.last().is_some_and(|last| hash < *last)
            && self.smallest.insert(hash)
        {
            self.smallest.pop_last();
        }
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
        match self.smallest.last() {
            _ if !self.pruned => self.counts.len() as u64,
            Some(&last) if self.smallest.len() == SMALLEST_HASHES => {
                ((SMALLEST_HASHES - 1) as f64 * (u64::MAX as f64 / last as f64)) as u64
            }
            _ => self.smallest.len() as u64,
        }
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
