//! Removes the directories of tenants that are gone. What cannot be removed at once is tried again
//! at each tick, and at the next opening. Callers hold the root's catalog lock.

use super::change::Change;
use crate::engine::{Call, Directory, TenantState};
use crate::model::catalog::Listing;
use crate::model::{Error, Result};
use parking_lot::Mutex;
use std::io;

/// A tenant's directory, by its id.
#[derive(Clone, Copy, Debug)]
pub enum Leftover {
    /// The tenant was dropped, and the catalog says so until its directory is gone.
    Dropped(u64),
    /// Making the tenant failed. If its name were then made again and dropped, the next opening
    /// would take this directory for that tenant. So no tenant is dropped while it is there.
    Unlisted(u64),
}

#[derive(Debug, Default)]
pub struct Leftovers(Mutex<Vec<Leftover>>);

impl Leftovers {
    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub fn remove_or_keep(&self, root: &TenantState, directory: &Directory, leftover: Leftover) {
        if root.env.read_only.is_none()
            && let Err(error) = remove(root, directory, leftover)
        {
            tracing::warn!(?leftover, %error, "could not remove a tenant's files yet");
            self.0.lock().push(leftover);
        }
    }

    /// Fails if an unlisted directory is still there.
    pub fn retry(&self, root: &TenantState, directory: &Directory) -> Result<()> {
        let (leftovers, mut outcome) = (std::mem::take(&mut *self.0.lock()), Ok(()));
        for leftover in leftovers {
            if let Err(error) = remove(root, directory, leftover) {
                self.0.lock().push(leftover);
                if let Leftover::Unlisted(_) = leftover {
                    outcome = Err(error);
                }
            }
        }
        outcome
    }
}

/// It runs to its end even if the caller has gone.
fn remove(root: &TenantState, directory: &Directory, leftover: Leftover) -> Result<()> {
    match leftover {
        Leftover::Dropped(id) => {
            directory.remove_dir(&directory.tenant_volume(id))?;
            let unlisted = vec![Listing::Dropping { id }];
            Change { unlisted, ..Change::default() }.write(Call::BLOCKING, root)
        }
        Leftover::Unlisted(id) => {
            let dir = directory.tenant_volume(id);
            if directory.fs.list(&dir).is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound) {
                return Ok(());
            }
            // The manifest goes first, as opening lists any directory that still has one.
            kv_wal::Recovery::abandon(&*directory.fs, &dir).map_err(Error::log)?;
            directory.remove_dir(&dir)
        }
    }
}
