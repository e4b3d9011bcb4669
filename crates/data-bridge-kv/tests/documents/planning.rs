//! Compound indexes, and what a query costs in rows read.

use data_bridge_kv::{Collection, ErrorKind, Query, internal};
use serde_json::{Value, json};

use crate::{collection, ids, kind, query};

const DOCUMENTS: u32 = 5000;

fn filled(indexes: &[&[&str]], document: impl Fn(u32) -> Value) -> Collection {
    let things = collection();
    indexes.iter().for_each(|fields| things.create_compound_index(fields).unwrap());
    (0..DOCUMENTS).for_each(|n| _ = things.put(&format!("{n:04}"), &document(n)).unwrap());
    things
}

/// The index entries and documents that a page takes.
fn cost(things: &Collection, query: &Query) -> u64 {
    let before = internal::rows_read_by_queries();
    things.page(query).unwrap();
    internal::rows_read_by_queries() - before
}

#[test]
fn a_late_page_costs_what_the_first_does_in_either_direction() {
    let ticket = |n: u32| json!({"agent": n % 2, "open": true, "at": n / 1000});
    let tickets = filled(&[&["agent", "open", "at"]], ticket);
    let open = query(r#"{"agent":1,"open":true}"#).limit(50);
    for mut page in [open.clone().sort_descending("at"), open.sort("at")] {
        assert!(!tickets.explain(&page).unwrap().sorts_in_memory);
        for _ in 0..49 {
            let rows = cost(&tickets, &page);
            assert!((100..140).contains(&rows), "{rows}");
            page = page.clone().after(tickets.page(&page).unwrap().next.unwrap());
        }
    }
}

#[test]
fn a_few_arrays_and_long_strings_do_not_slow_the_queries_on_the_rest() {
    let things = filled(&[&["n"]], |n| json!({"n": n}));
    let range = query(r#"{"n":{"$gte":2000,"$lt":4000}}"#).sort("n").limit(50);
    let (expected, before) = (ids(&things, &range), cost(&things, &range));
    things.put("array", &json!({"n": [1, 2]})).unwrap();
    things.put("long", &json!({"n": "x".repeat(2000)})).unwrap();
    assert!(cost(&things, &range) <= before + 10);
    assert_eq!(ids(&things, &range), expected);
    ["array", "long"].iter().for_each(|id| assert!(things.delete(id).unwrap()));
    assert_eq!(cost(&things, &range), before);
}

#[test]
fn a_few_arrays_and_long_strings_leave_counts_by_value_to_the_index() {
    let things = filled(&[&["n"]], |n| json!({"n": n % 3}));
    things.put("array", &json!({"n": [1, 2]})).unwrap();
    things.put("long", &json!({"n": "x".repeat(2000)})).unwrap();
    let reads = || things.tenant().stats().unwrap().families[0].cache_hits;
    let (before, counts) = (reads(), things.count_by("n", &Query::all()).unwrap());
    assert_eq!(Vec::from_iter(counts.iter().map(|it| it.count)), [1667, 1668, 1667, 1]);
    assert_eq!(
        reads() - before,
        6,
        "the list of indexes, a document for each value, and the array"
    );
}

#[test]
fn a_prefix_or_a_range_of_one_element_narrows_an_index_of_arrays_from_both_sides() {
    let things = filled(&[&["tags"]], |n| json!({"tags": [format!("{n:04}"), "z"]}));
    for filter in [r#"{"$regex":"^001"}"#, r#"{"$elemMatch":{"$gte":"0010","$lt":"0020"}}"#] {
        let asked = query(&format!(r#"{{"tags":{filter}}}"#));
        assert_eq!(things.explain(&asked).unwrap().expected_entries, 10, "{filter}");
    }
}

#[test]
fn of_two_indexes_the_selective_one_is_taken() {
    let ticket = |n: u32| json!({"status": n % 2, "assignee": n % 250});
    for indexes in [[&["status"][..], &["assignee"]], [&["assignee"], &["status"]]] {
        let tickets = filled(&indexes, ticket);
        let both = query(r#"{"status":1,"assignee":7}"#);
        let plan = tickets.explain(&both).unwrap();
        assert_eq!(plan.to_string(), r#"use the index on "assignee"; it expects up to 20 entries"#);
        assert!(cost(&tickets, &both) < 100);
    }
}

#[test]
fn a_unique_compound_index_refuses_only_documents_that_are_equal_in_every_field() {
    let things = collection();
    things.create_unique_compound_index(&["a", "b"]).unwrap();
    for free in [json!({"a": 1, "b": 1}), json!({"a": 1, "b": 2}), json!({"a": 1}), json!({"a": 1})]
    {
        things.add(&free).unwrap();
    }
    assert_eq!(kind(things.add(&json!({"a": 1, "b": [3, 2]}))), ErrorKind::AlreadyExists);
    assert!(!things.drop_compound_index(&["b", "a"]).unwrap());
    assert!(things.drop_compound_index(&["a", "b"]).unwrap());
    things.add(&json!({"a": 1, "b": 1})).unwrap();
}

#[test]
fn a_compound_index_takes_eight_fields_and_one_array() {
    let (things, two_arrays) = (collection(), json!({"a": [1], "b": [2]}));
    let nine = ["a", "b", "c", "d", "e", "f", "g", "h", "i"];
    for fields in [&nine[..], &[], &["a", "a"]] {
        assert_eq!(kind(things.create_compound_index(fields)), ErrorKind::InvalidInput);
    }
    things.put("d", &two_arrays).unwrap();
    assert_eq!(kind(things.create_compound_index(&nine[..8])), ErrorKind::InvalidInput);
    assert_eq!(things.indexes().unwrap(), []);
    things.delete("d").unwrap();
    things.create_compound_index(&nine[..8]).unwrap();
    assert_eq!(kind(things.put("d", &two_arrays)), ErrorKind::InvalidInput);
    assert_eq!(things.count(&Query::all()).unwrap(), 0);
}
