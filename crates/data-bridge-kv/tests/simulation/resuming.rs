//! A fault that leaves the disk's state known ends when its cause does.

use crate::support::*;
use crate::{DIR, DURABILITIES, LAYOUTS, options};
use data_bridge_kv::{ErrorKind, Family, Layout, Store, VolumeState, internal};
use kv_wal::sim::{Call, Fault, Op, SimDisk};
use std::sync::atomic::Ordering::SeqCst;

fn stores() -> impl Iterator<Item = (SimDisk, Store)> {
    let settings = LAYOUTS.map(|layout| DURABILITIES.map(|durability| (layout, durability)));
    settings.concat().into_iter().map(|(layout, durability)| {
        let disk = SimDisk::new(0);
        let options = options(&disk).layout(layout).durability(durability).max_open_tenants(2);
        (disk.clone(), internal::simulated(options, 0).open(DIR).unwrap())
    })
}

fn state(family: &Family) -> VolumeState {
    family.tenant().stats().unwrap().volume.state
}

fn needs_a_descriptor(call: Call<'_>) -> Option<Fault> {
    let opens = [Op::Create, Op::Open, Op::OpenToRead, Op::List, Op::SyncDir];
    opens.contains(&call.op).then_some(Fault::NoDescriptors)
}

#[test]
fn writes_resume_when_descriptors_are_free_again() {
    for (disk, store) in stores() {
        let rows = family(&store, "a");
        fill(&rows, 100);
        disk.set_hook(|_, call| needs_a_descriptor(call));
        assert_eq!(store.checkpoint().unwrap_err().kind(), ErrorKind::Io);
        store.tenant("b").unwrap_err();
        tick(&store);
        let volume = rows.tenant().stats().unwrap().volume;
        assert_eq!(volume.state, VolumeState::Retrying);
        assert!(volume.reason.unwrap().contains("too many open files"));
        assert!(rows.set("k", "v").unwrap_err().to_string().contains("too many open files"));
        assert_holds(&rows, 0..100);

        disk.clear_hook();
        tick(&store);
        assert_eq!(state(&rows), VolumeState::Writable);
        (100..1000).for_each(|n: u32| rows.set(n.to_be_bytes(), value(n)).unwrap());
        fill(&family(&store, "b"), 1);
        store.sync().unwrap();
        let crashed = options(&disk.after_power_loss(0)).open(DIR).unwrap();
        assert_holds(&family(&crashed, "a"), 0..1000);
    }
}

#[test]
fn whichever_call_fails_only_a_failure_of_the_log_lasts() {
    for nth in 0.. {
        let mut was_reached = false;
        for (disk, store) in stores() {
            let rows = family(&store, "a");
            fill(&rows, 20);
            store.sync().unwrap();
            let is_not_the_logs = |call: Call<'_>| {
                !is(call, Op::Write, "log") && !is(call, Op::Sync, "log") && call.op != Op::Store
            };
            let calls = fail_once(&disk, nth, is_not_the_logs);
            let _ = store.checkpoint();
            let _ = store.tenant("b").and_then(|_| store.drop_tenant("b"));
            let _ = store.compact();
            was_reached |= calls.load(SeqCst) > nth;

            disk.clear_hook();
            fill(&rows, 40);
            fill(&family(&store, "c"), 1);
            store.checkpoint().unwrap();
            assert_eq!(store.verify().unwrap().damage, [], "call {nth}");
            let crashed = options(&disk.after_power_loss(nth as u64)).open(DIR).unwrap();
            assert_holds(&family(&crashed, "a"), 0..40);
        }
        if !was_reached {
            return;
        }
    }
}

#[test]
fn a_failed_sync_of_the_log_is_never_retried_into_a_success() {
    for (disk, store) in stores() {
        let rows = family(&store, "a");
        fill(&rows, 1);
        store.sync().unwrap();
        fail_once(&disk, 0, |call| is(call, Op::Sync, "log"));
        rows.set("k", "v").and_then(|()| store.sync()).unwrap_err();
        tick(&store);
        assert_eq!(state(&rows), VolumeState::Failed);
        for outcome in [store.sync(), store.checkpoint(), rows.set("k", "v"), rows.delete("k")] {
            assert!(outcome.unwrap_err().to_string().contains("open the store again"));
        }
    }
}

#[test]
fn a_passing_fault_does_not_hide_that_the_log_has_failed() {
    for durability in DURABILITIES {
        let disk = SimDisk::new(0);
        disk.set_mappable(false);
        let store =
            internal::simulated(options(&disk).durability(durability), 0).open(DIR).unwrap();
        let rows = family(&store, "a");
        fill(&rows, 1);
        store.sync().unwrap();
        fail_once(&disk, 0, |call| is(call, Op::Write, "log"));
        rows.set("k", "v").unwrap_err();
        let assert_blames_the_log = || {
            let volume = store.stats().unwrap().root;
            let reason = volume.reason.unwrap();
            assert_eq!(volume.state, VolumeState::Failed);
            assert!(
                reason.contains(".log: ") && reason.contains("open the store again"),
                "{reason}"
            );
        };
        fail_once(&disk, 0, |call| is(call, Op::Write, "base"));
        assert_blames_the_log();
        store.checkpoint().unwrap_err();
        assert_blames_the_log();
    }
}

#[test]
fn a_drop_whose_sync_fails_takes_nothing_else_out_of_a_backup() {
    for layout in LAYOUTS {
        let disk = SimDisk::new(0);
        let store = internal::simulated(options(&disk).layout(layout), 0).open(DIR).unwrap();
        fill(&family(&store, "a"), 10);
        let tenant = store.tenant("a").unwrap();
        tenant.family("doomed").unwrap();
        fail_once(&disk, 0, |call| is(call, Op::Sync, "log"));
        tenant.drop_family("doomed").unwrap_err();
        store.backup("/backup").unwrap();
        assert_holds(&family(&options(&disk).open("/backup").unwrap(), "a"), 0..10);
        assert_eq!(store.stats().unwrap().tenants.iter().filter(|it| it.name == "a").count(), 1);
    }
}

#[test]
fn reads_go_on_when_the_file_system_turns_read_only() {
    for (disk, store) in stores() {
        let families = ["a", "b", "c"].map(|name| family(&store, name));
        families.iter().for_each(|rows| fill(rows, 1000));
        store.checkpoint().unwrap();
        fill(&families[2], 10);
        store.sync().unwrap();
        disk.set_hook(|_, call| {
            (call.op == Op::Open || call.op.changes_disk()).then_some(Fault::ReadOnly)
        });
        store.checkpoint().unwrap_err();
        for rows in &families {
            let scan = rows.iter();
            tick(&store);
            assert_eq!(scan.map(Result::unwrap).count(), 1000);
            assert_holds(rows, 0..1000);
            assert_eq!(rows.set("k", "v").unwrap_err().kind(), ErrorKind::Io);
        }

        disk.clear_hook();
        families.iter().for_each(|rows| fill(rows, 1001));
        store.close().unwrap();
        let store = options(&disk).open(DIR).unwrap();
        ["a", "b", "c"].iter().for_each(|name| assert_holds(&family(&store, name), 0..1001));
    }
}

#[test]
fn tenants_that_cannot_checkpoint_do_not_add_up_past_the_budget() {
    let disk = SimDisk::new(0);
    let settings = options(&disk).layout(Layout::FilePerTenant).memory_budget(8 << 20);
    let store = internal::simulated(settings, 0).open(DIR).unwrap();
    let families = Vec::from_iter((0..12).map(|n| family(&store, &n.to_string())));
    disk.set_hook(|_, call| is(call, Op::Write, "base").then_some(Fault::Io));
    for rows in &families {
        assert!((0..10_000_u32).any(|n| rows.set(n.to_be_bytes(), value(n)).is_err()));
    }
    let cached_bytes = store.stats().unwrap().cached_bytes;
    assert!(cached_bytes < 8 << 20, "{cached_bytes} bytes are held");
    disk.clear_hook();
    tick(&store);
    assert_eq!(store.stats().unwrap().dirty_bytes, 0);
}

#[test]
fn a_deletion_outlasts_faults_of_changing_kinds_in_one_checkpoint() {
    for (second, third) in (0..12).flat_map(|second| (0..16).map(move |third| (second, third))) {
        let disk = SimDisk::new(0);
        let open = || internal::simulated(options(&disk), 0).open(DIR).unwrap();
        let store = open();
        let rows = family(&store, "a");
        store.checkpoint().unwrap();
        let checkpoint_failing_from = |first: usize, fault: Fault| {
            let writes = std::sync::atomic::AtomicUsize::new(0);
            disk.set_hook(move |_, call| {
                (is(call, Op::Write, "base") && writes.fetch_add(1, SeqCst) >= first)
                    .then_some(fault)
            });
            store.checkpoint()
        };
        rows.set("k", "v").unwrap();
        checkpoint_failing_from(0, Fault::Full).unwrap_err();
        rows.delete("k").unwrap();
        let _ = checkpoint_failing_from(second, Fault::Io);
        let _ = checkpoint_failing_from(third, Fault::Full);
        disk.clear_hook();
        store.close().unwrap();
        assert_eq!(family(&open(), "a").get("k").unwrap(), None, "faults from {second}, {third}");
    }
}

#[test]
fn verifying_a_crashed_store_for_reading_only_counts_the_rows_in_its_log() {
    let disk = SimDisk::new(0);
    let store = internal::simulated(options(&disk), 0).open(DIR).unwrap();
    fill(&family(&store, "a"), 500);
    let checked = |read_only| {
        let store = options(&disk.after_kill()).read_only(read_only).open(DIR).unwrap();
        store.verify().unwrap().checked_rows
    };
    assert_eq!((checked(true), checked(false)), (502, 502));
}
