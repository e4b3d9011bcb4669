//! A key is gone from its instant on.

use crate::support::*;
use data_bridge_kv::{Ttl, internal};
use std::time::Duration;

const SHORT: Duration = Duration::from_millis(50);

#[test]
fn an_expired_key_still_hides_its_older_value() {
    for site in sites() {
        let clock = Clock::new();
        let store = site.open_with(|options| clock.drive(options));
        let family = store.family("f").unwrap();
        family.set("k", "old").unwrap();
        store.checkpoint().unwrap();
        family.set_with_ttl("k", "new", SHORT).unwrap();
        clock.step_ms(49);
        assert_eq!(get(&family, "k").unwrap(), "new");
        clock.step_ms(1);
        assert_eq!((get(&family, "k"), family.iter().count()), (None, 0));
        store.close().unwrap();
        let family = site.open_with(|options| clock.drive(options)).family("f").unwrap();
        assert_eq!((get(&family, "k"), family.iter().count()), (None, 0));
    }
}

#[test]
fn an_expired_counter_starts_again_without_expiry() {
    for site in sites() {
        let clock = Clock::new();
        let family = site.open_with(|options| clock.drive(options)).family("f").unwrap();
        family.set_with_ttl("n", "41", SHORT).unwrap();
        clock.step_ms(50);
        assert_eq!(family.incr("n", 1).unwrap(), 1);
        assert_eq!(family.ttl("n").unwrap(), Some(Ttl::Never));
    }
}

#[test]
fn a_clock_that_steps_back_brings_no_key_back() {
    for site in sites() {
        let clock = Clock::new();
        let family = site.open_with(|options| clock.drive(options)).family("f").unwrap();
        family.set_with_ttl("k", "v", SHORT).unwrap();
        clock.step_ms(50);
        assert_eq!(get(&family, "k"), None);
        clock.step_ms(-3_600_000);
        assert_eq!((get(&family, "k"), family.iter().count()), (None, 0));
    }
}

#[test]
fn extreme_durations_saturate() {
    for site in sites() {
        let family = site.open().family("f").unwrap();
        family.set_with_ttl("never", "v", Duration::ZERO).unwrap();
        family.set_with_ttl("long", "v", Duration::MAX).unwrap();
        drop(family);
        let family = site.open().family("f").unwrap();
        assert_eq!(keys(family.iter()), ["long"]);
        let Some(Ttl::In(left)) = family.ttl("long").unwrap() else { panic!("no expiry") };
        assert!(left > Duration::from_hours(24 * 365 * 100_000));
    }
}

#[test]
fn the_background_sweep_removes_expired_rows_from_the_base() {
    for site in sites() {
        let clock = Clock::new();
        let store = site.open_with(|options| internal::simulated(clock.drive(options), 1));
        let family = store.family("f").unwrap();
        (0..3000).for_each(|n| family.set_with_ttl(n.to_string(), "v", SHORT).unwrap());
        family.set("7", "kept").unwrap();
        store.checkpoint().unwrap();
        let stored = || family.tenant().stats().unwrap().families[0].stored_rows;
        assert_eq!(stored(), 3000);
        clock.step_ms(60_000);
        for _ in 0..100 {
            internal::tick(&store);
            while internal::run_job(&store) {}
        }
        assert_eq!(stored(), 1);
        assert_eq!(keys(family.iter()), ["7"]);
    }
}

#[test]
fn a_counter_or_a_claim_gets_its_expiry_only_from_the_write_that_makes_it() {
    let (clock, minute) = (Clock::new(), Duration::from_secs(60));
    for (store, _site) in stores(|options| clock.drive(options)) {
        let family = store.family("f").unwrap();
        let write = |value: &str| {
            let count = family.incr_with_ttl("count", 1, minute).unwrap();
            (count, family.set_if_absent_with_ttl("claim", value, minute).unwrap())
        };
        assert_eq!(write("first"), (1, true));
        clock.step_ms(59_000);
        assert_eq!(write("second"), (2, false));
        assert_eq!(get(&family, "claim").unwrap(), "first");
        clock.step_ms(1000);
        assert_eq!(write("third"), (1, true));
    }
}
