//! Keys expire on time whatever the wall clock has done, and none returns.

use crate::support::*;
use data_bridge_kv::{Family, Options, Store, internal};
use kv_wal::sim::SimDisk;
use std::sync::Arc;
use std::time::Duration;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR_MS: i64 = 3_600_000;
const YEAR_MS: i64 = 365 * 24 * HOUR_MS;

/// The clock is `ahead_ms` ahead for one read, in which the key `seen` expires.
fn glitch(clock: &Clock, family: &Family, ahead_ms: i64) {
    family.set_with_ttl("seen", "v", 10 * MINUTE).unwrap();
    clock.step_ms(ahead_ms);
    assert_eq!(get(family, "seen"), None);
    clock.step_ms(-ahead_ms);
}

#[test]
fn what_is_written_after_the_clock_jumped_ahead_and_back_expires_on_time() {
    for (site, ahead_ms) in
        [YEAR_MS, HOUR_MS / 2].map(|ms| sites().map(|site| (site, ms))).into_iter().flatten()
    {
        let clock = Clock::new();
        let open = || site.open_with(|options| clock.drive(options)).family("f").unwrap();
        let family = open();
        glitch(&clock, &family, ahead_ms);
        family.set_with_ttl("minute", "v", MINUTE).unwrap();
        family.set_with_ttl("day", "v", 24 * 60 * MINUTE).unwrap();
        family.tenant().acquire_lease("job", "me", MINUTE / 2).unwrap().unwrap();
        assert_eq!(keys(family.iter()), ["day", "minute"]);
        drop(family);
        assert_eq!(keys(open().iter()), ["day", "minute"]);

        clock.step_ms(HOUR_MS);
        let family = open();
        assert_eq!(keys(family.iter()), ["day"]);
        assert_eq!(family.tenant().lease("job").unwrap(), None);
        clock.step_ms(23 * HOUR_MS - 1);
        assert_eq!(keys(family.iter()), ["day"]);
        clock.step_ms(1);
        assert_eq!(family.iter().count(), 0);
    }
}

#[test]
fn a_clock_that_was_ahead_from_the_start_is_put_right() {
    for site in sites() {
        let clock = Clock::new();
        let open = || site.open_with(|options| clock.drive(options)).family("f").unwrap();
        let family = open();
        clock.step_ms(-YEAR_MS);
        family.set_with_ttl("first", "v", MINUTE).unwrap();
        clock.step_ms(60_000);
        family.set_with_ttl("second", "v", MINUTE).unwrap();
        assert_eq!(keys(family.iter()), ["second"]);
        drop(family);
        clock.step_ms(HOUR_MS);
        assert_eq!(open().iter().count(), 0);
    }
}

#[test]
fn a_clock_that_was_behind_for_a_while_expires_nothing_early() {
    for (site, reopens) in
        [false, true].map(|it| sites().map(|site| (site, it))).into_iter().flatten()
    {
        let clock = Clock::new();
        let open = || site.open_with(|options| clock.drive(options)).family("f").unwrap();
        let family = open();
        family.set_with_ttl("before", "v", MINUTE).unwrap();
        clock.step_ms(-YEAR_MS);
        family.set_with_ttl("meanwhile", "v", MINUTE).unwrap();
        let kept = Some(family).filter(|_| !reopens);
        clock.step_ms(YEAR_MS);
        let family = kept.unwrap_or_else(open);
        assert_eq!(keys(family.iter()), ["before", "meanwhile"]);
        clock.step_ms(60_000);
        assert_eq!(family.iter().count(), 0);
    }
}

#[test]
fn the_skew_is_kept_by_a_crash_a_backup_and_a_repair() {
    for layout in LAYOUTS {
        let (clock, disk) = (Clock::new(), SimDisk::new(0));
        let options = |disk: &SimDisk| {
            internal::simulated(
                internal::with_fs(clock.drive(Options::new()), Arc::new(disk.clone())),
                0,
            )
        };
        let store = options(&disk).layout(layout).open("/store").unwrap();
        let family = store.family("f").unwrap();
        glitch(&clock, &family, YEAR_MS);
        family.set_with_ttl("k", "v", MINUTE).unwrap();
        let crashed = disk.after_power_loss(0);
        store.backup("/backup").unwrap();
        assert_eq!(store.verify().unwrap().damage, []);
        store.close().unwrap();
        kv_wal::fs::Fs::remove_file(&disk, "/store/root/MANIFEST".as_ref()).unwrap();
        assert_eq!(options(&disk).repair("/store").unwrap().lost, []);

        for (disk, dir) in [(&crashed, "/store"), (&disk, "/backup"), (&disk, "/store")] {
            let store: Store = options(disk).open(dir).unwrap();
            let ttl = store.family("f").unwrap().ttl("k").unwrap();
            assert_eq!(
                (ttl, store.tenants().unwrap().len()),
                (Some(data_bridge_kv::Ttl::In(MINUTE)), 1)
            );
        }
    }
}

#[test]
fn a_crash_while_the_clock_is_behind_brings_no_key_back() {
    for layout in LAYOUTS {
        let (clock, disk) = (Clock::new(), SimDisk::new(0));
        let open = |disk: &SimDisk| {
            let options = internal::with_fs(clock.drive(Options::new()), Arc::new(disk.clone()));
            internal::simulated(options, 0)
                .layout(layout)
                .open("/store")
                .unwrap()
                .family("f")
                .unwrap()
        };
        let family = open(&disk);
        clock.step_ms(-30_000);
        family.set_with_ttl("k", "v", Duration::from_secs(25)).unwrap();
        for _ in 0..4 {
            clock.step_ms(10_000);
            family.contains("k").unwrap();
        }
        assert_eq!(get(&family, "k"), None);
        assert_eq!(get(&open(&disk.after_kill()), "k"), None);
    }
}
