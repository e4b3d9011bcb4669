//! The counts that only ever rise, for one tenant or for many together. Taking them opens no volume.

use super::family::FamilyState;
use super::state::TenantState;
use crate::model::{Kind, Layout};
use crate::observe::{Counter, Timings};

/// What a family counts, and hands to its tenant when it is dropped.
const OF_FAMILIES: [Counter; 3] = [Counter::Hits, Counter::Misses, Counter::Writes];

#[derive(Clone, Copy, Debug, Default, derive_more::AddAssign)]
pub(crate) struct Sums {
    pub timings: Timings,
    pub cache_hits: u64,
    pub cache_misses: u64,
    pub written_keys: u64,
    pub log_bytes: u64,
    pub syncs: u64,
    pub synced_records: u64,
    pub checkpoints: u64,
}

impl TenantState {
    /// The root owns the volume that tenants share.
    pub fn owns_volume(&self) -> bool {
        self.name.is_empty() || self.env.layout == Layout::FilePerTenant
    }

    /// Those of its volume count only if it owns that.
    pub(crate) fn sums(&self) -> Sums {
        let families = self.namespace(Kind::Bytes).read();
        let [cache_hits, cache_misses, written_keys] = OF_FAMILIES.map(|counter| {
            let each = families.values().map(|family| family.counters.total(counter));
            each.sum::<u64>() + self.counters.total(counter)
        });
        drop(families);
        let (syncs, synced_records, checkpoints) = match self.owns_volume() {
            true => self.volume.counts(),
            false => Default::default(),
        };
        let (timings, log_bytes) = (self.meter.timings(), self.counters.total(Counter::LogBytes));
        Sums {
            timings,
            cache_hits,
            cache_misses,
            written_keys,
            log_bytes,
            syncs,
            synced_records,
            checkpoints,
        }
    }

    /// Takes a dropped family off its list, and keeps its counts.
    pub fn forget(&self, family: &FamilyState) {
        let mut families = self.namespace(family.kind).write();
        families.remove(&family.name);
        OF_FAMILIES.into_iter().for_each(|it| self.counters.add(it, family.counters.total(it)));
    }
}
