//! The pool of open volumes. One opens on first use, and the least recently used closes to make
//! room. A pinned or failed volume is passed over, and the pool exceeds its limit rather than wait.

use super::volume::{OpenVolume, Pinned, Volume};
use super::{Engine, TenantState, call};
use crate::model::{Layout, Result};
use crate::observe::{Place, Stage};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

#[derive(Debug, Default)]
pub(super) struct Pool {
    /// The tenants' own volumes that are open. The root is not among them, and never closes.
    volumes: Mutex<Vec<Arc<Volume>>>,
    opening: AtomicUsize,
    pub trim_queued: AtomicBool,
    /// Moves on when a volume opens and at each tick, so that most uses write nothing.
    pub clock: AtomicU64,
}

impl Engine {
    /// The tenant's volume, which stays open while the result lives.
    #[inline]
    pub(super) fn pin(&self, tenant: &TenantState) -> Result<Pinned> {
        let volume = &*tenant.volume;
        let now = self.pool.clock.load(Relaxed);
        if volume.last_used.load(Relaxed) != now {
            volume.last_used.store(now, Relaxed);
        }
        match Pinned::new(volume.open.load()) {
            Some(pinned) => Ok(pinned),
            None => self.open_volume(tenant),
        }
    }

    #[cold]
    fn open_volume(&self, tenant: &TenantState) -> Result<Pinned> {
        self.check_open()?;
        call::may_block()?;
        self.observer.time(Stage::TenantOpen, Place::tenant(&tenant.name), || {
            let _gate = tenant.volume.gate.lock();
            self.check_open()?;
            tenant.check_alive()?;
            if let Some(open) = tenant.volume.open.load_full() {
                return Ok(Pinned::owning(open));
            }
            self.pool.opening.fetch_add(1, Relaxed);
            self.trim_pool();
            let opened = self.load_volume(tenant);
            self.pool.opening.fetch_sub(1, Relaxed);
            opened.map(Pinned::owning)
        })
    }

    /// The caller holds the volume's gate.
    fn load_volume(&self, tenant: &TenantState) -> Result<Arc<OpenVolume>> {
        let volume = &tenant.volume;
        let pooled = !Arc::ptr_eq(volume, &self.root.volume);
        let cache_bytes = self.sizes.base_cache_bytes(match self.layout {
            Layout::SingleFile => None,
            _ if pooled => Some((self.open_tenants(), self.settings.max_open_tenants)),
            _ => Some((usize::MAX, 64)),
        });
        let (recovered, setback) =
            self.recover(volume.dir.as_deref(), &tenant.name, cache_bytes)?;
        if !volume.listed.load(Acquire) {
            self.read_catalog(tenant, &recovered.header)?;
            volume.listed.store(true, Release);
        }
        let open = Arc::new_cyclic(|open| {
            OpenVolume::new(volume, &tenant.name, recovered, self.budget.open_account(open.clone()))
        });
        open.log.lock().refusal.clone_from(&self.read_only);
        if let Some(cause) = setback {
            // The root of many volumes is read through its header alone, and its log is short.
            if cause.is_disk_full() && (pooled || self.layout == Layout::SingleFile) {
                // If this fails too, the volume stays detached.
                let _ = self.attach_unreplayed(&open, &self.tables_of(tenant));
            }
            self.fail(&open, &cause);
        }
        volume.totals.lock().opens += 1;
        volume.last_used.store(self.pool.clock.fetch_add(1, Relaxed), Relaxed);
        volume.open.store(Some(open.clone()));
        if pooled {
            let mut volumes = self.pool.volumes.lock();
            volumes.push(volume.clone());
            self.sizes.share_log_between(volumes.len());
        }
        Ok(open)
    }

    pub fn open_tenants(&self) -> usize {
        self.pool.volumes.lock().len()
    }

    pub(super) fn pool_is_over_limit(&self) -> bool {
        self.open_tenants() + self.pool.opening.load(Relaxed) > self.settings.max_open_tenants
    }

    /// Closes idle volumes until the pool is within its limit. It never waits for a gate.
    pub(super) fn trim_pool(&self) {
        if !self.pool_is_over_limit() {
            return;
        }
        let mut candidates = self.pool.volumes.lock().clone();
        candidates.sort_by_cached_key(|volume| volume.last_used.load(Relaxed));
        for volume in candidates.iter().take_while(|_| self.pool_is_over_limit()) {
            let Some(_gate) = volume.gate.try_lock() else { continue };
            // Swapping turns every borrowed pin into a counted one. Until the volume is put back
            // or closed, callers find it missing and wait at the gate.
            let Some(open) = volume.open.swap(None) else { continue };
            if Arc::strong_count(&open) > 1 || !self.close_idle(&open) {
                volume.open.store(Some(open));
            } else {
                self.leave_pool(volume);
            }
        }
    }

    pub(super) fn leave_pool(&self, volume: &Arc<Volume>) {
        let mut volumes = self.pool.volumes.lock();
        volumes.retain(|pooled| !Arc::ptr_eq(pooled, volume));
        self.sizes.share_log_between(volumes.len());
    }

    /// The root and the pool. With `wait`, it also finds those that the pool is looking at; any
    /// that it leaves out has then closed, with all of its writes in its base.
    pub(super) fn open_volumes(&self, wait: bool) -> impl Iterator<Item = Arc<OpenVolume>> {
        let volumes = self.pool.volumes.lock().clone();
        std::iter::once(self.root.volume.clone()).chain(volumes).filter_map(move |volume| {
            volume.open.load_full().or_else(|| {
                let _gate = wait.then(|| volume.gate.lock());
                volume.open.load_full()
            })
        })
    }
}
