//! Whether a volume takes writes, and when one that has stopped should try again.
//!
//! - After a failed write or sync of the log, damage, or a panic, nobody knows what the disk or the
//!   engine holds. The volume has then failed, until the store is opened again.
//! - Any other error of the file system is a setback. The log is whole, and the base opens at one of
//!   its commits, so the work can simply be done again. The ticker and writers do so, with back-off.
//! - During a setback reads go on. So do deletions, as they may be what ends it.

use super::open::OpenVolume;
use super::state::Setback;
use crate::engine::Env;
use crate::model::{Error, Result, VolumeState};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

pub const REOPEN: &str = "put that right, then open the store again";
const FIRST_DELAY: Duration = Duration::from_millis(10);
const LONGEST_DELAY: Duration = Duration::from_secs(1);
/// A full disk is tried again at once if this much more is free.
const MORE_FREE_BYTES: u64 = 64 << 10;
/// A volume whose checkpoint filled the disk goes back to ordinary checkpoints once the free space
/// has doubled, and grown by this much besides.
const LOW_SPACE_MARGIN_BYTES: u64 = 64 << 20;

/// Runs work whose error or panic must stop the volume's writes.
pub fn guarded(open: &OpenVolume, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let outcome = catch_unwind(AssertUnwindSafe(work));
    let outcome = outcome.unwrap_or_else(|panic| Err(Error::panicked(&*panic)));
    outcome.map_err(|error| stop_writes(open, &error))
}

/// Stops the volume's writes, for now or for good. Returns the error with advice added.
pub fn stop_writes(open: &OpenVolume, error: &Error) -> Error {
    let error = record(open, error);
    // This wakes the writers that wait for the budget, who must then find the error.
    open.env.memory.budget.set_stuck(open.account, true);
    error
}

fn record(open: &OpenVolume, error: &Error) -> Error {
    let error = match (error.io_kind(), error_of_failed_log(open)) {
        (Some(_), None) => return set_back(open, error),
        // The log is why the volume cannot try again, whichever file this error is of.
        (Some(_), Some(failure)) => failure,
        (None, _) => error.clone(),
    };
    if open.failure.set(error.clone()).is_ok() {
        tracing::error!(tenant = open.identity.name, %error, "a volume takes no more writes");
    }
    open.log.lock().refusal.get_or_insert_with(|| error.clone());
    error
}

fn error_of_failed_log(open: &OpenVolume) -> Option<Error> {
    open.log.failure().map(|error| Error::log(error).advising(REOPEN))
}

fn set_back(open: &OpenVolume, error: &Error) -> Error {
    open.env.note_if_full(error);
    let free_bytes = open.env.free_bytes();
    if error.is_disk_full() && free_bytes < u64::MAX {
        open.reclaim.lock().below_bytes = 2 * free_bytes + LOW_SPACE_MARGIN_BYTES;
    }
    let error = error.advising("writes go on by themselves once that is put right");
    let mut log = open.log.lock();
    let earlier = log.setback.as_ref().map(|earlier| earlier.delay);
    let delay = match earlier {
        // The first retry on a full disk works in small steps, and so may succeed at once.
        None if error.is_disk_full() => Duration::ZERO,
        None => FIRST_DELAY,
        Some(delay) => (delay * 2).clamp(FIRST_DELAY, LONGEST_DELAY),
    };
    let (since, last) = (Instant::now(), log.last_seq());
    log.setback = Some(Box::new(Setback { error: error.clone(), since, delay, last, free_bytes }));
    drop(log);
    if earlier.is_none() {
        tracing::warn!(tenant = open.identity.name, %error, "a volume takes no new values for now");
    }
    error
}

/// Lets writes in again, after a checkpoint has succeeded.
pub fn end_setback(open: &OpenVolume) {
    if open.log.lock().setback.take().is_some() {
        tracing::info!(tenant = open.identity.name, "a volume takes writes again");
        open.env.memory.budget.set_stuck(open.account, false);
    }
}

/// A retry is due after its delay. On a full disk it is due at once if anything has been deleted,
/// or more space is free.
pub fn is_retry_due(open: &OpenVolume, setback: &Setback) -> bool {
    let has_changed = || {
        open.log.last_seq() > setback.last
            || open.env.free_bytes() > setback.free_bytes.saturating_add(MORE_FREE_BYTES)
    };
    open.env.settings.is_simulated()
        || setback.since.elapsed() >= setback.delay
        || (setback.error.is_disk_full() && has_changed())
}

/// Whether it takes only deletions for now, because of a setback or a full disk.
pub fn is_suspended(open: &OpenVolume) -> bool {
    open.env.reserve.is_spent() || open.log.lock().setback.is_some()
}

/// Whether its checkpoints must work in small steps, as the disk is full or has lately been.
pub fn is_low_on_space(open: &OpenVolume) -> bool {
    let below_bytes = open.reclaim.lock().below_bytes;
    open.env.reserve.is_spent()
        || open.setback().is_some_and(|setback| setback.error.is_disk_full())
        || (below_bytes > 0 && open.env.free_bytes() < below_bytes)
}

/// The volume's state and, unless it is writable, the reason.
pub fn state(open: &OpenVolume) -> (VolumeState, Option<Error>) {
    own_trouble(open).unwrap_or_else(|| state_of_store(&open.env))
}

/// Why the volume takes no write at all. A link that refuses only the users' writes is no such reason.
pub fn obstacle(open: &OpenVolume) -> Option<Error> {
    let of_store = || open.env.read_only.clone().or_else(|| open.env.reserve.shortage());
    own_trouble(open).map_or_else(of_store, |(_, error)| error)
}

fn own_trouble(open: &OpenVolume) -> Option<(VolumeState, Option<Error>)> {
    let failure = open.failure.get().cloned().or_else(|| error_of_failed_log(open));
    match (failure, open.setback().map(|setback| setback.error)) {
        (Some(error), _) => Some((VolumeState::Failed, Some(error))),
        (None, Some(error)) if error.is_disk_full() => Some((VolumeState::DiskFull, Some(error))),
        (None, Some(error)) => Some((VolumeState::Retrying, Some(error))),
        (None, None) => None,
    }
}

/// The state of a volume that has no trouble of its own.
pub fn state_of_store(env: &Env) -> (VolumeState, Option<Error>) {
    match (env.read_only.clone().or_else(|| env.remote.refusal()), env.reserve.shortage()) {
        (Some(why), _) => (VolumeState::ReadOnly, Some(why)),
        (None, Some(error)) => (VolumeState::DiskFull, Some(error)),
        (None, None) => (VolumeState::Writable, None),
    }
}
