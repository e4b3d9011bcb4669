//! Keeps an optimistic closure from starving.
//!
//! After a few conflicts it queues for its tenant's ticket. While it holds that, other writers to
//! the tenant pause. The ticket lapses by itself, and a writer waits for one holder at most, so
//! a closure that blocks, even on one of those writers, delays them for a bounded time.

use super::{TenantState, call};
use crate::model::{Error, ErrorKind, Result};
use parking_lot::{Condvar, Mutex};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

const FREE_ATTEMPTS: u32 = 3;
/// Each writer that was already under way, or has sat out one holder, can spoil one attempt.
const MAX_ATTEMPTS: u32 = 10_000;
/// Attempts that fail though a ticket could not have helped: it lapsed, or the closure itself wrote.
const MAX_HOPELESS_ATTEMPTS: u32 = 5;
/// Nor can it keep rows from expiring.
const MAX_EXPIRED_ATTEMPTS: u32 = 100;
const MIN_HOLD: Duration = Duration::from_millis(100);
const MAX_HOLD: Duration = Duration::from_secs(10);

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
pub(super) struct Ticket {
    held: AtomicBool,
    state: Mutex<State>,
    changed: Condvar,
}

impl Ticket {
    /// Every write calls this first.
    #[inline]
    pub fn give_way(&self) -> Result<()> {
        if self.held.load(Ordering::Relaxed) { self.wait_for_holder() } else { Ok(()) }
    }

    #[cold]
    fn wait_for_holder(&self) -> Result<()> {
        let mut state = self.state.lock();
        let Some(holder) = &mut state.holder else { return Ok(()) };
        if holder.thread == thread::current().id() {
            holder.wrote = true;
            return Ok(());
        }
        let Holder { id, until, .. } = *holder;
        while state.holder.is_some_and(|holder| holder.id == id) && Instant::now() < until {
            call::may_block()?;
            self.changed.wait_until(&mut state, until);
        }
        Ok(())
    }

    /// `None` if an outer closure on this thread holds it already.
    fn take(&self, hold: Duration) -> Option<u64> {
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

    fn release(&self, id: u64) {
        let mut state = self.state.lock();
        if state.holder.take_if(|holder| holder.id == id).is_some() {
            self.held.store(!state.queue.is_empty(), Ordering::Relaxed);
            self.changed.notify_all();
        }
    }
}

/// What happened to something that an attempt had read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Conflict {
    Written,
    Expired,
}

/// The attempts of one optimistic call.
#[derive(Debug)]
pub(crate) struct Retries<'a> {
    tenant: &'a TenantState,
    attempts: u32,
    hopeless: u32,
    expired: u32,
    began: Option<Instant>,
    ticket: Option<u64>,
    closure_wrote: bool,
}

impl<'a> Retries<'a> {
    pub fn new(tenant: &'a TenantState) -> Retries<'a> {
        Retries {
            tenant,
            attempts: 0,
            hopeless: 0,
            expired: 0,
            began: None,
            ticket: None,
            closure_wrote: false,
        }
    }

    /// Runs the user's closure.
    pub fn run<T>(&mut self, closure: impl FnOnce() -> T) -> T {
        self.take_wrote();
        let outcome = closure();
        self.closure_wrote = self.take_wrote();
        outcome
    }

    fn take_wrote(&self) -> bool {
        let Some(id) = self.ticket else { return false };
        let mut state = self.tenant.ticket.state.lock();
        let holder = state.holder.as_mut().filter(|holder| holder.id == id);
        holder.is_some_and(|holder| std::mem::take(&mut holder.wrote))
    }

    /// Prepares the next attempt, or ends the call with `Conflict`.
    pub fn after_conflict(&mut self, conflict: Conflict) -> Result<()> {
        if conflict == Conflict::Expired {
            self.expired += 1;
            return if self.expired < MAX_EXPIRED_ATTEMPTS { Ok(()) } else { Err(self.outlived()) };
        }
        self.attempts += 1;
        let took = self.began.map_or(Duration::ZERO, |began| began.elapsed());
        if self.attempts >= FREE_ATTEMPTS {
            call::may_block()?;
            let (ticket, now) = (&self.tenant.ticket, Instant::now());
            let holder = ticket.state.lock().holder;
            let valid =
                holder.is_some_and(|holder| Some(holder.id) == self.ticket && now < holder.until);
            let had_one = self.attempts > FREE_ATTEMPTS;
            self.hopeless += u32::from(had_one && (!valid || self.closure_wrote));
            if self.hopeless >= MAX_HOPELESS_ATTEMPTS || self.attempts >= MAX_ATTEMPTS {
                return Err(self.gave_up());
            }
            if !valid {
                self.ticket.take().inspect(|lapsed| ticket.release(*lapsed));
                self.ticket = ticket.take((took * 4).clamp(MIN_HOLD, MAX_HOLD));
            }
        }
        self.began = Some(Instant::now());
        Ok(())
    }

    fn outlived(&self) -> Error {
        let (tenant, attempts) = (&self.tenant.name, self.expired);
        let message = format!(
            "in each of {attempts} attempts, a row that a transaction had read in tenant {tenant:?} \
             expired before it could commit; read fewer rows, or read them from a snapshot"
        );
        Error::new(ErrorKind::Conflict, message)
    }

    fn gave_up(&self) -> Error {
        let (tenant, attempts) = (&self.tenant.name, self.attempts);
        let message = format!(
            "what a closure read in tenant {tenant:?} changed in each of {attempts} attempts, though \
             other writers were held back; it must not write to those keys through another handle, \
             and should run for less than 10 s"
        );
        Error::new(ErrorKind::Conflict, message)
    }
}

impl Drop for Retries<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.ticket {
            self.tenant.ticket.release(id);
        }
    }
}
