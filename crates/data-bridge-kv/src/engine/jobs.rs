//! Background threads: two small pools, each fed by a channel, and a ticker.
//!
//! Syncs have a pool of their own so that they never queue behind a checkpoint. Threads start
//! when there is work for them. In a simulation there are none, and the test runs the jobs.

use crate::model::{Error, Layout, Result};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use parking_lot::Mutex;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub(super) type Job = Box<dyn FnOnce() + Send>;

#[derive(Clone, Copy, Debug)]
pub(super) enum Lane {
    Checkpoint,
    Log,
}

type Running = (Sender<Job>, Vec<JoinHandle<()>>);

struct Pool {
    name: &'static str,
    max_threads: usize,
    queue: Receiver<Job>,
    /// Jobs that are queued or running.
    unfinished: Arc<AtomicUsize>,
    /// `None` once stopped.
    running: Mutex<Option<Running>>,
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let spawned = thread::Builder::new().name(name.to_owned()).spawn(work);
    spawned.map_err(Error::io("start the thread", Path::new(name)))
}

impl Pool {
    fn new(name: &'static str, max_threads: usize) -> Pool {
        let (sender, queue) = crossbeam_channel::unbounded();
        let running = Mutex::new(Some((sender, Vec::new())));
        Pool { name, max_threads, queue, unfinished: Arc::default(), running }
    }

    fn submit(&self, job: Job) -> Result<()> {
        let mut running = self.running.lock();
        let Some((sender, threads)) = &mut *running else { return Ok(()) };
        if threads.len() < self.max_threads.min(self.unfinished.fetch_add(1, SeqCst) + 1) {
            let (queue, unfinished) = (self.queue.clone(), self.unfinished.clone());
            let work = move || {
                for job in queue {
                    job();
                    unfinished.fetch_sub(1, SeqCst);
                }
            };
            match spawn(self.name, work) {
                Ok(thread) => threads.push(thread),
                Err(error) if threads.is_empty() => return Err(error),
                Err(_) => {}
            }
        }
        // The pool holds a receiver, so this cannot fail.
        let _ = sender.send(job);
        Ok(())
    }

    fn stop(&self) {
        let Some((sender, threads)) = self.running.lock().take() else { return };
        drop(sender);
        threads.into_iter().for_each(join);
        self.queue.try_iter().for_each(drop);
    }
}

/// A waker that a job runs may drop the last handle, and so close the store from this thread.
fn join(thread: JoinHandle<()>) {
    if thread.thread().id() != thread::current().id() {
        let _ = thread.join();
    }
}

pub(super) struct Jobs {
    pools: [Pool; 2],
    ticker: Mutex<Option<(Sender<()>, JoinHandle<()>)>>,
}

impl Jobs {
    pub fn new(layout: Layout, manual: bool) -> Jobs {
        let threads = |count| if manual { 0 } else { count };
        // A volume has one checkpoint at a time, and the allocator keeps memory for each thread.
        let checkpoints = if layout == Layout::SingleFile { 1 } else { 3 };
        let pools =
            [Pool::new("dbkv-checkpoint", threads(checkpoints)), Pool::new("dbkv-log", threads(8))];
        Jobs { pools, ticker: Mutex::new(None) }
    }

    /// Once stopped, it drops the job.
    pub fn submit(&self, lane: Lane, job: Job) -> Result<()> {
        self.pools[lane as usize].submit(job)
    }

    /// Runs one queued job on this thread. `false` if there was none.
    pub fn run_one(&self) -> bool {
        self.pools.iter().find_map(|pool| pool.queue.try_recv().ok()).map(|job| job()).is_some()
    }

    pub fn start_ticker(&self, period: Duration, tick: impl Fn() + Send + 'static) -> Result<()> {
        let (stop, stopped) = crossbeam_channel::bounded(0);
        let thread = spawn("dbkv-tick", move || {
            while stopped.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                tick();
            }
        })?;
        *self.ticker.lock() = Some((stop, thread));
        Ok(())
    }

    /// Returns when every thread has ended.
    pub fn stop(&self) {
        if let Some((stop, thread)) = self.ticker.lock().take() {
            drop(stop);
            join(thread);
        }
        self.pools.iter().for_each(Pool::stop);
    }
}
