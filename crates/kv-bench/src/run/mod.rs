//! Runs a workload on a scratch store: load, start the threads, time, check, and clean up.

mod latency;
mod loader;
mod outcome;
mod sources;
mod step;
#[cfg(test)]
mod tests;
mod timed;
mod value;
mod worker;

use std::rc::Rc;
use std::time::Duration;

use data_bridge_kv::Layout;

pub(crate) use latency::Latency;
pub use outcome::Run;
pub(crate) use outcome::TenantRun;
pub(crate) use timed::Timed;

use crate::system::scratch::{self, Scratch};
use crate::system::terminal::Progress;
use crate::target::{self, Schema, Target};
use crate::text::counted;
use crate::text::units;
use crate::workload::{Operation, Requests};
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
        Ok(runner.run(&self.with(settings)?, false)?.run)
    }

    /// Runs the workload once against the server at `path`, whose settings replace the workload's.
    #[cfg(unix)]
    pub(crate) fn run_on_socket(&self, settings: &Settings, path: &std::path::Path) -> Result<Run> {
        let workload = self.with(settings)?;
        let server = target::socket::Server::at(path, &workload)?;
        let mut runner = Runner::new(settings)?;
        runner.progress.expect_runs(1);
        let mut run = runner.run_on(&workload, false, |schema| server.open(schema))?.run;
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
    pub timed: Timed,
    /// The bytes of the keys and values that were loaded before the run.
    pub loaded_bytes: u64,
    pub syncs: Syncs,
}

/// Syncs of the logs, and the records that they made durable.
#[derive(Clone, Copy, Default)]
pub(crate) struct Syncs {
    pub count: u64,
    pub records: u64,
}

impl Syncs {
    /// The counts are zero if the store is in another process or has failed.
    fn so_far(target: &dyn Target) -> Syncs {
        let Some((store, Ok(stats))) = target.store().map(|store| (store, store.stats())) else {
            return Syncs::default();
        };
        // In a single file every tenant reports the one volume.
        let volumes = if store.layout() == Layout::SingleFile { 1 } else { usize::MAX };
        stats.tenants.iter().take(volumes).fold(Syncs::default(), |sum, tenant| Syncs {
            count: sum.count + tenant.volume.syncs,
            records: sum.records + tenant.volume.synced_records,
        })
    }

    fn since(self, before: Syncs) -> Syncs {
        let count = self.count.saturating_sub(before.count);
        Syncs { count, records: self.records.saturating_sub(before.records) }
    }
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
    pub(crate) fn run(&mut self, workload: &Workload, profiled: bool) -> Result<Measured> {
        let dir = self.scratch.subdirectory()?;
        let mut measured =
            self.run_on(workload, profiled, |schema| target::create(workload, schema, dir.path()))?;
        measured.run.notes.extend(scratch::warning(Some(dir.path())));
        Ok(measured)
    }

    /// Runs on the target that `open` makes for the workload's tenants and families.
    pub(crate) fn run_on(
        &mut self,
        workload: &Workload,
        profiled: bool,
        open: impl FnOnce(&Schema) -> Result<Box<dyn Target>>,
    ) -> Result<Measured> {
        let default_duration = workload.operation_count.is_none().then_some(DEFAULT_DURATION);
        let workload =
            &Workload { duration: workload.duration.or(default_duration), ..workload.clone() };
        let shape = format!(
            "{}, {}",
            counted(workload.tenants, "tenant"),
            counted(workload.workers(), "worker")
        );
        let say = |progress: &Progress, doing| {
            progress.say(format!("{doing}: {}, {shape}", units::layout(workload.layout)))
        };

        say(&self.progress, "loading");
        let (replay, generated_schema) =
            (self.replay(workload)?, generate::schema(workload.tenants));
        let schema = replay.as_ref().map_or(&generated_schema, |replay| &replay.schema);
        self.scratch.require_room(
            replay.as_ref().map_or(generated_bytes(workload), |replay| replay.preload_bytes),
        )?;
        let target = &*open(schema)?;
        let mut loader = Loader::new(target.client()?);
        let assignments = match (&workload.requests, &replay) {
            (Requests::Generated(spec), _) => generate::prepare(workload, spec, &mut loader)?,
            (_, replay) => {
                replay.as_ref().map_or(Ok(Vec::new()), |replay| replay.prepare(&mut loader))?
            }
        };
        let loaded_bytes = loader.finish()?;
        // Checkpoint the loaded records now, so that the timed run does not pay for them.
        target.store().map(|store| store.checkpoint()).transpose()?;

        say(&self.progress, "running");
        let (before, syncs_before) = (target.log_bytes()?, Syncs::so_far(target));
        let timed = timed::run(
            workload,
            schema,
            target,
            assignments,
            target.store().filter(|_| profiled),
            &self.progress,
        )?;
        let syncs = Syncs::so_far(target).since(syncs_before);
        // After failed operations the store may have no figures to give; the errors are the result then.
        let after = target.log_bytes().unwrap_or_default();
        let logged = |name: &str| {
            after.get(name).map_or(0, |bytes| bytes.saturating_sub(*before.get(name).unwrap_or(&0)))
        };
        let mut run = Run::new(workload, schema, &timed.tallies, logged);
        run.notes.extend(replay.as_ref().map(|replay| replay.note.clone()));
        say(&self.progress, "closing");
        self.progress.run_done();
        Ok(Measured { run, timed, loaded_bytes, syncs })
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

fn generated_bytes(workload: &Workload) -> u64 {
    let Requests::Generated(spec) = &workload.requests else { return 0 };
    let value_bytes = if spec.mix.share(Operation::Incr) < 1.0 { spec.value_bytes } else { 1 };
    (spec.records as u64 * workload.tenants as u64).saturating_mul(value_bytes as u64 + 16)
}
