//! What a transaction has read.

use crate::engine::FamilyState;
use crate::engine::tenant::recent_writes::{RecentWrites, Written};
use crate::model::{Bounds, CacheId, Key, Seq};
use crate::shard::Address;
use hashbrown::HashTable;
use std::sync::Arc;

#[derive(Debug, Default)]
pub struct ReadSet {
    /// With the table that each had then, as clearing a family changes every key at once. So may the
    /// deletion of a range, as far as this knows.
    families: Vec<(Arc<FamilyState>, CacheId)>,
    keys: HashTable<(u64, CacheId, Key)>,
    ranges: Vec<(CacheId, Bounds)>,
}

impl ReadSet {
    pub fn add_family(&mut self, family: &Arc<FamilyState>, table: CacheId) {
        if !self.families.iter().any(|(known, _)| Arc::ptr_eq(known, family)) {
            self.families.push((family.clone(), table));
        }
    }

    pub fn add_key(&mut self, address: &Address<'_>) {
        let Address { cache_id: table, key, hash } = *address;
        let same = |known: &(u64, CacheId, Key)| known.1 == table && *known.2 == *key;
        let entry = self.keys.entry(hash, same, |known| known.0);
        entry.or_insert_with(|| (hash, table, Key::from_slice(key)));
    }

    pub fn add_range(&mut self, table: CacheId, bounds: Bounds) {
        self.ranges.push((table, bounds));
    }

    /// Whether none of it has been written after `seq`. The caller holds the log's mutex.
    pub fn is_unchanged(&self, recent: &RecentWrites, seq: Seq) -> bool {
        self.families.iter().all(|(family, table)| {
            family.cache_id() == *table && family.last_range_deletion() <= seq
        }) && (self.families.is_empty() || !recent.any_since(seq, |write| self.contains(write)))
    }

    fn contains(&self, write: &Written) -> bool {
        self.keys.find(write.hash, |known| known.1 == write.table && known.2 == write.key).is_some()
            || self
                .ranges
                .iter()
                .any(|(table, bounds)| *table == write.table && bounds.contains(&write.key))
    }
}
