//! Runs simulations. `SIM_CRASHES` says for how many crash points, and `SIM_FIRST_SEED` from which
//! seed on. `SIM_SEED` replays one simulation, and prints its steps.

use crate::tally::{Event, Tally};
use crate::world::World;
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::thread;
use std::time::Instant;

const DEFAULT_CRASHES: u64 = 3000;
const REPORT_EVERY: u64 = 20_000;

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")))
}

#[test]
fn every_crash_leaves_what_was_promised() {
    if let Some(seed) = setting("SIM_SEED") {
        return eprintln!("{:#?}", World::run(seed, true));
    }
    let (wanted, began) = (setting("SIM_CRASHES").unwrap_or(DEFAULT_CRASHES), Instant::now());
    let seeds = AtomicU64::new(setting("SIM_FIRST_SEED").unwrap_or(0));
    let (tally, failed) = (Mutex::new(Tally::default()), OnceLock::new());
    let simulate = || {
        while failed.get().is_none() && tally.lock().unwrap().crash_points() < wanted {
            let seed = seeds.fetch_add(1, Relaxed);
            let Ok(more) = catch_unwind(|| World::run(seed, false)) else {
                failed.get_or_init(|| seed);
                return;
            };
            let mut tally = tally.lock().unwrap();
            let before = tally.crash_points();
            tally.add(more);
            if tally.crash_points() / REPORT_EVERY > before / REPORT_EVERY {
                eprintln!("{} crash points in {:.0?}", tally.crash_points(), began.elapsed());
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(simulate);
        }
    });
    let (tally, next_seed) = (tally.into_inner().unwrap(), seeds.into_inner());
    let done = tally.crash_points();
    if let Some(seed) = failed.get() {
        panic!("failed after {done} crash points; replay with SIM_SEED={seed}");
    }
    eprintln!(
        "{done} crash points passed in {:.0?}; the next seed is {next_seed}",
        began.elapsed()
    );
    eprintln!("{tally:#?}");
    if wanted >= DEFAULT_CRASHES {
        let stages = [
            "open",
            "recovery",
            "checkpoint",
            "background",
            "close",
            "compaction",
            "collection",
            "backup",
            "repair",
            "resuming",
        ];
        let calls = [
            "create tenant",
            "drop tenant",
            "catalog",
            "write",
            "batch",
            "range deletion",
            "transaction",
            "document",
            "index",
            "load",
            "quota",
            "watch",
        ];
        for label in stages.into_iter().chain(calls) {
            assert!(tally.crashes.contains_key(label), "no crash came during {label}");
        }
        assert!(tally.faults > 0 && tally.recycled_segments > 0);
        assert!(tally.resumed > 0 && tally.repairs > 0);
        for event in Event::ALL {
            assert!(tally.events.get(&event).is_some_and(|count| *count > 0), "no {event:?}");
        }
    }
}

#[test]
fn a_seed_replays_the_same_calls_on_the_disk() {
    for seed in [1 << 32, (1 << 32) + 1] {
        assert_eq!(World::run(seed, false), World::run(seed, false));
    }
}
