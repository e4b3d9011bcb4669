//! The timed part of a run. The clock starts only once every thread is running and has its client.

use std::sync::{OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use data_bridge_kv::{Profile, Store};
use quanta::Clock;

use super::worker::{Assignment, Tally, Timer, Worker};
use crate::system::terminal::Progress;
use crate::system::{interrupt, machine};
use crate::target::{Schema, Target};
use crate::{Error, Result, Workload};

const PROGRESS_TICK: Duration = Duration::from_millis(100);

pub(crate) struct Timed {
    pub tallies: Vec<Tally>,
    /// The CPU time of the whole process.
    pub cpu_time: Option<Duration>,
    pub profile: Option<Profile>,
}

/// Runs each assignment on a thread of its own, with the store's profile on if `profiled` is given.
pub(crate) fn run(
    workload: &Workload,
    schema: &Schema,
    target: &dyn Target,
    assignments: Vec<Assignment<'_>>,
    profiled: Option<&Store>,
    progress: &Progress,
) -> Result<Timed> {
    let clock = Clock::new();
    // The workers wait here for the timer. `None` tells them to end without running.
    let gate = &OnceLock::<Option<Timer>>::new();
    let (ready, arrivals) = mpsc::channel::<Result<()>>();
    // Nothing is sent on it: it closes when the last worker ends.
    let (working, finish) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let mut threads = Vec::new();
        let mut started = Ok(());
        for assignment in assignments {
            let (ready, working) = (ready.clone(), working.clone());
            let work = move || {
                let _working = working;
                let worker = target
                    .client()
                    .map(|client| Worker::new(client, schema))
                    .map_err(|error| ready.send(Err(error)));
                drop(ready);
                let timer = gate.wait().as_ref()?;
                Some(worker.ok()?.run(assignment, timer, workload.think_time))
            };
            match thread::Builder::new()
                .name("kv-bench-worker".to_owned())
                .spawn_scoped(scope, work)
            {
                Ok(thread) => threads.push(thread),
                Err(cause) => {
                    started = Err(Error::new(format!(
                        "cannot start worker {}: {cause}; use fewer",
                        threads.len() + 1
                    )));
                    break;
                }
            }
        }
        drop((ready, working));
        if let Err(error) = started.and(arrivals.into_iter().collect::<Result<()>>()) {
            gate.get_or_init(|| None);
            return Err(error);
        }

        profiled.inspect(|store| store.start_profile());
        let cpu_before = machine::process_cpu_time();
        let timer = gate.get_or_init(|| Some(Timer::start(clock, workload.duration)));
        while finish.recv_timeout(PROGRESS_TICK) == Err(mpsc::RecvTimeoutError::Timeout) {
            if let (Some(timer), Some(duration)) = (timer, workload.duration) {
                progress.within_run(timer.now_ns() as f64 / duration.as_nanos() as f64);
            }
        }
        let cpu_time = machine::process_cpu_time()
            .zip(cpu_before)
            .map(|(after, before)| after.saturating_sub(before));
        let profile = profiled.map(|store| {
            store.stop_profile();
            store.profile()
        });
        let ended: Vec<_> =
            threads.into_iter().map(|thread| thread.join().ok().flatten()).collect();
        interrupt::check()?;
        let tallies = ended
            .into_iter()
            .map(|tally| tally.unwrap_or_else(|| Err(Error::new("a worker panicked"))));
        Ok(Timed { tallies: tallies.collect::<Result<_>>()?, cpu_time, profile })
    })
}
