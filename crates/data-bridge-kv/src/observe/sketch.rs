//! Finds the most used keys in bounded memory, in the manner of the Misra-Gries summary.
//!
//! Each use earns its key credit. When the sketch is full, every key loses the median credit and
//! those with none left go. So a key that turns hot late still displaces those that were hot before.

use super::profile::HotKey;
use ahash::{AHashMap, RandomState};

const CAPACITY: usize = 512;
const KEPT_KEY_BYTES: usize = 256;

/// A key with its tenant and family.
#[derive(Clone, Copy, Hash)]
pub(super) struct Name<'a> {
    pub tenant: &'a str,
    pub family: &'a str,
    pub key: &'a [u8],
}

impl Name<'_> {
    /// The same in every sketch, so that they can be merged.
    fn id(&self) -> u64 {
        RandomState::with_seeds(1, 2, 3, 4).hash_one(self)
    }
}

#[derive(Debug, Default)]
pub(super) struct Sketch {
    /// By [`Name::id`], each with its credit.
    keys: AHashMap<u64, (u64, HotKey)>,
}

impl Sketch {
    pub fn add(&mut self, name: Name<'_>, (shard, collection): (u8, bool), operations: u64) {
        if self.keys.len() >= CAPACITY {
            let mut credits: Vec<u64> = self.keys.values().map(|(credit, _)| *credit).collect();
            let median = *credits.select_nth_unstable(CAPACITY / 2).1;
            self.keys.retain(|_, (credit, _)| {
                *credit = credit.saturating_sub(median);
                *credit > 0
            });
        }
        let (credit, hot) = self.keys.entry(name.id()).or_insert_with(|| {
            let key = name.key[..name.key.len().min(KEPT_KEY_BYTES)].to_vec();
            let (tenant, family) = (name.tenant.to_owned(), name.family.to_owned());
            (0, HotKey { tenant, family, collection, key, ..HotKey::default() })
        });
        *credit += operations;
        hot.operations += operations;
        hot.shard = shard.into();
    }

    pub fn get_mut(&mut self, name: Name<'_>) -> Option<&mut HotKey> {
        self.keys.get_mut(&name.id()).map(|(_, hot)| hot)
    }

    pub fn merge_into(&self, merged: &mut AHashMap<u64, HotKey>) {
        for (id, (_, hot)) in &self.keys {
            let add = |sum: &mut HotKey| {
                sum.operations += hot.operations;
                sum.waits.add(hot.waits);
            };
            merged.entry(*id).and_modify(add).or_insert_with(|| hot.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_turns_hot_late_is_found_within_the_bound() {
        let mut sketch = Sketch::default();
        let name = |key| Name { tenant: "t", family: "f", key };
        let keys: Vec<[u8; 4]> = (0..100_000_u32).map(u32::to_le_bytes).collect();
        keys[..400].iter().for_each(|key| sketch.add(name(key), (0, false), 50));
        for (n, key) in keys.iter().enumerate().skip(400) {
            sketch.add(name(if n % 50 == 0 { b"late" } else { key }), (0, false), 1);
            assert!(sketch.keys.len() <= CAPACITY);
        }
        assert!(sketch.get_mut(name(b"late")).unwrap().operations > 1800);
    }
}
