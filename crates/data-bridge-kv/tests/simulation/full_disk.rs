//! On a full disk, reads and deletions go on, and writes resume when there is room.

use crate::support::*;
use crate::{DIR, DURABILITIES, LAYOUTS, options};
use data_bridge_kv::{Compression, ErrorKind, Family, Options, Store, VolumeState, internal};
use kv_wal::fs::Fs;
use kv_wal::sim::{Fault, Op, SimDisk};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

const CAPACITY_BYTES: u64 = 12 << 20;

/// An empty disk for each layout and durability, with a budget below its size and one above.
fn disks() -> impl Iterator<Item = (SimDisk, Options)> {
    (0..8).map(|n| {
        let disk = SimDisk::new(0);
        disk.set_capacity(Some(CAPACITY_BYTES));
        let options = options(&disk).layout(LAYOUTS[n % 2]).durability(DURABILITIES[n / 2 % 2]);
        // The tests count on a row taking its own size.
        let options = options.compression(Compression::None);
        (disk, internal::simulated(options.memory_budget([1 << 20, 256 << 20][n / 4]), 0))
    })
}

/// Writes rows from `first` on until the disk is full, and gives the first that is not written.
fn fill_up(rows: &Family, first: u32) -> u32 {
    let failure = |n: u32| Some((n, rows.set(n.to_be_bytes(), value(n)).err()?));
    let (end, error) = (first..).find_map(failure).unwrap();
    assert!(error.kind() == ErrorKind::Io && error.to_string().contains("no space"), "{error}");
    end
}

/// Another program takes all the space that is left.
fn crowd_out(disk: &SimDisk) {
    let file = disk.create("/filler".as_ref()).unwrap();
    file.write_at(0, &vec![1; CAPACITY_BYTES as usize]).unwrap_err();
}

fn assert_survives(disk: &SimDisk, store: &Store, numbers: std::ops::Range<u32>) {
    store.sync().unwrap();
    let crashed = options(&disk.after_power_loss(0)).open(DIR).unwrap();
    assert_holds(&family(&crashed, "a"), numbers.clone());
    assert_eq!(family(&crashed, "a").iter().count(), numbers.len());
    assert_eq!(crashed.verify().unwrap().damage, []);
}

#[test]
fn writes_resume_when_space_is_freed() {
    for (disk, options) in disks() {
        disk.create("/other".as_ref()).unwrap().write_at(0, &vec![1; 4 << 20]).unwrap();
        let store = options.open(DIR).unwrap();
        let rows = family(&store, "a");
        let end = fill_up(&rows, 0);
        tick(&store);
        assert_holds(&rows, 0..end);
        let stats = store.stats().unwrap();
        assert_eq!(stats.tenants[0].volume.state, VolumeState::DiskFull);
        assert!(stats.tenants[0].volume.reason.as_ref().unwrap().contains("no space"));

        disk.remove_file("/other".as_ref()).unwrap();
        tick(&store);
        assert_eq!(store.stats().unwrap().tenants[0].volume.state, VolumeState::Writable);
        let further = fill_up(&rows, end);
        assert!(further > end + 500, "only {} more rows fitted", further - end);
        assert_survives(&disk, &store, 0..further);
    }
}

#[test]
fn deleting_on_a_full_disk_makes_room_again_and_again() {
    for (disk, options) in disks() {
        let store = options.open(DIR).unwrap();
        let rows = family(&store, "a");
        let (mut start, mut end) = (0, fill_up(&rows, 0));
        let capacity_rows = end;
        for round in 0..4 {
            let middle = start + (end - start) / 2;
            match round {
                0 | 2 => (start..middle).for_each(|n| rows.delete(n.to_be_bytes()).unwrap()),
                _ => rows.delete_range(..middle.to_be_bytes()).unwrap(),
            }
            (start, end) = (middle, fill_up(&rows, end));
            assert!(end - start > capacity_rows * 3 / 4, "{} of {capacity_rows} rows", end - start);
        }
        assert_survives(&disk, &store, start..end);
    }
}

#[test]
fn clearing_or_dropping_makes_room_for_another_tenant() {
    let removals: [fn(&Store); 3] = [
        |store| family(store, "big").clear().unwrap(),
        |store| assert!(store.tenant("big").unwrap().drop_family("rows").unwrap()),
        |store| assert!(store.drop_tenant("big").unwrap()),
    ];
    for (remove, (disk, options)) in
        removals.into_iter().cycle().zip(disks().chain(disks()).take(12))
    {
        let store = options.open(DIR).unwrap();
        let (big, rows) = (family(&store, "big"), family(&store, "a"));
        let capacity_rows = fill_up(&big, 0);
        remove(&store);
        let end = fill_up(&rows, 0);
        assert!(end > capacity_rows * 3 / 4, "{end} of {capacity_rows} rows");
        assert_survives(&disk, &store, 0..end);
    }
}

#[test]
fn deletions_make_room_for_a_checkpoint_that_another_program_crowded_out() {
    for (disk, options) in disks().skip(4) {
        let store = options.open(DIR).unwrap();
        let rows = family(&store, "a");
        (0..1600_u32).for_each(|n| rows.set(n.to_be_bytes(), value(n)).unwrap());
        store.checkpoint().unwrap();
        rows.set_many((1600..2700_u32).map(|n| (n.to_be_bytes(), value(n)))).unwrap();
        crowd_out(&disk);
        store.checkpoint().unwrap_err();
        rows.set("k", "v").unwrap_err();
        assert_holds(&rows, 0..2700);

        (0..1600_u32).for_each(|n| rows.delete(n.to_be_bytes()).unwrap());
        let end = fill_up(&rows, 2700);
        assert!(end > 3200, "only {} more rows fitted", end - 2700);
        assert_survives(&disk, &store, 1600..end);
    }
}

#[test]
fn a_store_that_is_opened_on_a_full_disk_is_read_and_cleared() {
    for (crashes, (disk, settings)) in
        [false, true].into_iter().flat_map(|it| disks().map(move |d| (it, d)))
    {
        let store = settings.clone().open(DIR).unwrap();
        let end = fill_up(&family(&store, "a"), 0);
        if !crashes {
            store.clone().close().unwrap();
        }
        let disk = disk.after_kill();
        disk.set_capacity(Some(CAPACITY_BYTES));
        let store = internal::with_fs(settings, Arc::new(disk.clone())).open(DIR).unwrap();
        let rows = family(&store, "a");
        assert_holds(&rows, 0..end);
        rows.clear().unwrap();
        assert!(fill_up(&rows, 0) > end * 3 / 4);
    }
}

#[test]
fn a_crashed_store_whose_log_does_not_fit_is_read_and_takes_deletions() {
    for (deletes, (disk, settings)) in
        [false, true].into_iter().flat_map(|it| disks().skip(4).map(move |disk| (it, disk)))
    {
        let store = settings.clone().open(DIR).unwrap();
        fill(&family(&store, "a"), 1500);
        let disk = disk.after_kill();
        disk.set_capacity(Some(CAPACITY_BYTES));
        crowd_out(&disk);
        let store = internal::with_fs(settings, Arc::new(disk.clone())).open(DIR).unwrap();
        let rows = family(&store, "a");
        assert_holds(&rows, 0..1500);
        assert_eq!(rows.set("k", "v").unwrap_err().kind(), ErrorKind::Io);
        assert_eq!(store.verify().unwrap().damage, []);

        match deletes {
            true => rows.delete_range(..1400_u32.to_be_bytes()).unwrap(),
            false => disk.remove_file("/filler".as_ref()).unwrap(),
        }
        rows.set(1500_u32.to_be_bytes(), value(1500)).unwrap();
        assert_survives(&disk, &store, if deletes { 1400 } else { 0 }..1501);
    }
}

#[test]
fn a_crashed_store_is_read_whichever_call_fails_while_it_opens_on_a_full_disk() {
    let start = SimDisk::new(0);
    let store = internal::simulated(options(&start), 0).open(DIR).unwrap();
    let rows = family(&store, "a");
    // These leave the end of the base free, so redb shortens the file when it next closes it.
    rows.set_many((0..3000_u32).map(|n| (n.to_be_bytes(), [0; 100]))).unwrap();
    store.checkpoint().unwrap();
    rows.clear().unwrap();
    for round in 0..4 {
        family(&store, "b").set("round", [round]).unwrap();
        store.checkpoint().unwrap();
    }
    (0..60_u32).for_each(|n| rows.set(n.to_be_bytes(), value(n)).unwrap());
    for nth in 0.. {
        let (disk, calls) = (start.after_kill(), Arc::new(AtomicU64::new(0)));
        let counted = calls.clone();
        disk.set_hook(move |_, call| match call.op {
            _ if counted.fetch_add(1, SeqCst) == nth => Some(Fault::Io),
            Op::Create => Some(Fault::Full),
            _ => None,
        });
        let opened = internal::simulated(options(&disk), 0).open(DIR);
        if calls.fetch_add(1 << 32, SeqCst) <= nth {
            return assert!(nth > 50);
        }
        opened.iter().for_each(|store| assert_holds(&family(store, "a"), 0..60));
    }
}

#[test]
fn rows_that_expire_on_a_full_disk_make_room() {
    for (_, options) in disks().step_by(3) {
        let now_s = Arc::new(AtomicU64::new(0));
        let clock = now_s.clone();
        let options =
            internal::with_clock(options, move || Duration::from_secs(clock.load(SeqCst)));
        let rows = family(&options.open(DIR).unwrap(), "a");
        let set = |n: &u32| rows.set_with_ttl(n.to_be_bytes(), value(*n), Duration::from_secs(5));
        let end = (0..).find(|n| set(n).is_err()).unwrap();
        now_s.store(5, SeqCst);
        assert!(fill_up(&rows, end) - end > end * 3 / 4);
    }
}

#[test]
fn a_scan_outlasts_the_tries_on_a_full_disk() {
    for (disk, options) in disks().skip(4) {
        let store = options.open(DIR).unwrap();
        let rows = family(&store, "a");
        fill(&rows, 1100);
        store.checkpoint().unwrap();
        fill(&rows, 1100);
        crowd_out(&disk);
        store.checkpoint().unwrap_err();
        let scan = rows.iter().inspect(|_| tick(&store)).take(5);
        assert_eq!(scan.map(Result::unwrap).count(), 5);
    }
}

#[test]
fn giving_pages_back_spares_those_that_redb_has_changed_since_its_commit() {
    // A tenant's own volume has a small cache, so such pages are read back from the file.
    for (disk, options) in disks().skip(1).step_by(2) {
        let store = options.open(DIR).unwrap();
        let rows = family(&store, "a");
        fill(&rows, 300);
        store.checkpoint().unwrap();
        crowd_out(&disk);
        fill_up(&rows, 0);
        for n in 0..20_u32 {
            rows.delete((n * 10).to_be_bytes()).unwrap();
            store.checkpoint().unwrap();
            assert_eq!(rows.iter().map(Result::unwrap).count() as u32, 299 - n);
        }
        store.close().unwrap();
    }
}

/// A key that follows no order.
fn scattered(n: u32) -> [u8; 32] {
    std::array::from_fn(|at| n.wrapping_mul(0x9E37_79B1).to_be_bytes()[at % 4])
}

/// Writes `numbers` as small rows in batches, and gives how many fitted.
fn write_scattered(rows: &Family, numbers: std::ops::Range<u32>) -> u32 {
    let batch = |first: &u32| rows.set_many((*first..first + 100).map(|n| (scattered(n), [7; 40])));
    numbers.step_by(100).take_while(|first| batch(first).is_ok()).count() as u32 * 100
}

#[test]
fn deleting_many_small_scattered_rows_makes_room() {
    for (_, options) in disks().skip(6) {
        let store = options.open(DIR).unwrap();
        let rows = family(&store, "a");
        let count = write_scattered(&rows, 0..u32::MAX);
        for first in (0..count / 2).step_by(100) {
            rows.delete_many((first..first + 100).map(scattered)).unwrap();
        }
        let more = write_scattered(&rows, count..u32::MAX);
        assert!(more > count / 4, "{more} rows took the place of {}", count / 2);
        rows.delete_range(..).unwrap();
        assert_eq!(write_scattered(&rows, 0..count / 200 * 100), count / 200 * 100);
        assert_eq!(store.verify().unwrap().damage, []);
        store.close().unwrap();
    }
}

#[test]
fn merging_new_keys_leaves_the_room_that_deletions_need() {
    let (disk, options) = disks().nth(6).unwrap();
    // Checkpoints become runs only beside a large table.
    let capacity_bytes = 3 * CAPACITY_BYTES;
    disk.set_capacity(Some(capacity_bytes));
    let store = options.open(DIR).unwrap();
    let rows = family(&store, "a");
    let count = write_scattered(&rows, 0..u32::MAX);
    (0..8).for_each(|_| drop(store.checkpoint()));
    let free_bytes = capacity_bytes - disk.used_bytes();
    assert!(free_bytes > 1 << 20, "{free_bytes} bytes are free after {count} rows");
}

#[test]
fn overwriting_what_fits_never_fills_the_disk() {
    for (_, options) in disks().skip(2).step_by(5) {
        let store = options.open(DIR).unwrap();
        let rows = family(&store, "a");
        (0..3).for_each(|_| assert_eq!(write_scattered(&rows, 0..50_000), 50_000));
        assert_eq!(rows.iter().count(), 50_000);
        assert_eq!(store.verify().unwrap().damage, []);
    }
}

#[test]
fn a_value_that_is_too_large_to_checkpoint_can_be_deleted() {
    for (reopens, (disk, settings)) in
        [false, true].into_iter().flat_map(|it| disks().take(2).map(move |disk| (it, disk)))
    {
        let mut store = settings.clone().open(DIR).unwrap();
        family(&store, "a").set("large", vec![7; 6 << 20]).unwrap();
        store.checkpoint().unwrap_err();
        if reopens {
            store.close().unwrap_err();
            store = settings.open(DIR).unwrap();
        }
        let rows = family(&store, "a");
        assert_eq!(rows.get("large").unwrap().unwrap().len(), 6 << 20);
        rows.delete("large").unwrap();
        let end = fill_up(&rows, 0);
        assert!(end > 2000, "{end} rows fitted");
        assert_survives(&disk, &store, 0..end);
    }
}

#[test]
fn a_compaction_that_fails_at_its_last_step_leaves_no_copy() {
    let (disk, options) = disks().next().unwrap();
    let store = options.open(DIR).unwrap();
    fill(&family(&store, "a"), 100);
    store.checkpoint().unwrap();
    fail_once(&disk, 0, |call| call.path.ends_with("MANIFEST.new"));
    store.compact().unwrap_err();
    tick(&store);
    assert!(!disk.files().iter().any(|(path, _)| path.ends_with("00000002.base")));
}
