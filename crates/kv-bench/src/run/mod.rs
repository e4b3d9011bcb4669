//! Runs a workload on a scratch store: load, start the threads, time, check, and clean up.

mod latency;
mod loader;
mod outcome;
mod requests;
mod sources;
mod steady;
mod step;
#[cfg(test)]
mod tests;
mod timed;
mod timer;
mod value;
mod worker;

use std::rc::Rc;
use std::time::Duration;

use data_bridge_kv::internal::evidence::Evidence;
use data_bridge_kv::internal::window::{Listening, Whole};

pub(crate) use latency::Latency;
pub use outcome::Run;
pub(crate) use outcome::TenantRun;
pub(crate) use timed::Manner;
use timed::{Conductor, Timed};

use crate::system::scratch::{self, Scratch};
use crate::system::terminal::Progress;
use crate::target::{self, Schema, Target};
use crate::text::counted;
use crate::text::units;
use crate::workload::{Operation, Pacing, Requests};
use crate::{Result, Settings, Workload};
use loader::Loader;
use sources::generate;
use sources::replay::Replay;

const DEFAULT_DURATION: Duration = Duration::from_secs(5);

impl Workload {
    /// Runs the workload once, on a scratch store that is removed afterwards. Failed operations are counted in the
    /// result; they are not an `Err`.
    pub fn run(&self, settings: &Settings) -> Result<Run> {
        let mut runner = Runner::new(settings)?;
        runner.progress.expect_runs(1);
        Ok(runner.run(&self.with(settings)?, Manner::default())?.run)
    }

    /// Runs the workload once against the server at `path`, whose settings replace the workload's.
    #[cfg(unix)]
    pub(crate) fn run_on_socket(&self, settings: &Settings, path: &std::path::Path) -> Result<Run> {
        let workload = self.with(settings)?;
        let server = target::socket::Server::at(path, &workload)?;
        let mut runner = Runner::new(settings)?;
        runner.progress.expect_runs(1);
        let mut run =
            runner.run_on(&workload, Manner::default(), |schema| server.open(schema))?.run;
        (run.layout, run.durability) = (server.layout, server.durability);
        run.notes.push(
            "Sent through a socket: the layout, durability and memory are the server's own.".into(),
        );
        Ok(run)
    }
}

/// A run, with what the diagnostic needs of it.
pub(crate) struct Measured {
    pub run: Run,
    /// `None` unless it was observed.
    pub evidence: Option<Evidence>,
    /// The throughput of each third of the run, if it was long enough to be sampled.
    pub thirds: Vec<f64>,
}

/// What the runs of one command share.
pub(crate) struct Runner {
    /// The last replay, which the next run reuses if it has as many tenants and workers.
    replay: Option<Rc<Replay>>,
    pub scratch: Scratch,
    pub progress: Progress,
}

impl Runner {
    pub(crate) fn new(settings: &Settings) -> Result<Runner> {
        Ok(Runner {
            replay: None,
            scratch: Scratch::new(settings.dir.as_deref())?,
            progress: Progress::new(settings.progress),
        })
    }

    /// Runs on a new store in the scratch directory.
    pub(crate) fn run(&mut self, workload: &Workload, manner: Manner) -> Result<Measured> {
        let dir = self.scratch.subdirectory()?;
        let mut measured =
            self.run_on(workload, manner, |schema| target::create(workload, schema, dir.path()))?;
        measured.run.notes.extend(scratch::warning(Some(dir.path())));
        Ok(measured)
    }

    /// Runs on the target that `open` makes for the workload's tenants and families.
    pub(crate) fn run_on(
        &mut self,
        workload: &Workload,
        manner: Manner,
        open: impl FnOnce(&Schema) -> Result<Box<dyn Target>>,
    ) -> Result<Measured> {
        let has_own_end = manner.until_steady
            || workload.pacing == Pacing::Trace
            || (workload.operation_count.is_some() && workload.warm_up.is_zero());
        let workload = &Workload {
            duration: workload.duration.or((!has_own_end).then_some(DEFAULT_DURATION)),
            operation_count: workload.operation_count.filter(|_| !manner.until_steady),
            ..workload.clone()
        };
        self.progress.begin_run(format!(
            "{}: {}, {}, {}",
            units::layout(workload.layout),
            units::durability(workload.durability),
            counted(workload.tenants, "tenant"),
            counted(workload.workers(), "worker")
        ));
        let (replay, generated_schema) =
            (self.replay(workload)?, generate::schema(workload.tenants));
        let schema = replay.as_ref().map_or(&generated_schema, |replay| &replay.schema);
        self.scratch.require_room(
            replay.as_ref().map_or(generated_bytes(workload), |replay| replay.preload_bytes),
        )?;
        let target = &*open(schema)?;
        let _following = target.store().filter(|_| manner.is_observed).map(Listening::to_reuse);
        let mut loader = Loader::new(target.client()?);
        let assignments = match (&workload.requests, &replay) {
            (Requests::Generated(spec), _) => generate::prepare(workload, spec, &mut loader)?,
            (_, replay) => replay
                .as_ref()
                .map_or(Ok(Vec::new()), |replay| replay.prepare(workload, &mut loader))?,
        };
        let loaded_bytes = loader.finish()?;
        // Checkpoint the loaded records now, so that the timed run does not pay for them.
        target.store().map(|store| store.checkpoint()).transpose()?;

        let conductor = Conductor { workload, manner, schema, target, progress: &self.progress };
        let timed = conductor.run(assignments)?;
        // After failed operations the store may have no figures to give; the errors are the result then.
        let (before, after) = (&timed.logged_before, target.log_bytes().unwrap_or_default());
        let logged = |name: &str| {
            after.get(name).map_or(0, |bytes| bytes.saturating_sub(*before.get(name).unwrap_or(&0)))
        };
        let mut run = Run::new(workload, schema, &timed, logged);
        run.notes.extend(replay.as_ref().map(|replay| replay.note.clone()));
        self.progress.say("closing");
        self.progress.run_done();
        let evidence = evidence(workload, manner, &timed, loaded_bytes);
        Ok(Measured { run, evidence, thirds: timed.history.parts(3) })
    }

    fn replay(&mut self, workload: &Workload) -> Result<Option<Rc<Replay>>> {
        let Requests::Trace(trace) = &workload.requests else { return Ok(None) };
        let (tenants, workers) = (workload.tenants, workload.workers());
        self.replay
            .take_if(|replay| (replay.schema.tenants.len(), replay.workers) != (tenants, workers));
        if self.replay.is_none() {
            self.replay = Some(Rc::new(Replay::new(trace, tenants, workers, &self.scratch)?));
        }
        Ok(self.replay.clone())
    }
}

/// The waits of an observed run, as shares of its workers' time.
fn evidence(
    workload: &Workload,
    manner: Manner,
    timed: &Timed,
    loaded_bytes: u64,
) -> Option<Evidence> {
    let sum = |time_ns: fn(&worker::Tally) -> u64| timed.tallies.iter().map(time_ns).sum();
    let total_ns = sum(|tally| tally.length_ns.saturating_sub(tally.held_ns));
    let whole = Whole::Workers {
        count: timed.tallies.len(),
        total_ns,
        client_ns: sum(|tally| tally.client_ns),
    };
    let mut evidence =
        timed.observation.as_ref()?.evidence(if manner.is_live { Whole::Calls } else { whole });
    evidence.contention.load.loaded_bytes = loaded_bytes;
    evidence.contention.load.think_time_us = workload.think_time.as_secs_f64() * 1e6;
    Some(evidence)
}

fn generated_bytes(workload: &Workload) -> u64 {
    let Requests::Generated(spec) = &workload.requests else { return 0 };
    let value_bytes = if spec.mix.share(Operation::Incr) < 1.0 { spec.value_bytes } else { 1 };
    (spec.records as u64 * workload.tenants as u64).saturating_mul(value_bytes as u64 + 16)
}
