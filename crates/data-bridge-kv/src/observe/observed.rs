//! One call that is being observed.

use super::recorder::Recorder;
use super::trace::Lines;
use super::{Action, Step};
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The steps that a call has made so far, if it is being recorded. A clone adds to the same call.
#[derive(Clone, Debug, Default)]
pub(crate) struct Trail(pub(super) Option<Arc<(Arc<Recorder>, Mutex<Lines>)>>);

impl Trail {
    pub fn is_recorded(&self) -> bool {
        self.0.is_some()
    }

    pub(super) fn add(&self, tenant: &str, step: &Step<'_>) {
        if let Some((recorder, lines)) = self.0.as_deref() {
            lines.lock().add(tenant, step, &recorder.secret);
        }
    }

    /// Forgets the steps of an attempt that came to nothing.
    #[inline]
    pub fn clear(&self) {
        self.0.iter().for_each(|shared| *shared.1.lock() = Lines::default());
    }
}

/// A call, and how long it has spent in the store. An iterator is in the store only while it finds
/// its next item.
#[derive(Debug)]
pub(crate) struct Observed {
    pub trail: Trail,
    pub(super) action: Action,
    pub(super) time: Duration,
    /// When it last entered or left the store.
    pub(super) seen: Instant,
}

impl Observed {
    /// Notes that the call has been in the store, or waiting for it, since `time`.
    #[inline]
    pub fn enter(&mut self, time: Instant) {
        self.seen = time;
    }

    /// Counts the time since it entered.
    #[inline]
    pub fn leave(&mut self) {
        self.leave_for(1);
    }

    /// As [`Observed::leave`], for a visit that stands for this many.
    #[inline]
    pub fn leave_for(&mut self, visits: u32) {
        let entered = std::mem::replace(&mut self.seen, Instant::now());
        self.time += (self.seen - entered) * visits;
    }
}
