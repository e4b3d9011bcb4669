//! The timed part of a run. The clock starts only once every thread is running and has its client.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use data_bridge_kv::internal::census::vitals;
use data_bridge_kv::internal::window::{Observation, Window};
use quanta::Clock;

use super::steady::{History, Sample};
use super::timer::Timer;
use super::worker::{Assignment, Done, Tally, Worker};
use crate::system::terminal::Progress;
use crate::system::{interrupt, machine};
use crate::target::{Schema, Target};
use crate::workload::Pacing;
use crate::{Error, Result, Workload};

const SAMPLE_EVERY: Duration = Duration::from_millis(250);

/// How a run is made, apart from its workload.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Manner {
    /// Whether the store's waits are timed.
    pub is_observed: bool,
    /// Whether they are taken as shares of the time in calls, as a live diagnosis takes them.
    pub is_live: bool,
    /// Whether it warms up until it has settled, and is then measured until it is steady.
    pub until_steady: bool,
}

pub(crate) struct Timed {
    pub tallies: Vec<Tally>,
    pub history: History,
    pub observation: Option<Observation>,
    /// What each tenant had appended to the log when the warm-up ended.
    pub logged_before: std::collections::HashMap<String, u64>,
}

/// One run, as the thread that starts and ends it sees it.
pub(super) struct Conductor<'a> {
    pub workload: &'a Workload,
    pub manner: Manner,
    pub schema: &'a Schema,
    pub target: &'a dyn Target,
    pub progress: &'a Progress,
}

impl Conductor<'_> {
    /// Runs each assignment on a thread of its own.
    pub fn run(&self, assignments: Vec<Assignment<'_>>) -> Result<Timed> {
        let (clock, &Conductor { workload, schema, target, .. }) = (Clock::new(), self);
        let done = Vec::from_iter(assignments.iter().map(|_| Done::default()));
        // The workers wait here for the timer. `None` tells them to end without running.
        let gate = &OnceLock::<Option<Timer>>::new();
        // They wait here at the end, as the system forgets what a thread has done once it exits.
        let exit = &OnceLock::<()>::new();
        let (ready, arrivals) = mpsc::channel::<Result<()>>();
        // Nothing is sent on it: it closes when the last worker has finished.
        let (working, finish) = mpsc::channel::<()>();
        thread::scope(|scope| {
            let spawn = |(number, (assignment, done))| {
                let (ready, working) = (ready.clone(), working.clone());
                let work = move || {
                    if workload.pacing != Pacing::ClosedLoop {
                        machine::wake_punctually();
                    }
                    let client = target.client().map_err(|error| ready.send(Err(error)));
                    drop(ready);
                    let (timer, think_time) = (gate.wait().as_ref()?, workload.think_time);
                    let tally = Worker { client: client.ok()?, schema, timer, done, think_time }
                        .run(assignment);
                    drop(working);
                    exit.wait();
                    Some(tally)
                };
                let thread = thread::Builder::new().name("kv-bench-worker".to_owned());
                let refusal =
                    |cause| Error::new(format!("cannot start worker {number}: {cause}; use fewer"));
                thread.spawn_scoped(scope, work).map_err(refusal)
            };
            let threads = (1..)
                .zip(assignments.into_iter().zip(&done))
                .map(spawn)
                .collect::<Result<Vec<_>>>();
            drop((ready, working));
            let timed = threads.and_then(|threads| {
                arrivals.into_iter().collect::<Result<()>>()?;
                Ok((
                    threads,
                    self.conduct(|| gate.get_or_init(|| Some(self.start(clock))), &done, &finish)?,
                ))
            });
            gate.get_or_init(|| None).iter().for_each(Timer::end);
            exit.get_or_init(|| ());
            let (threads, timed) = timed?;
            let ended =
                Vec::from_iter(threads.into_iter().map(|thread| thread.join().ok().flatten()));
            interrupt::check()?;
            let tallies = ended
                .into_iter()
                .map(|it| it.unwrap_or_else(|| Err(Error::new("a worker panicked"))));
            Ok(Timed { tallies: tallies.collect::<Result<_>>()?, ..timed })
        })
    }

    fn warms_up(&self) -> bool {
        self.manner.until_steady || !self.workload.warm_up.is_zero()
    }

    fn start(&self, clock: Clock) -> Timer {
        let timer = Timer::start(clock);
        if !self.warms_up() {
            timer.measure(0, self.workload.duration);
        }
        timer
    }

    /// Lets the workers go through `start`, and samples the run until they have finished.
    fn conduct<'t>(
        &self,
        start: impl FnOnce() -> &'t Option<Timer>,
        done: &[Done],
        finish: &mpsc::Receiver<()>,
    ) -> Result<Timed> {
        let Conductor { workload, manner, target, progress, .. } = *self;
        let (mut history, mut window, mut logged_before) =
            (History::default(), None, Default::default());
        let mut begin_measuring = |history: &mut History| -> Result<()> {
            history.measured_from = Some(history.samples.len() - 1);
            logged_before = target.log_bytes()?;
            let observed = target.store().filter(|_| manner.is_observed);
            window = observed.map(|store| Window::open(store, manner.is_live)).transpose()?;
            Ok(())
        };
        let sample = |timer: Option<&Timer>| Sample {
            vitals: target.store().and_then(|store| vitals(store).ok()).unwrap_or_default(),
            at_s: timer.map_or(0.0, |timer| timer.now_ns() as f64 / 1e9),
            done: done.iter().map(|done| done.0.load(Relaxed)).sum(),
        };
        history.samples.push(sample(None));
        if !self.warms_up() {
            begin_measuring(&mut history)?;
        }
        let timer = start().as_ref().ok_or_else(|| Error::new("the run did not start"))?;
        let now = || Duration::from_nanos(timer.now_ns());
        let pause = || {
            workload.warm_up.checked_sub(now()).map_or(SAMPLE_EVERY, |left| left.min(SAMPLE_EVERY))
        };
        while finish.recv_timeout(pause()) == Err(mpsc::RecvTimeoutError::Timeout) {
            // What comes after the end is only the last requests, and would look like a slowing.
            if timer.now_ns() >= timer.end_ns() {
                continue;
            }
            history.samples.push(sample(Some(timer)));
            let is_warm = now() >= workload.warm_up && (!manner.until_steady || history.is_warm());
            if history.measured_from.is_none() && is_warm {
                begin_measuring(&mut history)?;
                timer.measure(timer.now_ns(), workload.duration);
            }
            if manner.until_steady && history.is_enough() {
                timer.end();
            }
            let whole = workload.duration.map(|duration| workload.warm_up + duration);
            progress.within_run(now(), whole, history.measured_from.is_some());
        }
        let observation = window.map(Window::close).transpose()?;
        Ok(Timed { tallies: Vec::new(), history, observation, logged_before })
    }
}
