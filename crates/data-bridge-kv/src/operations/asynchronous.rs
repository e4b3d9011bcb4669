//! The operator's calls, for tasks. Each runs on the blocking pool, to its end even if dropped.

use crate::{AsyncStore, Layout, Result};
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
}
