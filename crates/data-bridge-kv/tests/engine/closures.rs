//! No user code runs under an engine lock.

use crate::support::*;
use data_bridge_kv::{Durability, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};

#[test]
fn closures_and_scan_loops_may_call_the_store() {
    for site in sites() {
        let store = site.open_with(|options| options.durability(Durability::Sync));
        let family = store.family("f").unwrap();
        // Enough keys to reach every shard.
        let touch = || {
            family.set_many((0..4000).map(|n| (format!("other {n}"), ""))).unwrap();
            family.set("other", "").unwrap();
            store.sync().unwrap();
            store.checkpoint().unwrap();
        };
        let updated = family.update("k", |_| {
            touch();
            Some(b"v".to_vec())
        });
        assert_eq!(updated.unwrap().unwrap(), "v");
        assert_eq!(family.iter().take(3).inspect(|_| touch()).count(), 3);
        let outcome = family.tenant().transaction(|txn| {
            txn.set(&family, "k", "w")?;
            touch();
            txn.get(&family, "k")
        });
        assert_eq!(outcome.unwrap().unwrap(), "w");
    }
}

#[test]
fn a_closure_that_writes_its_own_key_ends_in_conflict() {
    for site in sites() {
        let family = site.open().family("f").unwrap();
        let updated = family.update("n", |_| family.incr("n", 1).map(|_| b"lost".to_vec()).ok());
        assert_eq!(kind(updated), ErrorKind::Conflict);
        let outcome = family.tenant().transaction(|txn| {
            txn.incr(&family, "n", 1000)?;
            family.incr("n", 1)
        });
        assert_eq!(kind(outcome), ErrorKind::Conflict);
        assert!(family.incr("n", 0).unwrap() < 1000);
    }
}

#[test]
fn a_panic_in_a_closure_writes_nothing_and_leaves_the_store_usable() {
    for site in sites() {
        let family = site.open().family("f").unwrap();
        assert!(catch_unwind(AssertUnwindSafe(|| family.update("k", |_| panic!()))).is_err());
        let transaction = || {
            family.tenant().transaction::<()>(|txn| {
                txn.set(&family, "k", "v")?;
                panic!()
            })
        };
        assert!(catch_unwind(AssertUnwindSafe(transaction)).is_err());
        assert_eq!(family.incr("k", 1).unwrap(), 1);
        assert_eq!(family.tenant().stats().unwrap().oldest_snapshot_ms, None);
    }
}
