//! The clock of one run, which all of its workers share.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use quanta::Clock;

use crate::system::interrupt;

/// A sleeping worker looks this often at whether the run has ended.
const LONGEST_SLEEP: Duration = Duration::from_millis(50);

/// Its times count from the start of the run. The run warms up, is measured, and ends.
#[derive(Debug)]
pub(super) struct Timer {
    clock: Clock,
    start: u64,
    /// Each is the greatest time until it has been decided.
    measured_from_ns: AtomicU64,
    end_ns: AtomicU64,
}

impl Timer {
    pub fn start(clock: Clock) -> Timer {
        Timer {
            start: clock.raw(),
            clock,
            measured_from_ns: u64::MAX.into(),
            end_ns: u64::MAX.into(),
        }
    }

    #[inline]
    pub fn now_ns(&self) -> u64 {
        self.clock.delta_as_nanos(self.start, self.clock.raw())
    }

    #[inline]
    pub fn measured_from_ns(&self) -> u64 {
        self.measured_from_ns.load(Relaxed)
    }

    #[inline]
    pub fn end_ns(&self) -> u64 {
        self.end_ns.load(Relaxed)
    }

    /// Ends the warm-up at `from_ns`. Without a `duration`, the run goes on until it is ended.
    pub fn measure(&self, from_ns: u64, duration: Option<Duration>) {
        self.measured_from_ns.store(from_ns, Relaxed);
        duration.inspect(|it| self.end_ns.store(from_ns + it.as_nanos() as u64, Relaxed));
    }

    pub fn end(&self) {
        self.end_ns.fetch_min(self.now_ns(), Relaxed);
    }

    /// It returns early if the run ends.
    pub fn sleep_until(&self, until_ns: u64) {
        let left_ns = || until_ns.min(self.end_ns()).checked_sub(self.now_ns());
        while let Some(left_ns) = left_ns().filter(|_| !interrupt::is_set()) {
            std::thread::sleep(Duration::from_nanos(left_ns).min(LONGEST_SLEEP));
        }
    }
}
