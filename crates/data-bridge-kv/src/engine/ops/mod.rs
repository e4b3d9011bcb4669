//! What an operator does to a store: back it up, compact it, verify it and repair it.

#[path = "../../maintenance/backup.rs"]
mod backup;
#[path = "../../maintenance/compact.rs"]
mod compact;
#[path = "../../maintenance/volume_builder.rs"]
mod draft;
#[path = "../../maintenance/repair/stage.rs"]
mod repair;
#[path = "../../maintenance/report.rs"]
mod report;
#[path = "../../maintenance/verify.rs"]
mod verify;

pub(super) use compact::remove_stray_bases;
pub(crate) use repair::{Tally, repair};
pub use report::{Damage, RepairReport, VerifyReport};

use super::{Engine, TenantState};
use crate::model::{ErrorKind, Layout, Result};
use std::sync::Arc;

impl Engine {
    /// One tenant for each volume, through which to reach it. The root comes first.
    fn volume_owners(&self) -> Result<Vec<Arc<TenantState>>> {
        let mut owners = self.all_tenants()?;
        owners.retain(|_| self.layout == Layout::FilePerTenant);
        owners.insert(0, self.root.clone());
        Ok(owners)
    }
}

/// `None` if the tenant was dropped meanwhile, which is no failure of a pass over all tenants.
pub(crate) fn unless_dropped<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Dropped => Ok(None),
        outcome => outcome.map(Some),
    }
}
