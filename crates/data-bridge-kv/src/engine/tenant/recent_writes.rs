//! The keys that a tenant has written since its oldest open transaction began.
//!
//! Writers note their keys here, in the log's order, and a commit compares them with what it has
//! read. The list is bounded. A transaction that is older than its start cannot be checked, and
//! so conflicts.

use crate::model::{CacheId, Key, Seq};
use crate::shard::Address;
use parking_lot::Mutex;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};

const WRITE_BYTES: usize = 64;

#[derive(Debug)]
pub struct Written {
    seq: Seq,
    pub table: CacheId,
    pub hash: u64,
    pub key: Key,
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
pub struct RecentWrites {
    /// Whether any transaction is open. Every write asks, so it is kept outside the mutex.
    wanted: AtomicBool,
    state: Mutex<State>,
}

impl RecentWrites {
    /// A transaction begins. The caller holds the log's mutex, and `seq` is the last record.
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

    /// The caller holds the log's mutex, or the tenant's long-write lock.
    #[inline]
    pub fn note<'a>(&self, seq: Seq, keys: impl Iterator<Item = Address<'a>>, limit_bytes: usize) {
        if !self.wanted.load(Ordering::Relaxed) {
            return;
        }
        let mut state = self.state.lock();
        if state.open.is_empty() {
            return;
        }
        for Address { cache_id: table, key, hash } in keys {
            state.bytes += WRITE_BYTES + key.len();
            state.writes.push_back(Written { seq, table, hash, key: Key::from_slice(key) });
            while state.bytes > limit_bytes {
                state.forgotten = state.pop().unwrap_or(seq);
            }
        }
    }

    /// Whether any write after `seq` may be one that `matters`. The caller holds the log's mutex.
    pub fn any_since(&self, seq: Seq, matters: impl FnMut(&Written) -> bool) -> bool {
        let state = self.state.lock();
        let mut since = state.writes.iter().rev().take_while(|write| write.seq > seq);
        state.forgotten > seq || since.any(matters)
    }
}
