//! The engine: shards in front of volumes. A layout is only the map from tenant to volume.
//!
//! Lock order: a catalog, a volume's gate, the claim on its next segment, a tenant's lock, the
//! volume's base, its `installing` and `long_append` locks, shards in ascending order, its log.
//! The budget, a delta and a tenant's watch are leaves. Under a shard lock nothing waits for space,
//! a sync or the base, and no user code runs under any lock.

#[path = "memory/budget.rs"]
mod budget;
pub(crate) mod call;
#[path = "catalog/families.rs"]
mod catalog;
#[path = "volume/checkpoint/commit.rs"]
mod checkpoint;
#[path = "env/clock.rs"]
mod clock;
#[path = "volume/close.rs"]
mod close;
#[path = "memory/delta.rs"]
mod delta;
#[path = "disk/directory.rs"]
mod directory;
#[path = "memory/dirty_keys.rs"]
mod dirty;
#[path = "tenant/long_write_lock.rs"]
mod exclusive;
#[path = "tenant/family.rs"]
mod family;
#[path = "memory/gaps.rs"]
mod gaps;
#[path = "volume/health.rs"]
mod health;
#[path = "env/threads.rs"]
mod jobs;
#[path = "write/long.rs"]
mod long_write;
#[path = "disk/claim.rs"]
mod open;
mod ops;
#[path = "volume/pool.rs"]
mod pool;
#[path = "read/point.rs"]
mod read;
#[path = "volume/checkpoint/reclaim.rs"]
mod reclaim;
#[path = "volume/recovery.rs"]
mod recover;
#[path = "catalog/saved_clock.rs"]
mod saved_clock;
#[path = "read/scan/mod.rs"]
mod scan;
#[path = "memory/shares.rs"]
mod sizes;
#[path = "disk/reserve.rs"]
mod space;
mod stats;
#[path = "write/held.rs"]
mod supply;
#[path = "tenant/state.rs"]
mod tenant;
#[path = "catalog/tenants.rs"]
mod tenants;
#[path = "tenant/priority.rs"]
mod ticket;
#[path = "background.rs"]
mod upkeep;
#[path = "read/view.rs"]
mod view;
#[path = "volume/open.rs"]
mod volume;
#[path = "volume/tasks.rs"]
mod waiters;
#[path = "tenant/recent_writes.rs"]
mod watch;
#[path = "write/mod.rs"]
mod write;
#[path = "write/writer.rs"]
mod writer;

use crate::model::{CacheId, Durability, Error, Layout, Result};
use crate::observe::Observer;
use crate::shard::Shards;
pub(crate) use call::Owed;
pub(crate) use clock::WallClock;
pub(crate) use family::FamilyState;
pub(crate) use open::Settings;
pub use ops::{Damage, RepairReport, VerifyReport};
pub(crate) use ops::{Tally, repair, unless_dropped};
use parking_lot::{Mutex, RwLock};
pub(crate) use read::Found;
pub(crate) use scan::{Cursor, OwnView, OwnWrites};
pub use stats::Audit;
pub(crate) use stats::VolumeReport;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
pub(crate) use tenant::TenantState;
pub(crate) use ticket::{Conflict, Retries};
pub(crate) use view::{Pending, View};
pub(crate) use write::{Current, Outcome, Write};

/// One open store.
pub(crate) struct Engine {
    pub shards: Shards,
    pub observer: Observer,
    pub clock: clock::Clock,
    pub settings: Settings,
    pub layout: Layout,
    /// `None` in memory.
    pub directory: Option<directory::Directory>,
    /// Whether calls wait for their syncs.
    syncs: bool,
    /// Why the store takes no writes, if it is open for reading only.
    read_only: Option<Error>,
    space: space::Space,
    /// Tenant directories that should be gone, and could not be removed yet.
    leftovers: Mutex<Vec<tenants::Leftover>>,
    chores_queued: AtomicBool,
    closed: AtomicBool,
    /// Stands for the store itself. Its volume lists the tenants and, in one file, holds them too.
    root: Arc<TenantState>,
    tenants: RwLock<BTreeMap<String, Arc<TenantState>>>,
    sizes: sizes::Sizes,
    budget: budget::Budget<volume::OpenVolume>,
    pins: Arc<delta::Pins>,
    pool: pool::Pool,
    jobs: jobs::Jobs,
    last_cache_id: AtomicU64,
    /// For tests: the most attempts of one write that have lacked something.
    most_retries: AtomicU64,
    /// Past the id of every tenant directory. It changes under the root's catalog lock.
    spare_tenant_id: AtomicU64,
    /// The store's lock. Held while closing, so that a second close waits for the first.
    lock: Mutex<Option<directory::StoreLock>>,
    me: Weak<Engine>,
}

impl Engine {
    #[inline]
    pub fn check_open(&self) -> Result<()> {
        if self.closed.load(Ordering::Acquire) { Err(Error::closed()) } else { Ok(()) }
    }

    pub fn durability(&self) -> Durability {
        self.settings.durability
    }

    fn new_cache_id(&self) -> CacheId {
        CacheId(self.last_cache_id.fetch_add(1, Ordering::Relaxed) + 1)
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let dir = self.directory.as_ref().map(|directory| &directory.path);
        f.debug_struct("Engine").field("dir", &dir).field("layout", &self.layout).finish()
    }
}
