//! A long write has its tenant to itself, so that it is atomic without holding shard locks that
//! other tenants need.
//!
//! While it does, the tenant's other writes and new snapshots wait, and so does a read of a key
//! that it has installed already. Any other read gets the older value, and so comes before it.
//! Whoever has waited keeps the lock shared for the next try, which therefore succeeds.

use super::volume::OpenVolume;
use super::{Engine, TenantState, call};
use crate::model::{Result, Seq};
use crate::observe::{Place, Stage};
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::sync::atomic::{AtomicU64, Ordering};

const NOBODY: u64 = u64::MAX;

#[derive(Debug)]
pub(super) struct TenantLock {
    lock: RwLock<()>,
    /// The first record that may be the holder's. It is set under the log's mutex.
    held_from: AtomicU64,
}

impl Default for TenantLock {
    fn default() -> TenantLock {
        TenantLock { lock: RwLock::new(()), held_from: AtomicU64::new(NOBODY) }
    }
}

impl TenantLock {
    #[inline]
    pub fn is_held(&self) -> bool {
        self.held_from.load(Ordering::Acquire) != NOBODY
    }

    /// Whether the record `seq` may be only partly installed.
    #[inline]
    pub fn hides(&self, seq: Seq) -> bool {
        seq.0 >= self.held_from.load(Ordering::Acquire)
    }
}

/// The tenant's lock, held by a long write.
pub(super) struct Exclusive<'a> {
    held_from: &'a AtomicU64,
    _guard: RwLockWriteGuard<'a, ()>,
}

impl Drop for Exclusive<'_> {
    fn drop(&mut self) {
        self.held_from.store(NOBODY, Ordering::Release);
    }
}

impl Engine {
    /// Every earlier write of the tenant holds its shard locks until it is installed, and no
    /// later one begins while the result lives.
    pub(super) fn exclude<'a>(&self, tenant: &'a TenantState, open: &OpenVolume) -> Exclusive<'a> {
        let TenantLock { lock, held_from } = &tenant.lock;
        let guard =
            self.observer.time(Stage::ShardLock, Place::tenant(&tenant.name), || lock.write());
        let tail = self.lock_log(open, tenant);
        held_from.store(tail.cut().seq().next().0, Ordering::Release);
        Exclusive { held_from, _guard: guard }
    }

    /// Waits for the tenant's long write. No other begins while the result lives.
    #[cold]
    pub(super) fn share<'a>(&self, tenant: &'a TenantState) -> Result<RwLockReadGuard<'a, ()>> {
        call::may_block()?;
        let wait = || tenant.lock.lock.read();
        Ok(self.observer.time(Stage::ShardLock, Place::tenant(&tenant.name), wait))
    }
}
