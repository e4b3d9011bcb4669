//! What happens in the background, and when.

use super::Engine;
use super::checkpoint::Scope;
use super::health::Urgency;
use super::jobs::Lane;
use super::volume::{OpenVolume, Task};
use crate::base::Effort;
use crate::model::{Error, Result};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// Leaves more than half of the promised second for the sync itself.
pub(super) const TICK: Duration = Duration::from_millis(400);
/// With no write for this long, a volume is checkpointed and gives up its segments.
const IDLE: Duration = Duration::from_secs(10);
const SWEEP_PERIOD: Duration = Duration::from_secs(1);

impl Engine {
    pub fn tick(&self) {
        self.pool.clock.fetch_add(1, Relaxed);
        self.shards.leave_room(self.pins.bytes());
        let (now, now_us) = (Instant::now(), self.clock.now_us());
        let simulated = self.settings.simulation_seed.is_some();
        for open in self.open_volumes(false) {
            if open.retired.lock().iter().any(|base| !base.is_read()) {
                self.schedule(&open, Task::Retire);
            }
            if open.failure.get().is_some() {
                continue;
            }
            let last = open.log.lock().cut().seq();
            if self.directory.is_some() && open.log.durable() < last {
                self.schedule(&open, Task::Sync);
            }
            if self.read_only.is_some() || self.schedule_mending(&open) {
                continue;
            }
            let (header, mut seen) = (open.header.load(), open.seen.lock());
            if seen.seq < last {
                (seen.seq, seen.written) = (last, now);
            }
            let untidy = header.has_runs || (header.position < last && self.directory.is_some());
            if untidy && !simulated && now - seen.written >= IDLE {
                seen.written = now;
                self.schedule(&open, Task::Tidy);
            } else if !header.first_expiry.is_live(|| now_us)
                && (simulated || now - seen.swept >= SWEEP_PERIOD)
            {
                seen.swept = now;
                self.schedule(&open, Task::Sweep);
            }
        }
        self.fit_to_disk();
        self.schedule_trim();
        self.schedule_chores();
        self.jobs.stand_in();
    }

    fn schedule_trim(&self) {
        if self.pool_is_over_limit() && !self.pool.trim_queued.swap(true, SeqCst) {
            let me = self.me.clone();
            let trim = move || {
                let Some(engine) = me.upgrade() else { return };
                engine.pool.trim_queued.store(false, SeqCst);
                engine.trim_pool();
            };
            self.jobs.submit(Lane::Checkpoint, Box::new(trim));
        }
    }

    /// Saves the clock, and removes the files that a failure has left behind.
    fn schedule_chores(&self) {
        let has_chores = self.clock.is_due_for_saving() || !self.leftovers.lock().is_empty();
        if has_chores && self.read_only.is_none() && !self.chores_queued.swap(true, SeqCst) {
            let me = self.me.clone();
            let chores = move || {
                let Some(engine) = me.upgrade() else { return };
                // The next tick tries again.
                let _ = engine.save_clock();
                let _ = engine.remove_leftovers();
                engine.chores_queued.store(false, SeqCst);
            };
            self.jobs.submit(Lane::Log, Box::new(chores));
        }
    }

    pub(super) fn relieve(&self, volume: &Weak<OpenVolume>) {
        if let Some(open) = volume.upgrade() {
            self.schedule(&open, Task::Relieve);
        }
    }

    pub(super) fn schedule(&self, open: &Arc<OpenVolume>, task: Task) {
        if open.requests[task as usize].fetch_add(1, SeqCst) > 0 {
            return;
        }
        let (me, volume) = (self.me.clone(), open.clone());
        let job = move || {
            let Some(engine) = me.upgrade() else { return };
            // A second sync could only wait for the first, so it is queued once that has ended.
            let (requests, alone) = (&volume.requests[task as usize], matches!(task, Task::Sync));
            let served = if alone { requests.load(SeqCst) } else { requests.swap(0, SeqCst) };
            engine.perform(&volume, task);
            if alone && requests.swap(0, SeqCst) > served {
                engine.schedule(&volume, task);
            } else if alone && !engine.syncs {
                // The tick's own trimming found this volume pinned by this job.
                drop(volume);
                engine.schedule_trim();
            }
        };
        let lane = match task {
            Task::Sync | Task::PrepareSegment => Lane::Log,
            Task::Relieve | Task::Tidy | Task::Sweep | Task::Retire | Task::Mend => {
                Lane::Checkpoint
            }
        };
        self.jobs.submit(lane, Box::new(job));
    }

    fn perform(&self, open: &OpenVolume, task: Task) {
        // Callers learn of an error from the volume, which has kept it.
        let run = |work: &dyn Fn() -> Result<()>| drop(self.guarded(open, work));
        match task {
            // Another thread's sync may be about to cover the first task, but not the last write.
            Task::Sync => {
                for seq in open.first_awaited().into_iter().chain([open.log.cut().seq()]) {
                    run(&|| open.log.wait_durable(seq).map_err(Error::log));
                    open.wake();
                }
            }
            // On a full disk the writer decides whether there is room for one.
            Task::PrepareSegment if self.is_ailing(open) => {}
            Task::PrepareSegment => run(&|| {
                // The writer that needs the segment tries again, and gets the error.
                if let Err(error) = open.prepare_log() {
                    tracing::warn!(tenant = open.name, %error, "could not prepare a log segment");
                }
                self.fit_to_disk();
                Ok(())
            }),
            Task::Retire => open.close_retired(|base| !base.is_read()),
            Task::Mend => drop(self.mend(open, Urgency::IfDue)),
            Task::Tidy | Task::Sweep if self.is_ailing(open) => {}
            // Writers are waiting for this one, unless a setback has sent them away.
            Task::Relieve if open.setback().is_some() => {}
            Task::Relieve => drop(self.checkpoint(open, Scope::Writes, Effort::Steady)),
            Task::Tidy => drop(self.checkpoint(open, Scope::Writes, Effort::Full)),
            Task::Sweep => drop(self.checkpoint(open, Scope::Expired, Effort::Steady)),
        }
    }

    /// For simulations: runs one queued job here. `false` if there was none.
    pub fn run_job(&self) -> bool {
        self.jobs.run_one()
    }

    /// Makes every write so far survive power loss.
    pub fn sync(&self) -> Result<()> {
        self.each_open_volume(|open| self.guarded(open, || open.log.sync().map_err(Error::log)))
    }

    /// One volume's error does not keep the work from the others.
    pub(super) fn each_open_volume(&self, work: impl Fn(&OpenVolume) -> Result<()>) -> Result<()> {
        self.check_open()?;
        let outcomes = self.open_volumes(true).map(|open| work(&open));
        outcomes.fold(Ok(()), Result::and).and(self.check_open())
    }
}
