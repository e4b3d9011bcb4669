//! The deletion of a range is one instant for every other thread.

use crate::support::*;
use data_bridge_kv::{Family, Store};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;

const ROUNDS: u64 = 150;
const ROWS: usize = 300;

fn key(number: usize) -> String {
    format!("row {number:03}")
}

/// Has every fortieth round end in a checkpoint.
fn checkpointing(store: &Store, round: impl Fn(u64)) -> impl Fn(u64) {
    move |number| {
        round(number);
        if number % 40 == 0 {
            store.checkpoint().unwrap();
        }
    }
}

fn round_of(rows: &Family, number: usize) -> Option<u64> {
    get(rows, &key(number)).map(|value| value.trim().parse().unwrap())
}

#[test]
fn no_scan_or_get_sees_part_of_a_range_gone() {
    in_each_small_store(|store| {
        let (rows, deleted) = (store.family("rows").unwrap(), AtomicU64::new(0));
        let round = |round| {
            rows.set_many((0..ROWS).map(|n| (key(n), format!("{round:300}")))).unwrap();
            if round % 25 == 0 {
                store.checkpoint().unwrap();
            }
            rows.delete_range(key(0)..key(ROWS)).unwrap();
            deleted.store(round, SeqCst);
        };
        let scans = || {
            let values = Vec::from_iter(rows.iter().map(|row| row.unwrap().1));
            assert!([0, ROWS].contains(&values.len()), "a scan saw {} rows", values.len());
            assert!(values.iter().all(|value| *value == values[0]));
        };
        let gets = || {
            let gone = deleted.load(SeqCst);
            let seen = [0, ROWS - 1, 0, ROWS / 2].map(|number| round_of(&rows, number));
            assert!(seen.iter().flatten().all(|round| *round > gone), "{seen:?} after {gone}");
            // Once a round's rows have been seen and then missed, they never come back.
            let is_undone =
                |it: &[Option<u64>]| it[0].is_some() && it[1].is_none() && it[2] == it[0];
            assert!(!seen.windows(3).any(is_undone), "{seen:?}");
        };
        race(ROUNDS, checkpointing(&store, round), &[&scans, &gets]);
    });
}

#[test]
fn a_counter_starts_again_once_for_each_deletion_of_its_range() {
    in_each_small_store(|store| {
        let rows = store.family("rows").unwrap();
        let starts = AtomicU64::new(0);
        let note = |sum: i64| _ = starts.fetch_add(u64::from(sum == 1), SeqCst);
        let incr = || note(rows.incr("counter", 1).unwrap());
        let in_transaction = || {
            let sum = rows.tenant().transaction(|txn| txn.incr(&rows, "counter", 1));
            note(sum.unwrap());
        };
        let round = |_| {
            // The counter is there before each deletion, so each makes exactly one new start.
            incr();
            rows.delete_range("a".."d").unwrap();
            thread::yield_now();
        };
        race(ROUNDS, checkpointing(&store, round), &[&incr, &incr, &in_transaction]);
        incr();
        assert_eq!(starts.load(SeqCst), ROUNDS + 1);
    });
}
