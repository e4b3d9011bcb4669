//! The hooks that the engine calls for every call, step and wait, and who listens to them.

use super::meter::SPARE_STRIPES;
use super::recorder::Recorder;
use super::reuse::Reuse;
use super::{
    Access, Action, Depths, Meter, Observed, Place, Profile, Profiler, RecordOptions, Recording,
    Stage, Step, Trail, sampler,
};
use crate::model::{Error, ErrorKind, Result};
use arc_swap::{ArcSwap, ArcSwapOption};
use parking_lot::Mutex;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Internal: `benches/studies/observing` builds without the hooks, to measure what they cost.
const HAS_HOOKS: bool = option_env!("DATA_BRIDGE_KV_WITHOUT_HOOKS").is_none();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Listener {
    Profile,
    Recording,
    /// The tenants' meters, which time every call.
    Timing,
    Reuse,
}

const PROFILE: u8 = 1 << Listener::Profile as u8;
const RECORDING: u8 = 1 << Listener::Recording as u8;
const TIMING: u8 = 1 << Listener::Timing as u8;
const REUSE: u8 = 1 << Listener::Reuse as u8;

/// The profile that the user starts and stops.
#[derive(Debug)]
struct OwnProfile {
    profiler: Arc<Profiler>,
    began: Instant,
    stopped: Option<Instant>,
}

#[derive(Debug)]
pub(crate) struct Observer {
    /// A bit for each [`Listener`] that anyone wants.
    listeners: AtomicU8,
    /// How many want each.
    wanted: Mutex<[usize; 4]>,
    /// Whoever watches has a profiler of their own, so nobody resets another's.
    profilers: ArcSwap<Vec<Arc<Profiler>>>,
    own_profile: Mutex<Option<OwnProfile>>,
    spare_stripes: AtomicUsize,
    reuse: Reuse,
    recorder: ArcSwapOption<Recorder>,
    /// Held while a recording starts or stops.
    switching: Mutex<()>,
}

impl Observer {
    /// The shards hold up to `cache_bytes`.
    pub fn new(cache_bytes: usize) -> Observer {
        let (listeners, wanted, profilers, own_profile, recorder, switching) = Default::default();
        let (spare_stripes, reuse) = (SPARE_STRIPES.into(), Reuse::new(cache_bytes));
        Observer {
            listeners,
            wanted,
            profilers,
            own_profile,
            spare_stripes,
            reuse,
            recorder,
            switching,
        }
    }

    #[inline]
    fn listeners(&self) -> u8 {
        if HAS_HOOKS { self.listeners.load(Relaxed) } else { 0 }
    }

    /// Keeps a listener on until it is released as often.
    pub fn hold(&self, listener: Listener) {
        let mut wanted = self.wanted.lock();
        wanted[listener as usize] = wanted[listener as usize].saturating_add(1);
        self.listeners.fetch_or(1 << listener as u8, Relaxed);
    }

    pub fn release(&self, listener: Listener) {
        let mut wanted = self.wanted.lock();
        wanted[listener as usize] -= 1;
        if wanted[listener as usize] == 0 {
            self.listeners.fetch_and(!(1 << listener as u8), Relaxed);
        }
    }

    /// Begins a call. `None` unless it is to be timed or recorded.
    #[inline]
    pub fn begin(&self, action: Action) -> Option<Observed> {
        let listeners = self.listeners();
        (listeners & (TIMING | RECORDING) != 0).then(|| Observed {
            trail: if listeners & RECORDING != 0 { self.new_trail() } else { Trail::default() },
            action,
            time: Duration::ZERO,
            seen: Instant::now(),
        })
    }

    #[cold]
    fn new_trail(&self) -> Trail {
        Trail(self.recorder.load_full().map(|recorder| Arc::new((recorder, Mutex::default()))))
    }

    /// Counts and records a call that has left the store.
    #[inline]
    pub fn finish(&self, call: &Observed, meter: &Meter) {
        if self.listeners() & TIMING != 0 {
            meter.called(call.action, call.time, &self.spare_stripes);
        }
        if let Some((recorder, lines)) = call.trail.0.as_deref()
            && let lines = lines.lock()
            && lines.count > 0
        {
            recorder.record(call.action, &lines, (call.time, call.seen));
        }
    }

    /// Whether anything listens to calls or to their steps.
    #[inline]
    pub fn wants_calls(&self) -> bool {
        self.listeners() & (PROFILE | RECORDING | TIMING) != 0
    }

    /// Whether anything listens to steps. The engine asks before it gathers their arguments.
    #[inline]
    pub fn wants_steps(&self) -> bool {
        self.listeners() & (PROFILE | RECORDING) != 0
    }

    /// Notes a step. Most are neither sampled nor recorded, and then `describe` is not called. It
    /// gives the step and its key's shard.
    #[inline]
    pub fn step<'a>(&self, tenant: &str, trail: &Trail, describe: impl FnOnce() -> (Step<'a>, u8)) {
        let is_sampled = self.listeners() & PROFILE != 0 && !sampler::skip();
        if is_sampled || trail.is_recorded() {
            self.note(tenant, trail, is_sampled, describe());
        }
    }

    #[cold]
    fn note(&self, tenant: &str, trail: &Trail, is_sampled: bool, (step, shard): (Step<'_>, u8)) {
        if is_sampled {
            let (profilers, operations) = (self.profilers.load(), sampler::take());
            profilers.iter().for_each(|it| it.sampled(tenant, &step, shard, operations));
        }
        trail.add(tenant, &step);
    }

    /// Notes a use of an entry that takes `bytes` in the cache. The caller may hold a shard lock.
    #[inline]
    pub fn used(&self, hash: u64, bytes: impl FnOnce() -> usize, access: Access) {
        if self.listeners() & REUSE != 0 {
            self.reuse.used(hash, bytes, access);
        }
    }

    pub fn depths(&self) -> Depths {
        self.reuse.depths()
    }

    /// Whether anything listens to waits.
    #[inline]
    pub fn wants_waits(&self) -> bool {
        self.listeners() & (PROFILE | TIMING) != 0
    }

    /// Runs `wait`, and charges the time it takes to `stage`. For a lock, the engine calls this
    /// only if another thread holds it.
    #[inline]
    pub fn time<T>(&self, stage: Stage, place: Place<'_>, wait: impl FnOnce() -> T) -> T {
        if !self.wants_waits() {
            return wait();
        }
        let began = Instant::now();
        let outcome = wait();
        self.waited(stage, place, began.elapsed());
        outcome
    }

    /// Charges `time` to `stage`. The caller may hold a shard lock or the log's mutex.
    pub fn waited(&self, stage: Stage, place: Place<'_>, time: Duration) {
        let listeners = self.listeners();
        if listeners & TIMING != 0 {
            place.meter.waited(stage, time, &self.spare_stripes);
        }
        if listeners & PROFILE != 0 {
            self.profilers.load().iter().for_each(|it| it.waited(stage, place, time));
        }
    }

    /// A new profiler, which gathers until it is removed.
    pub fn add_profiler(&self) -> Arc<Profiler> {
        let profiler = Arc::<Profiler>::default();
        self.profilers.rcu(|all| Vec::from_iter(all.iter().chain([&profiler]).cloned()));
        sampler::restart();
        self.hold(Listener::Profile);
        profiler
    }

    pub fn remove_profiler(&self, profiler: &Arc<Profiler>) {
        self.release(Listener::Profile);
        let stays = |it: &&Arc<Profiler>| !Arc::ptr_eq(it, profiler);
        self.profilers.rcu(|all| Vec::from_iter(all.iter().filter(stays).cloned()));
    }

    pub fn start_profile(&self) {
        let mut own = self.own_profile.lock();
        let new =
            OwnProfile { profiler: self.add_profiler(), began: Instant::now(), stopped: None };
        if let Some(OwnProfile { profiler, stopped: None, .. }) = own.replace(new) {
            self.remove_profiler(&profiler);
        }
    }

    pub fn stop_profile(&self) {
        let mut own = self.own_profile.lock();
        if let Some(OwnProfile { profiler, stopped: stopped @ None, .. }) = &mut *own {
            self.remove_profiler(profiler);
            *stopped = Some(Instant::now());
        }
    }

    pub fn profile(&self) -> Profile {
        let Some(OwnProfile { profiler, began, stopped }) = &*self.own_profile.lock() else {
            return Profiler::default().profile();
        };
        let elapsed_ns = (stopped.unwrap_or_else(Instant::now) - *began).as_nanos() as u64;
        Profile { running: stopped.is_none(), elapsed_ns, ..profiler.profile() }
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
        self.hold(Listener::Recording);
        Ok(())
    }

    pub fn stop_recording(&self) -> Result<Recording> {
        let _switching = self.switching.lock();
        let none = || Error::new(ErrorKind::NotFound, "the store is not being recorded");
        let recorder = self.recorder.swap(None).ok_or_else(none)?;
        self.release(Listener::Recording);
        recorder.finish()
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
