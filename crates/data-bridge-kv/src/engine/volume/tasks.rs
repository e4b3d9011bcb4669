//! A volume's background jobs, and the async calls that wait for its syncs.
//!
//! A waker is the user's code, which may drop the last handle and so close the store. The thread
//! that happens to lead a sync may hold any lock, so it wakes nobody. Only the volume's sync job and
//! the end of closing do, as they hold no lock.

use super::checkpoint::{Scope, checkpoint, resume};
use super::health;
use super::open::OpenVolume;
use super::upkeep::{self, STEP_BYTES};
use crate::base::{Base, Effort, Zeal};
use crate::engine::env::threads::Lane;
use crate::engine::memory::budget::AccountHolder;
use crate::model::{Error, Result, Seq};
use kv_wal::Log;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Waker;

/// The kinds of job. Each is queued at most once for a volume.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    Sync,
    PrepareSegment,
    /// A `Buffered` handle has written to a log that holds its records back for their sync.
    WriteThrough,
    /// The budget wants memory or log space back.
    Checkpoint,
    /// The volume is idle, so all that is left over can be done.
    FullCheckpoint,
    /// Keys have expired.
    Sweep,
    /// The value files hold much garbage.
    Collect,
    /// They hold some, and the volume is idle.
    CollectEagerly,
    /// The base is mostly free.
    Shrink,
    /// The last snapshot of a value file, or of a base that has been replaced, is gone.
    ReleaseFiles,
    /// The volume has had a setback, or the disk is full.
    Resume,
}

impl AccountHolder for OpenVolume {
    fn request_checkpoint(self: Arc<Self>) {
        schedule(&self, Task::Checkpoint);
    }
}

pub fn schedule(open: &Arc<OpenVolume>, task: Task) {
    schedule_then(open, task, || {});
}

/// If this queues the job, `then` runs after it, when it no longer pins the volume.
pub fn schedule_then(open: &Arc<OpenVolume>, task: Task, then: impl FnOnce() + Send + 'static) {
    if open.requests[task as usize].fetch_add(1, SeqCst) > 0 {
        return;
    }
    let volume = open.clone();
    let job = move || {
        // A second sync could only wait for the first, so it is queued once that has ended.
        let (requests, is_sync) = (&volume.requests[task as usize], task == Task::Sync);
        let served = if is_sync { requests.load(SeqCst) } else { requests.swap(0, SeqCst) };
        perform(&volume, task);
        if is_sync && requests.swap(0, SeqCst) > served {
            return schedule_then(&volume, task, then);
        }
        drop(volume);
        then();
    };
    let is_log_work = matches!(task, Task::Sync | Task::PrepareSegment | Task::WriteThrough);
    open.env.threads.submit(if is_log_work { Lane::Log } else { Lane::Checkpoint }, Box::new(job));
}

/// An error is not returned, since the volume keeps it and reports it to later calls.
fn perform(open: &Arc<OpenVolume>, task: Task) {
    let guarded = |work: &dyn Fn() -> Result<()>| drop(health::guarded(open, work));
    match task {
        // Another thread's sync may be about to cover the first waiter, but not the last write.
        Task::Sync => {
            let first_awaited = open.waiters.lock().iter().map(|(seq, _)| *seq).min();
            for seq in first_awaited.into_iter().chain([open.log.last_seq()]) {
                guarded(&|| open.log.wait_durable(seq).map_err(Error::log));
                wake_waiters(open);
            }
        }
        // On a full disk, it is the writer who decides whether there is space for a segment.
        Task::PrepareSegment | Task::WriteThrough | Task::FullCheckpoint | Task::Sweep
            if health::is_suspended(open) => {}
        Task::PrepareSegment => guarded(&|| {
            // The writer that needs the segment tries again, and gets the error.
            if let Err(error) = open.make_segment(Log::prepare) {
                let tenant = &open.identity.name;
                tracing::warn!(tenant, %error, "could not prepare a log segment");
            }
            open.env.fit_to_disk();
            Ok(())
        }),
        Task::WriteThrough => guarded(&|| open.make_segment(Log::write_through)),
        // Writers wait for this checkpoint, unless a setback has sent them away.
        Task::Checkpoint if open.setback().is_some() => {}
        Task::Checkpoint => {
            // The log is synced while the values are being written.
            if open.env.directory.is_some() {
                schedule(open, Task::Sync);
            }
            drop(checkpoint(open, Scope::Writes, Effort::Steady));
        }
        Task::FullCheckpoint => drop(checkpoint(open, Scope::Writes, Effort::Full)),
        Task::Sweep => drop(checkpoint(open, Scope::Expired, Effort::Steady)),
        Task::Collect | Task::CollectEagerly => {
            let zeal = if task == Task::Collect { Zeal::Lazy } else { Zeal::Eager };
            if upkeep::collect_step(open, zeal, 4 * STEP_BYTES).unwrap_or(false) {
                schedule(open, task);
            }
        }
        // The next step queues behind whatever else is waiting.
        Task::Shrink if shrink(open) => schedule(open, task),
        Task::Shrink => {}
        Task::ReleaseFiles => upkeep::release_files(open),
        Task::Resume => drop(resume(open)),
    }
}

/// Gives back all the space that is worth it, in a volume that nobody is using.
pub fn tidy(open: &OpenVolume) {
    let now_us = open.env.clock.now_us();
    let has_expired = || !open.header.load().first_expiry.is_live(|| now_us);
    let can_go_on = || open.check_writable().is_ok() && !health::is_suspended(open);
    while can_go_on() && has_expired() && checkpoint(open, Scope::Expired, Effort::Steady).is_ok() {
    }
    while upkeep::collect_step(open, Zeal::Eager, 4 * STEP_BYTES).unwrap_or(false) {}
    while shrink(open) {}
}

/// Takes one step of a copy of the base, if that is mostly free. `true` if there is more to do.
fn shrink(open: &OpenVolume) -> bool {
    let is_wanted = || {
        let (header, copied) = (open.header.load_full(), open.last_seen.lock().copied);
        upkeep::is_mostly_free(open, (&header, header.file_bytes().unwrap_or(0)), copied)
    };
    let is_copying = open.base.lock().as_ref().is_some_and(Base::is_compacting);
    if health::is_suspended(open) || !(is_copying || is_wanted()) {
        return false;
    }
    match upkeep::compact_step(open, STEP_BYTES) {
        Ok(false) => return true,
        Err(error) if open.check_writable().is_ok() => {
            tracing::warn!(tenant = open.identity.name, %error, "could not shrink a base");
        }
        _ => {}
    }
    // A copy that has failed is not tried again either, until the base has changed much.
    let header = open.header.load();
    open.last_seen.lock().copied =
        Some((header.inventory.tree_bytes, header.file_bytes().unwrap_or(0)));
    false
}

/// Wakes the async calls whose wait is over. The caller holds no lock.
pub fn wake_waiters(open: &OpenVolume) {
    let (durable, failed) = (open.log.durable(), log_failure(open).is_some());
    let is_over = |(seq, _): &mut (Seq, Waker)| failed || *seq <= durable;
    let woken = Vec::from_iter(open.waiters.lock().extract_if(.., is_over));
    for (_, waker) in woken {
        // One task's panic must not keep the others waiting.
        let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
    }
}

fn log_failure(open: &OpenVolume) -> Option<Error> {
    open.failure.get().and_then(|_| open.log.failure()).map(Error::log)
}

/// Polls until the record `seq` is durable. A background thread does the sync, and wakes the task.
#[cfg(feature = "tokio")]
pub fn poll_durable(
    open: &Arc<OpenVolume>,
    seq: Seq,
    waker: &Waker,
) -> std::task::Poll<Result<()>> {
    use std::task::Poll;
    let poll = || match open.log.durable() >= seq {
        true => Poll::Ready(Ok(())),
        false => log_failure(open).map_or(Poll::Pending, |error| Poll::Ready(Err(error))),
    };
    if poll().is_pending() {
        let waiter = (seq, waker.clone());
        open.waiters.lock().push(waiter);
        schedule(open, Task::Sync);
    }
    // Closing may have woken the others since the first look, and no job runs after it.
    poll()
}
