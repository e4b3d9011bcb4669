//! Timing, for the examples that measure.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use tempfile::TempDir;

/// A directory beside the program, and so on a real disk: `/tmp` is often memory, where syncs are free.
pub fn scratch() -> Result<TempDir> {
    Ok(TempDir::new_in(std::env::current_exe()?.with_file_name(""))?)
}

/// Calls `operation(thread, count so far)` on each thread for `length`, and returns the calls a second. The clock
/// starts once every thread has.
pub fn per_second(
    threads: usize,
    length: Duration,
    operation: impl Fn(usize, u64) -> Result<()> + Sync,
) -> Result<f64> {
    let (gate, stop) = (Barrier::new(threads + 1), AtomicBool::new(false));
    let work = |thread: usize| -> Result<(u64, Instant, Instant)> {
        gate.wait();
        let (began, mut calls) = (Instant::now(), 0);
        while !stop.load(Ordering::Relaxed) {
            operation(thread, calls)?;
            calls += 1;
        }
        Ok((calls, began, Instant::now()))
    };
    let spans = thread::scope(|scope| {
        let workers: Vec<_> =
            (0..threads).map(|thread| scope.spawn(move || work(thread))).collect();
        gate.wait();
        thread::sleep(length);
        stop.store(true, Ordering::Relaxed);
        workers
            .into_iter()
            .map(|worker| worker.join().map_err(|_| anyhow!("a thread panicked"))?)
            .collect::<Result<Vec<_>>>()
    })?;
    let whole = spans.into_iter().reduce(|a, b| (a.0 + b.0, a.1.min(b.1), a.2.max(b.2)));
    Ok(whole.map_or(0.0, |(calls, began, ended)| calls as f64 / (ended - began).as_secs_f64()))
}
