//! The store's handle.

use crate::engine::{Call, Engine, Settings};
use crate::model::{Durability, Layout, Result};
use crate::observe::{Profile, RecordOptions, Recording};
use std::path::Path;
use std::sync::Arc;

/// An open store: a cheap handle to share between threads.
///
/// It stays open while any `Store`, [`Tenant`](crate::Tenant) or [`Family`](crate::Family) of it is left, or until
/// [`Store::close`].
///
/// ```
/// let store = data_bridge_kv::Store::in_memory()?;
/// store.tenant("acme")?.family("users")?.set("ada", "admin")?;
/// assert_eq!(store.tenants()?, ["acme"]);
/// # Ok::<(), data_bridge_kv::Error>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Store({:?}, {:?})", engine.env.directory.as_ref().map(|it| &it.path), self.layout())]
pub struct Store {
    pub(crate) engine: Arc<Engine>,
}

impl Store {
    /// With no `dir`, it is in memory.
    pub(crate) fn with_settings(settings: Settings, dir: Option<&Path>) -> Result<Store> {
        Ok(Store { engine: Arc::new(Engine::open(settings, dir)?) })
    }

    /// Opens or makes the store in `dir`, with the default [`Options`](crate::Options).
    pub fn open(dir: impl AsRef<Path>) -> Result<Store> {
        Store::with_settings(Settings::default(), Some(dir.as_ref()))
    }

    /// A store with the same API and no files.
    pub fn in_memory() -> Result<Store> {
        Store::with_settings(Settings::default(), None)
    }

    /// How its tenants map to files.
    pub fn layout(&self) -> Layout {
        self.engine.env.layout
    }

    /// The durability that it was opened with.
    pub fn durability(&self) -> Durability {
        self.engine.env.settings.durability
    }

    /// The tenants' names, sorted.
    pub fn tenants(&self) -> Result<Vec<String>> {
        Ok(self.engine.tenants.all()?.iter().map(|tenant| tenant.name.clone()).collect())
    }

    /// Removes a tenant and all that it holds; its handles then get `Dropped`. `false` if there
    /// was none.
    ///
    /// Its own files go at once. From a single file its bytes are erased in the background, which
    /// starts after five seconds and takes about as long as [`Store::compact`].
    pub fn drop_tenant(&self, name: &str) -> Result<bool> {
        self.engine.tenants.remove(Call::BLOCKING, name)
    }

    /// Makes every earlier write survive power loss.
    pub fn sync(&self) -> Result<()> {
        self.engine.pool.sync_all()
    }

    /// Moves the log into the base files. That also happens by itself, in the background.
    pub fn checkpoint(&self) -> Result<()> {
        self.engine.pool.checkpoint_all()
    }

    /// Checkpoints, closes the files and releases the lock. Other handles then get `Closed`.
    /// Dropping the last handle does the same, but cannot report an error.
    pub fn close(self) -> Result<()> {
        self.engine.close()
    }

    /// Starts to time what calls wait for, and forgets any earlier profile.
    ///
    /// ```
    /// let store = data_bridge_kv::Store::in_memory()?;
    /// store.start_profile();
    /// store.family("visits")?.incr("home", 1)?;
    /// store.stop_profile();
    /// assert_eq!(store.profile().hot_keys[0].key, b"home");
    /// # Ok::<(), data_bridge_kv::Error>(())
    /// ```
    pub fn start_profile(&self) {
        self.engine.env.observer.start_profile();
    }

    /// Stops the profile, which can still be read.
    pub fn stop_profile(&self) {
        self.engine.env.observer.stop_profile();
    }

    /// The profile so far; an empty one if none was started.
    pub fn profile(&self) -> Profile {
        self.engine.env.observer.profile()
    }

    /// Starts to write the store's operations to a new file, for `kv-bench` to replay: thread,
    /// time, tenant, family, operation, key and sizes, never values. No call waits for that file.
    ///
    /// A file that is there already is `AlreadyExists`, and so is a second recording. Closing the
    /// store ends the recording.
    pub fn start_recording(&self, file: impl AsRef<Path>, options: RecordOptions) -> Result<()> {
        let env = &self.engine.env;
        env.observer.start_recording(file.as_ref(), &options, || env.check_open())
    }

    /// Ends the recording, and completes its file. `NotFound` if there is none.
    pub fn stop_recording(&self) -> Result<Recording> {
        self.engine.env.check_open()?;
        self.engine.env.observer.stop_recording()
    }
}
