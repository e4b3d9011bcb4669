//! Sizes and counts. The counts start when the store is opened.

use super::store::Store;
use super::tenant::Tenant;
use crate::engine::catalog::families;
use crate::engine::read::sizes;
use crate::engine::volume::health;
use crate::engine::{Call, FamilyState, TenantState, unless_dropped};
use crate::model::{ErrorKind, Kind, RemoteStats, Result, VolumeState};
use crate::observe::Counter;
use serde::Serialize;

/// The internal family in which repairs count what they did to a tenant, and its keys.
const REPAIRS: &str = "repair counts";
const REPAIR_COUNTS: [&str; 3] = ["healed_rows", "lost_rows", "losses"];

/// What [`Store::stats`] reports.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// The memory budget.
    pub budget_bytes: u64,
    /// Memory in the shards: cached keys, pages and blocks, and writes that await a checkpoint.
    pub cached_bytes: u64,
    /// The part of the budget that writes hold until a checkpoint.
    pub dirty_bytes: u64,
    /// Memory that only open snapshots and scans keep.
    pub snapshot_bytes: u64,
    /// Tenants whose own files are open.
    pub open_tenants: usize,
    /// The volume that lists the tenants. In a single file it holds them too.
    pub root: VolumeStats,
    /// Sorted by name.
    pub tenants: Vec<TenantStats>,
    /// `None` unless the store ships to object storage, or follows it.
    pub remote: Option<RemoteStats>,
}

/// One tenant's part of [`Stats`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TenantStats {
    /// Its name.
    pub name: String,
    /// As [`Tenant::usage`], without slowing any write. Where that means counting over 100,000 rows,
    /// it may be a second old for each 100,000.
    pub usage_bytes: u64,
    /// See [`Tenant::quota`].
    pub quota_bytes: Option<u64>,
    /// What it has appended to the log.
    pub log_bytes: u64,
    /// The age of its oldest open snapshot, scan or transaction.
    pub oldest_snapshot_ms: Option<u64>,
    /// Rows that [`Store::repair`] has brought back. This and the next two are kept in the store.
    pub healed_rows: u64,
    /// Rows that repairs could not bring back, as far as they could be counted.
    pub lost_rows: u64,
    /// How many losses repairs have reported, of key ranges, writes or names.
    pub losses: u64,
    /// Its log and base. In a single file all tenants share one, and report the same.
    pub volume: VolumeStats,
    /// Its families and collections, sorted by name.
    pub families: Vec<FamilyStats>,
}

/// A log and its base.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct VolumeStats {
    /// Whether its files are open.
    pub open: bool,
    /// How often they have been opened.
    pub opens: u64,
    /// The size of the log's segments now.
    pub log_disk_bytes: u64,
    /// The size of the value files that the base points into.
    pub value_file_bytes: u64,
    /// The part of that which no row needs. It is exact after [`Store::checkpoint`].
    pub garbage_bytes: u64,
    /// Syncs of the log.
    pub syncs: u64,
    /// The records that they made durable; divided by `syncs`, the mean size of a group.
    pub synced_records: u64,
    /// The most records in one sync.
    pub largest_group: u64,
    /// Checkpoints that moved writes into the base.
    pub checkpoints: u64,
    /// How often a writer was slowed, for checkpoints to keep up.
    pub stalls: u64,
    /// For how long in all.
    pub stalled_us: u64,
    /// The fault that keeps it from taking writes, for now or for good. Being read-only is none.
    pub failure: Option<String>,
    /// Whether it takes writes.
    pub state: VolumeState,
    /// Why it is in that state, unless it is writable.
    pub reason: Option<String>,
}

impl VolumeStats {
    /// It opens the tenant's volume only if that has never been open, to learn its families.
    fn of(tenant: &TenantState) -> Result<VolumeStats> {
        tenant.check_usable()?;
        let unopened = families::load(Call::BLOCKING, tenant).err();
        let (mut totals, open) = (tenant.volume.totals.lock().clone(), tenant.volume.open.load());
        open.iter().for_each(|open| totals.add_syncs(open.log.sync_counts()));
        let (state, reason) = match (&*open, unopened) {
            (Some(open), _) => health::state(open),
            // Each use tries to open it again.
            (None, Some(error)) if error.kind() == ErrorKind::Io => {
                (VolumeState::Retrying, Some(error))
            }
            (None, Some(error)) => (VolumeState::Failed, Some(error)),
            (None, None) => health::state_of_store(&tenant.env),
        };
        let reason = reason.map(|error| error.to_string());
        Ok(VolumeStats {
            open: open.is_some(),
            opens: totals.opens,
            log_disk_bytes: open.as_ref().map_or(0, |open| open.log.disk_bytes()),
            value_file_bytes: totals.value_file_bytes,
            garbage_bytes: totals.garbage_bytes,
            syncs: totals.syncs,
            synced_records: totals.synced_records,
            largest_group: totals.largest_group,
            checkpoints: totals.checkpoints,
            stalls: totals.stalls,
            stalled_us: totals.stalled_us,
            failure: reason.clone().filter(|_| state != VolumeState::ReadOnly),
            state,
            reason,
        })
    }
}

/// One family or collection.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FamilyStats {
    /// Its name.
    pub name: String,
    /// Whether it is a collection, whose rows include those of its indexes.
    pub collection: bool,
    /// Rows in the base. That is all of them after [`Store::checkpoint`].
    pub stored_rows: u64,
    /// Their keys and values.
    pub stored_bytes: u64,
    /// Rows that were written and await a checkpoint.
    pub dirty_rows: u64,
    /// Reads of a key that memory answered.
    pub cache_hits: u64,
    /// Reads of a key that went to the base.
    pub cache_misses: u64,
    /// Keys written or deleted.
    pub writes: u64,
}

impl Store {
    /// Sizes and counts for each tenant and family. It opens any tenant that has not been used
    /// since the store was opened.
    pub fn stats(&self) -> Result<Stats> {
        let (engine, mut tenants) = (&self.engine, Vec::new());
        for state in engine.tenants.all()? {
            tenants.extend(unless_dropped(self.handle(state).stats())?);
        }
        let memory = &engine.env.memory;
        Ok(Stats {
            budget_bytes: engine.env.settings.budget_bytes as u64,
            cached_bytes: memory.shards.used_bytes() as u64,
            dirty_bytes: memory.budget.used().memory_bytes,
            snapshot_bytes: memory.retained.bytes() as u64,
            open_tenants: engine.pool.open_tenants(),
            root: VolumeStats::of(&engine.tenants.root)?,
            tenants,
            remote: self.remote_stats(),
        })
    }

    pub(crate) fn remote_stats(&self) -> Option<RemoteStats> {
        self.engine.env.remote.stats(self.engine.env.clock.now_us())
    }
}

impl Tenant {
    /// This tenant's part of [`Store::stats`].
    pub fn stats(&self) -> Result<TenantStats> {
        let (volume, families) = (VolumeStats::of(&self.state)?, self.state.all_families());
        let families = families.iter().filter(|family| family.kind != Kind::Internal);
        let families = families.map(|family| self.family_stats(family)).collect();
        let [healed_rows, lost_rows, losses] = self.repair_counts().unwrap_or_default();
        Ok(TenantStats {
            name: self.name().to_owned(),
            // The state of its volume says why it cannot be read.
            usage_bytes: families::load(Call::BLOCKING, &self.state)
                .and_then(|()| sizes::glance(&self.state))
                .unwrap_or_else(|_| sizes::stored_bytes(&self.state)),
            quota_bytes: self.quota().unwrap_or_default(),
            log_bytes: self.state.counters.total(Counter::LogBytes),
            oldest_snapshot_ms: self.state.oldest_snapshot().map(|(_, age)| age.as_millis() as u64),
            healed_rows,
            lost_rows,
            losses,
            volume,
            families,
        })
    }

    /// `None` if it was never repaired, or cannot be read.
    fn repair_counts(&self) -> Option<[u64; 3]> {
        let counts = self.find_family(Call::BLOCKING, REPAIRS, Kind::Internal).ok()??;
        let count = |key| str::from_utf8(&counts.get(key).ok()??).ok()?.parse().ok();
        Some(REPAIR_COUNTS.map(|key| count(key).unwrap_or(0)))
    }

    /// Adds to the rows that repairs have healed, the rows that they have lost, and their losses.
    pub(crate) fn add_repair_counts(&self, counts: [u64; 3]) -> Result<()> {
        for (key, count) in REPAIR_COUNTS.into_iter().zip(counts).filter(|(_, count)| *count > 0) {
            let family = self.open_family(Call::BLOCKING, REPAIRS, Kind::Internal)?;
            family.incr(key, count.try_into().unwrap_or(i64::MAX))?;
        }
        Ok(())
    }

    fn family_stats(&self, family: &FamilyState) -> FamilyStats {
        let volume = &self.state.volume;
        let tables = volume.totals.lock().tables.clone();
        let stored = tables.get(&family.table_id());
        FamilyStats {
            name: family.name.clone(),
            collection: family.kind == Kind::Collection,
            stored_rows: stored.map_or(0, |table| table.rows),
            stored_bytes: stored.map_or(0, |table| table.bytes),
            dirty_rows: volume
                .open
                .load()
                .as_ref()
                .map_or(0, |open| open.dirty_rows(family.cache_id())),
            cache_hits: family.counters.total(Counter::Hits),
            cache_misses: family.counters.total(Counter::Misses),
            writes: family.counters.total(Counter::Writes),
        }
    }
}
