//! Compaction copies a volume's live rows into a new base, and switches the manifest to it.
//!
//! Each step holds the base's mutex, and checkpoints take their turn between steps. The manifest
//! names the old base or the new, and the log covers both, so a crash at any point loses nothing.
//! Snapshots go on reading the old file, whose room comes back when the last of them ends.

use super::unless_dropped;
use crate::base::Effort;
use crate::engine::checkpoint::Scope;
use crate::engine::directory::Directory;
use crate::engine::health::Urgency;
use crate::engine::recover::{Note, note_of};
use crate::engine::{Engine, TenantState};
use crate::model::{Error, Result};
use parking_lot::MutexGuard;
use std::ffi::OsStr;
use std::path::Path;

const STEP_BYTES: u64 = 4 << 20;

impl Engine {
    /// One volume's error does not keep the others from being compacted.
    pub fn compact(&self) -> Result<()> {
        self.read_only.clone().map_or(Ok(()), Err)?;
        let owners = self.volume_owners()?;
        let outcomes = owners.iter().map(|owner| unless_dropped(self.compact_volume(owner)));
        outcomes.map(|outcome| outcome.map(drop)).fold(Ok(()), Result::and)
    }

    fn compact_volume(&self, owner: &TenantState) -> Result<()> {
        let open = self.pin(owner)?;
        if open.header.load().is_stale() {
            self.reopen_base(owner, &open, |_| Ok(()))?;
        }
        self.checkpoint(&open, Scope::Writes, Effort::Steady)?;
        // Callers that overlap share one copy, and all are done when any has switched to it.
        let before = open.log.note();
        while !self.compact_step(owner, STEP_BYTES)? && open.log.note() == before {}
        self.checkpoint(&open, Scope::Writes, Effort::Full)
    }

    /// Copies about `step_bytes` more. `true` if the volume has now switched to its new base.
    pub fn compact_step(&self, owner: &TenantState, step_bytes: u64) -> Result<bool> {
        let open = self.pin(owner)?;
        let Some((directory, dir)) = self.directory.as_ref().zip(owner.volume.dir.as_ref()) else {
            return Ok(true);
        };
        let mut slot = open.base.lock();
        self.check_open()?;
        owner.check_alive()?;
        let base = slot.as_mut().ok_or_else(Error::closed)?;
        self.read_only.clone().map_or(Ok(()), Err)?;
        self.mend_base(&open, base, Urgency::Now)?;
        let old = note_of(&open, dir)?;
        let (base_number, salt) = (old.base_number + 1, next_salt(old.salt));
        let new = Note { base_number, salt, ..old.clone() };
        let file = new.base_file(directory, dir);
        let Some(next) = base.compact_step(file, step_bytes, self.clock.now_us())? else {
            MutexGuard::unlock_fair(slot);
            return Ok(false);
        };
        let header = next.header().and_then(|header| directory.sync(dir).map(|()| header));
        let header = header.inspect_err(|_| drop(self.remove_stray_bases(&open)))?;
        // If this fails, the manifest may name either file, so neither may change until the
        // old manifest has been written again.
        self.guarded(&open, || open.log.set_note(&new.encode()).map_err(Error::log))?;
        open.publish(header);
        open.retired.lock().push(std::mem::replace(base, next));
        open.close_retired(|base| !base.is_read());
        let old = old.base_file(directory, dir).path;
        directory.fs.remove_file(&old).map_err(Error::io("remove", &old))?;
        Ok(true)
    }
}

/// Differs from the last, so that one file's pages fail the sums of the next.
fn next_salt(salt: u64) -> u64 {
    salt.wrapping_add(1 << 40)
}

/// The number in a file name, if the name is a base's.
pub(super) fn base_number(name: &OsStr) -> Option<u64> {
    let digits = name.to_str()?.strip_suffix(".base")?;
    digits.parse().ok().filter(|number| format!("{number:08}") == digits)
}

/// Deletes what an interrupted compaction left: the base before the manifest's, or the one after.
pub(in crate::engine) fn remove_stray_bases(
    directory: &Directory,
    dir: &Path,
    note: &Note,
) -> Result<()> {
    for name in directory.fs.list(dir).map_err(Error::io("list", dir))? {
        if base_number(&name).is_some_and(|number| number != note.base_number) {
            let _ = directory.fs.remove_file(&dir.join(name));
        }
    }
    Ok(())
}
