//! The writes that a checkpoint covers, while they are still in memory.

use crate::base::Change;
use crate::engine::Delta;
use crate::engine::memory::range_deletions::RangeDeletions;
use crate::engine::volume::open::OpenVolume;
use crate::engine::volume::{feed_rows, health, outbox_rows};
use crate::model::{
    Bounds, CacheId, Direction, Entry, Error, ErrorKind, Expiry, Result, Seq, TableId,
};
use crate::shard::{Address, PREFETCHED_KEYS, SHARD_COUNT, Shards, Slot};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Passing over this many slots of a shard costs about as much as looking up one.
const SLOTS_PER_LOOKUP: usize = 16;

/// What has been removed from the base ahead of its checkpoint, on a full disk.
#[derive(Debug, Default)]
pub struct Removed {
    /// Every key whose last write, up to this durable record, is a deletion. Those of the catalog
    /// stay, since replay must know whose the earlier records are.
    pub up_to: Seq,
    /// The ranges that were deleted up to that record.
    pub ranges: Option<Arc<RangeDeletions>>,
    pub tables: Vec<TableId>,
}

impl Removed {
    /// Whether the version of a key that the record `seq` wrote is in one of the ranges.
    pub fn has_range_over(&self, address: &Address<'_>, seq: Seq) -> bool {
        self.ranges.as_ref().is_some_and(|it| it.hides(address.cache_id, address.key, seq))
    }
}

pub struct Frozen {
    pub delta: Arc<Delta>,
    pub range_deletions: Option<Arc<RangeDeletions>>,
    pub cut: Seq,
}

impl Frozen {
    /// What the base must be given. What has been `removed` from it already is left out.
    pub fn changes(
        &self,
        open: &OpenVolume,
        dropped: &[TableId],
        removed: &Removed,
    ) -> Result<Vec<Change>> {
        let (shards, mut changes) = (&open.env.memory.shards, BTreeMap::new());
        let mut tables = self.delta.tables();
        let dropped = std::collections::BTreeSet::from_iter(dropped);
        tables.retain(|_, table| !dropped.contains(&table.id));
        for (cache_id, table) in tables {
            let removed = if table.id == TableId::CATALOG { &Removed::default() } else { removed };
            let mut entries = Vec::with_capacity(table.keys.count());
            let mut keys = table.keys.range(Bounds::ALL, Direction::Ascending).peekable();
            while keys.peek().is_some() {
                let lot = Vec::from_iter(keys.by_ref().take(PREFETCHED_KEYS));
                let addresses = Vec::from_iter(lot.iter().map(|key| shards.address(cache_id, key)));
                addresses.iter().for_each(|address| _ = shards.prefetch_entry(address));
                for address in &addresses {
                    entries.extend(self.entry(shards, address, removed)?);
                }
            }
            changes.insert(table.id, Change::of(table.id, entries));
        }
        for (table, tombstones) in self.range_deletions.iter().flat_map(|it| it.tables()) {
            let change = changes.entry(table).or_insert_with(|| Change::of(table, Vec::new()));
            change.spans.extend(tombstones.after(Seq(0)).map(|(span, _)| span.clone()));
        }
        Ok(changes.into_values().collect())
    }

    /// What the base must be given for watchers. A disk that is nearly full keeps nothing for them.
    pub fn changes_of_feeds(&self, open: &OpenVolume, dropped: &[TableId]) -> Vec<Change> {
        let mut feeds = self.delta.feeds.lock().clone();
        feeds.retain(|feed| !dropped.contains(&feed.table));
        feeds.sort_unstable_by_key(|feed| feed.table);
        feeds.dedup_by_key(|feed| feed.table);
        if feeds.is_empty() {
            return Vec::new();
        }
        let (env, header) = (&open.env, open.header.load_full());
        let share_bytes = if health::is_low_on_space(open) {
            0
        } else {
            env.feed_share_bytes.load(Relaxed).max(1)
        };
        feeds
            .iter()
            .map(|feed| feed_rows::change(env, &header, (feed, self.cut), share_bytes))
            .collect()
    }

    /// What the base must be given for the shipper. A disk that is nearly full keeps nothing for that either.
    pub fn change_of_outbox(&self, open: &OpenVolume) -> Option<Change> {
        let (header, outbox) =
            (open.header.load_full(), (&*open.identity.name, &open.identity.outbox));
        let is_low_on_space = open.env.remote.keeps_changes() && health::is_low_on_space(open);
        outbox_rows::change(&open.env, &header, outbox, self.cut, is_low_on_space)
    }

    fn entry(
        &self,
        shards: &Shards,
        address: &Address<'_>,
        removed: &Removed,
    ) -> Result<Option<Entry>> {
        let version = match shards.get(address.shard()).read().get(address) {
            Some(slot) if slot.seq <= removed.up_to && slot.expiry == Expiry::DELETED => {
                return Ok(None);
            }
            Some(slot) if slot.seq <= self.cut => Some(slot.to_version()),
            _ => self.delta.kept(address, self.cut),
        };
        let missing =
            || Error::new(ErrorKind::Io, "a write is missing from memory; open the store again");
        let version = version.ok_or_else(missing)?;
        let is_gone = self.is_deleted(address.cache_id, address.key, version.seq)
            || removed.has_range_over(address, version.seq);
        Ok((!is_gone).then_some(version.entry))
    }

    fn is_deleted(&self, table: CacheId, key: &[u8], seq: Seq) -> bool {
        self.range_deletions.as_ref().is_some_and(|it| it.hides(table, key, seq))
    }

    /// Makes the entries evictable, and copies those that a snapshot reads into the delta's history.
    /// It forgets whatever the tombstones hide, and then those too.
    pub fn mark_clean(self, open: &OpenVolume) {
        // Snapshots made from here on see the new header, and do not take the delta.
        let newest_snapshot = open.log.lock().newest_snapshot;
        let (shards, tables, cut) = (&open.env.memory.shards, self.delta.tables(), self.cut);
        let keep_if_read = |table: CacheId, slot: &Slot| {
            // This and the volume hold one reference each, so any other is a snapshot's.
            if slot.seq <= newest_snapshot && Arc::strong_count(&self.delta) > 2 {
                self.delta.keep(&shards.address(table, slot.row().key), slot.to_version());
            }
        };
        let keys: usize = tables.values().map(|table| table.keys.count()).sum();
        let shard_keys = shards.get(0).read().key_count();
        if keys * SLOTS_PER_LOOKUP >= (shard_keys + 1) * SHARD_COUNT
            || self.range_deletions.is_some()
        {
            let is_deleted = |table, slot: &Slot| {
                self.range_deletions.is_some() && self.is_deleted(table, slot.row().key, slot.seq)
            };
            for shard in 0..=u8::MAX {
                let mut shard = shards.get(shard).write();
                shard.mark_all_clean(
                    (|table| tables.contains_key(&table), cut),
                    keep_if_read,
                    is_deleted,
                );
                shard.trim(shards.share_bytes());
            }
        } else {
            for (&cache_id, table) in &tables {
                for key in table.keys.range(Bounds::ALL, Direction::Ascending) {
                    let address = shards.address(cache_id, &key);
                    let mut shard = shards.get(address.shard()).write();
                    shard.mark_clean(&address, cut, |slot| keep_if_read(cache_id, slot));
                    shard.trim(shards.share_bytes());
                }
            }
        }
        let mut log = open.log.lock();
        (log.frozen, log.unfinished) = (None, None);
        if self.range_deletions.is_some() {
            let later = open.range_deletions.load().as_ref().and_then(|it| it.without(cut));
            open.range_deletions.store(later.map(Arc::new));
        }
        drop(log);
        let feeds = std::mem::take(&mut *self.delta.feeds.lock());
        feeds.iter().for_each(|feed| feed.forget_up_to(cut));
        open.identity.outbox.forget_up_to(cut);
        open.env.memory.retain(self.delta);
    }
}
