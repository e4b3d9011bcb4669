//! Sorts on several fields, pages, chosen fields and counts by value.

use data_bridge_kv::{ErrorKind, PageCursor, Query, Store};
use serde_json::json;

use crate::{collection, ids, kind, query, raw};

#[test]
fn a_later_field_orders_the_ties_and_a_second_sort_replaces_the_first() {
    let things = collection();
    for (id, a, b) in [("p", 1, 1), ("q", 2, 1), ("r", 1, 2), ("s", 2, 2), ("t", 1, 2)] {
        things.put(id, &json!({"a": a, "b": b})).unwrap();
    }
    assert_eq!(ids(&things, &Query::all().sort("a").then_sort_descending("b")), "t r p s q");
    assert_eq!(ids(&things, &Query::all().sort_descending("a").then_sort("b")), "q s p r t");
    assert_eq!(ids(&things, &Query::all().sort("a").sort("b")), "p q r s t");
    let nine = (0..9).fold(Query::all(), |query, n| query.then_sort(&format!("f{n}")));
    assert_eq!(kind(things.find(&nine)), ErrorKind::InvalidInput);
}

#[test]
fn pages_neither_skip_nor_repeat_across_ties_writes_and_restarts() {
    let dir = tempfile::tempdir().unwrap();
    let open = || Store::open(&dir).unwrap().collection("tickets").unwrap();
    let newest = query(r#"{"open":true}"#).sort_descending("at").limit(7);
    let ticket = |at: u32| json!({"open": true, "at": at});
    let tickets = open();
    (0..60).for_each(|n| _ = tickets.put(&format!("old {n}"), &ticket(n / 20)).unwrap());
    let expected = ids(&tickets, &newest.clone().limit(usize::MAX));
    drop(tickets);

    let (mut seen, mut cursor) = (Vec::new(), None::<String>);
    for round in 0.. {
        let tickets = open();
        let after = cursor.map(|text| text.parse::<PageCursor>().unwrap());
        let page = tickets.page(&newest.clone().after(after)).unwrap();
        seen.extend(page.documents.iter().map(|it| it.id().to_owned()));
        // The document that the cursor names goes, newer ones come, and so does an index.
        tickets.delete(seen.last().unwrap()).unwrap();
        tickets.add(&ticket(9)).unwrap();
        if round == 3 {
            tickets.create_compound_index(&["open", "at"]).unwrap();
        }
        let Some(next) = page.next else { break };
        cursor = Some(next.to_string());
    }
    assert_eq!(seen.join(" "), expected);
}

#[test]
fn a_cursor_that_is_damaged_or_from_another_sort_is_refused() {
    let things = collection();
    (0..3).for_each(|n| _ = things.add(&json!({"n": n})).unwrap());
    let rising = Query::all().sort("n").limit(1);
    let cursor = things.page(&rising).unwrap().next.unwrap();
    let falling = Query::all().sort_descending("n").after(cursor.clone());
    assert_eq!(kind(things.page(&falling)), ErrorKind::InvalidInput);
    let text = cursor.to_string();
    for end in 0..text.len() {
        let cut = text[..end].parse::<PageCursor>();
        let page = cut.and_then(|cut| things.page(&rising.clone().after(cut)));
        assert_eq!(kind(page), ErrorKind::InvalidInput);
    }
}

#[test]
fn chosen_fields_keep_their_order_and_text_and_the_filter_sees_the_rest() {
    let things = collection();
    let whole = r#"{"n":1.10,"a":{"x":1,"y":2},"list":[{"x":1,"y":2},3],"z":0}"#;
    things.put("d", raw(whole)).unwrap();
    let chosen = query(r#"{"z":0}"#).fields(["list.x", "a.y", "n", "absent"]);
    let found = things.page(&chosen).unwrap().documents;
    assert_eq!(found[0].json(), r#"{"n":1.10,"a":{"y":2},"list":[{"x":1}]}"#);
    assert_eq!(found[0].version(), things.document("d").unwrap().unwrap().version());
}

#[test]
fn a_document_counts_once_for_each_of_its_values() {
    let things = collection();
    for json in [r#"{"v":"a"}"#, r#"{"v":["b","a","a"]}"#, "{}", r#"{"v":1}"#, r#"{"v":1.0}"#] {
        things.add(raw(json)).unwrap();
    }
    things.add(raw(r#"{"v":"a","hidden":true}"#)).unwrap();
    let counts = things.count_by("v", &query(r#"{"hidden":null}"#)).unwrap();
    let counts = Vec::from_iter(counts.iter().map(|it| (it.json.as_str(), it.count)));
    assert_eq!(counts, [("null", 1), ("1", 2), ("\"a\"", 2), ("\"b\"", 1)]);
}
