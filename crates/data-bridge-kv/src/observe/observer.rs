//! The hooks that the engine calls on every operation and every wait.

use super::profiler::Profiler;
use super::recorder::Recorder;
use super::{Profile, RecordOptions, Recording, sampler};
use crate::model::{Error, ErrorKind, Result};
use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Internal: `benches/studies/observing` builds without the hooks, to measure what they cost.
const HAS_HOOKS: bool = option_env!("DATA_BRIDGE_KV_WITHOUT_HOOKS").is_none();
const PROFILING: u8 = 1;
const RECORDING: u8 = 2;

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
    /// A read that found nothing.
    Miss,
    Set,
    Delete,
    Incr,
    /// A swap, an update or a change of expiry.
    Modify,
    Scan,
}

impl Operation {
    #[inline]
    pub fn read(found: bool) -> Operation {
        if found { Operation::Get } else { Operation::Miss }
    }
}

/// One operation on one key.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Use<'a> {
    pub operation: Operation,
    pub tenant: &'a str,
    pub family: &'a str,
    /// For a scan, where it starts.
    pub key: &'a [u8],
    /// The value's bytes, or a scan's rows.
    pub size: usize,
    /// The same call has just done the same to another key of the family.
    pub further: bool,
}

/// Where a wait happened.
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
    listeners: AtomicU8,
    profiler: Box<Profiler>,
    /// When the profile started, and when it stopped. Held while switching it.
    span: Mutex<Option<(Instant, Option<Instant>)>>,
    recorder: ArcSwapOption<Recorder>,
    /// Held while a recording starts or stops.
    switching: Mutex<()>,
}

impl Observer {
    #[inline]
    fn listeners(&self) -> u8 {
        if HAS_HOOKS { self.listeners.load(Relaxed) } else { 0 }
    }

    /// Whether anything listens. The engine asks before it gathers a hook's arguments.
    #[inline]
    pub fn is_on(&self) -> bool {
        self.listeners() != 0
    }

    #[inline]
    fn is_profiling(&self) -> bool {
        self.listeners() & PROFILING != 0
    }

    /// Notes an operation. Most are not sampled, and then `describe` is not called. It gives the
    /// key's shard too.
    #[inline]
    pub fn operation<'a>(&self, describe: impl FnOnce() -> (Use<'a>, Option<u8>)) {
        let listeners = self.listeners();
        if listeners != 0 && !(listeners == PROFILING && sampler::skip()) {
            self.note(listeners, describe);
        }
    }

    #[cold]
    #[inline(never)]
    fn note<'a>(&self, listeners: u8, describe: impl FnOnce() -> (Use<'a>, Option<u8>)) {
        let (used, shard) = describe();
        if listeners & PROFILING != 0 && !sampler::skip() {
            let place = Place { tenant: used.tenant, key: Some((used.family, used.key)), shard };
            self.profiler.sampled(place, sampler::take());
        }
        if listeners & RECORDING != 0
            && let Some(recorder) = &*self.recorder.load()
        {
            recorder.record(&used);
        }
    }

    /// Runs `wait`, and charges the time it takes to `stage`. For a lock, the engine calls this
    /// only when the lock is taken.
    #[inline]
    pub fn time<T>(&self, stage: Stage, place: Place<'_>, wait: impl FnOnce() -> T) -> T {
        if !self.is_profiling() {
            return wait();
        }
        let began = Instant::now();
        let outcome = wait();
        self.waited(stage, place, began.elapsed());
        outcome
    }

    /// It may run under a shard lock or the log's mutex.
    pub fn waited(&self, stage: Stage, place: Place<'_>, time: Duration) {
        if self.is_profiling() {
            self.profiler.waited(stage, place, time);
        }
    }

    pub fn start_profile(&self) {
        let mut span = self.span.lock();
        self.profiler.clear();
        sampler::restart();
        *span = Some((Instant::now(), None));
        self.listeners.fetch_or(PROFILING, Relaxed);
    }

    pub fn stop_profile(&self) {
        if let Some((_, stopped @ None)) = &mut *self.span.lock() {
            self.listeners.fetch_and(!PROFILING, Relaxed);
            *stopped = Some(Instant::now());
        }
    }

    pub fn profile(&self) -> Profile {
        let span = self.span.lock();
        let elapsed = span.map(|(began, stopped)| stopped.unwrap_or_else(Instant::now) - began);
        Profile {
            running: matches!(*span, Some((_, None))),
            elapsed_ns: elapsed.unwrap_or_default().as_nanos() as u64,
            ..self.profiler.profile()
        }
    }

    /// `check_open` is asked under the lock that closing takes, so no recording outlives the store.
    pub fn start_recording(
        &self,
        path: &Path,
        options: &RecordOptions,
        check_open: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let _switching = self.switching.lock();
        check_open()?;
        if self.recorder.load().is_some() {
            let message = "the store is being recorded already; stop that recording first";
            return Err(Error::new(ErrorKind::AlreadyExists, message));
        }
        self.recorder.store(Some(Arc::new(Recorder::start(path, options)?)));
        self.listeners.fetch_or(RECORDING, Relaxed);
        Ok(())
    }

    pub fn stop_recording(&self) -> Result<Recording> {
        let _switching = self.switching.lock();
        self.listeners.fetch_and(!RECORDING, Relaxed);
        let none = || Error::new(ErrorKind::NotFound, "the store is not being recorded");
        self.recorder.swap(None).ok_or_else(none)?.finish()
    }

    /// Completes any recording. Its failure is not the store's.
    pub fn close(&self) {
        match self.stop_recording() {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                tracing::warn!(%error, "the trace is incomplete");
            }
            _ => {}
        }
    }
}
