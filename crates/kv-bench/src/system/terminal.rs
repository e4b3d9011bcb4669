//! Messages and progress, on standard error.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const STEPS_PER_RUN: u64 = 100;
/// A run that lasts until it is steady is shown as half done after this long.
const TYPICAL_HALF: Duration = Duration::from_secs(6);

pub(crate) fn say(message: impl Display) {
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "kv-bench: {message}");
}

/// One bar over all the runs of a command. It shows only on a terminal.
#[derive(Debug)]
pub(crate) struct Progress {
    bar: ProgressBar,
    runs_done: Cell<u64>,
    /// Which run this is, in words.
    run: RefCell<String>,
}

impl Progress {
    pub(crate) fn new(shown: bool) -> Progress {
        let bar = if shown { ProgressBar::new(0) } else { ProgressBar::hidden() };
        let style = ProgressStyle::with_template("{bar:30} {elapsed:>3} {wide_msg}");
        bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        bar.set_length(0);
        Progress {
            bar: bar.with_finish(ProgressFinish::AndClear),
            runs_done: Cell::new(0),
            run: RefCell::default(),
        }
    }

    pub(crate) fn expect_runs(&self, more: usize) {
        self.bar.inc_length(more as u64 * STEPS_PER_RUN);
    }

    pub(crate) fn begin_run(&self, run: String) {
        self.run.replace(run);
        self.say("loading");
    }

    pub(crate) fn say(&self, doing: &str) {
        self.bar.set_message(format!("{doing} {}", self.run.borrow()));
    }

    /// The run has gone on for `elapsed`, of `whole` if that is known.
    pub(crate) fn within_run(&self, elapsed: Duration, whole: Option<Duration>, is_warm: bool) {
        let share = elapsed.div_duration_f64(whole.unwrap_or(elapsed + TYPICAL_HALF)).min(1.0);
        self.bar.set_position(
            self.runs_done.get() * STEPS_PER_RUN + (share * STEPS_PER_RUN as f64) as u64,
        );
        self.say(if is_warm { "measuring" } else { "warming up" });
    }

    pub(crate) fn run_done(&self) {
        self.runs_done.set(self.runs_done.get() + 1);
        self.bar.set_position(self.runs_done.get() * STEPS_PER_RUN);
    }
}

/// It shows only on a terminal, and clears when dropped.
pub(crate) fn spinner(doing: String) -> ProgressBar {
    let spinner =
        ProgressBar::new_spinner().with_message(doing).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(120));
    spinner
}
