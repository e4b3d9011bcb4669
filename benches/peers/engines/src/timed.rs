//! The timed loop. Threads start before the clock, and an operation costs one read of an unwritten cache line.

use std::{
    sync::{
        Barrier,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};

const STOP: usize = usize::MAX;

/// The number of the current second, or `STOP`.
#[repr(align(128))]
struct Clock(AtomicUsize);

pub struct Tally {
    /// Operations that succeeded, by worker and then by second.
    pub counts: Vec<Vec<u64>>,
    /// Until the last worker's last operation returned.
    pub elapsed: Duration,
    /// The seconds that the end of the run did not cut short.
    full_seconds: usize,
}

impl Tally {
    pub fn per_second(&self) -> f64 {
        self.operations() / self.elapsed.as_secs_f64()
    }

    pub fn operations(&self) -> f64 {
        self.counts.iter().flatten().sum::<u64>() as f64
    }

    /// The operations of all workers in each whole second.
    pub fn timeline(&self) -> Vec<u64> {
        (0..self.full_seconds)
            .map(|second| self.counts.iter().map(|counts| counts[second]).sum())
            .collect()
    }
}

/// Repeats `worker(index)`'s operation on each of `threads` threads. One failed operation fails the run.
pub fn run<Op>(threads: usize, seconds: f64, worker: impl Fn(usize) -> Op + Sync) -> Result<Tally>
where
    Op: FnMut() -> Result<()>,
{
    let clock = Clock(AtomicUsize::new(0));
    let (ready, go) = (Barrier::new(threads + 1), Barrier::new(threads + 1));
    let whole_seconds = seconds.ceil() as usize;
    let work = |index: usize| -> Result<(Vec<u64>, Instant)> {
        let mut operation = worker(index);
        let mut counts = vec![0; whole_seconds];
        ready.wait();
        go.wait();
        while let second @ ..STOP = clock.0.load(Relaxed) {
            let mut count = 0;
            while clock.0.load(Relaxed) == second {
                operation()?;
                count += 1;
            }
            counts[second] = count;
        }
        Ok((counts, Instant::now()))
    };
    thread::scope(|scope| {
        let handles: Vec<_> = (0..threads).map(|index| scope.spawn(move || work(index))).collect();
        ready.wait();
        let start = Instant::now();
        go.wait();
        for second in 1..=whole_seconds {
            thread::sleep(
                Duration::from_secs_f64(seconds.min(second as f64)).saturating_sub(start.elapsed()),
            );
            clock.0.store(if second == whole_seconds { STOP } else { second }, Relaxed);
        }
        let mut tally =
            Tally { counts: Vec::new(), elapsed: Duration::ZERO, full_seconds: seconds as usize };
        for handle in handles {
            let (counts, end) = handle.join().map_err(|_| anyhow!("a worker panicked"))??;
            tally.counts.push(counts);
            tally.elapsed = tally.elapsed.max(end - start);
        }
        Ok(tally)
    })
}
