//! Group commit: any number of threads wait, and one of them, the leader, syncs for all. It does no
//! I/O of its own.
//!
//! - A waiter leaves only when `durable` covers its record or `failed` is set. Neither is undone.
//! - A leader learns which records it covers *before* it syncs, and syncs without the mutex.
//! - Syncs are numbered in rounds, and a waiter sleeps on the condvar of the round that will cover
//!   it. A leader that finishes wakes all of its own round, and one waiter of the next.
//! - Writers that a sync has released usually come straight back, so the next round waits a moment
//!   for as many as there were. The last to arrive leads. One waiter sleeps with a timeout, and
//!   leads if they do not all come.
//!
//! Lock order: this mutex, then the tail's.

use crate::{Error, Result, Seq};
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

const MAX_GATHER: Duration = Duration::from_millis(1);

/// How well syncs have been shared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SyncCounts {
    /// Syncs that succeeded.
    pub syncs: u64,
    /// Records that they made durable.
    pub records: u64,
    /// The most records in one sync.
    pub largest_group: u64,
}

#[derive(Debug, Default)]
struct State {
    /// The running sync's round or, between syncs, the next one's.
    round: usize,
    /// What the running sync covers.
    syncing: Option<Seq>,
    /// Threads that wait for this round and the next, by the round's parity.
    waiting: [usize; 2],
    /// How many waiters the next round waits for, until `gather_until` at the latest.
    expected: usize,
    gather_until: Option<Instant>,
    timer_held: bool,
    failed: Option<Error>,
    wakers: Vec<(Seq, Waker)>,
    counts: SyncCounts,
}

#[derive(Debug)]
pub(crate) struct GroupCommit {
    durable: AtomicU64,
    state: Mutex<State>,
    rounds: [Condvar; 2],
}

impl GroupCommit {
    pub fn new(durable: Seq) -> GroupCommit {
        let rounds = [Condvar::new(), Condvar::new()];
        GroupCommit { durable: AtomicU64::new(durable.0), state: Mutex::default(), rounds }
    }

    #[inline]
    pub fn durable(&self) -> Seq {
        Seq(self.durable.load(Ordering::Acquire))
    }

    pub fn counts(&self) -> SyncCounts {
        self.state.lock().counts
    }

    pub fn failure(&self) -> Option<Error> {
        self.state.lock().failed.clone()
    }

    /// Waits until `seq`, which is already appended, is durable. If this thread comes to lead,
    /// `begin` gives the last record appended and the work that makes it durable.
    pub fn wait<S>(&self, seq: Seq, begin: impl FnOnce() -> (Seq, S)) -> Result<()>
    where
        S: FnOnce() -> Result<()>,
    {
        let mut state = self.state.lock();
        let round = state.round + usize::from(state.syncing.is_some_and(|covers| covers < seq));
        if self.durable() < seq {
            state.waiting[round % 2] += 1;
        }
        loop {
            if self.durable() >= seq {
                return Ok(());
            }
            if let Some(error) = &state.failed {
                return Err(error.clone());
            }
            if state.syncing.is_some() {
                self.rounds[round % 2].wait(&mut state);
                continue;
            }
            let gathering = state.waiting[round % 2] < state.expected;
            match state.gather_until.filter(|until| gathering && Instant::now() < *until) {
                None => return self.lead(state, begin),
                Some(_) if state.timer_held => self.rounds[round % 2].wait(&mut state),
                Some(until) => {
                    state.timer_held = true;
                    self.rounds[round % 2].wait_until(&mut state, until);
                    if state.round == round {
                        state.timer_held = false;
                    }
                }
            }
        }
    }

    fn lead<S>(
        &self,
        mut state: MutexGuard<'_, State>,
        begin: impl FnOnce() -> (Seq, S),
    ) -> Result<()>
    where
        S: FnOnce() -> Result<()>,
    {
        let (covers, sync) = begin();
        state.syncing = Some(covers);
        drop(state);
        let mut turn = Turn { commit: self, covers, began: Instant::now(), outcome: None };
        turn.outcome.insert(sync()).clone()
    }

    fn finish(&self, covers: Seq, began: Instant, outcome: Result<()>) {
        let now = Instant::now();
        let mut state = self.state.lock();
        let (this, next) = (state.round % 2, (state.round + 1) % 2);
        state.expected = state.waiting[this] + state.waiting[next];
        state.gather_until = Some(now + ((now - began) / 2).min(MAX_GATHER));
        state.waiting[this] = 0;
        (state.round, state.syncing, state.timer_held) = (state.round + 1, None, false);
        match outcome {
            Ok(()) => {
                let records = covers.0 - self.durable.swap(covers.0, Ordering::AcqRel);
                state.counts.syncs += 1;
                state.counts.records += records;
                state.counts.largest_group = state.counts.largest_group.max(records);
            }
            Err(error) => state.failed = Some(error),
        }
        let failed = state.failed.is_some();
        let woken: Vec<_> = state.wakers.extract_if(.., |(s, _)| failed || *s <= covers).collect();
        drop(state);
        self.rounds[this].notify_all();
        if failed {
            self.rounds[next].notify_all();
        } else {
            self.rounds[next].notify_one();
        }
        woken.into_iter().for_each(|(_, waker)| waker.wake());
    }

    /// As [`GroupCommit::wait`], but it never leads.
    pub fn poll(&self, seq: Seq, waker: &Waker) -> Poll<Result<()>> {
        let mut state = self.state.lock();
        if self.durable() >= seq {
            return Poll::Ready(Ok(()));
        }
        if let Some(error) = &state.failed {
            return Poll::Ready(Err(error.clone()));
        }
        state.wakers.push((seq, waker.clone()));
        Poll::Pending
    }
}

/// Ends the round when dropped, so that even a leader that panics leaves nobody waiting.
struct Turn<'a> {
    commit: &'a GroupCommit,
    covers: Seq,
    began: Instant,
    outcome: Option<Result<()>>,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let outcome = self.outcome.take().unwrap_or_else(|| {
            Err(Error::io("sync", Path::new("the log"))(std::io::Error::other("the sync panicked")))
        });
        self.commit.finish(self.covers, self.began, outcome);
    }
}
