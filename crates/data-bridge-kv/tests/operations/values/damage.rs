//! Damage costs the keys that it touches, and no others.

use super::*;
use data_bridge_kv::{ErrorKind, Ttl, VolumeState};
use kv_wal::fs::Fs;
use std::ops::Bound::Included;
use std::path::Path;

/// The rows below `count` that read as `Corrupt`. All others must be right.
fn unreadable(rows: &Family, numbers: impl Iterator<Item = usize>) -> Vec<usize> {
    let fails = |n: &usize| match rows.get(key(*n)) {
        Ok(found) => {
            assert!(found.as_deref() == Some(&noise(*n)), "row {n} is wrong or missing");
            false
        }
        Err(error) => {
            assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}");
            true
        }
    };
    numbers.filter(fails).collect()
}

/// Has the file of rows 100 to 199 suffer `harm`, which must cost just the rows `lost`.
fn check(harm: impl Fn(&SimDisk, &Path) -> Outcome, lost: std::ops::Range<usize>) -> Outcome {
    let (disk, store, _) = new_store()?;
    (0..3).try_for_each(|part| store_rows(&store, part * 100..(part + 1) * 100))?;
    store.close()?;
    let file = paths(&disk, ".values").remove(1);
    harm(&disk, &file)?;

    let store = open(&disk)?;
    let rows = store.family("rows")?;
    let lost = Vec::from_iter(lost);
    assert_eq!(unreadable(&rows, 0..300), lost);
    assert_eq!(rows.iter().keys().map(Result::unwrap).count(), 300);
    let scanned = Vec::from_iter(rows.iter());
    assert_eq!(scanned.len(), lost[0] + 1);
    assert_eq!(scanned[lost[0]].as_ref().unwrap_err().kind(), ErrorKind::Corrupt);
    let damage = store.verify()?.damage;
    assert!(matches!(&damage[..], [it] if it.file.as_ref() == Some(&file)), "{damage:?}");

    // Collection neither hides the damage nor stops the volume.
    delete_rows(&store, (0..300).step_by(5))?;
    collect(&rows)?;
    idle(&store);
    store_rows(&store, 300..400)?;
    let kept = || (0..400).filter(|n| n % 5 > 0 || *n >= 300);
    let lost = Vec::from_iter(kept().filter(|n| lost.contains(n)));
    assert_eq!(unreadable(&rows, kept()), lost);
    store.close()?;

    let (report, store) = repaired(&disk)?;
    let named =
        lost.iter().map(|n| Included(key(*n).into_bytes())).map(|it| Some((it.clone(), it)));
    assert_eq!(Vec::from_iter(report.lost.into_iter().map(|it| it.keys)), Vec::from_iter(named));
    assert_eq!(report.lost_rows, lost.len() as u64);
    assert_holds_only(&store.family("rows")?, kept().filter(|n| !lost.contains(n)));
    Ok(())
}

/// Where the block of row `number` is, and the rows in it.
fn block_of(number: usize) -> Outcome<(usize, std::ops::Range<usize>)> {
    let (disk, store, _) = new_store()?;
    store_rows(&store, 100..200)?;
    let file = disk.read(paths(&disk, ".values").remove(0))?;
    let place = |n: usize| file.windows(16).position(|there| there == &noise(n)[..16]);
    let adjoins = |n: usize| place(n - 1).map(|at| at + VALUE_BYTES) == place(n);
    let first = (100..=number).rfind(|n| !adjoins(*n)).unwrap();
    Ok((place(first).unwrap(), first..(number + 1..=200).find(|n| !adjoins(*n)).unwrap()))
}

#[test]
fn a_damaged_value_file_costs_the_keys_of_one_block() -> Outcome {
    let (at, rows) = block_of(150)?;
    check(|disk, file| overwrite(disk, file, at + 100, &[0; 512]), rows)
}

#[test]
fn a_short_value_file_costs_the_keys_past_its_end() -> Outcome {
    let (at, rows) = block_of(150)?;
    check(|disk, file| Ok(disk.open(file)?.resize(at as u64 + 100)?), rows.start..200)?;
    check(|disk, file| Ok(disk.open(file)?.resize(0)?), 100..200)
}

#[test]
fn a_missing_value_file_costs_its_keys() -> Outcome {
    check(|disk, file| Ok(disk.remove_file(file)?), 100..200)
}

#[test]
fn another_value_file_in_its_place_gives_no_wrong_value() -> Outcome {
    check(|disk, file| overwrite(disk, file, 0, &disk.read(&paths(disk, ".values")[0])?), 100..200)
}

#[test]
fn a_damaged_page_costs_its_keys_and_collection_does_not_make_that_worse() -> Outcome {
    let (disk, store, _) = new_store()?;
    store.family("other")?.set_many((0..200).map(|n| (key(n + 5000), noise(n))))?;
    store_rows(&store, 0..800)?;
    delete_rows(&store, (0..800).step_by(2))?;
    store.close()?;
    wipe(&disk, key(411))?;
    let store = open(&disk)?;
    let rows = store.family("rows")?;
    let lost = unreadable(&rows, (1..800).step_by(2));
    assert!(lost.contains(&411) && lost.len() < 150, "{lost:?}");
    assert!(lost.is_sorted_by(|a, b| a + 2 == *b));

    idle(&store);
    assert_eq!(volume(&rows)?.state, VolumeState::Writable);
    store.family("other")?.set("key", "value")?;
    store.checkpoint()?;
    let (store, rows) = reopen(&disk, store)?;
    assert_eq!(unreadable(&rows, (1..800).step_by(2)), lost);
    assert_eq!(store.family("other")?.iter().map(Result::unwrap).count(), 201);
    Ok(())
}

#[test]
fn a_write_that_a_damaged_page_keeps_from_the_base_survives_the_repair() -> Outcome {
    let (disk, store, _) = new_store()?;
    store_rows(&store, 0..800)?;
    store.close()?;
    wipe(&disk, key(411))?;
    let store = open(&disk)?;
    let rows = store.family("rows")?;
    let mut lost = unreadable(&rows, 0..800);
    let written = Vec::from_iter(lost.drain(..20));
    rows.set_many(written.iter().map(|n| (key(*n), noise(*n))))?;
    assert_eq!(store.checkpoint().unwrap_err().kind(), ErrorKind::Corrupt);
    assert_eq!(unreadable(&rows, 0..800), lost);
    drop((rows, store));

    let (_, store) = repaired(&disk)?;
    assert_holds_only(&store.family("rows")?, (0..800).filter(|n| !lost.contains(n)));
    Ok(())
}

/// A store with a pointer in its log to a value that has since been moved.
fn store_with_a_moved_pointer(then: impl Fn(&Store) -> Outcome) -> Outcome<SimDisk> {
    let (disk, store, _) = new_store()?;
    store_rows(&store, 0..100)?;
    delete_rows(&store, 50..100)?;
    let (store, rows) = reopen(&disk, store)?;
    assert!(rows.expire(key(7), HOUR)?);
    then(&store)?;
    collect(&rows)?;
    store.sync()?;
    Ok(disk.after_kill())
}

fn assert_repair_loses_nothing(disk: &SimDisk) -> Outcome {
    let (report, store) = repaired(disk)?;
    assert!(!report.damage.is_empty());
    assert_eq!((report.lost, report.lost_rows), (Vec::new(), 0));
    assert_holds_only(&store.family("rows")?, 0..50);
    assert_eq!(store.family("rows")?.ttl(key(7))?, Some(Ttl::In(HOUR)));
    Ok(())
}

#[test]
fn a_repair_is_not_misled_by_an_old_pointer_in_the_log() -> Outcome {
    let disk = store_with_a_moved_pointer(|store| {
        // The checkpoint of a busy volume keeps its segments, with the records that it has covered.
        let other = store.family("other")?;
        for number in 0.. {
            other.set(key(number), [7; 200])?;
            store.family("rows")?.expire(key(7), HOUR)?;
            while internal::run_job(store) {}
            if volume(&other)?.checkpoints > 0 {
                break;
            }
        }
        Ok(other.set("last", "")?)
    })?;
    assert!(disk.read(format!("{DIR}/root/00000001.values")).is_err());
    disk.remove_file(format!("{DIR}/root/MANIFEST").as_ref())?;
    assert_repair_loses_nothing(&disk)
}

#[test]
fn a_repair_finds_the_loss_of_a_file_that_only_the_log_points_into() -> Outcome {
    let disk = store_with_a_moved_pointer(|_| Ok(()))?;
    disk.remove_file(&paths(&disk, ".values")[0])?;
    assert_repair_loses_nothing(&disk)
}
