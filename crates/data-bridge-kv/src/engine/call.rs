//! How a call may wait.
//!
//! The async API runs the same code as the plain one, and passes it a different [`Call`]. It first
//! tries on the task's own thread, where anything that would block fails with `Error::would_block`
//! before it has changed anything. It then tries on a blocking thread. Both times the engine
//! leaves the wait for syncs to the task.

use super::volume::health;
use super::volume::sync_mark::SyncMark;
use super::volume::tasks::{Task, schedule};
use crate::engine::{Env, OpenVolume};
use crate::model::{Durability, Error, Result, Seq};
use crate::observe::{Meter, Observed, Stage};
use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

/// Internal: what the caller of an operation allows it to wait for.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub(crate) may_block: bool,
    /// Becomes true when the caller has gone. A write that has not happened by then never does:
    /// it gives up as if it would block, and nobody reads that error.
    pub(crate) cancelled: Option<&'a AtomicBool>,
    /// Where to leave the syncs that the caller will await. Without it, the call waits itself.
    pub(crate) deferred: Option<&'a RefCell<Deferred>>,
    /// That of the caller's handle, if it has one of its own.
    pub(crate) durability: Option<Durability>,
    /// Whether the write has been weighed against its tenant's usage.
    pub(crate) is_weighed: bool,
    /// Whether it repeats a change of the store that this one follows, and so is never refused.
    pub(crate) is_applied: bool,
}

/// What is left of some calls for their task to do.
#[derive(Debug, Default)]
pub(crate) struct Deferred {
    pub syncs: Vec<PendingSync>,
    /// The calls that are being observed. They are over once the syncs are.
    pub observed: Vec<Observed>,
    /// When the next call began to wait for its thread.
    pub queued_at: Option<Instant>,
}

impl Call<'_> {
    /// A call of the plain API, which waits for whatever it needs.
    pub const BLOCKING: Call<'static> = Call {
        may_block: true,
        cancelled: None,
        deferred: None,
        durability: None,
        is_weighed: false,
        is_applied: false,
    };

    /// Whether it is on a thread that may wait.
    #[inline]
    pub fn may_block(self) -> bool {
        self.may_block
    }

    /// Fails if the store's link keeps this call from changing the tenants' data.
    pub(crate) fn check_not_refused(self, env: &Env) -> Result<()> {
        env.remote.refusal().filter(|_| !self.is_applied).map_or(Ok(()), Err)
    }

    /// Whether its writes are synced before they return.
    #[inline]
    pub(crate) fn syncs(self, env: &Env) -> bool {
        self.durability.map_or(env.syncs, |it| it == Durability::Sync && env.directory.is_some())
    }

    #[inline]
    /// Fails in a way that has the call made again on a thread that may block, unless it is on one.
    pub fn check_may_block(self) -> Result<()> {
        if self.may_block { Ok(()) } else { Err(Error::would_block()) }
    }

    /// Fails if the task that waits for the call has gone.
    #[inline]
    pub fn check_not_cancelled(self) -> Result<()> {
        let is_cancelled = self.cancelled.is_some_and(|flag| flag.load(Ordering::SeqCst));
        if is_cancelled { Err(Error::would_block()) } else { Ok(()) }
    }
}

/// A record that must be durable before a result may be shown.
#[derive(Clone, Debug)]
pub struct PendingSync {
    pub open: Arc<OpenVolume>,
    pub seq: Seq,
}

impl PendingSync {
    /// Adds itself to a list that has at most one entry for each volume.
    pub fn add_to(self, list: &mut Vec<PendingSync>) {
        match list.iter_mut().find(|known| Arc::ptr_eq(&known.open, &self.open)) {
            Some(known) => known.seq = known.seq.max(self.seq),
            None => list.push(self),
        }
    }
}

/// The sync, if any, that a result still waits for. The caller waits once it holds no lock.
#[derive(Debug, Default)]
#[must_use]
pub struct Unsynced(pub Option<PendingSync>);

impl Unsynced {
    #[inline]
    fn until(open: &Arc<OpenVolume>, seq: Option<Seq>) -> Unsynced {
        Unsynced(
            seq.filter(|seq| open.log.durable() < *seq)
                .map(|seq| PendingSync { open: open.clone(), seq }),
        )
    }

    /// For a result that depends on the record `seq`. `mark` is that of the family or the volume.
    #[inline]
    pub fn of_read(open: &Arc<OpenVolume>, mark: &SyncMark, seq: Seq) -> Unsynced {
        Unsynced::until(open, mark.awaited(seq, open.env.syncs))
    }

    /// For a call that has appended the record `seq`.
    #[inline]
    pub fn of_write(call: Call<'_>, open: &Arc<OpenVolume>, seq: Seq) -> Unsynced {
        let syncs = call.syncs(&open.env);
        // Until the log writes through, only a sync makes a record survive the process.
        let is_held_back = !syncs && !open.log.writes_through();
        if is_held_back {
            schedule(open, Task::WriteThrough);
        }
        Unsynced::until(open, (syncs || is_held_back).then_some(seq))
    }

    /// Its own sync or, if it has none, that of an earlier record.
    #[inline]
    pub fn or(self, earlier: impl FnOnce() -> Unsynced) -> Unsynced {
        if self.0.is_some() { self } else { earlier() }
    }

    /// Waits, or leaves that to an async caller. The profile charges the time to `tenant`.
    #[inline]
    pub fn wait(self, call: Call<'_>, tenant: &Meter) -> Result<()> {
        let Some(sync) = self.0 else { return Ok(()) };
        if let Some(deferred) = call.deferred {
            sync.add_to(&mut deferred.borrow_mut().syncs);
            return Ok(());
        }
        let wait = || sync.open.log.wait_durable(sync.seq).map_err(Error::log);
        let outcome = sync.open.env.observer.time(Stage::Sync, tenant.place(), wait);
        outcome.map_err(|error| health::stop_writes(&sync.open, &error))
    }
}
