//! Snapshots and scans show one moment, whatever happens after it.

use crate::support::*;
use data_bridge_kv::{ErrorKind, Family};
use std::sync::atomic::{AtomicBool, Ordering};

fn fill(family: &Family, rows: u32, version: u8) {
    (0..rows).for_each(|n| family.set(n.to_be_bytes(), [version; 500]).unwrap());
}

#[test]
fn one_long_scan_outlasts_rewrites_of_many_times_the_budget() {
    for site in sites() {
        let family = site.open_with(|options| options.memory_budget(MIB)).family("f").unwrap();
        fill(&family, 5000, 0);
        let mut scan = family.iter();
        for version in 1..=5 {
            fill(&family, 6000, version);
            assert!(scan.by_ref().take(1000).map(|row| row.unwrap().1).eq([[0; 500]; 1000]));
        }
        assert!(scan.next().is_none());
    }
}

#[test]
fn of_snapshots_that_pin_more_than_the_budget_the_oldest_are_lost() {
    for site in sites() {
        let store = site.open_with(|options| options.memory_budget(MIB));
        let family = store.family("f").unwrap();
        let snapshots = Vec::from_iter((0..30).map(|version| {
            store.checkpoint().unwrap();
            fill(&family, 300, version);
            family.tenant().snapshot().unwrap()
        }));
        let answers = Vec::from_iter(snapshots.iter().map(|at| at.get(&family, [0, 0, 1, 43])));
        assert_eq!(answers[0].as_ref().unwrap_err().kind(), ErrorKind::SnapshotLost);
        assert!(answers[29].is_ok());
        for (version, answer) in (0..).zip(answers) {
            match answer {
                Ok(value) => assert_eq!(value.unwrap(), [version; 500]),
                Err(error) => assert_eq!(error.kind(), ErrorKind::SnapshotLost),
            }
        }
        assert!(store.stats().unwrap().snapshot_bytes <= MIB as u64);
        drop(snapshots);
        assert_eq!(store.stats().unwrap().snapshot_bytes, 0);
    }
}

#[test]
fn readers_never_see_half_a_batch_nor_time_run_backwards() {
    in_each_small_store(|store| {
        let (family, done) = (store.family("f").unwrap(), AtomicBool::new(false));
        let keys = Vec::from_iter((0..40).map(|n| format!("key {n}")));
        let write = |round: u32| {
            family.set_many(keys.iter().map(|key| (key, round.to_be_bytes().repeat(100)))).unwrap()
        };
        write(0);
        let watch = |read: &dyn Fn() -> Vec<data_bridge_kv::Value>| {
            let mut last = read().remove(0);
            while !done.load(Ordering::SeqCst) {
                let values = read();
                assert!(values.len() == 40 && values.iter().all(|value| *value == values[0]));
                assert!(values[0] >= last);
                last = family.get(&keys[39]).unwrap().unwrap();
                assert!(last >= values[0]);
            }
        };
        std::thread::scope(|scope| {
            scope.spawn(|| watch(&|| family.iter().rev().map(|row| row.unwrap().1).collect()));
            scope.spawn(|| {
                watch(&|| family.get_many(&keys).unwrap().into_iter().flatten().collect())
            });
            let filler = store.tenant("other").unwrap().family("f").unwrap();
            for round in 1..600 {
                write(round);
                filler.set(round.to_be_bytes(), [0; 3000]).unwrap();
            }
            done.store(true, Ordering::SeqCst);
        });
    });
}

#[test]
fn a_snapshot_holds_still_between_single_writes_and_keeps_their_order() {
    in_each_small_store(|store| {
        let family = store.family("f").unwrap();
        let write = |n: u32| {
            ["first", "second"].iter().for_each(|key| family.set(key, n.to_be_bytes()).unwrap())
        };
        write(0);
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| (1..50_000).for_each(write));
            while !writer.is_finished() {
                let snapshot = family.tenant().snapshot().unwrap();
                let read = |key| {
                    let value = snapshot.get(&family, key).unwrap().unwrap();
                    u32::from_be_bytes(value[..].try_into().unwrap())
                };
                let [first, second, first_again] = ["first", "second", "first"].map(read);
                assert!(first == first_again && (first == second || first == second + 1));
            }
        });
    });
}

#[test]
fn get_many_stops_where_its_keys_first_end() {
    let family = data_bridge_kv::Store::in_memory().unwrap().family("f").unwrap();
    family.set_many([("a", "1"), ("b", "2")]).unwrap();
    let keys = ["a", "", "b"].into_iter().map_while(|key| (!key.is_empty()).then_some(key));
    assert_eq!(family.get_many(keys).unwrap().len(), 1);
}
