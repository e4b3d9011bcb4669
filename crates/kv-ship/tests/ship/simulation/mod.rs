//! Writers, followers and restores on simulated disks, which die at any call to a disk or to the
//! object store, while requests fail, arrive late and arrive twice.
//!
//! Every copy of a tenant must be a state that the tenant has had, and a restore must hold all that
//! was reported shipped. `SHIP_SEEDS` sets how many seeds run, and `SHIP_FIRST_SEED` the first.

mod machine;
mod past;
mod world;
mod writes;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use world::World;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

#[test]
fn every_restore_is_a_prefix_that_holds_all_that_was_reported_shipped() {
    let (first, seeds) = (setting("SHIP_FIRST_SEED", 0), setting("SHIP_SEEDS", 24));
    let mut tally = BTreeMap::<&str, u64>::new();
    for seed in first..first + seeds {
        let run = catch_unwind(AssertUnwindSafe(|| World::new(seed, seeds == 1).run()));
        let counts =
            run.unwrap_or_else(|_| panic!("replay with SHIP_FIRST_SEED={seed} SHIP_SEEDS=1"));
        counts.into_iter().for_each(|(what, count)| *tally.entry(what).or_default() += count);
    }
    println!("{tally:#?}");
    for what in world::MUST_HAPPEN.iter().filter(|_| seeds >= 24) {
        assert!(tally.contains_key(what), "the simulation never met this: {what}");
    }
}
