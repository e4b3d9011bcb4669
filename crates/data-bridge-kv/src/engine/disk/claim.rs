//! Opening a store.

use super::budget::Budget;
use super::clock::{Clock, WallClock};
use super::directory::{Contents, Directory, StoreLock};
use super::jobs::Jobs;
use super::sizes::{MIN_BUDGET_BYTES, Sizes};
use super::volume::Volume;
use super::{Engine, TenantState, call, recover, upkeep};
use crate::model::{CacheId, Durability, Error, ErrorKind, Layout, Result};
use crate::shard::Shards;
use kv_wal::fs::{Fs, OsFs};
use parking_lot::Mutex;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub layout: Option<Layout>,
    pub durability: Durability,
    pub budget_bytes: usize,
    pub max_open_tenants: usize,
    pub create: bool,
    pub read_only: bool,
    pub fs: Arc<dyn Fs>,
    pub clock: Option<WallClock>,
    /// For simulations: no threads, no pacing, and keys placed by this seed.
    pub simulation_seed: Option<u64>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            layout: None,
            durability: Durability::Sync,
            budget_bytes: 256 << 20,
            max_open_tenants: 64,
            create: true,
            read_only: false,
            fs: Arc::new(OsFs),
            clock: None,
            simulation_seed: None,
        }
    }
}

impl Settings {
    pub(super) fn check(&self) -> Result<()> {
        if self.budget_bytes < MIN_BUDGET_BYTES {
            let bytes = self.budget_bytes;
            return Err(Error::invalid(format!(
                "a memory budget of {bytes} bytes is under the least, 1 MiB"
            )));
        }
        if self.max_open_tenants == 0 {
            return Err(Error::invalid("max_open_tenants must be at least 1"));
        }
        Ok(())
    }
}

/// A store's directory, once it is locked.
struct Claim {
    directory: Directory,
    lock: StoreLock,
    layout: Layout,
    /// Why it takes no writes, if it is open for reading only.
    read_only: Option<Error>,
}

/// Locks the store at `dir`, making it if it may.
fn claim(dir: &Path, settings: &Settings) -> Result<Claim> {
    let mut directory = Directory::new(settings.fs.clone(), dir)?;
    // A first look, so that no lock file is left where there will be no store.
    let exists = directory.contents()? == Contents::Store;
    if exists {
        directory = directory.keeping_owner();
    } else if !settings.create || settings.read_only {
        return Err(directory.not_found());
    }
    let refusal = |why: String| {
        let path = directory.path.display();
        Some(Error::new(
            ErrorKind::ReadOnly,
            format!("the store at {path} is open for reading only{why}"),
        ))
    };
    let (lock, read_only) = match (!settings.read_only).then(|| directory.lock()) {
        None => (directory.share()?, refusal("; open it without read_only to write".to_owned())),
        Some(Err(cause)) if exists && cause.is_unwritable() => {
            (directory.share()?, refusal(format!(", as it cannot be written ({cause})")))
        }
        Some(locked) => (locked?, None),
    };
    if read_only.is_some() {
        directory = directory.read_only();
    }
    if directory.contents()? == Contents::Vacant {
        if !settings.create || read_only.is_some() {
            return Err(directory.not_found());
        }
        let create_root = || recover::create_volume(&directory, &directory.root_volume(), "");
        directory.create(settings.layout.unwrap_or(Layout::SingleFile), create_root)?;
    }
    let layout = directory.read_layout()?;
    if let Some(asked) = settings.layout.filter(|asked| *asked != layout) {
        return Err(Error::invalid(format!(
            "the store at {} has the layout {layout:?}, not {asked:?}; leave the layout unset, or \
             convert the store with backup_as",
            directory.path.display()
        )));
    }
    // Its maker may have died between the last rename and the sync of it.
    directory.sync(&directory.path)?;
    Ok(Claim { directory, lock, layout, read_only })
}

impl Engine {
    /// With no `dir`, the store is in memory.
    pub fn open(settings: Settings, dir: Option<&Path>) -> Result<Arc<Engine>> {
        settings.check()?;
        let (directory, lock, layout, read_only) =
            match dir.map(|dir| claim(dir, &settings)).transpose()? {
                Some(it) => (Some(it.directory), Some(it.lock), it.layout, it.read_only),
                None => (None, None, Layout::SingleFile, None),
            };
        let (sizes, seed) = (Sizes::new(&settings), settings.simulation_seed);
        let root = Volume::new(directory.as_ref().map(Directory::root_volume), CacheId(1));
        let engine = Arc::new_cyclic(|me| Engine {
            shards: Shards::new(sizes.shard_bytes(), seed),
            observer: Default::default(),
            clock: Clock::new(settings.clock.clone()),
            layout,
            syncs: directory.is_some() && settings.durability == Durability::Sync,
            directory,
            settings,
            read_only,
            space: Default::default(),
            leftovers: Mutex::default(),
            chores_queued: AtomicBool::new(false),
            closed: AtomicBool::new(false),
            root: Arc::new(TenantState::new("", 0, Arc::new(root))),
            tenants: Default::default(),
            budget: Budget::new(sizes.dirty_limit(), seed.is_none()),
            sizes,
            pins: Arc::default(),
            pool: Default::default(),
            jobs: Jobs::new(layout, seed.is_some()),
            last_cache_id: AtomicU64::new(1),
            most_retries: AtomicU64::new(0),
            spare_tenant_id: AtomicU64::new(1),
            lock: Mutex::new(lock),
            me: me.clone(),
        });
        call::plain(|| engine.start()).inspect_err(|_| drop(engine.close()))?;
        Ok(engine)
    }

    fn start(&self) -> Result<()> {
        if let Some(directory) = self.directory.as_ref().filter(|_| self.read_only.is_none()) {
            self.space.open(directory, directory.open_lock_file()?);
            self.fit_to_disk();
        }
        let root = self.pin(&self.root)?;
        self.load_clock()?;
        if self.layout == Layout::FilePerTenant {
            self.reconcile_tenants(&root)?;
        }
        if self.settings.simulation_seed.is_some() {
            return Ok(());
        }
        let me = self.me.clone();
        self.jobs.start_ticker(upkeep::TICK, move || {
            me.upgrade().iter().for_each(|engine| engine.tick())
        })
    }
}
