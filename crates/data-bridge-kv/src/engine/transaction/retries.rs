//! Decides what follows a conflict: another attempt, an attempt with priority, or an error.

use crate::engine::{Call, TenantState};
use crate::model::{Error, ErrorKind, Result};
use crate::observe::Stage;
use std::time::{Duration, Instant};

/// After this many conflicts, a call takes priority.
const FREE_ATTEMPTS: u32 = 3;
/// Each writer that was already under way, or has sat out one holder, can spoil one attempt.
const MAX_ATTEMPTS: u32 = 10_000;
/// Attempts that fail though they had priority, because it lapsed or the closure itself wrote.
const MAX_HOPELESS_ATTEMPTS: u32 = 5;
/// Attempts that fail because a row expired, which priority cannot prevent.
const MAX_EXPIRED_ATTEMPTS: u32 = 100;
const MIN_HOLD: Duration = Duration::from_millis(100);
const MAX_HOLD: Duration = Duration::from_secs(10);

/// What happened to something that an attempt had read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conflict {
    Written,
    Expired,
}

/// The attempts of one optimistic call.
#[derive(Debug)]
pub struct Retries<'a> {
    tenant: &'a TenantState,
    attempts: u32,
    hopeless: u32,
    expired: u32,
    began: Option<Instant>,
    /// Its hold on the tenant's priority.
    hold: Option<u64>,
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
            hold: None,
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

    /// Whether rows keep expiring under it, so that more attempts are unlikely to help.
    pub fn is_often_outlived(&self) -> bool {
        self.expired >= 2
    }

    fn take_wrote(&self) -> bool {
        self.hold.is_some_and(|id| self.tenant.priority.take_wrote(id))
    }

    /// Prepares the next attempt, or ends the call with `Conflict`.
    pub fn after_conflict(&mut self, call: Call<'_>, conflict: Conflict) -> Result<()> {
        if conflict == Conflict::Expired {
            self.expired += 1;
            return if self.expired < MAX_EXPIRED_ATTEMPTS { Ok(()) } else { Err(self.outlived()) };
        }
        self.attempts += 1;
        let took = self.began.map_or(Duration::ZERO, |began| began.elapsed());
        if self.attempts >= FREE_ATTEMPTS {
            call.check_may_block()?;
            let priority = &self.tenant.priority;
            let valid = self.hold.is_some_and(|id| priority.is_valid(id));
            let had_one = self.attempts > FREE_ATTEMPTS;
            self.hopeless += u32::from(had_one && (!valid || self.closure_wrote));
            if self.hopeless >= MAX_HOPELESS_ATTEMPTS || self.attempts >= MAX_ATTEMPTS {
                return Err(self.gave_up());
            }
            if !valid {
                self.hold.take().inspect(|lapsed| priority.release(*lapsed));
                let hold = (took * 4).clamp(MIN_HOLD, MAX_HOLD);
                self.hold = self.tenant.time(Stage::Conflict, || priority.take(hold));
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
        if let Some(id) = self.hold {
            self.tenant.priority.release(id);
        }
    }
}
