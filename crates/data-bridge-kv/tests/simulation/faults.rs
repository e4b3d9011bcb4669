//! What callers see when the disk fails.

use crate::support::*;
use crate::{DIR, DURABILITIES, LAYOUTS, options};
use data_bridge_kv::{Compression, Durability, ErrorKind, Layout, Store, internal};
use kv_wal::sim::{Fault, Op, SimDisk};
use std::sync::Barrier;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

#[test]
fn a_full_disk_fails_writes_with_the_cause_and_loses_none_that_returned() {
    for (layout, durability) in LAYOUTS.map(|l| DURABILITIES.map(|d| (l, d))).concat() {
        for room_bytes in [0, 100_000, 300_000, 700_000, 1_200_000, 2_000_000] {
            let disk = SimDisk::new(room_bytes);
            let store = options(&disk).layout(layout).durability(durability).open(DIR).unwrap();
            let rows = family(&store, "a");
            disk.set_capacity(Some(disk.used_bytes() + room_bytes));
            let failure = |n: u32| Some((n, rows.set(n.to_be_bytes(), value(n)).err()?));
            let (written, error) = (0..).find_map(failure).unwrap();
            assert_eq!(error.kind(), ErrorKind::Io);
            assert!(error.to_string().contains("no space left"), "{error}");
            assert_holds(&rows, 0..written);
            // A checkpoint may still be about to fail, which loses the scans that are then open.
            let count = || rows.iter().try_fold(0, |count, row| row.map(|_| count + 1));
            let counted = match count() {
                Err(error) if error.kind() == ErrorKind::SnapshotLost => count(),
                counted => counted,
            };
            assert_eq!(counted.unwrap(), written);
            assert!(store.close().err().is_none_or(|error| error.kind() == ErrorKind::Io));

            // Opening while the disk is still full may fail, but must do no harm.
            let early = options(&disk).open(DIR).and_then(|store| store.tenant("a")?.families());
            assert!(early.err().is_none_or(|error| error.kind() == ErrorKind::Io));
            disk.set_capacity(None);
            let rows = family(&options(&disk).open(DIR).unwrap(), "a");
            assert_holds(&rows, 0..written);
            rows.set("more", "").unwrap();
        }
    }
}

#[test]
fn when_one_sync_fails_each_of_sixteen_writers_returns_and_none_is_deceived() {
    for (layout, nth) in LAYOUTS.into_iter().cycle().zip(0..12) {
        let disk = SimDisk::new(nth as u64);
        let store = options(&disk).layout(layout).open(DIR).unwrap();
        let (rows, start) = (family(&store, "a"), Barrier::new(16));
        fail_once(&disk, nth, |call| {
            thread::yield_now();
            is(call, Op::Sync, "log") && call.path.ends_with("00000001.log")
        });
        let write_until_refused = |first: u32| {
            start.wait();
            let refused = |n: &u32| {
                let outcome = rows.set(n.to_be_bytes(), "");
                outcome.is_err_and(|error| error.to_string().contains("input/output error"))
            };
            first..(first..first + 1000).find(refused).expect("a failed sync was forgotten")
        };
        let acknowledged = thread::scope(|scope| {
            let writers = (0..16).map(|n| scope.spawn(move || write_until_refused(n * 1000)));
            Vec::from_iter(Vec::from_iter(writers).into_iter().flat_map(|w| w.join().unwrap()))
        });
        assert_eq!(store.sync().unwrap_err().kind(), ErrorKind::Io);
        let survivor = family(&options(&disk.after_power_loss(0)).open(DIR).unwrap(), "a");
        for number in acknowledged {
            assert!(rows.contains(number.to_be_bytes()).unwrap());
            assert!(survivor.contains(number.to_be_bytes()).unwrap());
        }
    }
}

#[test]
fn a_tenant_whose_files_fail_is_still_read_and_holds_up_no_other() {
    for durability in DURABILITIES {
        let disk = SimDisk::new(0);
        let settings = options(&disk).layout(Layout::FilePerTenant).durability(durability);
        let store = settings.max_open_tenants(1).open(DIR).unwrap();
        let failing = family(&store, "a");
        fill(&failing, 100);
        disk.set_hook(|_, call| {
            let its_own = call.path.starts_with(format!("{DIR}/tenants/1"));
            (its_own && call.op.changes_disk()).then_some(Fault::Io)
        });
        assert_eq!(store.checkpoint().unwrap_err().kind(), ErrorKind::Io);
        assert!(failing.set("k", "").unwrap_err().to_string().contains("input/output error"));

        // Twice the budget, which passes only if the failed tenant's share is not waited for.
        let other = family(&store, "b");
        (0..1000_u32).for_each(|n| other.set(n.to_be_bytes(), value(n)).unwrap());
        assert_holds(&other, 0..1000);
        assert_holds(&failing, 0..100);
        let failed = |name| store.tenant(name).unwrap().stats().unwrap().volume.failure.is_some();
        assert!(failed("a") && !failed("b"));
        assert_eq!(store.close().unwrap_err().kind(), ErrorKind::Io);

        disk.clear_hook();
        let store = options(&disk).open(DIR).unwrap();
        assert_holds(&family(&store, "a"), 0..100);
        assert_holds(&family(&store, "b"), 0..1000);
    }
}

#[test]
fn a_panic_in_background_work_becomes_an_error_for_callers() {
    for (op, extension) in [(Op::Write, "base"), (Op::Sync, "base"), (Op::Sync, "log")] {
        let disk = SimDisk::new(0);
        let store = options(&disk).durability(Durability::Buffered).open(DIR).unwrap();
        let rows = family(&store, "a");
        fill(&rows, 500);
        store.checkpoint().unwrap();
        disk.set_hook(move |disk, call| {
            if is(call, op, extension) && thread::current().name() == Some("dbkv-checkpoint") {
                disk.clear_hook();
                panic!("a simulated bug");
            }
            None
        });
        let failure = |n: u32| Some((n, rows.set(n.to_be_bytes(), value(n)).err()?));
        let (written, error) = (500..100_000).find_map(failure).expect("the panic went unnoticed");
        assert!(error.kind() == ErrorKind::Io && error.to_string().contains("panicked"), "{error}");
        assert_holds(&rows, 0..written);
        assert_eq!(rows.iter().map(Result::unwrap).count(), written as usize);
        assert_eq!(store.close().unwrap_err().kind(), ErrorKind::Io);
        assert_holds(&family(&options(&disk).open(DIR).unwrap(), "a"), 0..written);
    }
}

#[test]
fn a_damaged_block_fails_only_the_reads_that_need_it() {
    let disk = SimDisk::new(0);
    let open = || {
        options(&disk)
            .compression(Compression::None)
            .layout(Layout::FilePerTenant)
            .open(DIR)
            .unwrap()
    };
    let store = open();
    ["a", "b"].iter().for_each(|tenant| fill(&family(&store, tenant), 200));
    store.close().unwrap();
    let base = format!("{DIR}/tenants/1/00000001.values");
    let at = disk.read(&base).unwrap().windows(8).position(|bytes| bytes == b"<000100>").unwrap();
    disk.flip(&base, at as u64, 1).unwrap();

    let store = open();
    let (damaged, other) = (family(&store, "a"), family(&store, "b"));
    let snapshots = [&damaged, &other].map(|family| family.tenant().snapshot().unwrap());
    let unreadable = |n: &u32| {
        let error = damaged.get(n.to_be_bytes()).err();
        error
            .inspect(|e| assert!(e.kind() == ErrorKind::Corrupt && e.to_string().contains(&base)))
            .is_some()
    };
    let (lost, intact): (Vec<u32>, _) = (0..200).partition(unreadable);
    assert!(lost.contains(&100) && lost.len() <= 2, "{lost:?}");
    assert_holds(&damaged, intact);
    let scan_error = damaged.iter().find_map(Result::err).unwrap();
    assert_eq!(scan_error.kind(), ErrorKind::Corrupt);
    let snapshot_error = snapshots[0].iter(&damaged).find_map(Result::err).unwrap();
    assert_eq!(snapshot_error.kind(), ErrorKind::Corrupt);
    assert_eq!(snapshots[1].iter(&other).map(Result::unwrap).count(), 200);

    damaged.set(0_u32.to_be_bytes(), "new").unwrap();
    store.close().unwrap();
    let store = open();
    assert_eq!(&*family(&store, "a").get(0_u32.to_be_bytes()).unwrap().unwrap(), b"new");
    family(&store, "a").get(100_u32.to_be_bytes()).unwrap_err();
    store.close().expect("the read was told of the damage, and closing has nothing to write");
}

#[test]
fn a_write_whose_sync_failed_does_not_make_a_later_crash_look_like_damage() {
    for seed in 0..8 {
        let disk = SimDisk::new(seed);
        let rows = family(&options(&disk).open(DIR).unwrap(), "a");
        fill(&rows, 1);
        fail_once(&disk, 0, |call| is(call, Op::Sync, "log"));
        rows.set("doubtful", value(1)).unwrap_err();

        // The next process replays it from the page cache, and loses power at every sync.
        let disk = disk.after_kill();
        disk.set_hook(move |disk, call| {
            if call.op == Op::Sync {
                let store = options(&disk.after_power_loss(seed)).open(DIR).unwrap();
                assert_holds(&family(&store, "a"), 0..1);
            }
            None
        });
        options(&disk).open(DIR).unwrap().close().unwrap();
    }
}

#[test]
fn a_store_in_directories_that_nobody_synced_survives_power_loss() {
    for seed in 0..16 {
        let disk = SimDisk::new(seed);
        for dir in ["/a", "/a/b", "/a/b/store"] {
            kv_wal::fs::Fs::create_dir(&disk, dir.as_ref()).unwrap();
        }
        let rows = family(&options(&disk).open("/a/b/store").unwrap(), "a");
        fill(&rows, 1);
        let store = options(&disk.after_power_loss(seed)).open("/a/b/store").unwrap();
        assert_holds(&family(&store, "a"), 0..1);
    }
}

/// Runs `scenario` on a new store with each of the disk's calls failing in turn. It gives what it
/// expects of the store once that is reopened.
fn with_each_call_failing<Check: FnOnce(&Store)>(
    prepare: impl Fn(&Store),
    scenario: impl Fn(&Store) -> Check,
) {
    for nth in 0.. {
        let disk = SimDisk::new(0);
        let open = |disk: &SimDisk| {
            internal::simulated(options(disk), 0).layout(Layout::FilePerTenant).open(DIR).unwrap()
        };
        let store = open(&disk);
        prepare(&store);
        let calls = fail_once(&disk, nth, |call| call.op.changes_disk());
        let check = scenario(&store);
        let was_reached = calls.load(SeqCst) > nth;
        check(&open(&disk.after_kill()));
        if !was_reached {
            return;
        }
    }
}

#[test]
fn a_tenant_that_could_not_be_made_does_not_return_once_its_name_is_dropped() {
    with_each_call_failing(
        |_| {},
        |store| {
            let made = store.tenant("a").or_else(|_| store.tenant("a"));
            let dropped = made.and_then(|_| store.drop_tenant("a")).is_ok();
            move |store: &Store| assert!(!dropped || store.tenants().unwrap().is_empty())
        },
    );
}

#[test]
fn a_crash_while_an_unlisted_tenant_is_removed_leaves_no_damaged_one() {
    let disk = SimDisk::new(0);
    let store = options(&disk).layout(Layout::FilePerTenant).open(DIR).unwrap();
    disk.set_hook(|disk, call| {
        for seed in (0..8).filter(|_| call.op == Op::Remove) {
            let store = options(&disk.after_power_loss(seed)).open(DIR).unwrap();
            family(&store, "a");
        }
        (is(call, Op::Create, "log")).then_some(Fault::Full)
    });
    assert_eq!(store.tenant("a").unwrap_err().kind(), ErrorKind::Io);
    assert_eq!(disk.files().iter().find(|(path, _)| path.iter().any(|at| at == "tenants")), None);
}

#[test]
fn a_tenant_that_could_not_be_dropped_keeps_the_writes_that_it_then_takes() {
    with_each_call_failing(
        |store| drop(family(store, "a")),
        |store| {
            let rows = family(store, "a");
            let written = store.drop_tenant("a").is_err() && rows.set("k", "").is_ok();
            move |store: &Store| assert!(!written || family(store, "a").contains("k").unwrap())
        },
    );
}
