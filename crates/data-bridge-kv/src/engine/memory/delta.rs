//! A delta records a volume's writes between two cuts: which keys they made dirty, and the
//! replaced versions that a reader still needs. The newest version of each key is in the shards.
//!
//! If a snapshot or a checkpoint might read a version, it is copied into its delta's history before
//! it is overwritten or becomes evictable. That happens under its shard's lock. A snapshot holds the
//! deltas between its header and itself, so the last snapshot frees them and nothing needs pruning.

use super::dirty_keys::DirtyKeys;
use super::feed::Feed;
use crate::model::{CacheId, FileId, Seq, TableId};
use crate::shard::{Address, Version, footprint};
use crate::values::ValueFile;
use hashbrown::HashTable;
use parking_lot::{Mutex, RwLock};
use smallvec::SmallVec;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, Weak};

/// The memory that a dirty key takes in the index, or a version in a history.
pub const INDEX_BYTES: usize = 64;

#[derive(Debug)]
struct History {
    table: CacheId,
    hash: u64,
    /// Oldest first, and never empty.
    versions: SmallVec<[Version; 1]>,
}

impl History {
    fn is_of(&self, address: &Address<'_>) -> bool {
        self.table == address.cache_id && self.versions[0].entry.key() == address.key
    }
}

#[derive(Clone, Debug)]
pub struct DirtyTable {
    pub id: TableId,
    pub keys: Arc<DirtyKeys>,
}

#[derive(Debug, Default)]
pub struct Delta {
    tables: Mutex<BTreeMap<CacheId, DirtyTable>>,
    histories: RwLock<HashTable<History>>,
    history_bytes: AtomicUsize,
    files: Mutex<BTreeMap<FileId, Arc<ValueFile>>>,
    /// The feeds that have some of its records.
    pub feeds: Mutex<Vec<Arc<Feed>>>,
    lost: AtomicBool,
    /// Where it is counted, and at how many bytes, once only snapshots hold it.
    retained: OnceLock<(Arc<RetainedDeltas>, AtomicUsize)>,
}

impl Delta {
    #[inline]
    pub fn mark_dirty(&self, id: TableId, address: &Address<'_>) {
        let mut tables = self.tables.lock();
        let new = || DirtyTable { id, keys: Arc::default() };
        tables.entry(address.cache_id).or_insert_with(new).keys.push(address.key);
    }

    /// Keeps a file that the record `seq` points into.
    pub fn hold(&self, file: Arc<ValueFile>, seq: Seq) {
        file.last_logged.fetch_max(seq.0, Ordering::Relaxed);
        self.files.lock().insert(file.id, file);
    }

    pub fn keys(&self, table: CacheId) -> Option<Arc<DirtyKeys>> {
        self.tables.lock().get(&table).map(|table| table.keys.clone())
    }

    pub fn tables(&self) -> BTreeMap<CacheId, DirtyTable> {
        self.tables.lock().clone()
    }

    /// The caller holds the key's shard lock.
    pub fn keep(&self, address: &Address<'_>, version: Version) {
        let bytes = footprint(version.entry.bytes.len()) + INDEX_BYTES;
        self.history_bytes.fetch_add(bytes, Ordering::Relaxed);
        let mut histories = self.histories.write();
        match histories.find_mut(address.hash, |history| history.is_of(address)) {
            Some(history) => history.versions.push(version),
            None => {
                let Address { cache_id: table, hash, .. } = *address;
                let history = History { table, hash, versions: SmallVec::from_buf([version]) };
                histories.insert_unique(hash, history, |history| history.hash);
            }
        }
    }

    /// The newest kept version at or before `seq`.
    pub fn kept(&self, address: &Address<'_>, seq: Seq) -> Option<Version> {
        let histories = self.histories.read();
        let versions = &histories.find(address.hash, |history| history.is_of(address))?.versions;
        versions[..versions.partition_point(|version| version.seq <= seq)].last().cloned()
    }

    /// Whether it has been freed under its readers, who must ask this after they have read.
    pub fn is_lost(&self) -> bool {
        self.lost.load(Ordering::SeqCst)
    }

    /// Frees what it holds, whichever snapshots hold it.
    pub fn lose(&self) {
        self.lost.store(true, Ordering::SeqCst);
        *self.histories.write() = HashTable::new();
        self.tables().values().for_each(|table| table.keys.clear());
        self.uncount();
    }

    fn uncount(&self) {
        if let Some((total, bytes)) = self.retained.get() {
            total.bytes.fetch_sub(bytes.swap(0, Ordering::Relaxed), Ordering::Relaxed);
        }
    }
}

impl Drop for Delta {
    fn drop(&mut self) {
        self.uncount();
    }
}

/// The store's deltas that are checkpointed, and that only snapshots keep in memory.
#[derive(Debug, Default)]
pub struct RetainedDeltas {
    bytes: AtomicUsize,
    oldest_first: Mutex<VecDeque<Weak<Delta>>>,
}

impl RetainedDeltas {
    pub fn bytes(&self) -> usize {
        self.bytes.load(Ordering::Relaxed)
    }

    /// Counts `delta`, and then gives up the oldest snapshots until the rest fit in `limit_bytes`.
    pub fn add(self: &Arc<RetainedDeltas>, delta: Arc<Delta>, limit_bytes: usize) {
        if Arc::strong_count(&delta) == 1 {
            return;
        }
        let keys: usize = delta.tables().values().map(|table| table.keys.count()).sum();
        let bytes = keys * INDEX_BYTES + delta.history_bytes.load(Ordering::Relaxed);
        self.bytes.fetch_add(bytes, Ordering::Relaxed);
        let _ = delta.retained.set((self.clone(), AtomicUsize::new(bytes)));
        let mut deltas = self.oldest_first.lock();
        deltas.retain(|delta| delta.strong_count() > 0);
        deltas.push_back(Arc::downgrade(&delta));
        // One snapshot holds at most two deltas, and always fits.
        while self.bytes() > limit_bytes && deltas.len() > 2 {
            if let Some(oldest) = deltas.pop_front().and_then(|oldest| oldest.upgrade()) {
                tracing::warn!("snapshots pin more than the memory budget; losing the oldest");
                oldest.lose();
            }
        }
    }
}
