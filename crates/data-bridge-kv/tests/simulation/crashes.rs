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
    let lacking = |tally: &Tally| not_yet_tried(tally).filter(|_| wanted >= DEFAULT_CRASHES);
    // It goes on for a while if something rare has not happened yet.
    let wants_more = |tally: &Tally| {
        tally.crash_points() < if lacking(tally).is_some() { 5 * wanted } else { wanted }
    };
    let simulate = || {
        while failed.get().is_none() && wants_more(&tally.lock().unwrap()) {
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
    assert_eq!(lacking(&tally), None, "the simulations have not tried everything");
}

/// Something that the simulations are meant to do, and have not done.
fn not_yet_tried(tally: &Tally) -> Option<String> {
    let stages = "open, recovery, checkpoint, background, close, compaction, collection, backup, repair, resuming";
    let calls = "create tenant, drop tenant, catalog, write, batch, range deletion, transaction, document, index, \
                 load, quota, watch";
    let label =
        stages.split(", ").chain(calls.split(", ")).find(|it| !tally.crashes.contains_key(it));
    let event =
        Event::ALL.into_iter().find(|it| tally.events.get(it).is_none_or(|count| *count == 0));
    let counts = [
        ("a fault", tally.faults),
        ("a recycled segment", tally.recycled_segments),
        ("a volume that resumed", tally.resumed),
        ("a repair", tally.repairs),
    ];
    let count = counts.into_iter().find(|(_, count)| *count == 0).map(|(what, _)| what.to_owned());
    label.map(|it| format!("a crash during {it}")).or(event.map(|it| format!("{it:?}"))).or(count)
}

#[test]
fn a_seed_replays_the_same_calls_on_the_disk() {
    for seed in [1 << 32, (1 << 32) + 1] {
        assert_eq!(World::run(seed, false), World::run(seed, false));
    }
}
