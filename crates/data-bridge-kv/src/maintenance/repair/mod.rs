//! Repair works on a store that is not open.
//!
//! [`stage`] reads the [`remains`] of each volume, and [`rebuild`] writes the damaged ones anew into a
//! store of their own. This file opens that store to restore leases, indexes and counts. Then
//! [`swap`] puts the new volumes in place.

mod catalog;
mod rebuild;
mod remains;
mod stage;
mod swap;

use super::indexes;
use super::report::{Damage, RepairReport};
use crate::engine::Call;
use crate::model::Kind;
use crate::{Options, Result, Store, Tenant};
use rebuild::Tally;
use std::path::Path;

impl Store {
    /// Repairs the store in `dir`, which must not be open, and need not be able to open.
    ///
    /// It keeps every intact row, heals what the log or the checksums allow, rebuilds indexes, and
    /// lists what it could not recover. The damaged files are kept inside `dir`. It is safe to
    /// interrupt; run it again then. It needs room for the live rows of the damaged volumes.
    ///
    /// ```
    /// use data_bridge_kv::Store;
    ///
    /// # let dir = tempfile::tempdir()?;
    /// Store::open(&dir)?.family("users")?.set("ada", "admin")?;
    /// std::fs::remove_file(dir.path().join("root/MANIFEST"))?;
    /// assert!(Store::open(&dir).is_err());
    ///
    /// assert!(Store::repair(&dir)?.lost.is_empty());
    /// assert_eq!(Store::open(&dir)?.family("users")?.get("ada")?.unwrap(), "admin");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// `Locked` if the store is open, `NotFound` if there is none, and `UnsupportedFormat` if it
    /// is too new. `Corrupt` if it holds a file of another store, tenant or time.
    pub fn repair(dir: impl AsRef<Path>) -> Result<RepairReport> {
        Options::new().repair(dir)
    }
}

impl Options {
    /// As [`Store::repair`], within this memory budget.
    pub fn repair(mut self, dir: impl AsRef<Path>) -> Result<RepairReport> {
        (self.settings.mode.layout, self.settings.mode.create) = (None, false);
        self.settings.enforces_quotas = false;
        let mut report = stage::repair(&self.settings, dir.as_ref(), |staged, tallies, report| {
            let store = self.clone().open(staged)?;
            // The store's own rows are counted under no tenant's name.
            for (name, tally) in tallies.iter().filter(|(name, _)| !name.is_empty()) {
                restore(&store.tenant(name)?, tally, report)?;
            }
            store.close()
        })?;
        // Indexes can also be at odds with documents whose files are sound.
        let store = self.open(dir)?;
        for name in store.tenants()? {
            let tenant = store.tenant(&name)?;
            let losses = indexes::rebuild(&tenant, &mut report)?;
            tenant.add_repair_counts([0, 0, losses])?;
        }
        store.close().map(|()| report)
    }
}

fn restore(tenant: &Tenant, tally: &Tally, report: &mut RepairReport) -> Result<()> {
    if tally.leases_in_doubt {
        tenant.raise_lease_tokens()?;
    }
    if cfg!(not(feature = "documents")) {
        let reason = "its indexes may be wrong; repair again with the `documents` feature";
        let names = tenant.names_of(Call::BLOCKING, Kind::Collection)?.into_iter();
        report.lost.extend(names.map(|name| Damage::new(reason).of(tenant.name(), &name)));
    }
    let losses = tally.losses + indexes::rebuild(tenant, report)?;
    tenant.add_repair_counts([tally.healed_rows, tally.lost_rows, losses])
}
