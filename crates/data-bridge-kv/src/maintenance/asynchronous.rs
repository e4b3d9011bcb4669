//! The operator's calls, for tasks. Each runs on the blocking pool, and all but a dump and a load
//! run to their end even if dropped.

use crate::api::asynchronous::pipeline::spawn_cancellable;
use crate::api::asynchronous::unclaimed::in_turn;
use crate::{AsyncStore, AsyncTenant, Layout, Options, RepairReport, Result, VerifyReport};
use std::io;
use std::path::Path;

impl AsyncTenant {
    /// See [`Tenant::dump`](crate::Tenant::dump). It writes to `out` on a blocking thread, and then
    /// gives that back. If the future is dropped, the dump may be cut short.
    pub async fn dump<W: io::Write + Send + 'static>(&self, mut out: W) -> Result<W> {
        let tenant = self.blocking().clone();
        spawn_cancellable(move |call| tenant.dump_in(call, &mut out).map(|()| out)).await
    }
}

impl AsyncStore {
    /// See [`Store::load`](crate::Store::load). It reads `input` on a blocking thread. If the future
    /// is dropped, the tenant is there whole or never appears.
    pub async fn load(
        &self,
        name: &str,
        input: impl io::Read + Send + 'static,
    ) -> Result<AsyncTenant> {
        let (store, name) = (self.blocking().clone(), name.to_owned());
        spawn_cancellable(move |call| Ok(store.load_in(call, &name, input)?.to_async())).await
    }

    /// See [`Store::backup`](crate::Store::backup).
    pub async fn backup(&self, dir: impl AsRef<Path>) -> Result<()> {
        self.backup_as(dir, self.blocking().layout()).await
    }

    /// See [`Store::backup_as`](crate::Store::backup_as).
    pub async fn backup_as(&self, dir: impl AsRef<Path>, layout: Layout) -> Result<()> {
        let dir = dir.as_ref().to_owned();
        self.spawn(move |store| store.backup_as(dir, layout)).await
    }

    /// See [`Store::compact`](crate::Store::compact).
    pub async fn compact(&self) -> Result<()> {
        self.spawn(|store| store.compact()).await
    }

    /// See [`Store::verify`](crate::Store::verify).
    pub async fn verify(&self) -> Result<VerifyReport> {
        self.spawn(|store| store.verify()).await
    }

    /// See [`Options::repair`].
    pub async fn repair(options: Options, dir: impl AsRef<Path>) -> Result<RepairReport> {
        in_turn(dir.as_ref().to_owned(), move |dir, _turn| options.repair(dir)).await
    }
}
