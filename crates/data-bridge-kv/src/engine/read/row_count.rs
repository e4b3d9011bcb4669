//! Counts a family's rows from what its header says, and from what has been written since.

use super::view::{Purpose, View};
use crate::base::Effort;
use crate::engine::tenant::usage::Count;
use crate::engine::volume::checkpoint::{Scope, checkpoint};
use crate::engine::{Call, FamilyState, TenantState};
use crate::model::Result;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// More dirty keys than this are worth a checkpoint before a count.
const MOST_COUNTED_KEYS: usize = 10_000;

/// Makes a checkpoint if a count of the family's rows would have to look at many. So the time of
/// counts follows what has been written between them, and not what is stored.
pub fn prepare_to_count(tenant: &Arc<TenantState>, family: &FamilyState) -> Result<()> {
    let view = View::new(Call::BLOCKING, tenant, Purpose::Count)?;
    let Some(table) = family.table_at(view.seq)? else { return Ok(()) };
    let is_costly = view.header.states.get(&table.id).is_some_and(|state| state.has_runs())
        || view.tombstones(table.cache_id).is_some()
        || view.dirty_keys(table).nth(MOST_COUNTED_KEYS).is_some();
    let (open, clock) = (view.open.clone(), &tenant.env.clock);
    drop(view);
    let began_us = clock.now_us();
    if is_costly && tenant.env.read_only.is_none() && began_us >= tenant.count_rest_us.load(Relaxed)
    {
        // If it fails, the count only takes longer.
        let _ = checkpoint(&open, Scope::Writes, Effort::Full);
        // Other tenants may share the volume, so such checkpoints take at most a fifth of its time.
        let now_us = clock.now_us();
        tenant.count_rest_us.store(now_us + 4 * now_us.saturating_sub(began_us), Relaxed);
    }
    Ok(())
}

impl View {
    /// The family's rows. In a large one, those that have expired count until they are swept.
    pub fn count_rows(&self, family: &FamilyState) -> Result<u64> {
        self.own_call().check_may_block()?;
        let mut count = Count::NONE;
        family.table_at(self.seq)?.map(|table| self.count_table(table, &mut count)).transpose()?;
        self.tenant.counted_rows.fetch_add(count.read_rows, Relaxed);
        self.check().map(|()| count.rows)
    }
}
