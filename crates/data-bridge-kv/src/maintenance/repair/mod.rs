//! The part of a repair that needs an open store: leases, indexes, and the record of it in `stats`.

use super::collections;
use crate::engine::{self, Tally};
use crate::model::Kind;
use crate::{Damage, Options, RepairReport, Result, Store, Tenant};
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
        (self.settings.layout, self.settings.create) = (None, false);
        let mut report =
            engine::repair(&self.settings, dir.as_ref(), |staged, tallies, report| {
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
            let losses = collections::rebuild(&tenant, &mut report)?;
            record(&tenant, [0, 0, losses])?;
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
        let names = tenant.names_of(Kind::Collection)?.into_iter();
        report.lost.extend(names.map(|name| Damage::new(reason).of(tenant.name(), &name)));
    }
    let losses = tally.losses + collections::rebuild(tenant, report)?;
    record(tenant, [tally.healed_rows, tally.lost_rows, losses])
}

fn record(tenant: &Tenant, counts: [u64; 3]) -> Result<()> {
    let counted = crate::api::REPAIR_COUNTS.into_iter().zip(counts).filter(|(_, count)| *count > 0);
    for (key, count) in counted {
        let state = tenant.engine().family(&tenant.state, crate::api::REPAIRS, Kind::Internal)?;
        tenant.handle(state).incr(key, count.try_into().unwrap_or(i64::MAX))?;
    }
    Ok(())
}
