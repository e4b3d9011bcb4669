//! The same calls, for tasks. The slow ones run on tokio's blocking pool.

use crate::copy::{Restore, Restored};
use crate::objects::Abort;
use crate::read::Verified;
use crate::remote::Remote;
use crate::running::{Follower, Shipper};
use data_bridge_kv::internal::{Unclaimed, in_turn, spawn, turns};
use data_bridge_kv::{AsyncStore, Options, Result};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A [`Remote`] for tokio, on either kind of runtime.
///
/// Dropping a future ends its requests. A store that it has opened is closed, and a restore that it
/// has begun does not open.
///
/// ```
/// use data_bridge_kv::Options;
/// use kv_ship::Remote;
/// use std::time::Duration;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let temporary = tempfile::tempdir()?;
/// # let (url, dir) = (format!("file://{}/copy", temporary.path().display()), temporary.path().join("data"));
/// let shipper = Remote::new(&url)?.to_async().ship(Options::new(), dir).await?;
/// let orders = shipper.store().tenant("acme").await?.family("orders").await?;
/// orders.set("1001", "paid").await?;
/// tokio::time::timeout(Duration::from_secs(30), shipper.wait()).await??;
/// shipper.close(Duration::from_secs(30)).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct AsyncRemote(Remote);

impl Remote {
    /// The same copy, with `async` calls.
    #[must_use]
    pub fn to_async(&self) -> AsyncRemote {
        AsyncRemote(self.clone())
    }
}

struct AbortOnDrop(Option<Abort>);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.iter().for_each(Abort::set);
    }
}

impl AsyncRemote {
    /// A call on `dir` first waits for any earlier one whose future was dropped.
    async fn run<T: Send + 'static>(
        &self,
        dir: Option<PathBuf>,
        call: impl FnOnce(Remote) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut remote = self.0.clone();
        remote.abort = Some(Abort::default());
        let mut guard = AbortOnDrop(remote.abort.clone());
        let work = |turn| Ok(Unclaimed::new((call(remote)?, turn), drop));
        let done = match dir {
            Some(dir) => in_turn(dir, |_, turn| work(Some(turn))).await?,
            None => spawn(|| work(None)).await?,
        };
        guard.0 = None;
        Ok(done.claim().0)
    }

    /// See [`Remote::ship`].
    pub async fn ship(&self, options: Options, dir: impl AsRef<Path>) -> Result<AsyncShipper> {
        let (dir, own) = (Some(dir.as_ref().to_owned()), dir.as_ref().to_owned());
        let shipper = self.run(dir.clone(), |remote| remote.ship(options, own)).await?;
        Ok(AsyncShipper { store: shipper.store().to_async(), shipper, dir })
    }

    /// See [`Remote::ship_in_memory`].
    pub async fn ship_in_memory(&self, options: Options) -> Result<AsyncShipper> {
        let shipper = self.run(None, |remote| remote.ship_in_memory(options)).await?;
        Ok(AsyncShipper { store: shipper.store().to_async(), shipper, dir: None })
    }

    /// See [`Remote::follow`].
    pub async fn follow(&self, options: Options, dir: impl AsRef<Path>) -> Result<AsyncFollower> {
        let (dir, own) = (Some(dir.as_ref().to_owned()), dir.as_ref().to_owned());
        let follower = self.run(dir.clone(), |remote| remote.follow(options, own)).await?;
        Ok(AsyncFollower { store: follower.store().to_async(), follower, dir })
    }

    /// See [`Remote::follow_in_memory`].
    pub async fn follow_in_memory(&self, options: Options) -> Result<AsyncFollower> {
        let follower = self.run(None, |remote| remote.follow_in_memory(options)).await?;
        Ok(AsyncFollower { store: follower.store().to_async(), follower, dir: None })
    }

    /// See [`Remote::restore`].
    pub async fn restore(
        &self,
        what: &Restore,
        options: Options,
        dir: impl AsRef<Path>,
    ) -> Result<Restored> {
        let (what, dir) = (what.clone(), dir.as_ref().to_owned());
        self.run(Some(dir.clone()), move |remote| remote.restore(&what, options, dir)).await
    }

    /// See [`Remote::restore_into`].
    pub async fn restore_into(&self, what: &Restore, store: &AsyncStore) -> Result<Restored> {
        let (what, store) = (what.clone(), store.blocking().clone());
        self.run(None, move |remote| remote.restore_into(&what, &store)).await
    }

    /// See [`Remote::verify`].
    pub async fn verify(&self) -> Result<Verified> {
        self.run(None, |remote| remote.verify()).await
    }
}

/// It goes on to its end even if the future is dropped, and the next call on `dir` waits for that.
async fn close_in_turn(
    dir: Option<PathBuf>,
    close: impl FnOnce() -> Result<()> + Send + 'static,
) -> Result<()> {
    let turn = dir.and_then(|dir| turns(&dir).try_lock_owned().ok());
    spawn(move || {
        let _turn = turn;
        close()
    })
    .await
}

/// A [`Shipper`] for tokio. Dropping it closes the store on the current thread, so prefer [`AsyncShipper::close`].
#[derive(Debug)]
#[must_use = "dropping it closes the store"]
pub struct AsyncShipper {
    store: AsyncStore,
    shipper: Shipper,
    dir: Option<PathBuf>,
}

impl AsyncShipper {
    /// See [`Shipper::store`].
    #[must_use]
    pub fn store(&self) -> &AsyncStore {
        &self.store
    }

    /// See [`Shipper::wait`]. It takes no thread, and waits for as long as it is polled.
    pub async fn wait(&self) -> Result<()> {
        self.shipper.status.shipped(None).await
    }

    /// See [`Shipper::wait_for`].
    pub async fn wait_for(&self, tenant: &str) -> Result<()> {
        self.shipper.status.shipped(Some(tenant)).await
    }

    /// See [`Shipper::close`].
    pub async fn close(self, timeout: Duration) -> Result<()> {
        close_in_turn(self.dir, move || self.shipper.close(timeout)).await
    }
}

/// A [`Follower`] for tokio. Dropping it closes the store on the current thread, so prefer [`AsyncFollower::close`].
#[derive(Debug)]
#[must_use = "dropping it closes the store"]
pub struct AsyncFollower {
    store: AsyncStore,
    follower: Follower,
    dir: Option<PathBuf>,
}

impl AsyncFollower {
    /// See [`Follower::store`].
    #[must_use]
    pub fn store(&self) -> &AsyncStore {
        &self.store
    }

    /// See [`Follower::close`].
    pub async fn close(self) -> Result<()> {
        close_in_turn(self.dir, move || self.follower.close()).await
    }
}
