//! The numbers behind `Store::stats`.

use super::volume::Totals;
use super::{Engine, FamilyState, TenantState};
use crate::model::{Error, ErrorKind, Result, VolumeState};
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// Bytes of memory.
#[derive(Debug)]
pub(crate) struct Memory {
    pub budget: u64,
    pub cached: u64,
    pub dirty: u64,
    pub pinned: u64,
}

/// Internal: the engine's accounts, counted afresh.
#[derive(Debug)]
#[non_exhaustive]
pub struct Audit {
    /// What the dirty entries take. `None` if a shard's running totals are wrong.
    pub dirty_bytes: Option<u64>,
    /// The memory that writes have paid for since their volumes' last cuts.
    pub paid_bytes: u64,
    /// The same with the volumes' unspent credit.
    pub granted_bytes: u64,
    /// The most attempts of one write that have lacked something.
    pub most_retries: u64,
}

#[derive(Debug)]
pub(crate) struct VolumeReport {
    pub totals: Totals,
    pub open: bool,
    pub log_bytes: u64,
    pub state: VolumeState,
    /// Why it is not writable.
    pub reason: Option<Error>,
}

impl Engine {
    pub fn memory(&self) -> Memory {
        Memory {
            budget: self.settings.budget_bytes as u64,
            cached: self.shards.used_bytes() as u64,
            dirty: self.budget.used().memory,
            pinned: self.pins.bytes() as u64,
        }
    }

    /// For tests. The store must be at rest.
    pub fn audit(&self) -> Audit {
        let dirty = (0..=u8::MAX).map(|shard| self.shards.get(shard).read().recount());
        let (mut granted_bytes, mut paid_bytes) = (0, 0);
        for open in self.open_volumes(true) {
            let order = open.log.lock();
            granted_bytes += order.granted.memory;
            paid_bytes += order.granted.memory - order.credit.memory;
        }
        Audit {
            dirty_bytes: dirty.sum::<Option<usize>>().map(|bytes| bytes as u64),
            paid_bytes,
            granted_bytes,
            most_retries: self.most_retries.load(Ordering::Relaxed),
        }
    }

    /// It opens the volume only if that has never been open, to learn its families.
    pub fn volume_report(&self, tenant: &Arc<TenantState>) -> Result<VolumeReport> {
        self.check_open()?;
        tenant.check_alive()?;
        let volume = &tenant.volume;
        let unopened =
            if volume.listed.load(Ordering::Acquire) { None } else { self.pin(tenant).err() };
        let (mut totals, open) = (volume.totals.lock().clone(), volume.open.load());
        let Some(open) = &*open else {
            let (state, reason) = match unopened {
                // Each use tries to open it again.
                Some(error) if error.kind() == ErrorKind::Io => {
                    (VolumeState::Retrying, Some(error))
                }
                Some(error) => (VolumeState::Failed, Some(error)),
                None => self.state_of_store(),
            };
            return Ok(VolumeReport { totals, open: false, log_bytes: 0, state, reason });
        };
        totals.add_syncs(open.log.sync_counts());
        let (log_bytes, (state, reason)) = (open.log.disk_bytes(), self.state_of(open));
        Ok(VolumeReport { totals, open: true, log_bytes, state, reason })
    }

    pub fn root_report(&self) -> Result<VolumeReport> {
        self.volume_report(&self.root)
    }

    /// How many of the family's keys await a checkpoint.
    pub fn dirty_rows(&self, tenant: &TenantState, family: &FamilyState) -> u64 {
        let Some(open) = &*tenant.volume.open.load() else { return 0 };
        let order = open.log.lock();
        let deltas = [Some(&order.active), order.frozen.as_ref()].into_iter().flatten();
        let indexes: Vec<_> = deltas.filter_map(|delta| delta.keys(family.cache_id())).collect();
        drop(order);
        indexes.iter().map(|keys| keys.count() as u64).sum()
    }
}
