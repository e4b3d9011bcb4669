//! Unique values, building, dropping, and which index a query uses.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use data_bridge_kv::{Durability, ErrorKind, Layout, Options, Patch, Query};
use serde_json::json;

use crate::{collection, ids, in_both_layouts, kind, query, raw, text};

#[test]
fn a_document_does_not_collide_with_itself_and_a_refused_write_changes_nothing() {
    for layout in [Layout::SingleFile, Layout::FilePerTenant] {
        let dir = tempfile::tempdir().unwrap();
        let open =
            || Options::new().layout(layout).open(&dir).unwrap().collection("users").unwrap();
        let users = open();
        users.create_index("team").unwrap();
        users.create_unique_index("email").unwrap();
        for _ in 0..2 {
            users.put("ada", &json!({"email": "a@x", "team": 1})).unwrap();
        }
        users.put("bob", &json!({"email": "b@x", "team": 2})).unwrap();
        drop(users);

        let users = open();
        let steal = json!({"email": "a@x", "team": 3});
        let message = users.put("bob", &steal).unwrap_err().to_string();
        assert!(["email", "ada", "a@x"].iter().all(|part| message.contains(part)), "{message}");
        assert_eq!(
            kind(users.patch("bob", &Patch::merge(&steal).unwrap())),
            ErrorKind::AlreadyExists
        );
        assert_eq!(text(&users, "bob"), r#"{"email":"b@x","team":2}"#);
        assert_eq!(ids(&users, &query(r#"{"team":{"$gte":2}}"#)), "bob");
        assert_eq!(ids(&users, &query(r#"{"email":"a@x"}"#)), "ada");

        users.delete("ada").unwrap();
        users.put("bob", &steal).unwrap();
    }
}

#[test]
fn uniqueness_is_by_value_and_by_element_but_not_for_what_is_absent() {
    let things = collection();
    things.create_unique_index("v").unwrap();
    let long = |last: char| format!(r#"{{"v":"{}{last}"}}"#, "x".repeat(1000));
    for free in [
        "{}",
        "{}",
        r#"{"v":null}"#,
        r#"{"v":[]}"#,
        r#"{"v":[]}"#,
        r#"{"v":[1,1,2]}"#,
        &long('a'),
        &long('b'),
    ] {
        things.add(raw(free)).unwrap();
    }
    for taken in [r#"{"v":1.0}"#, r#"{"v":[3,2]}"#, &long('a')] {
        assert_eq!(kind(things.add(raw(taken))), ErrorKind::AlreadyExists);
    }
}

#[test]
fn an_expired_document_holds_no_unique_value() {
    let things = collection();
    things.create_unique_index("v").unwrap();
    things.put_with_ttl("old", &json!({"v": 1}), Duration::from_secs(3600)).unwrap();
    assert_eq!(kind(things.put("new", &json!({"v": 1}))), ErrorKind::AlreadyExists);
    things.expire("old", Duration::ZERO).unwrap();
    things.put("new", &json!({"v": 1})).unwrap();
    // Writing over the expired document must not release what is now another's.
    things.put("old", &json!({"v": 2})).unwrap();
    assert_eq!(ids(&things, &query(r#"{"v":1}"#)), "new");
}

#[test]
fn of_threads_racing_for_a_unique_value_exactly_one_wins() {
    let things = collection();
    things.create_unique_index("v").unwrap();
    let race = || {
        let outcomes = (0..200).map(|v| things.add(&json!({"v": v})).map_err(|error| error.kind()));
        outcomes
            .filter(|outcome| *outcome != Err(ErrorKind::AlreadyExists))
            .map(Result::unwrap)
            .count()
    };
    let wins = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(race)).map(|it| it.join().unwrap())
    });
    assert_eq!(wins.iter().sum::<usize>(), 200);
}

#[test]
fn a_unique_index_over_duplicates_is_refused_and_the_plain_one_stays() {
    let things = collection();
    things.create_index("v").unwrap();
    things.put("a", &json!({"v": 1})).unwrap();
    things.put("b", &json!({"v": 1})).unwrap();
    let uniqueness =
        || things.indexes().unwrap().iter().map(|index| index.unique).collect::<Vec<_>>();
    assert_eq!(kind(things.create_unique_index("v")), ErrorKind::AlreadyExists);
    assert_eq!(uniqueness(), [false]);

    things.delete("b").unwrap();
    things.create_unique_index("v").unwrap();
    things.create_index("v").unwrap();
    assert_eq!(uniqueness(), [true]);
    assert!(things.drop_index("v").unwrap() && !things.drop_index("v").unwrap());
    things.put("b", &json!({"v": 1})).unwrap();
}

#[test]
fn an_index_built_under_writes_and_a_small_budget_misses_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let store =
        Options::new().durability(Durability::Buffered).memory_budget(1 << 20).open(&dir).unwrap();
    let things = store.collection("things").unwrap();
    let put = |id: u32, v: u32| {
        things.put(&id.to_string(), &json!({"v": v, "copy": v, "pad": "x".repeat(300)}))
    };
    (0..5000).for_each(|id| _ = put(id, id % 7).unwrap());
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut random = fastrand::Rng::with_seed(1);
            while !done.load(Ordering::Relaxed) {
                put(random.u32(..6000), random.u32(..7)).unwrap();
                things.delete(&random.u32(..60_000).to_string()).unwrap();
            }
        });
        let built = things.create_index("v");
        done.store(true, Ordering::Relaxed);
        built.unwrap();
    });
    for v in 0..7 {
        let on = |field: &str| Query::new(&json!({field: v})).unwrap();
        assert_eq!(things.explain(&on("v")).unwrap().indexes, ["v"]);
        assert_eq!(ids(&things, &on("v")), ids(&things, &on("copy")));
    }
}

#[test]
fn explain_names_the_index_for_equality_ranges_and_sort() {
    let things = collection();
    things.create_index("a").unwrap();
    things.create_unique_index("u").unwrap();
    for (asked, expected) in [
        (query(r#"{"a":1}"#), r#"use the index on "a""#),
        (query(r#"{"a":1,"u":1}"#), r#"use the index on "u""#),
        (query(r#"{"a":{"$gt":1},"b":2}"#).sort_descending("a"), r#"use the index on "a""#),
        (query(r#"{"b":2}"#).sort("a"), r#"use the index on "a""#),
        (query(r#"{"a":1}"#).sort("u"), r#"use the index on "a", then sort in memory"#),
        (query(r#"{"$or":[{"a":1},{"u":2}]}"#), r#"use the indexes on "a", "u""#),
        (query(r#"{"$or":[{"a":1},{"b":2}]}"#), "scan the whole collection"),
        (query(r#"{"a":{"$ne":1}}"#).sort("b"), "scan the whole collection, then sort in memory"),
    ] {
        assert_eq!(things.explain(&asked).unwrap().to_string(), expected);
    }
}

#[test]
fn every_spelling_of_a_path_names_the_same_index() {
    in_both_layouts(|things| {
        for field in [".[a].[b.c]", ".a.[b.c]", ".[d].[e]", "d.e"] {
            things.create_unique_index(field).unwrap();
        }
        let fields = things.indexes().unwrap().into_iter().map(|index| index.field);
        assert_eq!(fields.collect::<Vec<_>>(), [".a.[b.c]", "d.e"]);
        for asked in [query(r#"{".[a].[b.c]":1}"#), Query::all().sort_descending(".[a].[b.c]")] {
            assert_eq!(things.explain(&asked).unwrap().indexes, [".a.[b.c]"]);
        }
        things.add(&json!({"a": {"b.c": 1}})).unwrap();
        assert_eq!(kind(things.add(&json!({"a": {"b.c": 1}}))), ErrorKind::AlreadyExists);
        assert!(things.drop_index(".d.[e]").unwrap());
    });
}
