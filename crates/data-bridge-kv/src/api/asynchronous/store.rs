//! A store, for tasks.

use super::pipeline::{spawn, spawn_cancellable};
use super::unclaimed::{Unclaimed, in_turn, turns};
use crate::observe::{Profile, RecordOptions, Recording};
use crate::{Options, Result, Stats, Store};
use std::path::Path;

impl Store {
    /// The same store, with `async` operations.
    pub fn to_async(&self) -> AsyncStore {
        AsyncStore(self.clone())
    }
}

/// A [`Store`] for tokio, on either kind of runtime.
///
/// A call that memory can answer completes inline. A `Sync` write waits on a waker and shares its
/// sync, so tasks need no thread each. Disk reads and back-pressure go to the blocking pool.
/// Dropping a future holds nothing back, and leaves its write whole or absent; one that is absent
/// then never comes after a later write. Dropping the last handle closes the store
/// on the current thread, so prefer [`AsyncStore::close`].
///
/// ```
/// use data_bridge_kv::{AsyncStore, Options};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let dir = tempfile::tempdir()?;
/// let store = AsyncStore::open(Options::new(), &dir).await?;
/// let visits = store.tenant("acme").await?.family("visits").await?;
/// assert_eq!(visits.incr("/", 1).await?, 1);
/// store.close().await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct AsyncStore(pub(super) Store);

impl AsyncStore {
    /// See [`Options::open`]. If the future is dropped, a store that it has opened is closed.
    pub async fn open(options: Options, dir: impl AsRef<Path>) -> Result<AsyncStore> {
        let opened = in_turn(dir.as_ref().to_owned(), move |dir, turn| {
            Ok(Unclaimed::new((options.open(dir)?, turn), drop))
        });
        Ok(AsyncStore(opened.await?.claim().0))
    }

    /// The plain handle.
    pub fn blocking(&self) -> &Store {
        &self.0
    }

    pub(crate) async fn spawn<T: Send + 'static>(
        &self,
        work: impl FnOnce(Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.0.clone();
        spawn(move || work(store)).await
    }

    /// See [`Store::tenants`].
    pub async fn tenants(&self) -> Result<Vec<String>> {
        self.0.tenants()
    }

    /// See [`Store::drop_tenant`].
    pub async fn drop_tenant(&self, name: &str) -> Result<bool> {
        let (store, name) = (self.0.clone(), name.to_owned());
        spawn_cancellable(move |call| store.engine.tenants.remove(call, &name)).await
    }

    /// See [`Store::sync`].
    pub async fn sync(&self) -> Result<()> {
        self.spawn(|store| store.sync()).await
    }

    /// See [`Store::checkpoint`].
    pub async fn checkpoint(&self) -> Result<()> {
        self.spawn(|store| store.checkpoint()).await
    }

    /// See [`Store::stats`].
    pub async fn stats(&self) -> Result<Stats> {
        self.spawn(|store| store.stats()).await
    }

    /// See [`Store::close`].
    pub async fn close(self) -> Result<()> {
        let dir = self.0.engine.env.directory.as_ref().map(|directory| &directory.path);
        let turn = dir.and_then(|dir| turns(dir).try_lock_owned().ok());
        self.spawn(move |store| {
            let _turn = turn;
            store.close()
        })
        .await
    }

    /// See [`Store::start_profile`].
    pub fn start_profile(&self) {
        self.0.start_profile();
    }

    /// See [`Store::stop_profile`].
    pub fn stop_profile(&self) {
        self.0.stop_profile();
    }

    /// See [`Store::profile`].
    pub fn profile(&self) -> Profile {
        self.0.profile()
    }

    /// See [`Store::start_recording`].
    pub async fn start_recording(
        &self,
        file: impl AsRef<Path>,
        options: RecordOptions,
    ) -> Result<()> {
        let file = file.as_ref().to_owned();
        self.spawn(move |store| store.start_recording(file, options)).await
    }

    /// See [`Store::stop_recording`].
    pub async fn stop_recording(&self) -> Result<Recording> {
        self.spawn(|store| store.stop_recording()).await
    }
}
