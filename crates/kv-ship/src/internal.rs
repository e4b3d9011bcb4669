//! Internal: for this project's own crates and tests. Any of it may change in any release.

use crate::copy::{self, Restore, Restored};
use crate::read::{self, Log, Verified};
use crate::running::Shipper;
use data_bridge_kv::{Options, Result};
use std::path::Path;
use std::sync::Arc;

pub use crate::copy::Follow;
pub use crate::objects::{Found, Listing, Objects, Part, Pending};
pub use crate::settings::Settings;
pub use crate::write::{Done, Job, Writer};
pub use bytes::Bytes;

/// Waits as [`Shipper::wait_for`] does, in a task and without the shipper.
#[derive(Clone, Debug)]
pub struct Waiter(Arc<crate::running::Status>);

impl Waiter {
    /// A waiter for this shipper.
    #[must_use]
    pub fn of(shipper: &Shipper) -> Waiter {
        Waiter(shipper.status.clone())
    }

    /// Waits until the tenant's writes have been shipped.
    pub async fn wait_for(&self, tenant: &str) -> Result<()> {
        self.0.shipped(Some(tenant)).await
    }
}

/// A copy in any object store, whose writers and followers have no threads.
#[derive(Clone, derive_more::Debug)]
pub struct Simulated {
    /// The object store.
    #[debug(skip)]
    pub objects: Arc<dyn Objects>,
    /// The settings.
    pub settings: Settings,
}

impl Simulated {
    fn log(&self) -> Log {
        Log { objects: self.objects.clone(), url: self.settings.url.clone() }
    }

    /// See [`Remote::ship`](crate::Remote::ship).
    pub fn ship(&self, options: Options, dir: &Path) -> Result<Writer> {
        Writer::start((self.log(), &self.settings), (Some(dir), options))
    }

    /// See [`Remote::follow`](crate::Remote::follow).
    pub fn follow(&self, options: Options, dir: &Path) -> Result<Follow> {
        Follow::start((self.log(), &self.settings), (Some(dir), options))
    }

    /// See [`Remote::restore`](crate::Remote::restore).
    pub fn restore(&self, what: &Restore, options: Options, dir: &Path) -> Result<Restored> {
        copy::restore((&self.log(), &self.settings), what, (dir, options))
    }

    /// See [`Remote::verify`](crate::Remote::verify).
    pub fn verify(&self) -> Result<Verified> {
        read::verify(&self.log(), &self.settings)
    }
}
