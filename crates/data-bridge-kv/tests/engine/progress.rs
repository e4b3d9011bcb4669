//! Every write within the limits ends, and gives back the memory that it took.

use crate::support::*;
use data_bridge_kv::{Durability, Store, Tenant, internal};
use fastrand::Rng;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

/// `engine/supply.rs` says why there is a bound.
const MAX_RETRIES: u64 = 40;

#[test]
fn the_largest_value_replaces_a_dirty_one() {
    for site in sites() {
        ends(move || {
            let store = site.open_with(|options| options.durability(Durability::Sync));
            let family = store.family("f").unwrap();
            family.set("k", "x").unwrap();
            family.set("k", vec![7; 64 * MIB]).unwrap();
            assert_eq!(family.get("k").unwrap().unwrap().len(), 64 * MIB);
        });
    }
}

#[test]
fn a_batch_larger_than_the_budget_is_written_over_a_dirty_key() {
    for (store, site) in stores(|options| options.memory_budget(4 * MIB)) {
        ends(move || {
            let (family, _site) = (store.family("f").unwrap(), site);
            family.set([0], "x").unwrap();
            family.set_many((0..80).map(|n| ([n], vec![n; 100_000]))).unwrap();
            assert_eq!(family.iter().count(), 80);
        });
    }
}

#[cfg(feature = "documents")]
#[test]
fn a_large_transaction_follows_the_making_of_an_index() {
    for (store, site) in stores(|options| options.memory_budget(MIB)) {
        ends(move || {
            let (users, _site) = (store.collection("users").unwrap(), site);
            users.create_unique_index("n").unwrap();
            let insert_all = |txn: &mut data_bridge_kv::Transaction| {
                (0..5000).try_for_each(|n| {
                    let user = serde_json::json!({ "n": n });
                    txn.collection(&users).insert(&n.to_string(), &user).map(drop)
                })
            };
            users.tenant().transaction(insert_all).unwrap();
            assert_eq!(users.prefix("").count(), 5000);
        });
    }
}

fn write_something(tenant: &Tenant, rng: &mut Rng, budget_bytes: usize) {
    let family = tenant.family(["f", "g"][rng.usize(..2)]).unwrap();
    let value = |rng: &mut Rng| {
        let most_bytes = [0, 10, 10, 1000, 1000, 300_000, 2 * budget_bytes][rng.usize(..7)];
        vec![b'7'; rng.usize(..=most_bytes)]
    };
    let key = [rng.u8(..4)];
    match rng.u8(..9) {
        0..=2 => family.set(key, value(rng)).unwrap(),
        3 => family.delete(key).unwrap(),
        4 => {
            let rows = (0..rng.u16(..3000)).map(|n| (n.to_le_bytes(), "v"));
            family.set_many(rows).unwrap();
        }
        5 => {
            let (first, second) = (value(rng), value(rng));
            tenant.batch().set(&family, key, first).set(&family, [9], second).commit().unwrap();
        }
        6 => {
            let new = value(rng);
            let replace = |txn: &mut data_bridge_kv::Transaction| {
                txn.get(&family, [200, 200, 200])?;
                txn.set(&family, key, &new)
            };
            tenant.transaction(replace).unwrap();
        }
        7 => drop(family.expire(key, std::time::Duration::from_secs(3600)).unwrap()),
        _ => {
            let _snapshot = tenant.snapshot().unwrap();
            let old = family.get(key).unwrap();
            family.compare_and_swap(key, old.as_deref(), Some(&value(rng))).unwrap();
        }
    }
}

fn assert_holds_nothing_but_its_cache(store: &Store) {
    store.checkpoint().unwrap();
    let (audit, stats) = (internal::audit(store), store.stats().unwrap());
    assert_eq!((audit.dirty_bytes, stats.dirty_bytes, stats.snapshot_bytes), (Some(0), 0, 0));
    assert!(stats.cached_bytes <= stats.budget_bytes, "{} bytes cached", stats.cached_bytes);
    assert!(audit.most_retries <= MAX_RETRIES, "a write took {} attempts", audit.most_retries);
}

#[test]
fn after_every_write_the_memory_that_is_accounted_is_the_memory_that_is_held() {
    for (seed, budget_bytes) in (0..).zip([MIB, 2 * MIB, 5 * MIB]) {
        let simulated = |options| internal::simulated(options, seed).memory_budget(budget_bytes);
        for (store, site) in stores(simulated) {
            ends(move || {
                let (mut rng, _site) = (Rng::with_seed(seed), site);
                for _ in 0..60 {
                    let tenant = store.tenant(["a", "b"][rng.usize(..2)]).unwrap();
                    write_something(&tenant, &mut rng, budget_bytes);
                    while rng.bool() && internal::run_job(&store) {}
                    let audit = internal::audit(&store);
                    assert!(audit.dirty_bytes.unwrap() <= audit.paid_bytes, "{audit:?}");
                    // `stats` has the same figure, but also counts each tenant's usage.
                    let reported = format!("\ndbkv_dirty_bytes {}\n", audit.granted_bytes);
                    assert!(store.metrics().unwrap().contains(&reported), "{audit:?}");
                }
                assert_holds_nothing_but_its_cache(&store);
            });
        }
    }
}

#[test]
fn mixed_writes_end_while_checkpoints_and_clears_never_pause() {
    for (seed, budget_bytes) in (0..).zip([MIB, 3 * MIB]) {
        for (store, site) in stores(|options| options.memory_budget(budget_bytes)) {
            ends(move || {
                let (done, _site) = (AtomicBool::new(false), site);
                let write = |thread: u64| {
                    let mut rng = Rng::with_seed(seed * 10 + thread);
                    for _ in 0..40 {
                        let tenant = store.tenant(["a", "b"][rng.usize(..2)]).unwrap();
                        write_something(&tenant, &mut rng, budget_bytes);
                    }
                };
                let cleared = store.tenant("a").unwrap().family("g").unwrap();
                thread::scope(|scope| {
                    scope.spawn(|| {
                        while !done.load(SeqCst) {
                            store.checkpoint().unwrap();
                            cleared.clear().unwrap();
                        }
                    });
                    let writers = [0, 1, 2, 3].map(|thread| scope.spawn(move || write(thread)));
                    let outcomes = writers.map(|writer| writer.join());
                    done.store(true, SeqCst);
                    assert!(outcomes.iter().all(Result::is_ok));
                });
                assert_holds_nothing_but_its_cache(&store);
            });
        }
    }
}
