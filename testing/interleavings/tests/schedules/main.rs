//! The shipped log and engine under random schedules. `SCHEDULES` multiplies how many are tried.

mod engine;
mod group_commit;

use shuttle::rand::{Rng, thread_rng};
use shuttle::scheduler::RandomScheduler;
use shuttle::{Config, MaxSteps, Runner};

const STACK_BYTES: usize = 2 << 20;

fn explore(schedules: usize, scenario: impl Fn() + Send + Sync + 'static) {
    let factor = std::env::var("SCHEDULES").map_or(1, |text| text.parse().expect("a number"));
    let mut config = Config::new();
    (config.stack_size, config.max_steps) = (STACK_BYTES, MaxSteps::FailAfter(10_000_000));
    Runner::new(RandomScheduler::new_from_seed(0, schedules * factor), config).run(scenario);
}

/// A number under `limit`, drawn by the scheduler.
fn below(limit: u64) -> u64 {
    thread_rng().gen_range(0..limit)
}

/// Runs each of `threads` on a thread of its own, and waits for all.
fn together(threads: &[&(dyn Fn() + Sync)]) {
    parking_lot::interleave(|| {
        shuttle::thread::scope(|scope| {
            for thread in threads {
                scope.spawn(thread);
            }
        });
    });
}
