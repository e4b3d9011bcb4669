//! The operator's calls. They sit above collections, whose indexes they check and rebuild.

#[cfg(feature = "tokio")]
#[path = "../maintenance/asynchronous.rs"]
mod asynchronous;
#[path = "../maintenance/indexes.rs"]
mod collections;
#[path = "../maintenance/repair/mod.rs"]
mod repair;

use crate::{Layout, Result, Store, Tenant, VerifyReport};
use std::path::Path;

impl Store {
    /// Copies the store into `dir`, while it is in use. To restore, open the copy.
    ///
    /// Each tenant is copied as of one moment, with its expiry times and leases. The copy is
    /// durable when this returns. One that was not finished never opens, and the next backup into
    /// its directory replaces it.
    ///
    /// ```
    /// use data_bridge_kv::Store;
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let store = Store::in_memory()?;
    /// store.family("users")?.set("ada", "admin")?;
    /// store.backup(&dir)?;
    /// assert_eq!(Store::open(&dir)?.family("users")?.get("ada")?.unwrap(), "admin");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// `AlreadyExists` if `dir` holds anything else. `Corrupt` if a row cannot be read.
    pub fn backup(&self, dir: impl AsRef<Path>) -> Result<()> {
        self.backup_as(dir, self.layout())
    }

    /// As [`Store::backup`], and the copy has the given layout.
    pub fn backup_as(&self, dir: impl AsRef<Path>, layout: Layout) -> Result<()> {
        self.engine().backup(dir.as_ref(), layout)
    }

    /// Gives free space back to the file system, while the store is in use.
    ///
    /// It copies one volume at a time, and so needs room for the live rows of the largest. It is
    /// safe to interrupt. An old file's room comes back when the snapshots that read it have ended.
    pub fn compact(&self) -> Result<()> {
        self.engine().compact()
    }

    /// Checks every checksum and structure on the disk, and each index against its documents,
    /// while the store is in use. Damage is in the report; an error means that it could not look.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// let store = data_bridge_kv::Store::open(&dir)?;
    /// for damage in store.verify()?.damage {
    ///     eprintln!("{damage}");
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn verify(&self) -> Result<VerifyReport> {
        let mut report = self.engine().verify()?;
        for state in self.engine().all_tenants()? {
            collections::verify(&Tenant { store: self.clone(), state }, &mut report)?;
        }
        Ok(report)
    }
}
