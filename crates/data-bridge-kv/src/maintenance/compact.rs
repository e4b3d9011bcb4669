//! Compacting does at once, and thoroughly, what background work does when it is worth its cost.

use crate::Store;
use crate::base::{Effort, Zeal};
use crate::engine::read::stored::refresh_header;
use crate::engine::volume::checkpoint::{Scope, checkpoint};
use crate::engine::volume::upkeep::{STEP_BYTES, collect_step, compact};
use crate::engine::{Call, TenantState, unless_dropped};
use crate::model::Result;

impl Store {
    /// Gives free space back to the file system now, while the store is in use. Most of it comes
    /// back by itself, within a minute.
    ///
    /// It works on one volume at a time, and needs room for a copy of that volume's keys and small
    /// values. It is safe to interrupt. An old file's room comes back when the snapshots that read
    /// it have ended.
    pub fn compact(&self) -> Result<()> {
        self.engine.env.read_only.clone().map_or(Ok(()), Err)?;
        // One volume's error does not keep the others from being compacted.
        let owners = self.engine.tenants.volume_owners()?;
        let outcomes = owners.iter().map(|owner| {
            unless_dropped(
                compact_volume(owner).or_else(|error| owner.check_usable().and(Err(error))),
            )
            .map(drop)
        });
        outcomes.fold(Ok(()), Result::and)
    }
}

fn compact_volume(owner: &TenantState) -> Result<()> {
    let open = owner.pin(Call::BLOCKING)?;
    refresh_header(Call::BLOCKING, owner, &open)?;
    checkpoint(&open, Scope::Writes, Effort::Full)?;
    // Writers make new garbage meanwhile, so the steps are counted: enough for every file, and for
    // a walk of the trees in each round.
    let inventory = open.header.load().inventory.clone();
    let steps = 16 + (2 * inventory.file_bytes + 16 * inventory.tree_bytes) / STEP_BYTES;
    drop(inventory);
    for _ in 0..steps {
        if !collect_step(&open, Zeal::Thorough, STEP_BYTES)? {
            break;
        }
    }
    compact(&open)?;
    checkpoint(&open, Scope::Writes, Effort::Full)
}
