//! The time by which keys expire. It is the wall clock plus a skew, and never goes back.
//!
//! When the wall clock steps back, the skew grows by as much. So no key returns, and a key that is
//! written afterwards lives as long as it was asked to. The store keeps the skew, so that both
//! still hold after reopening.
//!
//! A step back that undoes an earlier step forward has put the wall clock right. Any other may be
//! the wall clock going wrong, and is called lag: a step forward that makes up all of the lag is
//! taken for its correction, and not for time passing.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// A smaller step back is not worth keeping. The clock then only runs ahead by that much.
const TOLERANCE_US: u64 = 1_000_000;
/// While there is lag, the time is saved this often.
const SAVING_PERIOD_US: u64 = 60_000_000;

/// A wall clock that a test controls: the time since 1970.
#[derive(Clone, derive_more::Debug)]
#[debug("WallClock")]
pub struct WallClock(pub Arc<dyn Fn() -> Duration + Send + Sync>);

/// What the store keeps of its clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Skew {
    pub skew_us: u64,
    /// The part of it that is lag.
    pub lag_us: u64,
    /// The wall clock when it was saved.
    pub wall_us: u64,
    /// The latest that the wall clock can have been while the store was still open.
    pub open_until_us: u64,
}

#[derive(Debug, Default)]
struct Steps {
    /// The steps forward since opening that no step back has undone.
    ahead_us: u64,
    lag_us: u64,
    saved_at_us: u64,
}

#[derive(Debug)]
pub struct Clock {
    injected: Option<WallClock>,
    origin: Instant,
    /// This clock's time at `origin`, which only grows. `steps` guards changes to it and to the
    /// next two fields.
    origin_us: AtomicU64,
    skew_us: AtomicU64,
    unsaved: AtomicBool,
    steps: Mutex<Steps>,
}

fn micros(time: Duration) -> u64 {
    time.as_secs().saturating_mul(1_000_000).saturating_add(time.subsec_micros().into())
}

impl Clock {
    pub fn new(injected: Option<WallClock>) -> Clock {
        let (origin_us, skew_us, unsaved, steps) = Default::default();
        let clock = Clock { injected, origin: Instant::now(), origin_us, skew_us, unsaved, steps };
        clock.origin_us.store(clock.wall_us().saturating_sub(clock.elapsed_us()), Relaxed);
        clock
    }

    fn wall_us(&self) -> u64 {
        micros(match &self.injected {
            Some(clock) => (clock.0)(),
            None => SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default(),
        })
    }

    fn elapsed_us(&self) -> u64 {
        if self.injected.is_some() { 0 } else { micros(self.origin.elapsed()) }
    }

    fn steps(&self) -> MutexGuard<'_, Steps> {
        self.steps.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn now_us(&self) -> u64 {
        // The wall clock is read first, so that a pause between the two cannot push time ahead.
        let skewed_us = self.wall_us().saturating_add(self.skew_us.load(Relaxed));
        let now_us = self.origin_us.load(Relaxed).saturating_add(self.elapsed_us());
        match now_us.checked_sub(skewed_us) {
            Some(..=TOLERANCE_US) => now_us,
            _ => self.follow(),
        }
    }

    /// The wall clock seems to have stepped. It is read again between two readings of the
    /// monotonic one, so that a pause is not taken for a step either way.
    #[cold]
    fn follow(&self) -> u64 {
        let mut steps = self.steps();
        let (origin_us, mut skew_us) = (self.origin_us.load(Relaxed), self.skew_us.load(Relaxed));
        let earliest_us = origin_us.saturating_add(self.elapsed_us());
        let skewed_us = self.wall_us().saturating_add(skew_us);
        let latest_us = origin_us.saturating_add(self.elapsed_us());
        let mut forward_us = skewed_us.saturating_sub(latest_us);
        let back_us = earliest_us.saturating_sub(skewed_us);
        if back_us > TOLERANCE_US {
            let undone_us = back_us.min(steps.ahead_us);
            steps.ahead_us -= undone_us;
            steps.lag_us += back_us - undone_us;
            skew_us += back_us;
        } else if forward_us > 0 && forward_us.saturating_add(TOLERANCE_US) >= steps.lag_us {
            let corrected_us = std::mem::take(&mut steps.lag_us).min(forward_us);
            forward_us -= corrected_us;
            skew_us -= corrected_us;
        }
        steps.ahead_us = steps.ahead_us.saturating_add(forward_us);
        self.origin_us.store(origin_us.saturating_add(forward_us), Relaxed);
        if self.skew_us.swap(skew_us, Relaxed) != skew_us {
            self.unsaved.store(true, Relaxed);
        }
        latest_us.saturating_add(forward_us)
    }

    /// How far this clock is ahead of the wall clock.
    pub fn skew_us(&self) -> u64 {
        self.skew_us.load(Relaxed)
    }

    /// Whether a time of expiry would mean another moment after reopening.
    #[inline]
    pub fn is_unsaved(&self) -> bool {
        self.unsaved.load(Relaxed)
    }

    pub fn has_lag(&self) -> bool {
        self.steps().lag_us > TOLERANCE_US
    }

    /// Whether it should be saved now. While there is lag it is saved again and again, so that the
    /// next opening does not mistake the time that the store was open for a correction.
    pub fn is_due_for_saving(&self) -> bool {
        let steps = self.steps();
        let is_old = || self.wall_us().saturating_sub(steps.saved_at_us) > SAVING_PERIOD_US;
        self.is_unsaved() || (steps.lag_us > TOLERANCE_US && is_old())
    }

    pub fn skew(&self, is_closing: bool) -> Skew {
        let (steps, wall_us) = (self.steps(), self.wall_us());
        let open_until_us =
            wall_us.saturating_add(if is_closing { 0 } else { 2 * SAVING_PERIOD_US });
        Skew { skew_us: self.skew_us.load(Relaxed), lag_us: steps.lag_us, wall_us, open_until_us }
    }

    pub fn mark_saved(&self, saved: Skew) {
        let mut steps = self.steps();
        steps.saved_at_us = saved.wall_us;
        self.unsaved.store(saved.skew_us != self.skew_us.load(Relaxed), Relaxed);
    }

    /// Carries on from what an earlier opening saved.
    pub fn restore(&self, saved: Skew) {
        let mut steps = self.steps();
        let is_corrected = saved.lag_us > TOLERANCE_US
            && self.wall_us().saturating_add(TOLERANCE_US)
                >= saved.wall_us.saturating_add(saved.lag_us);
        // No correction takes it back to a time that it may have shown already.
        let closed_us = self.wall_us().saturating_sub(saved.open_until_us);
        let corrected_us = if is_corrected { saved.lag_us.min(closed_us) } else { 0 };
        let skew_us = saved.skew_us.saturating_sub(corrected_us);
        steps.lag_us += saved.lag_us.min(saved.skew_us) - corrected_us.min(saved.skew_us);
        self.origin_us.store(self.origin_us.load(Relaxed).saturating_add(skew_us), Relaxed);
        self.skew_us.store(self.skew_us.load(Relaxed).saturating_add(skew_us), Relaxed);
        self.unsaved.fetch_or(is_corrected, Relaxed);
    }
}
