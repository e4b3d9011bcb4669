//! Counters that threads can bump without sharing a cache line.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

pub(super) const STRIPES: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Counter {
    Hits,
    Misses,
    Writes,
    LogBytes,
    /// Deleted or expired rows that scans have passed.
    DeadRows,
}

#[derive(Debug, Default)]
#[repr(align(64))]
struct Stripe([AtomicU64; 5]);

#[derive(Debug, Default)]
pub(crate) struct Counters([Stripe; STRIPES]);

impl Counters {
    #[inline]
    pub fn add(&self, counter: Counter, amount: u64) {
        self.0[stripe()].0[counter as usize].fetch_add(amount, Relaxed);
    }

    pub fn total(&self, counter: Counter) -> u64 {
        self.0.iter().map(|stripe| stripe.0[counter as usize].load(Relaxed)).sum()
    }
}

#[inline]
pub(super) fn stripe() -> usize {
    thread_number() % STRIPES
}

/// Numbers the threads from 1, as they first ask.
#[inline]
pub(super) fn thread_number() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static NUMBER: Cell<usize> = const { Cell::new(0) });
    if NUMBER.get() == 0 {
        NUMBER.set(THREADS.fetch_add(1, Relaxed) + 1);
    }
    NUMBER.get()
}
