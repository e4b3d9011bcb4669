//! Collection needs space to free space.

use super::*;
use data_bridge_kv::{ChangeKind, Durability, ErrorKind, VolumeState};
use kv_wal::sim::Fault;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

#[test]
fn a_disk_that_fills_at_any_call_of_a_collection_loses_nothing_and_it_goes_on() -> Outcome {
    let (start, store, _) = new_store()?;
    store_rows(&store, 0..300)?;
    delete_rows(&store, (0..300).filter(|n| n % 3 > 0))?;
    store.close()?;
    for nth in 0.. {
        let disk = start.after_kill();
        let store = open(&disk)?;
        let (rows, calls) = (store.family("rows")?, Arc::new(AtomicUsize::new(0)));
        let counted = calls.clone();
        disk.set_hook(move |_, call| {
            let needs_space = matches!(call.op, Op::Create | Op::Write | Op::Resize | Op::Sync);
            (needs_space && counted.fetch_add(1, SeqCst) >= nth).then_some(Fault::Full)
        });
        let outcome = collect(&rows);
        if calls.load(SeqCst) <= nth {
            assert!(nth > 4);
            return outcome;
        }
        outcome.unwrap_err();
        idle(&store);
        assert_holds_only(&rows, (0..300).step_by(3));
        assert_holds_only(
            &open(&disk.after_power_loss(nth as u64))?.family("rows")?,
            (0..300).step_by(3),
        );

        disk.clear_hook();
        idle(&store);
        assert_eq!(volume(&rows)?.state, VolumeState::Writable);
        assert!(bytes_of(&disk, ".values") < 105 * VALUE_BYTES, "{nth}: {:?}", disk.files());
        assert_holds_only(&reopen(&disk, store)?.1, (0..300).step_by(3));
    }
    Ok(())
}

#[test]
fn deleting_scattered_values_on_a_full_disk_makes_room() -> Outcome {
    let mut punches = 0;
    // With the larger budget, one file holds more than the disk has left for moving it.
    for budget_bytes in [1 << 20, 256 << 20] {
        let disk = SimDisk::new(1);
        disk.set_capacity(Some(16 << 20));
        let store = on(&disk).memory_budget(budget_bytes).open(DIR)?;
        let rows = store.family("rows")?;
        let fill_up = |first: usize| {
            let failure = |n: usize| Some((n, rows.set(key(n), noise(n)).err()?));
            let (end, error) = (first..).find_map(failure).unwrap();
            assert!(error.kind() == ErrorKind::Io && error.to_string().contains("no space"));
            end
        };
        let full = fill_up(0);
        // The power fails just after each time that part of a value file is given back.
        let (crashes, follows_punch) = (Arc::new(Mutex::new(Vec::new())), AtomicBool::new(false));
        let seen = crashes.clone();
        disk.set_hook(move |disk, call| {
            let is_punch = call.op == Op::Punch && call.path.to_string_lossy().ends_with(".values");
            if follows_punch.swap(is_punch, SeqCst) {
                let mut seen = seen.lock().unwrap();
                let seed = seen.len() as u64;
                seen.push(disk.after_power_loss(seed));
            }
            None
        });
        store.sync()?;
        (0..full).filter(|n| n % 2 > 0).try_for_each(|n| rows.delete(key(n)))?;
        idle(&store);
        disk.clear_hook();
        let crashes = std::mem::take(&mut *crashes.lock().unwrap());
        punches += crashes.len();
        for disk in crashes.iter().step_by(crashes.len() / 4 + 1) {
            let store = open(disk)?;
            let kept =
                store.family("rows")?.iter().map(Result::unwrap).filter(|(key, _)| key[7] % 2 == 0);
            assert!(kept.map(|(_, value)| value.to_vec()).eq((0..full).step_by(2).map(noise)));
        }
        let end = fill_up(full);
        assert!(end - full > full / 3, "{} rows fitted where {} had gone", end - full, full / 2);
        store.sync()?;
        let crashed = open(&disk.after_power_loss(1))?;
        for rows in [rows, crashed.family("rows")?] {
            assert_holds_only(&rows, (0..full).step_by(2).chain(full..end));
        }
        assert_eq!(crashed.verify()?.damage, []);
    }
    assert!(punches > 0);
    Ok(())
}

#[test]
fn collection_rests_while_another_program_has_filled_the_disk() -> Outcome {
    for free_bytes in [0, 3, 1000] {
        let (disk, store, rows) = new_store()?;
        store_rows(&store, 0..800)?;
        delete_rows(&store, (0..800).step_by(2))?;
        disk.set_capacity(Some(disk.used_bytes() + free_bytes));
        internal::tick(&store);
        assert!((0..100).any(|_| !internal::run_job(&store)), "{free_bytes} bytes are free");
        disk.set_capacity(None);
        idle(&store);
        assert_eq!(volume(&rows)?.garbage_bytes, 0);
        assert_holds_only(&rows, (1..800).step_by(2));
    }
    Ok(())
}

fn large(number: usize, bytes: usize) -> Vec<u8> {
    let mut value = vec![0; bytes];
    fastrand::Rng::with_seed(number as u64).fill(&mut value);
    value
}

#[test]
fn all_garbage_is_collected_after_the_disk_has_been_full() -> Outcome {
    for (value_bytes, by_itself) in [(4000, true), (4000, false), (64 << 10, true)] {
        let disk = SimDisk::new(1);
        disk.set_capacity(Some(48 << 20));
        let store = on(&disk).durability(Durability::Buffered).open(DIR)?;
        let rows = store.family("rows")?;
        let full = (0..).find(|n| rows.set(key(*n), large(*n, value_bytes)).is_err()).unwrap();
        (0..full).filter(|n| n % 3 > 0).try_for_each(|n| rows.delete(key(n)))?;
        store.checkpoint()?;
        match by_itself {
            true => idle(&store),
            false => store.compact()?,
        }
        assert!(disk.used_bytes() < 24 << 20, "{value_bytes}: {} bytes", disk.used_bytes());
        for n in (0..full).step_by(3) {
            assert!(rows.get(key(n))?.unwrap() == large(n, value_bytes));
        }
    }
    Ok(())
}

#[test]
fn values_that_are_too_large_to_move_stay_and_the_space_between_them_comes_back() -> Outcome {
    const BYTES: usize = 3 << 20;
    // In the first case too little is deleted for a value ever to be moved.
    for kept in [&[0, 1, 3, 4][..], &[1, 4], &[5], &[0]] {
        let (disk, store, rows) = new_store()?;
        rows.set_many((0..6).map(|n| (key(n), large(n, BYTES))))?;
        store.checkpoint()?;
        let full_bytes = disk.used_bytes();
        disk.set_capacity(Some(full_bytes));
        rows.set(key(9), large(9, 2 * BYTES)).unwrap_err();
        rows.delete_many((0..6).filter(|n| !kept.contains(n)).map(key))?;
        for _ in 0..8 {
            internal::tick(&store);
            assert!((0..100).any(|_| !internal::run_job(&store)), "{kept:?}");
        }
        let freed_bytes = full_bytes - disk.used_bytes();
        assert!(freed_bytes as usize > (6 - kept.len()) * BYTES - (1 << 20), "{kept:?}");
        rows.set("small", "value")?;

        let crashed = open(&disk.after_power_loss(1))?;
        assert_eq!(crashed.verify()?.damage, []);
        disk.set_capacity(None);
        idle(&store);
        assert_eq!(volume(&rows)?.garbage_bytes, 0);
        for rows in [rows, crashed.family("rows")?] {
            assert!(kept.iter().all(|n| rows.get(key(*n)).unwrap().unwrap() == large(*n, BYTES)));
        }
    }
    Ok(())
}

#[test]
fn a_snapshot_from_before_a_compaction_keeps_all_of_a_file_that_has_been_emptied() -> Outcome {
    let (disk, store, rows) = new_store()?;
    store_rows(&store, 0..900)?;
    let snapshot = rows.tenant().snapshot()?;
    store.compact()?;
    delete_rows(&store, (0..900).step_by(2))?;
    disk.set_capacity(Some(disk.used_bytes() + (3 << 19)));
    collect(&rows)?;
    assert_eq!(volume(&rows)?.garbage_bytes, 0);
    for n in 0..900 {
        assert!(snapshot.get(&rows, key(n))?.unwrap() == noise(n));
    }
    Ok(())
}

#[test]
fn collection_rests_while_a_snapshot_keeps_a_file_whose_values_are_too_large_to_move() -> Outcome {
    const BYTES: usize = 3 << 20;
    for is_compacted in [false, true] {
        let (disk, store, rows) = new_store()?;
        rows.set_many((0..6).map(|n| (key(n), large(n, BYTES))))?;
        store.checkpoint()?;
        let snapshot = rows.tenant().snapshot()?;
        if is_compacted {
            store.compact()?;
        }
        disk.set_capacity(Some(disk.used_bytes() + 2 * BYTES as u64));
        delete_rows(&store, 1..5)?;
        for _ in 0..4 {
            internal::tick(&store);
            assert!((0..100).any(|_| !internal::run_job(&store)), "{is_compacted}");
        }
        assert!((0..6).all(|n| snapshot.get(&rows, key(n)).unwrap().unwrap() == large(n, BYTES)));

        let kept_bytes = disk.used_bytes();
        drop(snapshot);
        idle(&store);
        assert!((kept_bytes - disk.used_bytes()) as usize > 4 * BYTES - (1 << 20));
        assert!([0, 5].iter().all(|n| rows.get(key(*n)).unwrap().unwrap() == large(*n, BYTES)));
    }
    Ok(())
}

#[test]
fn after_a_full_disk_nothing_is_moved_that_a_snapshot_from_before_a_compaction_keeps() -> Outcome {
    let (disk, store, rows) = new_store()?;
    store_rows(&store, 0..9000)?;
    let snapshot = rows.tenant().snapshot()?;
    store.compact()?;
    delete_rows(&store, (0..9000).step_by(2))?;
    rows.set("small", "value")?;
    disk.set_capacity(Some(disk.used_bytes() + (6 << 20)));
    disk.set_hook(|_, call| {
        let is_of_base = call.op == Op::Write && call.path.to_string_lossy().ends_with(".base");
        is_of_base.then_some(Fault::Full)
    });
    store.checkpoint().unwrap_err();
    disk.clear_hook();
    let value_bytes = bytes_of(&disk, ".values");
    idle(&store);
    assert_eq!(bytes_of(&disk, ".values"), value_bytes);
    assert_eq!(volume(&rows)?.state, VolumeState::Writable);

    drop(snapshot);
    idle(&store);
    assert_eq!(volume(&rows)?.garbage_bytes, 0);
    Ok(())
}

#[test]
fn a_family_that_is_dropped_on_a_full_disk_leaves_its_watcher_no_silent_gap() -> Outcome {
    let disk = SimDisk::new(1);
    let store = on(&disk).memory_budget(1 << 20).open(DIR)?;
    let (rows, tenant) = (store.family("rows")?, store.tenant("watched")?);
    tenant.family("doomed")?.set("k", "v")?;
    store_rows(&store, 0..300)?;
    let (_, position) = tenant.snapshot_with_position()?;
    store.checkpoint()?;
    disk.set_capacity(Some(disk.used_bytes() + (1 << 20)));
    (300..).find(|n| rows.set(key(*n), noise(*n)).is_err());
    tenant.family("doomed")?.delete("k")?;
    tenant.drop_family("doomed")?;
    store.sync()?;
    let tries = Arc::new(Mutex::new(Vec::new()));
    let crashes = tries.clone();
    disk.set_hook(move |disk, call| {
        crashes.lock().unwrap().extend((call.op == Op::Sync).then(|| disk.after_kill()));
        None
    });
    idle(&store);
    disk.clear_hook();
    for disk in tries.lock().unwrap().iter().take(12).chain([&disk.after_kill()]) {
        disk.set_capacity(None);
        let store = open(disk)?;
        match store.tenant("watched")?.watch(Some(position))?.next().unwrap() {
            Ok(commit) => assert_eq!(commit.changes[0].kind(), ChangeKind::Delete),
            Err(error) => assert_eq!(error.kind(), ErrorKind::FellBehind),
        }
    }
    Ok(())
}
