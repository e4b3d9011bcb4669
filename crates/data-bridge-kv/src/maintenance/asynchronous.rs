//! The operator's calls, for tasks. Each runs on the blocking pool, to its end even if dropped.

use crate::api::asynchronous::unclaimed::in_turn;
use crate::{AsyncStore, Layout, Options, RepairReport, Result, VerifyReport};
use std::path::Path;

impl AsyncStore {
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
