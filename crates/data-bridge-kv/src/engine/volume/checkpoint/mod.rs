//! A checkpoint moves a volume's writes from its log into its base, while reads and writes go on.
//!
//! This file chooses the kind. [`commit`] has the steps of an ordinary checkpoint, and [`reclaim`]
//! those for a disk with little space. A checkpoint that fails keeps its log and its dirty entries,
//! so nothing is lost, and [`resume`] finishes it later.
//!
//! A function that takes a `Base` is called with the base's mutex held.

mod commit;
mod frozen;
mod reclaim;

use super::attach::attach;
use super::health;
use super::open::OpenVolume;
use crate::base::{Base, Effort};
use crate::model::{Error, Result};
use frozen::Removed;
pub use reclaim::{Urgency, no_space};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Every write so far.
    Writes,
    /// Only the removal of expired rows from the base.
    Expired,
}

pub fn checkpoint(open: &OpenVolume, scope: Scope, effort: Effort) -> Result<()> {
    open.base.lock().as_mut().map_or(Ok(()), |base| checkpoint_base(open, base, scope, effort))
}

/// Ends any setback first. If the disk is or becomes full, it works in small steps instead.
pub fn checkpoint_base(
    open: &OpenVolume,
    base: &mut Base,
    scope: Scope,
    effort: Effort,
) -> Result<()> {
    open.check_not_failed()?;
    if health::is_low_on_space(open) {
        return restore(open, base, Urgency::Now);
    }
    resume_base(open, base, Urgency::Now)?;
    let outcome = guarded(open, base, |base| match scope {
        Scope::Writes => commit::checkpoint_writes(open, base, &Removed::default(), effort),
        Scope::Expired => {
            commit::commit(open, base, None, effort).map(|()| base.remove_unheld_files())
        }
    });
    match outcome {
        Err(error) if error.is_disk_full() => resume_base(open, base, Urgency::Now),
        outcome => outcome,
    }
}

/// Ends the volume's setback if a retry is due, and on a full disk gives back what space it can.
pub fn resume(open: &OpenVolume) -> Result<()> {
    open.base.lock().as_mut().map_or(Ok(()), |base| resume_base(open, base, Urgency::IfDue))
}

pub fn resume_base(open: &OpenVolume, base: &mut Base, urgency: Urgency) -> Result<()> {
    open.check_not_failed()?;
    restore_reserve(open);
    match open.setback() {
        Some(setback) if urgency == Urgency::IfDue && !health::is_retry_due(open, &setback) => {
            Err(setback.error)
        }
        None if !(open.env.reserve.is_spent() && reclaim::may_free_space(open, base)) => Ok(()),
        _ => restore(open, base, urgency),
    }
}

/// The checkpoint of a volume that is in trouble. If it succeeds, the volume takes writes again.
fn restore(open: &OpenVolume, base: &mut Base, urgency: Urgency) -> Result<()> {
    guarded(open, base, |base| catch_up(open, base, urgency))?;
    health::end_setback(open);
    restore_reserve(open);
    Ok(())
}

/// Undoes whatever a failure has left half done, and then checkpoints with the least effort.
fn catch_up(open: &OpenVolume, base: &mut Base, urgency: Urgency) -> Result<()> {
    if open.is_detached() {
        return attach(open, base);
    }
    commit::open_for_writing(open, base)?;
    let is_low_on_space = health::is_low_on_space(open);
    if let Some(shortage) = open.env.reserve.shortage() {
        base.stop_compacting(shortage);
    }
    if is_low_on_space {
        base.punch()?;
    }
    // Until this succeeds, the manifest may name a compaction's copy in place of the base.
    open.log.restore_manifest().map_err(Error::log)?;
    if !base.is_compacting() {
        open.remove_stray_bases()?;
    }
    base.remove_unheld_files();
    if is_low_on_space {
        return reclaim::reclaim(open, base, urgency);
    }
    commit::finish_and_checkpoint(open, base, &Removed::default())
}

/// As [`health::guarded`]. If a commit fills the disk, the pages and files that it wrote go back at once.
fn guarded(
    open: &OpenVolume,
    base: &mut Base,
    work: impl FnOnce(&mut Base) -> Result<()>,
) -> Result<()> {
    health::guarded(open, || {
        work(base).inspect_err(|error| {
            if error.is_disk_full() && !open.is_detached() {
                open.env.note_if_full(error);
                let _ = commit::open_for_writing(open, base).and_then(|()| base.punch());
                let _ = open.log.restore_manifest().map(|()| base.remove_unheld_files());
            }
        })
    })
}

fn restore_reserve(open: &OpenVolume) {
    open.env.fit_to_disk();
    open.env.reserve.restore();
}
