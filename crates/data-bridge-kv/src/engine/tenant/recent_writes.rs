//! Validation of transactions: what one has read, against what its tenant has written since.
//!
//! While a tenant has a transaction open, its writers note their keys here under the log's mutex.
//! The list is bounded; a transaction older than its start can prove nothing, and conflicts.

use super::FamilyState;
use crate::model::{Bounds, CacheId, Key, Seq};
use crate::shard::Address;
use hashbrown::HashTable;
use parking_lot::Mutex;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

const WRITE_BYTES: usize = 64;

#[derive(Debug)]
struct Written {
    seq: Seq,
    table: CacheId,
    hash: u64,
    key: Key,
}

#[derive(Debug, Default)]
struct State {
    /// How many open transactions began at each sequence.
    open: BTreeMap<Seq, usize>,
    writes: VecDeque<Written>,
    bytes: usize,
    /// The last write that was dropped from the list while a transaction might need it.
    forgotten: Seq,
}

impl State {
    fn pop(&mut self) -> Option<Seq> {
        let oldest = self.writes.pop_front()?;
        self.bytes -= WRITE_BYTES + oldest.key.len();
        Some(oldest.seq)
    }
}

#[derive(Debug, Default)]
pub(super) struct Watch {
    wanted: AtomicBool,
    state: Mutex<State>,
}

impl Watch {
    /// The caller holds the log's mutex, and `seq` is the last record.
    pub fn begin(&self, seq: Seq) {
        let mut state = self.state.lock();
        *state.open.entry(seq).or_default() += 1;
        self.wanted.store(true, Ordering::Relaxed);
    }

    pub fn end(&self, seq: Seq) {
        let mut state = self.state.lock();
        match state.open.get_mut(&seq) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(state.open.remove(&seq)),
        }
        let oldest = state.open.first_key_value().map(|(seq, _)| *seq);
        while state.writes.front().is_some_and(|write| oldest.is_none_or(|at| write.seq <= at)) {
            state.pop();
        }
        if oldest.is_none() {
            state.writes.shrink_to(64);
            self.wanted.store(false, Ordering::Relaxed);
        }
    }

    /// The caller holds the log's mutex, or the tenant's lock.
    #[inline]
    pub fn note<'a>(&self, seq: Seq, keys: impl Iterator<Item = Address<'a>>, limit_bytes: usize) {
        if !self.wanted.load(Ordering::Relaxed) {
            return;
        }
        let mut state = self.state.lock();
        if state.open.is_empty() {
            return;
        }
        for Address { table, key, hash } in keys {
            state.bytes += WRITE_BYTES + key.len();
            state.writes.push_back(Written { seq, table, hash, key: Key::from_slice(key) });
            while state.bytes > limit_bytes {
                state.forgotten = state.pop().unwrap_or(seq);
            }
        }
    }

    /// Whether nothing in `reads` has changed since `seq`. The caller holds the log's mutex.
    pub fn unchanged(&self, reads: &Reads, seq: Seq) -> bool {
        if reads.families.iter().any(|(family, table)| family.cache_id() != *table) {
            return false;
        }
        let state = self.state.lock();
        let mut since = state.writes.iter().rev().take_while(|write| write.seq > seq);
        reads.families.is_empty()
            || (state.forgotten <= seq && !since.any(|write| reads.saw(write)))
    }
}

/// What a transaction has read.
#[derive(Debug, Default)]
pub(crate) struct Reads {
    /// With the table that each had then, as clearing a family changes every key at once.
    families: Vec<(Arc<FamilyState>, CacheId)>,
    keys: HashTable<(u64, CacheId, Key)>,
    ranges: Vec<(CacheId, Bounds)>,
}

impl Reads {
    pub(super) fn add_family(&mut self, family: &Arc<FamilyState>, table: CacheId) {
        if !self.families.iter().any(|(known, _)| Arc::ptr_eq(known, family)) {
            self.families.push((family.clone(), table));
        }
    }

    pub(super) fn add_key(&mut self, address: &Address<'_>) {
        let Address { table, key, hash } = *address;
        let same = |known: &(u64, CacheId, Key)| known.1 == table && *known.2 == *key;
        let entry = self.keys.entry(hash, same, |known| known.0);
        entry.or_insert_with(|| (hash, table, Key::from_slice(key)));
    }

    pub(super) fn add_range(&mut self, table: CacheId, bounds: Bounds) {
        self.ranges.push((table, bounds));
    }

    fn saw(&self, write: &Written) -> bool {
        self.keys.find(write.hash, |known| known.1 == write.table && known.2 == write.key).is_some()
            || self
                .ranges
                .iter()
                .any(|(table, bounds)| *table == write.table && bounds.contains(&write.key))
    }
}
