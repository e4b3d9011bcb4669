//! A scan's cost follows the rows that it returns, not the dead ones in front of them.

use crate::support::*;
use data_bridge_kv::{Family, Scan, Store, Tenant, Value, internal};
use fastrand::Rng;
use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

/// A take may pass this many dead rows, however many there are.
const MAX_PASSED: u64 = 20;

fn key(n: u32) -> [u8; 4] {
    n.to_be_bytes()
}

/// The keys of a queue that is taken from the back count down.
fn place(n: u32, back: bool) -> [u8; 4] {
    key(if back { u32::MAX - n } else { n })
}

fn outermost(mut scan: Scan, back: bool) -> Option<Value> {
    if back { scan.next_back() } else { scan.next() }.map(|row| row.unwrap().0)
}

/// Checks that `take` passes few dead rows, on average over `count` calls.
#[track_caller]
fn assert_flat(tenant: &Tenant, count: u32, mut take: impl FnMut(u32)) {
    let before = internal::dead_rows_passed(tenant);
    for n in 0..count {
        take(n);
        let passed = internal::dead_rows_passed(tenant) - before;
        assert!(passed <= MAX_PASSED * (u64::from(n) + 1), "{passed} rows in {} takes", n + 1);
    }
}

fn queues() -> impl Iterator<Item = (Store, Family, bool, Option<Site>)> {
    [false, true].into_iter().flat_map(|back| {
        let stores = stores(|options| internal::simulated(options, 0));
        stores.map(move |(store, site)| (store.clone(), store.family("q").unwrap(), back, site))
    })
}

#[test]
fn a_queue_that_is_kept_short_costs_the_same_in_every_round() {
    for (store, queue, back, _site) in queues() {
        let mut snapshot = None;
        assert_flat(&queue.tenant(), 20_000, |n| {
            queue.set(place(n, back), "job").unwrap();
            let first = outermost(queue.iter(), back).unwrap();
            assert_eq!(first, place(n, back));
            queue.delete(first).unwrap();
            match n {
                5000 => snapshot = Some(queue.tenant().snapshot().unwrap()),
                10_000 | 15_000 => store.checkpoint().unwrap(),
                _ => {}
            }
        });
    }
}

#[test]
fn a_million_deletions_are_passed_once() {
    let [site, _] = sites();
    let store = site.open_with(|options| internal::simulated(options, 0).memory_budget(1 << 30));
    let queue = store.family("q").unwrap();
    queue.set_many((1_000_000..1_001_000).map(|n| (key(n), "job"))).unwrap();
    queue.delete_many((0..1_000_000).map(key)).unwrap();
    assert_eq!(queue.pop_first().unwrap().unwrap().0, key(1_000_000));
    assert_flat(&queue.tenant(), 999, |n| {
        assert_eq!(queue.pop_first().unwrap().unwrap().0, key(1_000_001 + n));
    });
    assert_eq!(queue.pop_first().unwrap(), None);
}

#[test]
fn a_backlog_in_the_base_drains_at_a_flat_cost() {
    for (store, queue, back, _site) in queues() {
        queue.set_many((0..10_000).map(|n| (place(n, back), "job"))).unwrap();
        store.checkpoint().unwrap();
        let _open = queue.tenant().snapshot().unwrap();
        assert_flat(&queue.tenant(), 10_000, |n| {
            let taken = if back { queue.pop_last() } else { queue.pop_first() };
            assert_eq!(taken.unwrap().unwrap().0, place(n, back));
            queue.set(place(10_000 + n, back), "later").unwrap();
        });
    }
}

#[test]
fn expired_rows_are_passed_once() {
    let clock = Clock::new();
    for (store, _site) in stores(|options| internal::simulated(clock.drive(options), 0)) {
        let queue = store.family("q").unwrap();
        for n in 0..5000 {
            queue.set_with_ttl(key(n), "job", Duration::from_secs(1)).unwrap();
            if n == 2500 {
                store.checkpoint().unwrap();
            }
        }
        queue.set(key(5000), "lasting").unwrap();
        let before = queue.tenant().snapshot().unwrap();
        clock.step_ms(1000);
        let first = || assert_eq!(outermost(queue.iter(), false).unwrap(), key(5000));
        first();
        assert_flat(&queue.tenant(), 100, |_| first());
        assert_eq!(before.iter(&queue).count(), 5001);
    }
}

#[test]
fn an_old_snapshot_passes_later_writes_once() {
    for (_store, queue, back, _site) in queues() {
        queue.set(place(5000, back), "old").unwrap();
        let snapshot = queue.tenant().snapshot().unwrap();
        queue.set_many((0..5000).map(|n| (place(n, back), "new"))).unwrap();
        let first =
            || assert_eq!(outermost(snapshot.iter(&queue), back).unwrap(), place(5000, back));
        first();
        assert_flat(&queue.tenant(), 100, |_| first());
        assert_eq!(outermost(queue.iter(), back).unwrap(), place(0, back));
    }
}

#[test]
fn a_transaction_passes_its_own_deletions_once() {
    for (_store, queue, back, _site) in queues() {
        queue.set_many((0..2000).map(|n| (place(n, back), "job"))).unwrap();
        let drain = |txn: &mut data_bridge_kv::Transaction| {
            assert_flat(&queue.tenant(), 4000, |n| {
                let first = outermost(txn.iter(&queue), back).unwrap();
                assert_eq!(first, place(n, back));
                txn.delete(&queue, first).unwrap();
                txn.set(&queue, place(2000 + n, back), "again").unwrap();
            });
            txn.set(&queue, place(7, back), "urgent")?;
            Ok(outermost(txn.iter(&queue), back))
        };
        assert_eq!(queue.tenant().transaction(drain).unwrap().unwrap(), place(7, back));
    }
}

#[cfg(feature = "documents")]
#[test]
fn a_queue_of_documents_is_taken_through_an_index_at_a_flat_cost() {
    use data_bridge_kv::Query;
    use serde_json::json;
    for (store, _site) in stores(|options| internal::simulated(options, 0)) {
        let jobs = store.collection("jobs").unwrap();
        jobs.create_index("due").unwrap();
        let next = Query::all().sort("due").limit(1);
        assert_flat(&jobs.tenant(), 3000, |n| {
            let take = |txn: &mut data_bridge_kv::Transaction| {
                txn.collection(&jobs).add(&json!({ "due": n }))?;
                let found = txn.collection(&jobs).find(&next)?.remove(0);
                txn.collection(&jobs).delete(found.id()).map(|_| found)
            };
            let taken = jobs.tenant().transaction(take).unwrap();
            assert_eq!(taken.parse::<serde_json::Value>().unwrap()["due"], n);
        });
    }
}

#[test]
fn each_row_is_popped_by_exactly_one_of_many_threads() {
    for (store, _site) in stores(|options| options.memory_budget(4 * MIB)) {
        let queue = store.family("q").unwrap();
        let take = |back: bool| {
            let mut taken = Vec::new();
            while taken.len() < 1000 {
                taken.extend(if back { queue.pop_last() } else { queue.pop_first() }.unwrap());
                thread::yield_now();
            }
            taken
        };
        let mut taken = thread::scope(|scope| {
            let takers = [false, false, false, true].map(|back| scope.spawn(move || take(back)));
            (0..4000).for_each(|n| queue.set(key(n), key(n + 1)).unwrap());
            takers.map(|taker| taker.join().unwrap()).concat()
        });
        taken.sort();
        assert_eq!(taken.len(), 4000);
        assert!((0..).zip(taken).all(|(n, row)| row.0 == key(n) && row.1 == key(n + 1)));
    }
}

#[cfg(feature = "bincode")]
#[test]
fn a_typed_pop_leaves_a_row_that_does_not_decode() {
    let bytes = Store::in_memory().unwrap().family("q").unwrap();
    let queue = bytes.typed::<u32, String>();
    queue.set(&1, &"wash".to_owned()).unwrap();
    bytes.set(key(2), [9]).unwrap();
    assert_eq!(kind(queue.pop_last()), data_bridge_kv::ErrorKind::InvalidInput);
    assert_eq!(queue.pop_first().unwrap(), Some((1, "wash".to_owned())));
    assert!(bytes.contains(key(2)).unwrap());
}

/// Each key, and when it expires.
type Model = BTreeMap<[u8; 4], u64>;

fn assert_scans(rng: &mut Rng, scan: impl Fn([u8; 4]) -> Scan, model: &Model, now_ms: u64) {
    let (from, count) = (key(rng.u32(..600) * rng.u32(..2)), [1, 3, 1000][rng.usize(..3)]);
    let live = model.range(from..).filter(|(_, at_ms)| now_ms < **at_ms).map(|(key, _)| &key[..]);
    let keys = scan(from).map(|row| row.unwrap().0);
    match rng.bool() {
        true => assert!(keys.take(count).eq(live.take(count))),
        false => assert!(keys.rev().take(count).eq(live.rev().take(count))),
    }
}

#[test]
fn jumping_over_dead_rows_changes_no_answer() {
    for seed in 0..6 {
        let clock = Clock::new();
        let adjust = |options| internal::simulated(clock.drive(options), seed).memory_budget(MIB);
        for (store, _site) in stores(adjust) {
            let (family, mut rng) = (store.family("f").unwrap(), Rng::with_seed(seed));
            let (mut model, mut snapshots) = (Model::new(), Vec::new());
            for _ in 0..1500 {
                let start = rng.u32(..600);
                let run = || (start..start + [1, 1, 30, 300][start as usize % 4]).map(key);
                match rng.u8(..20) {
                    0..=2 => {
                        family.delete_many(run()).unwrap();
                        run().for_each(|key| _ = model.remove(&key));
                    }
                    3 => {
                        family.set_many(run().map(|key| (key, ""))).unwrap();
                        model.extend(run().map(|key| (key, u64::MAX)));
                    }
                    4 => {
                        for key in run().take(30) {
                            family.set_with_ttl(key, "", Duration::from_millis(3)).unwrap();
                            model.insert(key, clock.now_ms() + 3);
                        }
                    }
                    5 | 6 => {
                        family.set(key(start), "").unwrap();
                        model.insert(key(start), u64::MAX);
                    }
                    7 => clock.step_ms(1),
                    8 if rng.u8(..8) == 0 => store.checkpoint().unwrap(),
                    8 | 9 => {
                        let snapshot = family.tenant().snapshot().unwrap();
                        snapshots.insert(0, (snapshot, model.clone(), clock.now_ms()));
                        snapshots.truncate(3);
                    }
                    10..=14 => {
                        for (snapshot, model, now_ms) in &snapshots {
                            let scan = |from| snapshot.range(&family, from..);
                            assert_scans(&mut rng, scan, model, *now_ms);
                        }
                    }
                    _ => {
                        assert_scans(&mut rng, |from| family.range(from..), &model, clock.now_ms())
                    }
                }
            }
        }
    }
}
