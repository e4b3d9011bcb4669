//! Transactions are serializable, and do not starve.

use crate::support::*;
use data_bridge_kv::{Error, Family, Result, Scan, Transaction};
use std::sync::atomic::{AtomicBool, Ordering};

fn sum(scan: Scan) -> i64 {
    scan.map(|row| text(row.unwrap().1).parse::<i64>().unwrap()).sum()
}

#[test]
fn concurrent_transfers_keep_their_sum_for_every_snapshot() {
    in_each_small_store(|store| {
        let [checking, savings, noise] = ["c", "s", "n"].map(|name| store.family(name).unwrap());
        let bank = checking.tenant();
        checking.set_many((0..8_u8).map(|account| ([account], "100"))).unwrap();
        std::thread::scope(|scope| {
            let tellers = [1, 2, 3, 4].map(|seed| {
                let (bank, books, noise) = (&bank, [&checking, &savings], &noise);
                scope.spawn(move || {
                    let mut random = fastrand::Rng::with_seed(seed);
                    for _ in 0..1000 {
                        let [from, to] =
                            [(); 2].map(|()| (books[random.usize(..2)], random.u8(..8)));
                        let transfer = bank.transaction(|txn| {
                            let half = txn.incr(from.0, [from.1], 0)? / 2;
                            txn.incr(from.0, [from.1], -half)?;
                            txn.incr(to.0, [to.1], half)
                        });
                        transfer.unwrap();
                        noise.set(random.u16(..).to_be_bytes(), [0; 1000]).unwrap();
                    }
                })
            });
            while !tellers.iter().all(|teller| teller.is_finished()) {
                let snapshot = bank.snapshot().unwrap();
                assert_eq!(sum(snapshot.iter(&checking)) + sum(snapshot.iter(&savings)), 800);
            }
        });
        assert_eq!(sum(checking.iter()) + sum(savings.iter()), 800);
    });
}

/// How often a transaction that does `read` runs, if `rival` acts during its first run.
fn runs(
    read: fn(&mut Transaction, &Family) -> Result<usize>,
    rival: fn(&Family) -> Result<()>,
) -> u32 {
    let [single, per_tenant] = sites().map(|site| {
        let store = site.open();
        let (family, other) = (store.family("f").unwrap(), store.family("other").unwrap());
        family.set_many([("a", "1"), ("m", "1")]).unwrap();
        let mut runs = 0;
        let outcome = family.tenant().transaction(|txn| {
            runs += 1;
            let seen = read(txn, &family)?;
            if runs == 1 {
                rival(&family)?;
                store.checkpoint()?;
            }
            txn.set(&other, "seen", seen.to_string())
        });
        outcome.unwrap();
        runs
    });
    assert_eq!(single, per_tenant);
    single
}

#[test]
fn a_transaction_runs_again_exactly_when_what_it_read_has_changed() {
    let get_a = |txn: &mut Transaction, f: &Family| Ok(txn.get(f, "a")?.iter().count());
    let get_absent = |txn: &mut Transaction, f: &Family| Ok(txn.get(f, "b")?.iter().count());
    let range = |txn: &mut Transaction, f: &Family| Ok(txn.range(f, "a".."m").count());
    assert_eq!(runs(get_a, |f| f.set("a", "2")), 2, "write skew");
    assert_eq!(runs(get_a, |f| f.delete("a")), 2);
    assert_eq!(runs(get_a, |f| f.clear()), 2);
    assert_eq!(runs(get_a, |f| f.set("m", "2")), 1);
    assert_eq!(runs(get_absent, |f| f.set("b", "2")), 2);
    assert_eq!(runs(range, |f| f.set("b", "2")), 2, "a phantom");
    assert_eq!(runs(range, |f| f.delete_range(.."b")), 2);
    assert_eq!(runs(range, |f| f.set("m", "2")), 1);
}

#[test]
fn slow_closures_on_a_hot_key_all_commit() {
    in_each_small_store(|store| {
        let (family, done) = (store.family("f").unwrap(), AtomicBool::new(false));
        std::thread::scope(|scope| {
            let rivals = [(); 2].map(|()| {
                scope.spawn(|| {
                    let busy = (0..).take_while(|_| !done.load(Ordering::SeqCst));
                    busy.inspect(|_| assert!(family.incr("n", 1).unwrap() > 0)).count() as i64
                })
            });
            let outcome = (0..20).try_for_each(|_| {
                family.tenant().transaction(|txn| {
                    txn.incr(&family, "n", 1)?;
                    std::thread::yield_now();
                    Ok(())
                })?;
                let add_one = |now: Option<&[u8]>| {
                    std::thread::yield_now();
                    let now: i64 = str::from_utf8(now?).unwrap().parse().unwrap();
                    Some((now + 1).to_string().into_bytes())
                };
                family.update("n", add_one).map(drop)
            });
            done.store(true, Ordering::SeqCst);
            outcome.unwrap();
            let added: i64 = rivals.map(|rival| rival.join().unwrap()).iter().sum();
            assert_eq!(family.incr("n", 0).unwrap(), added + 40);
        });
    });
}

#[test]
fn the_callers_own_error_comes_back_and_nothing_is_written() {
    #[derive(Debug, PartialEq)]
    enum Refusal {
        Overdrawn,
        Store,
    }
    impl From<Error> for Refusal {
        fn from(_: Error) -> Refusal {
            Refusal::Store
        }
    }
    let family = data_bridge_kv::Store::in_memory().unwrap().family("f").unwrap();
    let outcome = family.tenant().try_transaction(|txn| match txn.incr(&family, "n", -1)? {
        ..0 => Err(Refusal::Overdrawn),
        left => Ok(left),
    });
    assert_eq!((outcome, get(&family, "n")), (Err(Refusal::Overdrawn), None));
}

/// Runs a transaction in whose first attempt the row that `count` has found expires.
fn runs_again_once_it_expires(
    prepare: impl Fn(&data_bridge_kv::Tenant),
    count: impl Fn(&data_bridge_kv::Tenant, &mut data_bridge_kv::Transaction) -> usize,
) {
    let clock = Clock::new();
    for (store, _site) in stores(|options| clock.drive(options)) {
        let tenant = store.tenant("t").unwrap();
        prepare(&tenant);
        let (totals, mut counts) = (tenant.family("totals").unwrap(), Vec::new());
        let body = |txn: &mut data_bridge_kv::Transaction| {
            counts.push(count(&tenant, txn));
            clock.step_ms(1000);
            txn.set(&totals, "n", counts[counts.len() - 1].to_string())
        };
        tenant.transaction(body).unwrap();
        assert_eq!((counts, get(&totals, "n").unwrap()), (vec![1, 0], "0".to_owned()));
    }
}

#[test]
fn a_row_that_was_scanned_and_expires_before_the_commit_is_a_conflict() {
    let second = std::time::Duration::from_secs(1);
    let set = |tenant: &data_bridge_kv::Tenant| {
        tenant.family("f").unwrap().set_with_ttl("k", "v", second).unwrap();
    };
    runs_again_once_it_expires(set, |tenant, txn| txn.iter(&tenant.family("f").unwrap()).count());
    runs_again_once_it_expires(set, |tenant, txn| {
        txn.prefix(&tenant.family("f").unwrap(), "k").rev().count()
    });
}

#[cfg(feature = "documents")]
#[test]
fn a_document_that_was_counted_and_expires_before_the_commit_is_a_conflict() {
    let (document, second) = (serde_json::json!({ "n": 1 }), std::time::Duration::from_secs(1));
    for indexed in [false, true] {
        let prepare = |tenant: &data_bridge_kv::Tenant| {
            let documents = tenant.collection("c").unwrap();
            documents.create_index(if indexed { "n" } else { "other" }).unwrap();
            documents.put_with_ttl("id", &document, second).unwrap();
        };
        runs_again_once_it_expires(prepare, |tenant, txn| {
            let query = data_bridge_kv::Query::new(&document).unwrap();
            txn.collection(&tenant.collection("c").unwrap()).count(&query).unwrap()
        });
    }
}

#[test]
fn a_transaction_whose_rows_expire_in_every_attempt_ends() {
    let clock = Clock::new();
    let store = data_bridge_kv::internal::in_memory(clock.drive(Default::default())).unwrap();
    let family = store.family("f").unwrap();
    for ms in 1..1000_u16 {
        let ttl = std::time::Duration::from_millis(ms.into());
        family.set_with_ttl(ms.to_be_bytes(), "", ttl).unwrap();
    }
    let outcome = family.tenant().transaction(|txn| {
        let count = txn.iter(&family).count();
        clock.step_ms(1);
        txn.set(&family, "count", count.to_string())
    });
    assert!(outcome.unwrap_err().to_string().contains("expired before it could commit"));
}
