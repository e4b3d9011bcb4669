//! The hooks that the engine calls on every operation and every wait.

use super::profiler::Profiler;
use super::recorder::Recorder;
use super::{Place, Profile, RecordOptions, Recording, Stage, Use, sampler};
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

    /// Notes an operation. Most are not sampled, and then `describe` is not called. `describe`
    /// gives the operation and its key's shard.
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
    /// only if another thread holds it.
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

    /// Charges `time` to `stage`. The caller may hold a shard lock or the log's mutex.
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
