//! What a request does to its key's time to live.

use std::time::Duration;

/// About 136 years, which every target can add to its clock.
const LONGEST_MS: u64 = u32::MAX as u64 * 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Ttl {
    /// A `create` or an `update` removes it, and any other operation leaves it.
    #[default]
    Unstated,
    Kept,
    Removed,
    Given {
        ms: u64,
    },
}

impl Ttl {
    /// A server refuses to write a key with no time to live, so the least is a millisecond.
    pub(crate) fn after_ms(ms: u64) -> Ttl {
        Ttl::Given { ms: ms.clamp(1, LONGEST_MS) }
    }

    pub(crate) fn duration(self) -> Option<Duration> {
        match self {
            Ttl::Given { ms } => Some(Duration::from_millis(ms)),
            _ => None,
        }
    }
}
