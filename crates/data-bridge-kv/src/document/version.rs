//! Versions that a collection never hands out twice, without a counter that every write rewrites.
//!
//! Versions come from one counter in the process. A collection stores a [`Grant`]: a ceiling above
//! every version it has used, and the process that set it. A write renews the grant, in its own
//! transaction, only when it is another process's or used up. The counter starts from the clock, so
//! versions also stay fresh in a collection that was dropped and made again.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

const VERSIONS_PER_GRANT: u64 = 1 << 22;

struct Counter {
    process: u64,
    next: AtomicU64,
}

static COUNTER: LazyLock<Counter> = LazyLock::new(|| {
    let now_us = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
    Counter { process: RandomState::new().hash_one(now_us) | 1, next: AtomicU64::new(now_us) }
});

/// Names one state of a document. Every change gives a greater one, and a collection never uses one
/// twice. It converts to and from `u64`, to serve as an ETag for example.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    derive_more::Display,
    derive_more::From,
    derive_more::Into,
)]
#[serde(transparent)]
pub struct Version(u64);

/// No version that this process has given is higher.
pub(crate) fn highest_given() -> u64 {
    COUNTER.next.load(Ordering::Relaxed)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Grant {
    pub(super) process: u64,
    pub(super) ceiling: u64,
}

impl Grant {
    /// A fresh version above `floor`. If this changes the grant, it must be stored together with that version.
    pub(super) fn next(&mut self, floor: u64) -> Version {
        let counter = &*COUNTER;
        let least =
            if self.process == counter.process { floor + 1 } else { self.ceiling.max(floor + 1) };
        if counter.next.load(Ordering::Relaxed) < least {
            counter.next.fetch_max(least, Ordering::Relaxed);
        }
        let version = counter.next.fetch_add(1, Ordering::Relaxed);
        if self.process != counter.process || version >= self.ceiling {
            let ceiling = version.saturating_add(VERSIONS_PER_GRANT);
            *self = Grant { process: counter.process, ceiling };
        }
        Version(version)
    }

    pub(super) fn covers(self, version: Version) -> bool {
        version.0 < self.ceiling
    }

    /// Makes every later version greater than `version`, whichever process hands it out.
    pub(super) fn raise_above(&mut self, version: Version) {
        *self = Grant { process: 0, ceiling: self.ceiling.max(version.0.saturating_add(1)) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_from_a_process_with_a_later_clock_is_passed_and_then_left_alone() {
        let ceiling = Grant::default().next(0).0 + 1_000_000_000;
        let mut grant = Grant { process: 2, ceiling };
        let first = grant.next(0);
        let renewed = grant;
        assert!(first.0 >= ceiling && grant.covers(first));
        assert!(grant.next(0) > first);
        assert_eq!(grant, renewed);
    }
}
