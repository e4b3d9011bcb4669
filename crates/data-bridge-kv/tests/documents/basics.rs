//! Storing, reading, versions and limits.

use std::collections::HashSet;
use std::time::Duration;

use data_bridge_kv::{ErrorKind, Layout, Options, Query, Store, Ttl};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{collection, ids, kind, query, raw, text};

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Reading {
    zone: String,
    count: u128,
    level: f64,
}

#[test]
fn a_document_comes_back_exactly_as_it_was_given() {
    let things = collection();
    let reading = Reading { zone: "日本".to_owned(), count: u128::MAX, level: 0.1 + 0.2 };
    things.insert("typed", &reading).unwrap();
    assert_eq!(things.get("typed").unwrap(), Some(reading));
    assert_eq!(kind(things.get::<Vec<u8>>("typed")), ErrorKind::InvalidInput);
    assert_eq!(things.get::<Value>("absent").unwrap(), None);

    for given in [
        r#"{"z": 1.10, "a":123456789012345678901234567890123456789012, "e":1e999}"#,
        "null",
        r#""\ud800""#,
        "[]",
    ] {
        things.put("", raw(given)).unwrap();
        assert_eq!(text(&things, ""), given);
    }
}

#[test]
fn insert_refuses_an_id_in_use_and_put_replaces() {
    let things = collection();
    things.insert("a", &1).unwrap();
    assert_eq!(kind(things.insert("a", &2)), ErrorKind::AlreadyExists);
    assert_eq!(text(&things, "a"), "1");
    things.put("a", &3).unwrap();
    assert_eq!(text(&things, "a"), "3");
    assert!(things.delete("a").unwrap() && !things.delete("a").unwrap());
}

#[test]
fn generated_ids_are_distinct_across_threads_and_ascend_within_each() {
    let things = collection();
    let add = || (0..300).map(|n| things.add(&n).unwrap()).collect::<Vec<String>>();
    let lists =
        std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(add)).map(|it| it.join().unwrap()));
    assert!(lists.iter().all(|list| list.is_sorted()));
    assert_eq!(lists.iter().flatten().collect::<HashSet<_>>().len(), 1200);
    assert_eq!(things.count(&Query::all()).unwrap(), 1200);
}

#[test]
fn a_version_is_not_reused_after_a_delete_or_a_reopening() {
    for layout in [Layout::SingleFile, Layout::FilePerTenant] {
        let dir = tempfile::tempdir().unwrap();
        let mut seen = Vec::new();
        for _ in 0..2 {
            let things =
                Options::new().layout(layout).open(&dir).unwrap().collection("things").unwrap();
            let first = things.insert("a", &1).unwrap();
            for &stale in &seen {
                assert_eq!(things.replace("a", stale, &0).unwrap(), None);
            }
            let second = things.replace("a", first, &2).unwrap().unwrap();
            assert_eq!(things.document("a").unwrap().unwrap().version(), second);
            things.delete("a").unwrap();
            assert_eq!(things.replace("a", second, &3).unwrap(), None);
            seen.extend([first, second]);
        }
        assert!(seen.is_sorted_by(|a, b| a < b));
    }
}

#[test]
fn replace_if_unchanged_loses_no_update() {
    let things = collection();
    things.put("n", &0).unwrap();
    let increment = || {
        let seen = things.document("n").unwrap().unwrap();
        things.replace("n", seen.version(), &(seen.parse::<u32>().unwrap() + 1)).unwrap()
    };
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| std::iter::repeat_with(increment).flatten().take(100).count());
        }
    });
    assert_eq!(text(&things, "n"), "400");
}

#[test]
fn put_clears_an_expiry_and_replace_keeps_it() {
    let things = collection();
    let version = things.put_with_ttl("a", &1, HOUR).unwrap();
    let version = things.replace("a", version, &2).unwrap().unwrap();
    assert!(matches!(things.ttl("a").unwrap(), Some(Ttl::In(left)) if left <= HOUR));
    assert!(things.persist("a").unwrap() && !things.persist("a").unwrap());
    assert!(things.expire("a", HOUR).unwrap() && !things.expire("b", HOUR).unwrap());
    assert_eq!(things.document("a").unwrap().unwrap().version(), version);
    things.put("a", &3).unwrap();
    assert_eq!(things.ttl("a").unwrap(), Some(Ttl::Never));

    things.insert_with_ttl("b", &1, Duration::ZERO).unwrap();
    things.add_with_ttl(&1, Duration::ZERO).unwrap();
    assert_eq!(ids(&things, &Query::all()), "a");
    things.insert("b", &2).unwrap();
}

#[test]
fn a_document_at_a_limit_is_stored_and_one_past_it_is_too_large() {
    let things = collection();
    things.create_index("a").unwrap();
    let nested = |depth: usize| {
        format!(r#"{{"a":{}"[[["{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1))
    };
    things.put("deep", raw(&nested(100))).unwrap();
    assert!(things.get::<Value>("deep").unwrap().is_some());
    for depth in [101, 100_000] {
        assert_eq!(kind(things.put("deep", raw(&nested(depth)))), ErrorKind::TooLarge);
    }
    things.put("big", &"x".repeat((16 << 20) - 2)).unwrap();
    assert_eq!(kind(things.put("big", &"x".repeat((16 << 20) - 1))), ErrorKind::TooLarge);

    let long = json!({"a": "x".repeat(100_000)});
    things.put(&"i".repeat(65_000), &long).unwrap();
    assert_eq!(things.count(&Query::new(&long).unwrap()).unwrap(), 1);
    assert_eq!(kind(things.put(&"i".repeat(65_001), &1)), ErrorKind::TooLarge);
}

#[test]
fn collections_and_families_share_names_but_not_kinds() {
    let tenant = Store::in_memory().unwrap().tenant("t").unwrap();
    let (old, _) = (tenant.collection("docs").unwrap(), tenant.family("bytes").unwrap());
    old.create_index("a").unwrap();
    old.put("x", &json!({"a": 1})).unwrap();
    assert_eq!(kind(tenant.family("docs")), ErrorKind::InvalidInput);
    assert_eq!(kind(tenant.collection("bytes")), ErrorKind::InvalidInput);
    assert_eq!(tenant.collections().unwrap(), ["docs"]);
    assert_eq!(tenant.families().unwrap(), ["bytes"]);

    assert!(tenant.drop_collection("docs").unwrap());
    assert!(tenant.existing_collection("docs").unwrap().is_none());
    let new = tenant.collection("docs").unwrap();
    assert_eq!(kind(old.put("x", &1)), ErrorKind::Dropped);
    assert!(new.indexes().unwrap().is_empty() && ids(&new, &query("{}")).is_empty());
}

#[test]
fn prefix_gives_only_documents_and_from_either_end() {
    let things = collection();
    things.create_index("a").unwrap();
    for id in ["a", "ab", "b"] {
        things.put(id, &json!({"a": id})).unwrap();
    }
    let backwards: Vec<String> =
        things.prefix("a").rev().map(|found| found.unwrap().id().to_owned()).collect();
    assert_eq!(backwards, ["ab", "a"]);
    assert_eq!(things.prefix("").count(), 3);
}
