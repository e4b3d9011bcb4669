//! Statistics count what happened.

use crate::support::*;

#[test]
fn each_tenant_and_family_has_its_own_counts() {
    for site in sites() {
        site.open().tenant("b").unwrap().family("f").unwrap().set("cold", "12345").unwrap();
        let store = site.open();
        let (busy, cold) = (store.tenant("a").unwrap(), store.tenant("b").unwrap());
        busy.family("f").unwrap().set_many([("x", "1"), ("y", "2")]).unwrap();
        let family = cold.family("f").unwrap();
        (0..3).for_each(|_| assert!(family.contains("cold").unwrap()));
        let _snapshot = busy.snapshot().unwrap();

        let stats = serde_json::to_value(store.stats().unwrap()).unwrap();
        let [a, b] = [0, 1].map(|at| &stats["tenants"][at]);
        assert!(a["log_bytes"].as_u64().unwrap() > 0 && b["log_bytes"] == 0);
        assert!(a["oldest_snapshot_ms"].is_u64() && b["oldest_snapshot_ms"].is_null());
        let counts = |tenant: &serde_json::Value| {
            ["writes", "dirty_rows", "stored_rows", "stored_bytes", "cache_misses", "cache_hits"]
                .map(|name| tenant["families"][0][name].as_u64().unwrap())
        };
        assert_eq!(counts(a), [2, 2, 0, 0, 0, 0]);
        assert_eq!(counts(b), [0, 0, 1, 9, 1, 2]);
    }
}
