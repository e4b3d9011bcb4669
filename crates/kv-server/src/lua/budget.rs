//! What one run may take, and whether it has been stopped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::limits::SCRIPT_TIME;

#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    /// For all the scripts of a request, and all of their starts.
    pub time: Duration,
    /// For Lua's memory beyond the script's arguments, and for each buffer outside it.
    pub memory_bytes: usize,
    /// For a text that is compiled, which can take time by the square of its length.
    pub source_bytes: usize,
}

impl Allowance {
    /// On the runtime, where other tenants wait meanwhile.
    pub const QUICK: Allowance = Allowance {
        time: Duration::from_millis(1),
        memory_bytes: 256 << 10,
        source_bytes: 4 << 10,
    };
    /// On a thread, for a script that has only had to wait for the disk, say. Many can run at once.
    pub const BRIEF: Allowance = Allowance {
        time: Duration::from_millis(50),
        memory_bytes: 1 << 20,
        source_bytes: 16 << 10,
    };
    pub const FULL: Allowance =
        Allowance { time: SCRIPT_TIME, memory_bytes: 64 << 20, source_bytes: 256 << 10 };
}

/// Why a run was stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excess {
    Time,
    Memory,
    Source,
    /// The host has its own reason.
    Host,
}

#[derive(Debug)]
struct State {
    allowance: Allowance,
    deadline: Instant,
    stop: Option<Excess>,
}

/// The hook and the library's functions each hold a clone.
#[derive(Clone, Debug)]
pub struct Budget(Arc<Mutex<State>>);

impl Budget {
    pub fn new() -> Budget {
        let state = State { allowance: Allowance::FULL, deadline: Instant::now(), stop: None };
        Budget(Arc::new(Mutex::new(state)))
    }

    pub fn start(&self, allowance: Allowance, deadline: Instant) {
        *self.0.lock() = State { allowance, deadline, stop: None };
    }

    pub fn allowance(&self) -> Allowance {
        self.0.lock().allowance
    }

    pub fn stopped_by(&self) -> Option<Excess> {
        self.0.lock().stop
    }

    /// Returns the error to raise. The first reason stays.
    pub fn stop(&self, excess: Excess) -> mlua::Error {
        self.0.lock().stop.get_or_insert(excess);
        mlua::Error::runtime("stopped")
    }

    pub fn check(&self) -> mlua::Result<()> {
        let state = self.0.lock();
        let goes_on = state.stop.is_none() && Instant::now() < state.deadline;
        drop(state);
        if goes_on { Ok(()) } else { Err(self.stop(Excess::Time)) }
    }

    /// For a buffer outside Lua's memory.
    pub fn check_bytes(&self, bytes: usize) -> mlua::Result<()> {
        if bytes <= self.allowance().memory_bytes { Ok(()) } else { Err(self.stop(Excess::Memory)) }
    }
}

/// Work in Rust that looks at the clock now and then.
pub struct Steps<'a> {
    pub budget: &'a Budget,
    unchecked: usize,
}

impl Steps<'_> {
    pub fn new(budget: &Budget) -> Steps<'_> {
        Steps { budget, unchecked: 0 }
    }

    /// A step is about one byte that is looked at.
    #[inline]
    pub fn take(&mut self, count: usize) -> mlua::Result<()> {
        self.unchecked += count;
        if self.unchecked < 4096 {
            return Ok(());
        }
        self.unchecked = 0;
        self.budget.check()
    }
}
