//! Compaction copies a volume's live rows into a new base, and switches the manifest to it.
//!
//! Each step holds the base's mutex, and checkpoints take their turn between steps. The manifest
//! names the old base or the new, and the log covers both, so a crash at any point loses nothing.
//! Snapshots go on reading the old file, whose room comes back when the last of them ends.

use crate::Store;
use crate::base::Effort;
use crate::engine::read::stored::refresh_header;
use crate::engine::volume::checkpoint::{Scope, Urgency, checkpoint, resume_base};
use crate::engine::volume::health;
use crate::engine::{Call, Note, TenantState, unless_dropped};
use crate::model::{Error, Result};
use parking_lot::MutexGuard;

const STEP_BYTES: u64 = 4 << 20;

impl Store {
    /// Gives free space back to the file system, while the store is in use.
    ///
    /// It copies one volume at a time, and so needs room for the live rows of the largest. It is
    /// safe to interrupt. An old file's room comes back when the snapshots that read it have ended.
    pub fn compact(&self) -> Result<()> {
        self.engine.env.read_only.clone().map_or(Ok(()), Err)?;
        // One volume's error does not keep the others from being compacted.
        let owners = self.engine.tenants.volume_owners()?;
        let outcomes = owners.iter().map(|owner| unless_dropped(compact_volume(owner)).map(drop));
        outcomes.fold(Ok(()), Result::and)
    }
}

fn compact_volume(owner: &TenantState) -> Result<()> {
    let open = owner.pin(Call::BLOCKING)?;
    refresh_header(Call::BLOCKING, owner, &open)?;
    checkpoint(&open, Scope::Writes, Effort::Steady)?;
    // Callers that overlap share one copy, and all are done when any has switched to it.
    let before = open.log.note();
    while !compact_step(owner, STEP_BYTES)? && open.log.note() == before {}
    checkpoint(&open, Scope::Writes, Effort::Full)
}

/// Copies about `step_bytes` more. `true` if the volume has now switched to its new base.
pub fn compact_step(owner: &TenantState, step_bytes: u64) -> Result<bool> {
    let open = owner.pin(Call::BLOCKING)?;
    let Some((directory, dir)) = open.dirs() else { return Ok(true) };
    let mut slot = open.base.lock();
    owner.check_usable()?;
    let base = slot.as_mut().ok_or_else(Error::closed)?;
    open.env.read_only.clone().map_or(Ok(()), Err)?;
    resume_base(&open, base, Urgency::Now)?;
    let old = open.note(dir)?;
    // The salt changes, so that one file's pages fail the checksums of the next.
    let (base_number, salt) = (old.base_number + 1, old.salt.wrapping_add(1 << 40));
    let new = Note { base_number, salt, ..old.clone() };
    let file = new.base_file(directory, dir);
    let Some(next) = base.compact_step(file, step_bytes, open.env.clock.now_us())? else {
        MutexGuard::unlock_fair(slot);
        return Ok(false);
    };
    let header = next.header().and_then(|header| directory.sync(dir).map(|()| header));
    let header = header.inspect_err(|_| drop(open.remove_stray_bases()))?;
    // If this fails, the manifest may name either file, so neither may change until the old
    // manifest has been written again.
    health::guarded(&open, || open.log.set_note(&new.encode()).map_err(Error::log))?;
    open.publish(header);
    open.retired.lock().push(std::mem::replace(base, next));
    open.close_retired(|base| !base.is_read());
    let old = old.base_file(directory, dir).path;
    directory.fs.remove_file(&old).map_err(Error::io("remove", &old))?;
    Ok(true)
}
