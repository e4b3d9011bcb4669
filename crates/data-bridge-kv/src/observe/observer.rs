//! The hooks that the engine calls on every operation and every wait.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// What a call can wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    ShardLock,
    /// The log's mutex.
    LogLock,
    /// The disk, for a sync or for the next segment.
    Sync,
    BackPressure,
    BaseRead,
    TenantOpen,
}

/// What a caller asked for. A call on many keys is one of these for each key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Get,
    Set,
    Delete,
    Incr,
    /// A swap, an update or a change of expiry.
    Modify,
    Scan,
}

/// Where an operation or a wait happened.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place<'a> {
    pub tenant: &'a str,
    /// The family and the key, if the call has one.
    pub key: Option<(&'a str, &'a [u8])>,
    pub shard: Option<u8>,
}

impl<'a> Place<'a> {
    pub fn tenant(tenant: &'a str) -> Place<'a> {
        Place { tenant, key: None, shard: None }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Observer {
    on: AtomicBool,
}

impl Observer {
    /// Whether anything listens. The engine asks before it gathers a hook's arguments.
    #[inline]
    pub fn is_on(&self) -> bool {
        self.on.load(Relaxed)
    }

    /// `size` is the value's bytes, or a scan's rows.
    pub fn operation(&self, operation: Operation, place: Place<'_>, size: usize) {
        let Place { tenant, key, shard } = place;
        tracing::trace!(?operation, tenant, family = key.map(|key| key.0), shard, size);
    }

    /// Runs `wait`, and charges the time it takes to `stage`. For a lock, the engine calls this
    /// only when the lock is taken.
    #[inline]
    pub fn time<T>(&self, stage: Stage, place: Place<'_>, wait: impl FnOnce() -> T) -> T {
        if !self.is_on() {
            return wait();
        }
        let began = Instant::now();
        let outcome = wait();
        self.waited(stage, place, began.elapsed());
        outcome
    }

    /// It may run under a shard lock or the log's mutex.
    pub fn waited(&self, stage: Stage, place: Place<'_>, time: Duration) {
        tracing::trace!(?stage, place.tenant, ?time);
    }
}
