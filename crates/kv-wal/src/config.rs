//! How a log writes, and how much room it takes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// When a record reaches the operating system.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// With its sync, in one `pwrite` for the whole group. Fastest if every writer waits.
    #[default]
    Sync,
    /// At once, through a mapping where that is safe, so that it survives the process.
    Buffered,
}

/// Sizes that may change while logs are open, so that many logs can share one allowance.
#[derive(Debug)]
pub struct Sizing {
    segment_bytes: AtomicU64,
    retained_bytes: AtomicU64,
}

impl Sizing {
    /// Segments start small and grow to `segment_bytes`. Emptied ones are kept for reuse while
    /// the log's files total at most `retained_bytes`.
    pub fn set(&self, segment_bytes: u64, retained_bytes: u64) {
        self.segment_bytes.store(segment_bytes, Relaxed);
        self.retained_bytes.store(retained_bytes, Relaxed);
    }

    pub(crate) fn segment_bytes(&self) -> u64 {
        self.segment_bytes.load(Relaxed)
    }

    pub(crate) fn retained_bytes(&self) -> u64 {
        self.retained_bytes.load(Relaxed)
    }
}

impl Default for Sizing {
    fn default() -> Sizing {
        Sizing { segment_bytes: (16 << 20).into(), retained_bytes: (256 << 20).into() }
    }
}

/// The settings of one log.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Config {
    /// When records reach the operating system.
    pub mode: Mode,
    /// The size of segments, and how many are kept for reuse.
    pub sizing: Arc<Sizing>,
}
