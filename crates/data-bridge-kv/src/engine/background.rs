//! The schedule of background work. Each tick looks at every open volume, and queues the tasks
//! that are due. Checkpoints of a busy volume are not among them: the budget asks for those.

use super::catalog::erasures::Eraser;
use super::catalog::saved_clock;
use super::env::threads::Lane;
use super::volume::tasks::{self, Task, schedule, schedule_then};
use super::volume::{health, upkeep};
use super::watch;
use crate::base::Zeal;
use crate::engine::{Call, OpenVolume, Tenants, VolumePool};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// A buffered write is synced within a second. This leaves more than half of that for the sync.
pub const TICK: Duration = Duration::from_millis(400);
/// With no write for this long, a volume is checkpointed and gives up its segments.
const IDLE: Duration = Duration::from_secs(10);
/// No write waits longer for its checkpoint, so that deletions free their space under any load.
const LONGEST_DIRTY: Duration = Duration::from_secs(20);
/// With no checkpoint for this long, a volume has time to give space back.
const CALM: Duration = Duration::from_secs(5);
const SWEEP_PERIOD: Duration = Duration::from_secs(1);
const FEED_PERIOD: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Background {
    tenants: Arc<Tenants>,
    are_chores_queued: AtomicBool,
    is_tidying: AtomicBool,
    /// Each is `None` while a job has it.
    eraser: Mutex<Option<Eraser>>,
    feeds_tended: Mutex<Option<Instant>>,
}

impl Background {
    pub fn new(tenants: Arc<Tenants>) -> Arc<Background> {
        let (eraser, feeds_tended) =
            (Mutex::new(Some(Eraser::default())), Mutex::new(Some(Instant::now())));
        Arc::new(Background {
            tenants,
            are_chores_queued: false.into(),
            is_tidying: false.into(),
            eraser,
            feeds_tended,
        })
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
        self.schedule_tidying();
        self.schedule_feeds();
        let eraser = self.eraser.lock().take_if(|eraser| eraser.is_due(&self.tenants));
        eraser.into_iter().for_each(|eraser| self.schedule_erasing(eraser));
        env.threads.run_stranded();
        env.memory.trim_heap();
    }

    /// It writes, and so must not take the thread whose checkpoints a write may wait for.
    fn schedule_erasing(self: &Arc<Self>, mut eraser: Eraser) {
        let this = self.clone();
        let step = move || match eraser.step(&this.tenants) {
            true => this.schedule_erasing(eraser),
            false => *this.eraser.lock() = Some(eraser),
        };
        self.tenants.root.env.threads.submit(Lane::Log, Box::new(step));
    }

    fn schedule_feeds(self: &Arc<Self>) {
        let (env, mut tended) = (&self.tenants.root.env, self.feeds_tended.lock());
        let is_due = |at: &mut Instant| at.elapsed() >= FEED_PERIOD || env.settings.is_simulated();
        if env.read_only.is_some() || tended.take_if(is_due).is_none() {
            return;
        }
        if !watch::upkeep::is_needed(&self.tenants) {
            return *tended = Some(Instant::now());
        }
        let this = self.clone();
        let job = move || {
            // What fails is tried again the next time.
            let _ = watch::upkeep::run(&this.tenants);
            *this.feeds_tended.lock() = Some(Instant::now());
        };
        env.threads.submit(Lane::Log, Box::new(job));
    }

    /// Opens one closed volume at a time to give its space back.
    fn schedule_tidying(self: &Arc<Self>) {
        let root = &self.tenants.root;
        let Some(name) = (!self.is_tidying.load(SeqCst)).then(|| root.pool.take_untidy()).flatten()
        else {
            return;
        };
        self.is_tidying.store(true, SeqCst);
        let this = self.clone();
        let job = move || {
            // One that is open again is looked after by the ticks, and one that fails by its next user.
            if let Ok(Some(tenant)) = this.tenants.find(&name)
                && tenant.volume.open.load().is_none()
                && let Ok(open) = tenant.pin(Call::BLOCKING)
            {
                tasks::tidy(&open);
            }
            this.is_tidying.store(false, SeqCst);
        };
        root.env.threads.submit(Lane::Checkpoint, Box::new(job));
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
    let has_unheld = env.read_only.is_none() && open.values.has_unheld();
    if has_unheld || open.retired.lock().iter().any(|base| !base.is_read()) {
        schedule(open, Task::ReleaseFiles);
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
    let is_dirty = header.position < last && (has_files || open.range_deletions.load().is_some());
    if !is_dirty {
        seen.clean = now;
    }
    // A simulation has no time of its own, and asks for its checkpoints itself.
    let is_simulated = env.settings.is_simulated();
    let is_over = |since: Instant, period| now.saturating_duration_since(since) >= period;
    let (is_idle, is_calm) = (is_over(seen.written, IDLE), is_over(seen.checkpointed, CALM));
    // Runs that are as large as their tables may hide any amount of garbage.
    let has_large_runs = || header.run_rows > header.states.values().map(|it| it.rows / 2).sum();
    let task = if !is_simulated
        && (is_dirty || header.has_runs)
        && (is_idle || (is_calm && has_large_runs()))
    {
        (seen.written, seen.checkpointed) = (now, now);
        Task::FullCheckpoint
    } else if !is_simulated && is_over(seen.clean.max(seen.checkpointed), LONGEST_DIRTY) {
        seen.clean = now;
        Task::Checkpoint
    } else if !header.first_expiry.is_live(|| now_us)
        && (is_simulated || is_over(seen.swept, SWEEP_PERIOD))
    {
        seen.swept = now;
        Task::Sweep
    } else if !has_files || !(is_calm || is_simulated) {
        return;
    } else if (is_idle || is_simulated)
        && header.inventory.has_work(Zeal::Eager, || env.room_bytes())
    {
        Task::CollectEagerly
    } else if header.inventory.has_work(Zeal::Lazy, || env.room_bytes()) {
        Task::Collect
    } else if !header.has_runs
        && upkeep::is_mostly_free(open, (&header, header.file_bytes().unwrap_or(0)), seen.copied)
    {
        Task::Shrink
    } else {
        return;
    };
    drop(seen);
    schedule(open, task);
}
