//! Closing a volume. When that returns, no thread will touch its files again.

use super::checkpoint::{Scope, checkpoint, checkpoint_base};
use super::health;
use super::open::OpenVolume;
use crate::base::Effort;
use crate::model::{Error, Result};

/// Closes a volume that nobody has pinned. One that cannot be checkpointed stays open, so that its
/// reads keep working and its error is not forgotten; the result is then `false`.
pub fn close_idle(open: &OpenVolume) -> bool {
    let checkpoint = || checkpoint(open, Scope::Writes, Effort::Full);
    if !open.is_detached() && (open.setback().is_some() || checkpoint().is_err()) {
        return false;
    }
    if let Err(error) = close(open, Error::closed(), true) {
        tracing::warn!(tenant = open.identity.name, %error, "a tenant did not close cleanly");
    }
    true
}

/// Refuses further writes with `reason`, checkpoints if it `keeps_data`, and closes the files.
pub fn close(open: &OpenVolume, reason: Error, keeps_data: bool) -> Result<()> {
    open.log.lock().refusal = Some(reason);
    open.env.memory.budget.close_account(open.account);
    *open.may_make_files.write() = false;
    let mut slot = open.base.lock();
    drop(open.installing.write());
    open.close_retired(|_| true);
    let Some(mut base) = slot.take() else { return Ok(()) };
    let mut outcome = open.check_not_failed();
    if keeps_data && outcome.is_ok() && !open.is_detached() {
        outcome = checkpoint_base(open, &mut base, Scope::Writes, Effort::Full);
    }
    // Whatever went wrong, this ends every wait for a sync, and keeps what the log holds.
    let sealed = health::guarded(open, || open.log.seal().map_err(Error::log));
    open.log.close_segments();
    open.values.close();
    discard_dirty(open);
    open.totals.lock().add_syncs(open.log.sync_counts());
    // A base that a failed read has poisoned cannot be marked as closed, but is whole anyway. So is
    // one on a full disk, where the mark would need a commit.
    let was_poisoned = !base.is_writable();
    let is_harmless = |error: &Error| was_poisoned || error.is_disk_full();
    let closed =
        base.close().or_else(|error| if is_harmless(&error) { Ok(()) } else { Err(error) });
    outcome.and(sealed).and(closed)
}

/// Frees what a closed volume could not checkpoint, or had no need to.
fn discard_dirty(open: &OpenVolume) {
    let mut log = open.log.lock();
    let deltas = [Some(std::mem::take(&mut log.active)), log.frozen.take()];
    log.gaps = Default::default();
    drop(log);
    // Closing the store frees all shards at once, which is faster.
    if open.env.check_open().is_ok() {
        deltas.iter().flatten().for_each(|delta| open.env.memory.discard(delta));
    }
}
