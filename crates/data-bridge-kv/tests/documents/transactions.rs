//! Documents in snapshots and transactions.

use std::time::Duration;

use data_bridge_kv::{ErrorKind, Query, Store, Ttl};
use serde_json::json;

use crate::{collection, ids, kind, query};

#[test]
fn a_snapshot_and_an_open_query_outlive_writes_and_a_dropped_index() {
    let things = collection();
    things.create_index("v").unwrap();
    for id in ["a", "b"] {
        things.put(id, &json!({"v": 1})).unwrap();
    }
    let ones = query(r#"{"v":1}"#);
    let (snapshot, open) = (things.tenant().snapshot().unwrap(), things.find(&ones).unwrap());
    things.delete("a").unwrap();
    things.put("b", &json!({"v": 2})).unwrap();
    things.drop_index("v").unwrap();

    let then = snapshot.collection(&things);
    assert_eq!(then.get("b").unwrap(), Some(json!({"v": 1})));
    assert_eq!(then.explain(&ones).unwrap().indexes, ["v"]);
    for found in [open, then.find(&ones).unwrap()] {
        assert_eq!(
            found.map(|found| found.unwrap().json().to_owned()).collect::<Vec<_>>(),
            [r#"{"v":1}"#; 2]
        );
    }
    assert_eq!(ids(&things, &ones), "");
}

#[test]
fn a_transaction_sees_its_own_writes_and_an_error_undoes_them_all() {
    let things = collection();
    things.create_unique_index("v").unwrap();
    let log = things.tenant().family("log").unwrap();
    let outcome = things.tenant().transaction(|txn| {
        txn.set(&log, "began", "yes")?;
        let mut things = txn.collection(&things);
        things.insert("a", &json!({"v": 2}))?;
        things.insert("b", &json!({"v": 1}))?;
        let sorted = things.find(&Query::all().sort("v"))?;
        assert_eq!(sorted.iter().map(|found| found.id()).collect::<Vec<_>>(), ["b", "a"]);
        things.insert("c", &json!({"v": 1}))
    });
    assert_eq!(kind(outcome), ErrorKind::AlreadyExists);
    assert!(log.get("began").unwrap().is_none() && ids(&things, &Query::all()).is_empty());
}

#[test]
fn a_refusal_that_the_transaction_handles_leaves_no_trace() {
    let things = collection();
    things.create_index("plain").unwrap();
    things.create_unique_index("v").unwrap();
    things.put("a", &json!({"v": 1})).unwrap();
    let handled = things.tenant().transaction(|txn| {
        Ok(kind(txn.collection(&things).put("b", &json!({"plain": 1, "v": 1}))))
    });
    assert_eq!(handled.unwrap(), ErrorKind::AlreadyExists);
    assert_eq!(things.count(&query(r#"{"plain":1}"#)).unwrap(), 0);
}

#[test]
fn a_document_that_would_have_matched_a_query_is_a_conflict() {
    for indexed in [false, true] {
        let things = collection();
        if indexed {
            things.create_index("room").unwrap();
        }
        things.put("other", &json!({"room": 2})).unwrap();
        let mut counts = Vec::new();
        let booked = things.tenant().transaction(|txn| {
            counts.push(txn.collection(&things).count(&query(r#"{"room":1}"#))?);
            if counts.len() == 1 {
                things.put("rival", &json!({"room": 1}))?;
            }
            txn.collection(&things).put("mine", &json!({"room": 1}))
        });
        booked.unwrap();
        assert_eq!(counts, [0, 1]);
    }
}

#[test]
fn inserts_of_different_documents_do_not_conflict() {
    let things = collection();
    things.create_index("v").unwrap();
    things.add(&json!({"v": 1})).unwrap();
    let mut runs = 0;
    let added = things.tenant().transaction(|txn| {
        runs += 1;
        txn.collection(&things).add(&json!({"v": 1}))?;
        things.add(&json!({"v": 1}))
    });
    added.unwrap();
    assert_eq!(runs, 1);
}

#[test]
fn another_tenants_collection_is_refused() {
    let store = Store::in_memory().unwrap();
    let (theirs, mine) = (store.collection("c").unwrap(), store.tenant("mine").unwrap());
    assert_eq!(
        kind(mine.transaction(|txn| txn.collection(&theirs).put("a", &1))),
        ErrorKind::InvalidInput
    );
    assert_eq!(
        kind(mine.snapshot().unwrap().collection(&theirs).find(&Query::all())),
        ErrorKind::InvalidInput
    );
}

#[test]
fn a_transaction_stores_new_documents_that_expire() {
    let (things, hour) = (collection(), Duration::from_secs(3600));
    let added = things.tenant().transaction(|txn| {
        let mut things = txn.collection(&things);
        things.insert_with_ttl("a", &json!({}), hour)?;
        things.add_with_ttl(&json!({}), hour)
    });
    for id in ["a", &added.unwrap()] {
        assert!(matches!(things.ttl(id).unwrap(), Some(Ttl::In(_))));
    }
}
