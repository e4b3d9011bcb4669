//! The tasks that await a volume's syncs.
//!
//! A waker is the user's code: it may drop the last handle, and so close the store. So the thread
//! that happens to lead a sync, under whatever locks, wakes nobody. Only the volume's sync job and
//! the end of closing do, and they hold no lock.

use super::volume::OpenVolume;
use crate::model::{Error, Seq};
use parking_lot::Mutex;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Waker;
#[cfg(feature = "tokio")]
use {super::call::Debt, super::volume::Task, crate::model::Result, std::task::Poll};

#[derive(Debug, Default)]
pub(super) struct Waiters(Mutex<Vec<(Seq, Waker)>>);

impl OpenVolume {
    /// The first record that a task waits for.
    pub fn first_awaited(&self) -> Option<Seq> {
        self.waiters.0.lock().iter().map(|(seq, _)| *seq).min()
    }

    /// Wakes the tasks whose wait is over. The caller holds no lock.
    pub fn wake(&self) {
        let (durable, failed) = (self.log.durable(), self.log_failure().is_some());
        let is_over = |(seq, _): &mut (Seq, Waker)| failed || *seq <= durable;
        let woken = Vec::from_iter(self.waiters.0.lock().extract_if(.., is_over));
        for (_, waker) in woken {
            // One task's panic must not keep the others waiting.
            let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
        }
    }

    fn log_failure(&self) -> Option<Error> {
        self.failure.get().and_then(|_| self.log.failure()).map(Error::log)
    }

    #[cfg(feature = "tokio")]
    fn poll_durable(&self, seq: Seq) -> Poll<Result<()>> {
        if self.log.durable() >= seq {
            return Poll::Ready(Ok(()));
        }
        self.log_failure().map_or(Poll::Pending, |error| Poll::Ready(Err(error)))
    }
}

#[cfg(feature = "tokio")]
impl super::Engine {
    /// `Engine::settle` for a task: a background thread syncs, and wakes it.
    pub fn poll_debt(&self, Debt { volume, seq }: &Debt, waker: &Waker) -> Poll<Result<()>> {
        if volume.poll_durable(*seq).is_pending() {
            let waiter = (*seq, waker.clone());
            volume.waiters.0.lock().push(waiter);
            self.schedule(volume, Task::Sync);
        }
        // Closing may have woken the others since the first look, and no job runs after it.
        volume.poll_durable(*seq)
    }
}
