//! Where threads are switched, and how they wait.

use shuttle::rand::{Rng, thread_rng};
use shuttle::thread::{self, Thread};
use std::cell::Cell;
use std::panic::Location;

/// One switch in this many holds its thread back for long. Many races need one thread to stand
/// still through a whole checkpoint, which switching at random would all but never bring about.
const STALL_ODDS: u32 = 8;
/// A stall is measured in the switches that other threads reach.
const MAX_STALL_SWITCHES: u64 = 400;
/// It ends early if they reach none in this many turns: they have ended, or wait for this thread.
const IDLE_TURNS: usize = 12;

thread_local! {
    static INTERLEAVING: Cell<bool> = const { Cell::new(false) };
    static SWITCHES: Cell<u64> = const { Cell::new(0) };
    /// Only one thread stalls at a time, so that the others get somewhere.
    static STALLED: Cell<bool> = const { Cell::new(false) };
}

/// Switches at locks only during `work`, so that setting a scenario up costs no steps.
pub fn interleave<T>(work: impl FnOnce() -> T) -> T {
    INTERLEAVING.set(true);
    let outcome = work();
    INTERLEAVING.set(false);
    outcome
}

/// Lets other threads run.
pub fn switch() {
    if !INTERLEAVING.get() || std::thread::panicking() {
        return;
    }
    SWITCHES.set(SWITCHES.get() + 1);
    thread::yield_now();
    if thread_rng().gen_ratio(1, STALL_ODDS) && !STALLED.replace(true) {
        let until = SWITCHES.get() + thread_rng().gen_range(1..MAX_STALL_SWITCHES);
        while SWITCHES.get() < until && others_move() {}
        STALLED.set(false);
    }
}

fn others_move() -> bool {
    let before = SWITCHES.get();
    (0..IDLE_TURNS).any(|_| {
        thread::yield_now();
        SWITCHES.get() > before
    })
}

/// redb calls the base's backend, and through it the disk, while it holds real locks. A switch
/// there could block the one real thread, so each call into redb is a single step.
pub(crate) fn may_switch_at(caller: &Location<'_>) -> bool {
    !caller.file().split(['/', '\\']).rev().take(3).any(|dir| dir == "base" || dir == "sim")
}

/// The threads that are parked on a lock.
#[derive(Debug, Default)]
pub(crate) struct Parked(std::sync::Mutex<Vec<Thread>>);

impl Parked {
    pub const fn new() -> Parked {
        Parked(std::sync::Mutex::new(Vec::new()))
    }

    pub fn until<T>(&self, mut attempt: impl FnMut() -> Option<T>) -> T {
        loop {
            if let Some(taken) = attempt() {
                return taken;
            }
            self.0.lock().unwrap().push(thread::current());
            thread::park();
        }
    }

    pub fn wake_all(&self) {
        let parked = std::mem::take(&mut *self.0.lock().unwrap());
        if !std::thread::panicking() {
            parked.iter().for_each(Thread::unpark);
        }
    }
}
