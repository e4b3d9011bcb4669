//! The metrics, in the format of Prometheus.

use crate::support::*;
use data_bridge_kv::{Durability, Store};
use std::collections::BTreeMap;

/// Each series and its value.
fn scrape(store: &Store) -> BTreeMap<String, f64> {
    let text = store.metrics().unwrap();
    let samples = text
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| line.rsplit_once(' ').unwrap());
    let samples =
        Vec::from_iter(samples.map(|(series, value)| (series.to_owned(), value.parse().unwrap())));
    let found = BTreeMap::from_iter(samples.clone());
    assert_eq!(found.len(), samples.len(), "a series is there twice");
    found
}

#[test]
fn every_call_is_counted_once_under_its_kind_and_its_tenant() {
    for (store, _site) in stores(|options| options.durability(Durability::Sync)) {
        let (tenant, _idle) = (store.tenant("a").unwrap(), store.tenant("idle").unwrap());
        let family = tenant.family("f").unwrap();
        scrape(&store);
        family.set_many([("a", "1"), ("b", "2")]).unwrap();
        (0..3).for_each(|_| drop(family.get("a").unwrap()));
        family.get_many(["a", "b"]).unwrap();
        family.update("a", |_| Some(b"3".to_vec())).unwrap();
        assert_eq!(family.iter().count(), 2);
        tenant.batch().delete(&family, "b").commit().unwrap();
        tenant.transaction(|txn| txn.incr(&family, "a", 1)).unwrap();
        family.delete("a").unwrap();

        let found = scrape(&store);
        let counts = [
            ("get", 4),
            ("set", 1),
            ("modify", 1),
            ("scan", 1),
            ("batch", 1),
            ("transaction", 1),
            ("delete", 1),
            ("query", 0),
        ];
        for (kind, count) in counts {
            let series = [
                format!("dbkv_operations_total{{operation=\"{kind}\"}}"),
                format!(
                    "dbkv_operation_duration_seconds_bucket{{operation=\"{kind}\",le=\"+Inf\"}}"
                ),
                format!("dbkv_tenant_operations_total{{tenant=\"a\",operation=\"{kind}\"}}"),
            ];
            assert_eq!(series.map(|it| found[&it]), [f64::from(count); 3], "{kind}");
        }
        assert_eq!(found["dbkv_tenant_operation_duration_seconds_count{tenant=\"idle\"}"], 0.0);
        assert_eq!(found["dbkv_tenant_written_keys_total{tenant=\"a\"}"], 6.0);
        let waited = found["dbkv_tenant_wait_seconds_total{tenant=\"a\",stage=\"sync\"}"];
        assert!(waited <= found["dbkv_tenant_operation_duration_seconds_sum{tenant=\"a\"}"]);
        assert_eq!(
            (waited > 0.0, found["dbkv_disk_bytes"] > 0.0),
            (_site.is_some(), _site.is_some())
        );
    }
}

#[cfg(feature = "tokio")]
#[tokio::test]
async fn an_async_call_counts_once_with_its_sync_even_if_it_moves_to_another_thread() {
    let dir = tempfile::tempdir().unwrap();
    Store::open(&dir).unwrap().family("f").unwrap().set("cold", "v").unwrap();
    let store = Store::open(&dir).unwrap();
    let family = store.family("f").unwrap().to_async();
    scrape(&store);
    family.get("cold").await.unwrap().unwrap();
    for _ in 0..5 {
        family.set("k", "v").await.unwrap();
    }
    let found = scrape(&store);
    assert_eq!(
        ["get", "set"].map(|it| found[&format!("dbkv_operations_total{{operation=\"{it}\"}}")]),
        [1.0, 5.0]
    );
    let waited = found["dbkv_wait_seconds_total{stage=\"sync\"}"];
    assert!(
        waited > 0.0 && waited <= found["dbkv_operation_duration_seconds_sum{operation=\"set\"}"]
    );
}

#[test]
fn a_scrape_opens_no_tenant_and_its_series_are_bounded() {
    for site in sites() {
        let store = site.open();
        let add = |store: &Store, numbers: std::ops::Range<u32>| {
            numbers.for_each(|n| drop(store.tenant(&format!("t{n}")).unwrap()));
        };
        add(&store, 0..130);
        store.close().unwrap();
        let store = site.open();
        let found = scrape(&store);
        let is_labelled =
            |n| found.contains_key(&format!("dbkv_tenant_cache_hits_total{{tenant=\"t{n}\"}}"));
        assert!((0..130).all(|n| is_labelled(n) == (n < 128)));
        let counts = ["tenants", "open_tenants", "unlabelled_tenants"]
            .map(|it| found[&format!("dbkv_{it}")]);
        assert_eq!(counts, [130.0, 0.0, 2.0]);
        let volumes =
            site.files().into_iter().filter(|(path, _)| path.parent() != Some(site.path()));
        assert_eq!(found["dbkv_disk_bytes"], volumes.map(|(_, bytes)| bytes as f64).sum::<f64>());
        add(&store, 130..140);
        assert!(scrape(&store).keys().eq(found.keys()));
    }
}

#[test]
fn no_counter_falls_when_a_family_or_a_tenant_is_dropped_or_closed() {
    for site in sites() {
        let store =
            site.open_with(|options| options.durability(Durability::Sync).max_open_tenants(1));
        let mut before = scrape(&store);
        let mut check = || {
            let now = scrape(&store);
            let is_counter =
                |series: &&String| series.contains("_total") || series.contains("_seconds_");
            for series in before.keys().filter(is_counter).filter(|it| now.contains_key(*it)) {
                assert!(now[series] >= before[series], "{series}");
            }
            before = now;
        };
        for name in ["a", "b"] {
            let family = store.tenant(name).unwrap().family("f").unwrap();
            family.set("k", "v").and(family.get("k")).and(store.checkpoint()).unwrap();
            check();
        }
        assert!(store.tenant("a").unwrap().drop_family("f").unwrap());
        check();
        assert!(store.drop_tenant("b").unwrap());
        check();
        assert_eq!(before["dbkv_operations_total{operation=\"set\"}"], 2.0);
    }
}

#[test]
fn a_name_stays_inside_its_label() {
    let store = Store::in_memory().unwrap();
    store.tenant("a\"} 9\nevil{b=\"\\").unwrap();
    assert!(
        scrape(&store).contains_key(r#"dbkv_tenant_log_bytes_total{tenant="a\"} 9\nevil{b=\"\\"}"#)
    );
}

#[test]
fn a_name_cannot_act_on_a_terminal_or_share_another_names_label() {
    let store = data_bridge_kv::Store::in_memory().unwrap();
    for name in ["\x1b[2J", r"\x1b[2J", "\u{202e}"] {
        store.tenant(name).unwrap();
    }
    let page = store.metrics().unwrap();
    for label in [r"\\x1b[2J", r"\\x5cx1b[2J", r"\\u{202e}"] {
        let series = format!("dbkv_tenant_written_keys_total{{tenant=\"{label}\"}} 0\n");
        assert_eq!(page.matches(&series).count(), 1, "{label}");
    }
    assert!(!page.contains(['\x1b', '\u{202e}']));
}
