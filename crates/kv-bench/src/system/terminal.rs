//! Messages and progress, on standard error.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const STEPS_PER_RUN: u64 = 100;

pub(crate) fn say(message: impl Display) {
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "kv-bench: {message}");
}

/// One bar over all the runs of a command. It shows only on a terminal.
#[derive(Debug)]
pub(crate) struct Progress {
    bar: ProgressBar,
    runs_done: Cell<u64>,
}

impl Progress {
    pub(crate) fn new(shown: bool) -> Progress {
        let bar = if shown { ProgressBar::new(0) } else { ProgressBar::hidden() };
        let style = ProgressStyle::with_template("{bar:30} {percent:>3}% {wide_msg}");
        bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        bar.set_length(0);
        Progress { bar: bar.with_finish(ProgressFinish::AndClear), runs_done: Cell::new(0) }
    }

    pub(crate) fn expect_runs(&self, more: usize) {
        self.bar.inc_length(more as u64 * STEPS_PER_RUN);
    }

    pub(crate) fn say(&self, doing: String) {
        self.bar.set_message(doing);
    }

    pub(crate) fn within_run(&self, share: f64) {
        self.bar.set_position(
            self.runs_done.get() * STEPS_PER_RUN + (share.min(1.0) * STEPS_PER_RUN as f64) as u64,
        );
    }

    pub(crate) fn run_done(&self) {
        self.runs_done.set(self.runs_done.get() + 1);
        self.within_run(0.0);
    }
}
