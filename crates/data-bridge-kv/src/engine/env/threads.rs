//! Background threads: two small pools, each fed by a channel, and a ticker.
//!
//! Syncs have a pool of their own so that they never queue behind a checkpoint. Threads start
//! when there is work for them, and while none can be started the ticker runs the jobs. In a
//! simulation there are none, and the test runs the jobs.

use crate::model::{Error, Layout, Result};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use parking_lot::Mutex;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub type Job = Box<dyn FnOnce() + Send>;

#[derive(Clone, Copy, Debug)]
pub enum Lane {
    Checkpoint,
    Log,
}

type Running = (Sender<Job>, Vec<JoinHandle<()>>);

struct ThreadPool {
    name: &'static str,
    max_threads: usize,
    spawn: fn(&str, Job) -> Result<JoinHandle<()>>,
    queue: Receiver<Job>,
    /// The jobs that are queued or running.
    unfinished: Arc<AtomicUsize>,
    /// `None` once stopped.
    running: Mutex<Option<Running>>,
}

fn spawn(name: &str, work: Job) -> Result<JoinHandle<()>> {
    let spawned = thread::Builder::new().name(name.to_owned()).spawn(work);
    spawned.map_err(Error::io("start the thread", Path::new(name)))
}

impl ThreadPool {
    fn new(name: &'static str, max_threads: usize) -> ThreadPool {
        let (sender, queue) = crossbeam_channel::unbounded();
        let running = Mutex::new(Some((sender, Vec::new())));
        ThreadPool { name, max_threads, spawn, queue, unfinished: Arc::default(), running }
    }

    fn submit(&self, job: Job) {
        let mut running = self.running.lock();
        let Some((sender, threads)) = &mut *running else { return };
        if threads.len() < self.max_threads.min(self.unfinished.fetch_add(1, SeqCst) + 1) {
            let (queue, unfinished) = (self.queue.clone(), self.unfinished.clone());
            let work = move || {
                for job in queue {
                    job();
                    unfinished.fetch_sub(1, SeqCst);
                }
            };
            threads.extend((self.spawn)(self.name, Box::new(work)));
        }
        // The pool holds a receiver, so this cannot fail.
        let _ = sender.send(job);
    }

    /// Runs one queued job on this thread. `false` if there was none.
    fn run_one(&self) -> bool {
        let Ok(job) = self.queue.try_recv() else { return false };
        job();
        self.unfinished.fetch_sub(1, SeqCst);
        true
    }

    /// Runs the jobs that are queued now, if it has no thread though it should have.
    fn run_stranded(&self) {
        let has_none = self.running.lock().as_ref().is_some_and(|(_, threads)| threads.is_empty());
        if has_none && self.max_threads > 0 {
            (0..self.queue.len()).for_each(|_| _ = self.run_one());
        }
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

pub struct Threads {
    pools: [ThreadPool; 2],
    ticker: Mutex<Option<(Sender<()>, JoinHandle<()>)>>,
}

impl Threads {
    pub fn new(layout: Layout, is_simulated: bool) -> Threads {
        let threads = |count| if is_simulated { 0 } else { count };
        // A volume has one checkpoint at a time, and the allocator keeps memory for each thread.
        let checkpoints = if layout == Layout::SingleFile { 1 } else { 3 };
        let pools = [
            ThreadPool::new("dbkv-checkpoint", threads(checkpoints)),
            ThreadPool::new("dbkv-log", threads(8)),
        ];
        Threads { pools, ticker: Mutex::new(None) }
    }

    /// Once stopped, it drops the job.
    pub fn submit(&self, lane: Lane, job: Job) {
        self.pools[lane as usize].submit(job);
    }

    /// Runs here the jobs for which no thread could be started.
    pub fn run_stranded(&self) {
        self.pools.iter().for_each(ThreadPool::run_stranded);
    }

    /// Runs one queued job on this thread. `false` if there was none.
    pub fn run_one(&self) -> bool {
        self.pools.iter().any(ThreadPool::run_one)
    }

    pub fn start_ticker(&self, period: Duration, tick: impl Fn() + Send + 'static) -> Result<()> {
        let (stop, stopped) = crossbeam_channel::bounded(0);
        let ticks = move || {
            while stopped.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                tick();
            }
        };
        *self.ticker.lock() = Some((stop, spawn("dbkv-tick", Box::new(ticks))?));
        Ok(())
    }

    /// Returns when every thread has ended.
    pub fn stop(&self) {
        let ticker = self.ticker.lock().take();
        if let Some((stop, thread)) = ticker {
            drop(stop);
            join(thread);
        }
        self.pools.iter().for_each(ThreadPool::stop);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_for_which_no_thread_starts_is_still_run() {
        let refuse = |_: &str, _| Err(Error::invalid("no threads are left"));
        let (pool, runs) = (
            ThreadPool { spawn: refuse, ..ThreadPool::new("test", 2) },
            Arc::new(AtomicUsize::new(0)),
        );
        let count = runs.clone();
        pool.submit(Box::new(move || _ = count.fetch_add(1, SeqCst)));
        assert_eq!(runs.load(SeqCst), 0);
        pool.run_stranded();
        assert_eq!(runs.load(SeqCst), 1);
    }
}
