//! The numbers behind `Store::stats`.

use super::volume::Totals;
use super::{Engine, FamilyState, TenantState};
use crate::model::{Error, Result};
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

#[derive(Debug)]
pub(crate) struct VolumeReport {
    pub totals: Totals,
    pub open: bool,
    pub log_bytes: u64,
    pub failure: Option<Error>,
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

    /// It opens the volume only if that has never been open, to learn its families.
    pub fn volume_report(&self, tenant: &Arc<TenantState>) -> Result<VolumeReport> {
        self.check_open()?;
        tenant.check_alive()?;
        let volume = &tenant.volume;
        let unopened =
            if volume.listed.load(Ordering::Acquire) { None } else { self.pin(tenant).err() };
        let (mut totals, open) = (volume.totals.lock().clone(), volume.open.load());
        let Some(open) = &*open else {
            return Ok(VolumeReport { totals, open: false, log_bytes: 0, failure: unopened });
        };
        totals.add_syncs(open.log.sync_counts());
        let (log_bytes, failure) = (open.log.disk_bytes(), open.failure.get().cloned());
        Ok(VolumeReport { totals, open: true, log_bytes, failure })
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
