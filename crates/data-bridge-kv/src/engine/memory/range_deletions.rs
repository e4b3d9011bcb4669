//! A volume's deletions of ranges that await a checkpoint.
//!
//! Deleting a range touches no row. It leaves a tombstone here, which hides every older version in
//! the shards, the deltas and the header. The checkpoint removes those rows from the base and the
//! shards, and only then the tombstone. So a reader takes the tombstones before it reads a version.

use crate::model::{CacheId, Seq, Span, TableId, Tombstones};
use rpds::RedBlackTreeMapSync;

/// The memory that a tombstone takes besides its keys, with the part of an older one that it splits off.
pub const TOMBSTONE_BYTES: usize = 512;

/// A copy costs nothing, and never changes.
#[derive(Clone, Debug, Default)]
pub struct RangeDeletions(RedBlackTreeMapSync<CacheId, (TableId, Tombstones)>);

impl RangeDeletions {
    pub fn with(
        &self,
        (cache_id, table): (CacheId, TableId),
        span: Span,
        seq: Seq,
    ) -> RangeDeletions {
        let mut tombstones = self.of(cache_id).cloned().unwrap_or_default();
        tombstones.add(span, seq);
        RangeDeletions(self.0.insert(cache_id, (table, tombstones)))
    }

    pub fn of(&self, table: CacheId) -> Option<&Tombstones> {
        self.0.get(&table).map(|(_, tombstones)| tombstones)
    }

    /// Whether a tombstone hides the version of `key` that is as of `seq`.
    pub fn hides(&self, table: CacheId, key: &[u8], seq: Seq) -> bool {
        self.of(table).is_some_and(|tombstones| tombstones.deleter(key, seq).is_some())
    }

    pub fn tables(&self) -> impl Iterator<Item = (TableId, &Tombstones)> {
        self.0.values().map(|(table, tombstones)| (*table, tombstones))
    }

    /// The same without those up to `cut`. `None` if that leaves none.
    pub fn without(&self, cut: Seq) -> Option<RangeDeletions> {
        let kept =
            self.0.iter().filter_map(|(id, (table, it))| Some((*id, (*table, it.without(cut)?))));
        Some(RangeDeletions(kept.collect())).filter(|kept| !kept.0.is_empty())
    }
}
