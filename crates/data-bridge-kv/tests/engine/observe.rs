//! The contention profile.

use data_bridge_kv::{Durability, Layout, Options, Store, Waits};

#[test]
fn a_profile_covers_only_the_time_that_it_was_on() {
    let store = Store::in_memory().unwrap();
    let family = store.family("f").unwrap();
    family.set("before", "").unwrap();
    assert_eq!((store.profile().running, store.profile().operations), (false, 0));
    for round in ["first", "second"] {
        store.start_profile();
        family.set_many([(round, ""), ("other", "")]).unwrap();
        family.get(round).unwrap();
        assert!(store.profile().running);
        store.stop_profile();
        family.get("after").unwrap();
        let profile = store.profile();
        let keys: Vec<_> = profile.hot_keys.iter().map(|hot| (&*hot.key, hot.operations)).collect();
        assert_eq!(keys, [(round.as_bytes(), 2), (b"other", 1)]);
        assert_eq!((profile.running, profile.operations), (false, 3));
        assert_eq!(profile.elapsed_ns, store.profile().elapsed_ns);
    }
}

#[test]
fn sampled_counts_are_close_by_tenant_shard_and_key() {
    let store = Store::in_memory().unwrap();
    let [a, b] = ["a", "b"].map(|name| store.tenant(name).unwrap().family("f").unwrap());
    store.start_profile();
    for n in 0..100_000_u32 {
        a.get("hot").unwrap();
        b.get(n.to_le_bytes()).unwrap();
    }
    let profile = store.profile();
    let hot = &profile.hot_keys[0];
    assert_eq!((&*hot.tenant, &*hot.family, &*hot.key), ("a", "f", &b"hot"[..]));
    let tenants = profile.tenants.iter().map(|tenant| tenant.operations);
    for count in tenants.chain([hot.operations, profile.shards[hot.shard].operations]) {
        assert!((75_000..125_000).contains(&count), "{count}");
    }
    assert!((198_000..=200_000).contains(&profile.operations), "{}", profile.operations);
    assert_eq!((profile.tenants.len(), profile.shards.len(), profile.hot_keys.len()), (2, 256, 32));
}

#[test]
fn waits_are_charged_to_their_stage_and_tenant() {
    let dir = tempfile::tempdir().unwrap();
    let options = || Options::new().layout(Layout::FilePerTenant).durability(Durability::Sync);
    let store = options().max_open_tenants(1).open(&dir).unwrap();
    store.tenant("reader").unwrap().family("f").unwrap().set("k", "v").unwrap();
    store.close().unwrap();

    let store = options().open(&dir).unwrap();
    let writer = store.tenant("writer").unwrap().family("f").unwrap();
    store.start_profile();
    (0..5).for_each(|_| writer.set("k", "v").unwrap());
    store.tenant("reader").unwrap().family("f").unwrap().get("k").unwrap().unwrap();
    let profile = store.profile();
    let of = |name: &str| -> Waits {
        profile.tenants.iter().find(|tenant| tenant.name == name).unwrap().waits
    };
    let (reader, writer) = (of("reader"), of("writer"));
    assert_eq!((reader.tenant_open.count, reader.base_read.count, reader.sync.count), (1, 1, 0));
    assert_eq!((writer.tenant_open.count, writer.base_read.count), (0, 0));
    assert!(writer.sync.count > 0 && writer.sync.total_ns > 0);
    assert_eq!(profile.waits.sync, writer.sync);
}

#[test]
fn a_buffered_writer_waits_for_segments_and_never_for_a_sync() {
    for site in crate::support::sites() {
        let store = site.open();
        let family = store.family("f").unwrap();
        store.start_profile();
        // No segment that is made ahead has room for this.
        family.set("k", vec![0; 40 << 20]).unwrap();
        let waits = store.profile().waits;
        assert!(waits.log_segment.count > 0 && waits.sync.count == 0, "{waits:?}");
    }
}

#[cfg(feature = "documents")]
#[test]
fn a_hot_document_stands_out_among_queries_and_index_entries() {
    use serde_json::json;
    let store = Store::in_memory().unwrap();
    let tickets = store.collection("tickets").unwrap();
    tickets.create_index("n").unwrap();
    (0..100).for_each(|n| _ = tickets.put(&n.to_string(), &json!({"n": n})).unwrap());
    store.start_profile();
    for n in 0..20 {
        assert!(tickets.find(&data_bridge_kv::Query::all().sort("n")).unwrap().count() >= 100);
        tickets.put("hot", &json!({"n": n})).unwrap();
    }
    let profile = store.profile();
    let hot =
        Vec::from_iter(profile.hot_keys.iter().map(|it| (it.collection, &*it.key, it.operations)));
    assert_eq!((hot, profile.operations), (vec![(true, &b"dhot"[..], 20)], 40));
}
