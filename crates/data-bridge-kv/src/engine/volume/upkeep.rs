//! Gives space back: collects the garbage in value files, and copies a base that is mostly free.
//!
//! Each step holds the base's mutex, and checkpoints take their turn between steps. While a base is
//! copied, the manifest names the old one or the new and the log covers both, so a crash at any
//! point loses nothing. Snapshots go on reading old files, which go when the last of them ends.
//!
//! While there is a copy, no value is collected and no file deleted. Whoever began it may have given
//! up after an error, so the work that a copy holds up takes that copy's next step.

use super::checkpoint::{Urgency, resume_base};
use super::health;
use super::open::OpenVolume;
use crate::base::{Base, Header, Zeal};
use crate::engine::Note;
use crate::model::{Error, Expiry, Result};
use parking_lot::MutexGuard;

pub const STEP_BYTES: u64 = 4 << 20;
/// With less room than this, a step of collection would get nowhere.
const LEAST_STEP_BYTES: u64 = 16 << 10;
/// What a row takes in a page besides its key and value.
const ROW_OVERHEAD_BYTES: u64 = 9;
/// A base may have this much free space, whatever it holds.
const FREE_BYTES: u64 = 2 << 20;

/// Takes one step of collection. `true` if there is more to do.
pub fn collect_step(open: &OpenVolume, zeal: Zeal, step_bytes: u64) -> Result<bool> {
    let room_bytes = open.env.room_bytes();
    let zeal = if room_bytes < STEP_BYTES { Zeal::ForSpace } else { zeal };
    let mut slot = open.base.lock();
    let has_work = |base: &Base| {
        base.is_compacting()
            || (room_bytes >= LEAST_STEP_BYTES && base.can_collect(zeal, room_bytes))
    };
    // Where space is short, a step must not take more while a snapshot keeps what it would free.
    let is_kept =
        |base: &Base| base.has_old_readers() || open.retired.lock().iter().any(Base::is_read);
    let may_work = |base: &Base| match base.is_compacting() || is_kept(base) {
        true => is_untroubled(open),
        false => takes_writes(open),
    };
    let Some(base) = slot.as_mut().filter(|base| has_work(base) && may_work(base)) else {
        return Ok(false);
    };
    if base.is_compacting() {
        copy(open, base, step_bytes)?;
    } else {
        health::guarded(open, || open.collect(base, zeal, (step_bytes, 0)))?;
    }
    let has_more = has_work(base);
    MutexGuard::unlock_fair(slot);
    Ok(has_more)
}

/// On a full disk it is the checkpoint that gives space back, in steps that fit.
fn takes_writes(open: &OpenVolume) -> bool {
    open.check_writable().is_ok() && !health::is_suspended(open)
}

pub fn is_untroubled(open: &OpenVolume) -> bool {
    takes_writes(open) && !health::is_low_on_space(open)
}

/// Closes the bases and deletes the value files that only snapshots had kept.
pub fn release_files(open: &OpenVolume) {
    open.close_retired(|base| !base.is_read());
    // During a setback the manifest may name a compaction's copy, which needs its files.
    if let Some(base) = open.base.lock().as_mut().filter(|_| open.setback().is_none())
        && open.check_writable().is_ok()
    {
        if base.is_compacting()
            && is_untroubled(open)
            && let Err(error) = copy(open, base, STEP_BYTES)
        {
            tracing::warn!(tenant = open.identity.name, %error, "could not copy a base");
        }
        base.remove_unheld_files();
    }
}

/// Whether a copy of the base would be much smaller. `copied` is what its trees held, and the size
/// of its file, after the last copy.
pub fn is_mostly_free(
    open: &OpenVolume,
    (header, file_bytes): (&Header, u64),
    copied: Option<(u64, u64)>,
) -> bool {
    let needed_bytes = header.states.values().fold(0_u64, |sum, table| {
        // At worst, the index of expiries is as large as the rows.
        let trees = if table.first_expiry == Expiry::NEVER { 1 } else { 2 };
        let bytes =
            table.tree_bytes().saturating_add(table.rows.saturating_mul(ROW_OVERHEAD_BYTES));
        sum.saturating_add(bytes.saturating_mul(trees))
    });
    let tree_bytes = header.inventory.tree_bytes;
    let has_changed =
        |(trees, file): (u64, u64)| tree_bytes < trees - trees / 4 || file_bytes > file + file / 2;
    file_bytes.saturating_sub(FREE_BYTES) / 7 * 4 > needed_bytes
        && copied.is_none_or(has_changed)
        && open.env.room_bytes() > needed_bytes + FREE_BYTES
}

/// Copies about `step_bytes` more of the base. `true` if the volume has now switched to the copy.
pub fn compact_step(open: &OpenVolume, step_bytes: u64) -> Result<bool> {
    let mut slot = open.base.lock();
    let has_switched = copy(open, slot.as_mut().ok_or_else(Error::closed)?, step_bytes)?;
    MutexGuard::unlock_fair(slot);
    Ok(has_switched)
}

/// Copies the whole base. Callers that overlap share one copy, and all are done when any has
/// switched to it.
pub fn compact(open: &OpenVolume) -> Result<()> {
    let before = open.log.note();
    loop {
        let mut slot = open.base.lock();
        let base = slot.as_mut().ok_or_else(Error::closed)?;
        if open.log.note() != before || copy(open, base, STEP_BYTES)? {
            return Ok(());
        }
        MutexGuard::unlock_fair(slot);
    }
}

/// As [`compact_step`], with the base's mutex held.
fn copy(open: &OpenVolume, base: &mut Base, step_bytes: u64) -> Result<bool> {
    let Some((directory, dir)) = open.dirs() else { return Ok(true) };
    open.check_writable()?;
    resume_base(open, base, Urgency::Now)?;
    let old = open.note(dir)?;
    // The salt changes, so that one file's pages fail the checksums of the next.
    let (base_number, salt) = (old.base_number + 1, old.salt.wrapping_add(1 << 40));
    let new = Note { base_number, salt, ..old.clone() };
    let file = new.base_file(directory, dir);
    let Some(next) = base.compact_step(file, step_bytes, open.env.clock.now_us())? else {
        return Ok(false);
    };
    let header = next.header().and_then(|header| directory.sync(dir).map(|()| header));
    let header = header.inspect_err(|_| drop(open.remove_stray_bases()))?;
    // If this fails, the manifest may name either file, so neither may change until the old
    // manifest has been written again.
    health::guarded(open, || open.log.set_note(&new.encode()).map_err(Error::log))?;
    open.publish(header);
    open.retired.lock().push(std::mem::replace(base, next));
    open.close_retired(|base| !base.is_read());
    base.remove_unheld_files();
    let old = old.base_file(directory, dir).path;
    directory.fs.remove_file(&old).map_err(Error::io("remove", &old))?;
    Ok(true)
}
