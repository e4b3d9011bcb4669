//! The time by which keys expire. It follows the wall clock forwards, and when that steps back it
//! keeps going at the pace of the monotonic clock, so no key returns and none lives too long.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// A wall clock that a test controls: the time since 1970.
#[derive(Clone)]
pub(crate) struct WallClock(pub Arc<dyn Fn() -> Duration + Send + Sync>);

impl fmt::Debug for WallClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("WallClock")
    }
}

#[derive(Debug)]
pub(crate) struct Clock {
    injected: Option<WallClock>,
    origin: Instant,
    /// The latest that the wall clock has ever placed `origin`.
    origin_us: AtomicU64,
}

fn micros(time: Duration) -> u64 {
    time.as_secs().saturating_mul(1_000_000).saturating_add(time.subsec_micros().into())
}

impl Clock {
    pub fn new(injected: Option<WallClock>) -> Clock {
        Clock { injected, origin: Instant::now(), origin_us: AtomicU64::new(0) }
    }

    pub fn now_us(&self) -> u64 {
        // The wall clock is read first, so that a pause between the two cannot push time ahead.
        let (wall, elapsed) = match &self.injected {
            Some(clock) => ((clock.0)(), Duration::ZERO),
            None => {
                let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
                (wall, self.origin.elapsed())
            }
        };
        let placed_us = micros(wall).saturating_sub(micros(elapsed));
        let mut origin_us = self.origin_us.load(Relaxed);
        if placed_us > origin_us {
            origin_us = self.origin_us.fetch_max(placed_us, Relaxed).max(placed_us);
        }
        origin_us.saturating_add(micros(elapsed))
    }
}
