//! The engine keeps shards of memory in front of volumes. A layout is only the map from tenant to
//! volume.
//!
//! Each part imports only those before it: [`disk`] and [`memory`], [`env`], [`volume`], [`call`],
//! [`tenant`], [`read`], [`write`], [`transaction`], [`catalog`], [`watch`], [`background`]. This file puts
//! them together, and takes them apart again.
//!
//! Locks are taken in this order: those of a tenant's usage, a catalog lock, a volume's gate, the claim on its next segment, a
//! tenant's long-write lock, the volume's base, its `installing` and `long_append` locks, shards
//! in ascending order, and its log. Every other lock is held briefly, with no lock from this
//! list taken under it. Under a shard lock nothing waits for space, a sync or the base. No user
//! code runs under any lock.

pub mod background;
pub mod call;
pub mod catalog;
pub mod disk;
pub mod env;
pub mod memory;
pub mod read;
pub mod tenant;
pub mod transaction;
pub mod volume;
pub mod watch;
pub mod write;

#[cfg(feature = "tokio")]
pub(crate) use call::Deferred;
pub use call::{Call, PendingSync, Unsynced};
pub use catalog::tenants::Tenants;
pub use disk::directory::Directory;
pub use disk::volume_files::Note;
pub use env::Env;
pub use env::settings::Settings;
pub use memory::budget::Amount;
pub use memory::delta::Delta;
pub use read::scan::Cursor;
pub use read::view::{Purpose, View};
pub use tenant::family::{FamilyState, Generation};
pub use tenant::state::{TenantState, unless_dropped};
pub use volume::open::OpenVolume;
pub use volume::pool::{Volume, VolumePool};
pub use volume::state::LogState;
pub use write::request::{Write, WriteCallback};

use crate::model::{Error, Layout, Result};
use background::{Background, TICK};
use catalog::{floor, saved_clock};
use disk::claim::claim;
use disk::directory::StoreLock;
use disk::link::Link;
use parking_lot::Mutex;
use std::path::Path;
use std::sync::Arc;

/// One open store. Dropping it closes the store.
///
/// Scans, snapshots and background jobs hold only its parts, and so do not keep it open.
pub struct Engine {
    pub env: Arc<Env>,
    pub pool: Arc<VolumePool>,
    pub tenants: Arc<Tenants>,
    pub background: Arc<Background>,
    /// The lock on the directory. The mutex is held while closing, so a second close waits for the first.
    lock: Mutex<Option<StoreLock>>,
    service: Mutex<Option<Box<dyn Service>>>,
    /// A guest is the same store, but neither keeps it open nor closes it.
    is_guest: bool,
}

/// Threads that work on a store through a guest. Dropping it waits for them.
pub trait Service: Send {
    /// Takes no more work, and gives up whatever it has in the store's directory. It does not wait.
    fn stop(&self);
}

impl Engine {
    /// With no `dir`, the store is in memory.
    pub fn open(settings: Settings, dir: Option<&Path>) -> Result<Engine> {
        settings.check()?;
        let claim = |dir| claim(Directory::new(settings.fs.clone(), dir)?, settings.mode);
        let (env, lock) = match dir.map(claim).transpose()? {
            Some(it) => {
                (Env::new(settings, it.layout, Some(it.directory), it.read_only), Some(it.lock))
            }
            None => (Env::new(settings, Layout::SingleFile, None, None), None),
        };
        let env = Arc::new(env);
        let pool = Arc::new(VolumePool::new(env.clone()));
        let tenants = Arc::new(Tenants::new(&pool));
        let background = Background::new(tenants.clone());
        let (lock, service) = (Mutex::new(lock), Mutex::default());
        let engine = Engine { env, pool, tenants, background, lock, service, is_guest: false };
        engine.start().inspect_err(|_| drop(engine.close()))?;
        Ok(engine)
    }

    fn start(&self) -> Result<()> {
        let env = &self.env;
        if let Some(directory) = env.directory.as_ref().filter(|_| env.read_only.is_none()) {
            env.reserve.open(directory)?;
            env.fit_to_disk();
        }
        if let Some(link) = env.directory.as_ref().map(Link::read).transpose()?.flatten() {
            env.remote.open(link, env.settings.mode.is_replica, env.clock.now_us());
        }
        self.tenants.open_root()?;
        floor::load(&self.tenants.root)?;
        saved_clock::load(&self.tenants.root)?;
        self.tenants.reconcile()?;
        if env.settings.is_simulated() {
            return Ok(());
        }
        let background = self.background.clone();
        env.threads.start_ticker(TICK, move || background.tick())
    }

    /// Starts a service with a guest of this store, unless it has one. The service ends with the store.
    #[cfg(all(unix, feature = "live"))]
    pub fn serve(&self, start: impl FnOnce(Engine) -> Result<Box<dyn Service>>) -> Result<()> {
        let _not_closing = self.lock.lock();
        self.env.check_open()?;
        let mut service = self.service.lock();
        if service.is_none() {
            *service = Some(start(Engine {
                env: self.env.clone(),
                pool: self.pool.clone(),
                tenants: self.tenants.clone(),
                background: self.background.clone(),
                lock: Mutex::default(),
                service: Mutex::default(),
                is_guest: true,
            })?);
        }
        Ok(())
    }

    /// When it returns, no thread will touch the store's files again.
    pub fn close(&self) -> Result<()> {
        // A failure of the root volume is reported below.
        let _ = saved_clock::save_at_close(&self.tenants.root);
        let mut lock = self.lock.lock();
        self.env.mark_closed()?;
        let service = self.service.lock().take().inspect(|service| service.stop());
        let (mut outcome, mut closed, keeps_data) =
            (Ok(()), Vec::new(), self.env.directory.is_some());
        let mut feeds = Vec::new();
        for tenant in self.tenants.take_all() {
            feeds.extend(tenant.feed().inspect(|feed| feed.end()));
            closed.extend(tenant.volume.open.load_full());
            outcome = outcome.and(self.pool.close(&tenant.volume, Error::closed(), keeps_data));
        }
        self.env.observer.close();
        *self.env.remote.reporter.lock() = None;
        self.env.memory.shards.clear();
        self.env.reserve.close();
        *lock = None;
        // A waker may be closing the store too, and must not wait for the thread that joins its own.
        drop(lock);
        closed.iter().for_each(|open| volume::tasks::wake_waiters(open));
        feeds.iter().for_each(|feed| feed.wake_tasks());
        self.env.threads.stop();
        drop(service);
        outcome
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if !self.is_guest
            && self.env.check_open().is_ok()
            && let Err(error) = self.close()
        {
            tracing::error!(%error, "the store did not close cleanly");
        }
    }
}
