//! A program's own operations, recorded and then inspected and replayed.

use std::thread;

use data_bridge_kv::{Patch, Query, RecordOptions, Store};
use serde_json::json;

use crate::{Desk, list, number};

/// Two threads, each with a tenant, make 1,000 calls: 5 reads, 3 writes, an increment and a batch
/// in every ten.
fn record(options: RecordOptions) -> Desk {
    let (desk, store) = (Desk::new(), Store::in_memory().unwrap());
    let families =
        ["acme", "a, \"b\""].map(|name| store.tenant(name).unwrap().family("f").unwrap());
    families.iter().for_each(|family| family.set("hot\n", "secret value").unwrap());
    store.start_recording(desk.path("w"), options).unwrap();
    thread::scope(|scope| {
        for family in &families {
            scope.spawn(move || {
                for n in 0..1000 {
                    match n % 10 {
                        0..4 => drop(family.get("hot\n").unwrap()),
                        4 => drop(family.get(format!("absent {n}")).unwrap()),
                        5..8 => family.set(format!("key {n}"), "secret value").unwrap(),
                        8 => drop(family.incr("counter", 5).unwrap()),
                        _ => {
                            family.delete_many([n - 4, n - 3].map(|n| format!("key {n}"))).unwrap()
                        }
                    }
                }
            });
        }
    });
    let recording = store.stop_recording().unwrap();
    assert_eq!((recording.recorded, recording.dropped), (2200, 0));
    assert!(!desk.read("w").contains("secret"));
    desk
}

#[test]
fn a_recorded_trace_has_the_programs_mix_and_hot_keys_with_or_without_hashing() {
    for hashed in [false, true] {
        let desk = record(RecordOptions::new().hash_keys(hashed));
        let found = desk.json("inspect w");
        assert_eq!(
            json!([found["format"], found["requests"], found["keys"], found["clients"]]),
            json!(["recorded", 2000, 804, 2])
        );
        assert_eq!(found["mix"], json!({"read": 0.5, "update": 0.3, "incr": 0.1, "delete": 0.1}));
        let requests = list(&found["hot_keys"])[..4].iter().map(|hot| number(&hot["requests"]));
        assert_eq!(requests.collect::<Vec<_>>(), [400.0, 400.0, 100.0, 100.0]);
        assert_eq!(found["hot_keys"][0]["key"] == "hot\\x0a", !hashed);
        assert_eq!(desk.read("w").contains("counter"), !hashed);
    }
}

#[test]
fn a_recorded_trace_replays_with_the_same_mix_misses_and_hot_keys() {
    let desk = record(RecordOptions::new());
    let run = desk.run_for(4000, "w --durability buffered");
    let share = |count| number(count) / number(&run["ops"]);
    for (name, expected) in [("read", 0.5), ("update", 0.3), ("incr", 0.1), ("delete", 0.1)] {
        assert!((share(&run["operations"][name]["ops"]) - expected).abs() < 0.01, "{name}");
    }
    assert!((share(&run["misses"]) - 0.1).abs() < 0.01, "{}", run["misses"]);
    let mut tenants: Vec<_> = list(&run["tenants"]).iter().map(|t| t["name"].as_str()).collect();
    tenants.sort();
    assert_eq!(tenants, [Some("a, \"b\""), Some("acme")]);

    let hot_keys = [20, 200, 2000].into_iter().find_map(|ms| {
        let diagnosis = desk.json(&format!("diagnose w --durability buffered --duration {ms}ms"));
        let layout = &diagnosis["layouts"][0];
        (number(&layout["load"]["sampled_uses"]) >= 100.0).then(|| layout["hot_keys"].clone())
    });
    assert_eq!(hot_keys.unwrap()[0]["key"], "hot\\x0a");
}

#[test]
fn what_a_full_trace_dropped_is_noted() {
    let (desk, store) = (Desk::new(), Store::in_memory().unwrap());
    let family = store.family("f").unwrap();
    store.start_recording(desk.path("w"), RecordOptions::new().max_bytes(1000)).unwrap();
    (0..100).for_each(|_| family.set("k", "v").unwrap());
    let recording = store.stop_recording().unwrap();
    let found = desk.json("inspect w");
    assert_eq!(found["requests"], recording.recorded);
    let note = format!("The recorder dropped {} operations.", 100 - recording.recorded);
    assert_eq!(found["notes"], json!([note]));
}

/// A helpdesk makes 120 requests, each of six calls.
fn record_helpdesk() -> Desk {
    let (desk, store) = (Desk::new(), Store::in_memory().unwrap());
    let tenant = store.tenant("acme").unwrap();
    let (tickets, [log, counts]) = (
        tenant.collection("tickets").unwrap(),
        ["log", "counts"].map(|it| tenant.family(it).unwrap()),
    );
    tickets.create_index("agent").and(tickets.create_index("opened")).unwrap();
    for n in 0..300 {
        tickets
            .put(&format!("t{n}"), &json!({"agent": n % 3, "opened": n, "open": n % 2}))
            .unwrap();
    }
    let filters = [
        json!({"agent": 1}),
        json!({"agent": 2, "open": 1}),
        json!({"open": 0}),
        json!({"agent": 7}),
        json!({"none": 1}),
    ];
    store.start_recording(desk.path("w"), RecordOptions::new()).unwrap();
    for n in 0..120 {
        let query = Query::new(&filters[n % 5]).unwrap();
        tickets.count(&query).unwrap();
        let page = [query.clone(), query.clone().sort("opened"), query.sort("open")][n % 3]
            .clone()
            .limit(20);
        tickets.find(&page).unwrap().for_each(drop);
        let reply = tenant.transaction(|txn| {
            txn.collection(&tickets).find(&page)?;
            txn.collection(&tickets).patch("t7", &Patch::merge(&json!({"replies": n}))?)?;
            txn.incr(&counts, format!("agent {}", n % 10), 1)
        });
        reply.unwrap();
        let hour = std::time::Duration::from_secs(3600);
        tenant
            .batch()
            .set_with_ttl(&log, format!("{n}"), "secret", hour)
            .delete(&counts, format!("x{n}"))
            .commit()
            .unwrap();
        tickets.document(&format!("t{}", n + 10)).unwrap();
        tickets.add(&json!({"agent": 9})).unwrap();
    }
    store.stop_recording().unwrap();
    desk
}

#[test]
fn transactions_batches_and_queries_are_replayed_as_such_and_a_hot_document_stands_out() {
    let desk = record_helpdesk();
    let found = desk.json("inspect w");
    assert_eq!(
        json!([found["requests"], found["clients"], found["hot_keys"][0]["key"]]),
        json!([720, 1, "t7"])
    );
    let commands = json!({"BATCH": 120, "COUNT": 120, "CREATE": 120, "QUERY": 120, "READ": 120, "TRANSACTION": 120});
    assert_eq!(found["commands"], commands);
    for flags in ["", "--tenants 3", "--documents"] {
        let run = desk.json(&format!("run w --keep-timing --durability buffered {flags}"));
        let counts = ["query", "transaction", "batch", "read", "create"]
            .map(|it| number(&run["operations"][it]["ops"]));
        assert_eq!(counts, [240.0, 120.0, 120.0, 120.0, 120.0], "{flags}");
    }
}
