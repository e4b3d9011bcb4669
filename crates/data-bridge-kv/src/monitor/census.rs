//! The counts and sizes of a whole store at one moment. Taking them opens no volume.

use crate::engine::tenant::sums::Sums;
use crate::engine::{Engine, TenantState};
use crate::{Result, Store};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Internal: what shows whether a store has settled into its work.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "most are as in `Stats`, summed over the volumes")]
pub struct Vitals {
    pub budget_bytes: u64,
    pub cached_bytes: u64,
    /// The most that `cached_bytes` can be.
    pub cache_limit_bytes: u64,
    pub dirty_bytes: u64,
    pub log_bytes: u64,
    pub checkpoints: u64,
    /// The keys and values in the bases that have been open.
    pub stored_bytes: u64,
    /// The part of that which is in their trees.
    pub tree_bytes: u64,
    pub value_file_bytes: u64,
    pub garbage_bytes: u64,
    pub tenants: usize,
    pub open_tenants: usize,
}

pub(super) struct Census {
    /// Without the root.
    pub tenants: Vec<Arc<TenantState>>,
    /// With those of the root, and of tenants that have been dropped.
    pub sums: Sums,
    pub vitals: Vitals,
}

impl Census {
    /// `visit` sees each tenant with its own sums.
    pub fn of(engine: &Engine, mut visit: impl FnMut(&Arc<TenantState>, &Sums)) -> Result<Census> {
        // A dropped tenant goes on counting, so a later look at it would be more than is kept.
        let dropped = engine.tenants.dropped();
        let (tenants, mut sums, memory) = (engine.tenants.all()?, *dropped, &engine.env.memory);
        sums += engine.tenants.root.sums();
        for tenant in &tenants {
            let own = tenant.sums();
            visit(tenant, &own);
            sums += own;
        }
        drop(dropped);
        let mut vitals = Vitals {
            budget_bytes: engine.env.settings.budget_bytes as u64,
            cached_bytes: memory.shards.used_bytes() as u64,
            cache_limit_bytes: memory.shares.shard_bytes() as u64,
            dirty_bytes: memory.budget.used().memory_bytes,
            log_bytes: sums.log_bytes,
            checkpoints: sums.checkpoints,
            tenants: tenants.len(),
            open_tenants: engine.pool.open_tenants(),
            ..Vitals::default()
        };
        for owner in tenants.iter().chain([&engine.tenants.root]).filter(|it| it.owns_volume()) {
            let totals = owner.volume.totals.lock();
            vitals.stored_bytes += totals.tables.values().map(|table| table.bytes).sum::<u64>();
            vitals.tree_bytes +=
                totals.tables.values().map(|table| table.tree_bytes()).sum::<u64>();
            vitals.value_file_bytes += totals.value_file_bytes;
            vitals.garbage_bytes += totals.garbage_bytes;
        }
        Ok(Census { tenants, sums, vitals })
    }
}

/// Internal: the store's vitals now.
pub fn vitals(store: &Store) -> Result<Vitals> {
    Ok(Census::of(&store.engine, |_, _| {})?.vitals)
}
