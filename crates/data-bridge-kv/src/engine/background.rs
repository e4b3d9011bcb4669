//! The schedule of background work. Each tick looks at every open volume, and queues the tasks
//! that are due. Checkpoints of a busy volume are not among them: the budget asks for those.

use super::catalog::saved_clock;
use super::env::threads::Lane;
use super::volume::health;
use super::volume::tasks::{Task, schedule, schedule_then};
use crate::engine::{Call, OpenVolume, Tenants, VolumePool};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// A buffered write is synced within a second. This leaves more than half of that for the sync.
pub const TICK: Duration = Duration::from_millis(400);
/// With no write for this long, a volume is checkpointed and gives up its segments.
const IDLE: Duration = Duration::from_secs(10);
const SWEEP_PERIOD: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Background {
    tenants: Arc<Tenants>,
    are_chores_queued: AtomicBool,
}

impl Background {
    pub fn new(tenants: Arc<Tenants>) -> Arc<Background> {
        Arc::new(Background { tenants, are_chores_queued: AtomicBool::new(false) })
    }

    pub fn tick(self: &Arc<Self>) {
        let (env, pool) = (&self.tenants.root.env, &self.tenants.root.pool);
        pool.advance_clock();
        env.memory.resize_cache();
        let now_us = env.clock.now_us();
        pool.open_volumes(false).for_each(|open| schedule_due_tasks(pool, &open, now_us));
        env.fit_to_disk();
        pool.schedule_trim();
        self.schedule_chores();
        env.threads.run_stranded();
    }

    /// The chores are to save the clock, and to remove the files that a failure has left behind.
    fn schedule_chores(self: &Arc<Self>) {
        let env = &self.tenants.root.env;
        let has_chores = env.clock.is_due_for_saving() || self.tenants.has_leftovers();
        if has_chores && env.read_only.is_none() && !self.are_chores_queued.swap(true, SeqCst) {
            let this = self.clone();
            let chores = move || {
                // If either fails, the next tick tries again.
                let _ = saved_clock::save_if_due(Call::BLOCKING, &this.tenants.root);
                let _ = this.tenants.remove_leftovers();
                this.are_chores_queued.store(false, SeqCst);
            };
            env.threads.submit(Lane::Log, Box::new(chores));
        }
    }
}

fn schedule_due_tasks(pool: &Arc<VolumePool>, open: &Arc<OpenVolume>, now_us: u64) {
    let (env, has_files) = (&open.env, open.env.directory.is_some());
    if open.retired.lock().iter().any(|base| !base.is_read()) {
        schedule(open, Task::CloseRetired);
    }
    if open.failure.get().is_some() {
        return;
    }
    let last = open.log.lock().last_seq();
    if has_files && open.log.durable() < last {
        // The job pins the volume, so this tick's trimming will pass it over.
        let pool = pool.clone();
        schedule_then(open, Task::Sync, move || pool.schedule_trim());
    }
    if env.read_only.is_some() {
        return;
    }
    if health::is_suspended(open) {
        return schedule(open, Task::Resume);
    }
    let (header, mut seen, now) = (open.header.load(), open.last_seen.lock(), Instant::now());
    if seen.seq < last {
        (seen.seq, seen.written) = (last, now);
    }
    let has_work_left = header.has_runs || (header.position < last && has_files);
    let is_simulated = env.settings.is_simulated();
    if has_work_left && !is_simulated && now - seen.written >= IDLE {
        seen.written = now;
        schedule(open, Task::FullCheckpoint);
    } else if !header.first_expiry.is_live(|| now_us)
        && (is_simulated || now - seen.swept >= SWEEP_PERIOD)
    {
        seen.swept = now;
        schedule(open, Task::Sweep);
    }
}
