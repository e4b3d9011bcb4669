//! What a request may reach, and how it may wait.

use std::cell::Cell;
use std::time::Instant;

use data_bridge_kv::internal::Call;
use data_bridge_kv::{Error, Result};

use super::failure::script_ran_too_long;
use crate::shared::Shared;
use crate::tenant::ServedTenant;

/// Why a script has had to stop, although it can succeed if its request starts again.
#[derive(Clone, Copy, Debug)]
pub(super) enum Need {
    /// A collection in this database, which cannot be made while a script runs.
    #[cfg_attr(not(feature = "lua"), expect(dead_code))]
    Collection(usize),
    /// The full allowance, which one request of a tenant has at a time.
    Turn,
}

pub struct Scope<'a> {
    pub call: Call<'a>,
    pub server: &'a Shared,
    pub served: &'a ServedTenant,
    /// The client came through the Unix socket, and so is the server's own user.
    pub is_local: bool,
    pub(super) need: Cell<Option<Need>>,
    pub(super) has_turn: Cell<bool>,
    /// When the request's scripts are stopped. The first of them sets it.
    pub(super) deadline: Cell<Option<Instant>>,
}

impl<'a> Scope<'a> {
    #[inline]
    pub fn new(
        call: Call<'a>,
        server: &'a Shared,
        served: &'a ServedTenant,
        is_local: bool,
    ) -> Scope<'a> {
        let (need, has_turn, deadline) = Default::default();
        Scope { call, server, served, is_local, need, has_turn, deadline }
    }

    /// Runs a request on a thread, and again each time that a script in it has needed something.
    pub fn on_thread<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        let mut turn = None;
        loop {
            let outcome = work();
            match self.need.take() {
                None => return outcome,
                Some(Need::Collection(number)) => _ = self.served.database(number, true)?,
                Some(Need::Turn) => {
                    turn.get_or_insert_with(|| self.served.script_turn.lock());
                    self.call.check_not_cancelled()?;
                    self.has_turn.set(true);
                    self.deadline.set(None);
                }
            }
        }
    }

    /// The error with which a script ends that has passed its allowance. Unless that was the full
    /// one, its request starts again with more.
    pub(super) fn past_allowance(&self, error: Error) -> Error {
        if self.has_turn.get() {
            tracing::warn!(tenant = self.served.name(), "{error}");
        } else {
            self.need.set(Some(Need::Turn));
        }
        self.call.check_may_block().err().unwrap_or(error)
    }

    /// A command that walks a database asks at each key, as a script may have called it.
    pub(super) fn check_deadline(&self) -> Result<()> {
        let is_late = self.deadline.get().is_some_and(|deadline| Instant::now() > deadline);
        if is_late { Err(self.past_allowance(script_ran_too_long())) } else { Ok(()) }
    }
}
