//! Priority keeps a transaction from starving.
//!
//! After a few conflicts a transaction queues for its tenant's priority. While it has that, the
//! tenant's other writers pause. Priority lapses by itself, and a writer waits for one holder at
//! most. So a closure that blocks, even on one of those writers, delays them for a bounded time.

use crate::engine::Call;
use crate::model::Result;
use parking_lot::{Condvar, Mutex};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug)]
struct Holder {
    id: u64,
    thread: ThreadId,
    until: Instant,
    wrote: bool,
}

#[derive(Debug, Default)]
struct State {
    holder: Option<Holder>,
    queue: VecDeque<u64>,
    last_id: u64,
}

#[derive(Debug, Default)]
pub struct Priority {
    held: AtomicBool,
    state: Mutex<State>,
    changed: Condvar,
}

impl Priority {
    #[inline]
    pub fn is_held(&self) -> bool {
        self.held.load(Ordering::Relaxed)
    }

    #[cold]
    pub fn wait_for_holder(&self, call: Call<'_>) -> Result<()> {
        let mut state = self.state.lock();
        let Some(holder) = &mut state.holder else { return Ok(()) };
        if holder.thread == thread::current().id() {
            holder.wrote = true;
            return Ok(());
        }
        let Holder { id, until, .. } = *holder;
        while state.holder.is_some_and(|holder| holder.id == id) && Instant::now() < until {
            call.check_may_block()?;
            self.changed.wait_until(&mut state, until);
        }
        Ok(())
    }

    /// Waits for its turn, and returns the id of its hold. `None` if an outer closure on this
    /// thread has priority already.
    pub fn take(&self, hold: Duration) -> Option<u64> {
        let (mut state, thread) = (self.state.lock(), thread::current().id());
        if state.holder.is_some_and(|holder| holder.thread == thread) {
            return None;
        }
        state.last_id += 1;
        let id = state.last_id;
        state.queue.push_back(id);
        loop {
            match state.holder.filter(|holder| Instant::now() < holder.until) {
                Some(holder) => drop(self.changed.wait_until(&mut state, holder.until)),
                None if state.queue.front() == Some(&id) => break,
                None => self.changed.wait(&mut state),
            }
        }
        state.queue.pop_front();
        state.holder = Some(Holder { id, thread, until: Instant::now() + hold, wrote: false });
        self.held.store(true, Ordering::Relaxed);
        self.changed.notify_all();
        Some(id)
    }

    /// Whether the hold `id` has not lapsed.
    pub fn is_valid(&self, id: u64) -> bool {
        self.state
            .lock()
            .holder
            .is_some_and(|holder| holder.id == id && Instant::now() < holder.until)
    }

    /// Whether the thread of the hold `id` has written since this was last asked.
    pub fn take_wrote(&self, id: u64) -> bool {
        let mut state = self.state.lock();
        let holder = state.holder.as_mut().filter(|holder| holder.id == id);
        holder.is_some_and(|holder| std::mem::take(&mut holder.wrote))
    }

    pub fn release(&self, id: u64) {
        let mut state = self.state.lock();
        if state.holder.take_if(|holder| holder.id == id).is_some() {
            self.held.store(!state.queue.is_empty(), Ordering::Relaxed);
            self.changed.notify_all();
        }
    }
}
