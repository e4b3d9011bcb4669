//! A long write has its tenant to itself. That makes it atomic without holding the shard locks,
//! which other tenants need.
//!
//! Meanwhile the tenant's other writes and new snapshots wait, and so does a read of a key that
//! the long write has installed already. Any other read gets the older value, and so comes before
//! it. Whoever has waited keeps the lock shared for its next attempt, which therefore succeeds.

use crate::model::Seq;
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::sync::atomic::{AtomicU64, Ordering};

const NOBODY: u64 = u64::MAX;

#[derive(Debug)]
pub struct LongWriteLock {
    lock: RwLock<()>,
    /// The first record that may be the holder's.
    held_from: AtomicU64,
}

impl Default for LongWriteLock {
    fn default() -> LongWriteLock {
        LongWriteLock { lock: RwLock::new(()), held_from: AtomicU64::new(NOBODY) }
    }
}

impl LongWriteLock {
    #[inline]
    pub fn is_held(&self) -> bool {
        self.held_from.load(Ordering::Acquire) != NOBODY
    }

    /// Whether the record `seq` may be only partly installed.
    #[inline]
    pub fn hides(&self, seq: Seq) -> bool {
        seq.0 >= self.held_from.load(Ordering::Acquire)
    }

    pub fn exclusive(&self) -> Exclusive<'_> {
        Exclusive { held_from: &self.held_from, _guard: self.lock.write() }
    }

    pub fn shared(&self) -> RwLockReadGuard<'_, ()> {
        self.lock.read()
    }
}

/// The lock, as a long write holds it.
pub struct Exclusive<'a> {
    held_from: &'a AtomicU64,
    _guard: RwLockWriteGuard<'a, ()>,
}

impl Exclusive<'_> {
    /// Stops the tenant's other writes. The caller holds the log's mutex, and `next` is its next record.
    pub fn begin_at(&self, next: Seq) {
        self.held_from.store(next.0, Ordering::Release);
    }
}

impl Drop for Exclusive<'_> {
    fn drop(&mut self) {
        self.held_from.store(NOBODY, Ordering::Release);
    }
}
