//! Checks each collection's indexes against its documents, and rebuilds those that are at odds.

use super::report::{Damage, RepairReport, VerifyReport};
use crate::engine::{Call, unless_dropped};
use crate::model::Kind;
use crate::{ErrorKind, Result, Tenant};

/// A snapshot is lost when another call meets a damaged page, which is likely just now.
const MAX_ATTEMPTS: usize = 3;

#[cfg(feature = "documents")]
mod collections {
    use crate::document::check;
    use crate::{Result, Tenant};

    pub fn faults(tenant: &Tenant, name: &str) -> Result<Vec<String>> {
        tenant.existing_collection(name)?.as_ref().map_or(Ok(Vec::new()), check::verify)
    }

    pub fn rebuild(tenant: &Tenant, name: &str) -> Result<Vec<String>> {
        check::rebuild(&tenant.collection(name)?)
    }
}

/// Without the feature, a collection is only rows.
#[cfg(not(feature = "documents"))]
mod collections {
    use crate::{Result, Tenant};

    pub fn faults(_: &Tenant, _: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    pub use faults as rebuild;
}

fn check(tenant: &Tenant, name: &str, report: &mut VerifyReport) -> Result<()> {
    let mut faults = collections::faults(tenant, name);
    for _ in 1..MAX_ATTEMPTS {
        if faults.as_ref().is_err_and(|error| error.kind() == ErrorKind::SnapshotLost) {
            faults = collections::faults(tenant, name);
        }
    }
    let damage = |fault| Damage::new(fault).of(tenant.name(), name);
    let outcome = faults.map(|faults| report.damage.extend(faults.into_iter().map(damage)));
    report.note(outcome, tenant.name(), name)
}

/// Passes over those with damaged pages: reading one would end the volume's open snapshots.
pub(super) fn verify(tenant: &Tenant, report: &mut VerifyReport) -> Result<()> {
    let names = match tenant.names_of(Call::BLOCKING, Kind::Collection) {
        // The volume does not open, which the report says already.
        Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Dropped) => Vec::new(),
        names => names?,
    };
    for name in names {
        let touches = |damage: &Damage| {
            damage.tenant.as_ref().is_none_or(|other| other == tenant.name())
                && damage.family.as_ref().is_none_or(|other| *other == name)
        };
        if !report.damage.iter().any(touches) {
            unless_dropped(check(tenant, &name, report))?;
        }
    }
    Ok(())
}

/// Gives the number of losses that it has added to the report.
pub(super) fn rebuild(tenant: &Tenant, report: &mut RepairReport) -> Result<u64> {
    let known = report.lost.len();
    for name in tenant.names_of(Call::BLOCKING, Kind::Collection)? {
        let mut found = VerifyReport::default();
        check(tenant, &name, &mut found)?;
        if !found.damage.is_empty() {
            report.damage.append(&mut found.damage);
            let losses = collections::rebuild(tenant, &name)?.into_iter();
            report.lost.extend(losses.map(|loss| Damage::new(loss).of(tenant.name(), &name)));
        }
    }
    Ok((report.lost.len() - known) as u64)
}
