//! The contention profile and the trace recorder.

use data_bridge_kv::{Durability, ErrorKind, Layout, Options, RecordOptions, Store, Waits};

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
fn a_trace_has_a_line_for_each_key_and_closing_the_store_completes_it() {
    let (dir, store) = (tempfile::tempdir().unwrap(), Store::in_memory().unwrap());
    let (path, family) = (dir.path().join("t"), store.tenant("=a").unwrap().family("f").unwrap());
    store.start_recording(&path, RecordOptions::new()).unwrap();
    family.set_many([("-k-", "one"), ("a,\n", "")]).unwrap();
    family.get_many(["-k-", "none"]).unwrap();
    family.incr("n", 1).unwrap();
    family.update("n", |_| Some(b"12".to_vec())).unwrap();
    assert_eq!(family.range("a"..).count(), 2);
    family.delete("n").unwrap();
    store.close().unwrap();

    let trace = std::fs::read_to_string(path).unwrap();
    let lines: Vec<_> = trace.lines().filter_map(|line| line.splitn(3, ',').last()).collect();
    let expected = [
        "# data-bridge-kv trace 1",
        "tenant,family,operation,key,key_size,size,part",
        "%3Da,f,update,%2Dk-,3,3,0",
        "%3Da,f,update,a%2C%0A,3,0,1",
        "%3Da,f,read,%2Dk-,3,3,0",
        "%3Da,f,read,none,4,absent,1",
        "%3Da,f,incr,n,1,0,0",
        "%3Da,f,read_modify_write,n,1,2,0",
        "%3Da,f,scan,a,1,2,0",
        "%3Da,f,delete,n,1,0,0",
        "# dropped 0",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn a_recording_keeps_to_its_size_and_overwrites_nothing() {
    let (dir, store) = (tempfile::tempdir().unwrap(), Store::in_memory().unwrap());
    let start = |name: &str, max_bytes| {
        let options = RecordOptions::new().max_bytes(max_bytes);
        store.start_recording(dir.path().join(name), options).map_err(|error| error.kind())
    };
    assert_eq!(store.stop_recording().unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(start("t", 10), Err(ErrorKind::InvalidInput));
    assert_eq!(start("nowhere/t", 1000), Err(ErrorKind::Io));
    start("t", 1000).unwrap();
    assert_eq!(start("u", 1000), Err(ErrorKind::AlreadyExists));
    (0..100).for_each(|_| store.family("f").unwrap().set("k", "v").unwrap());
    let recording = store.stop_recording().unwrap();
    assert_eq!(start("t", 1000), Err(ErrorKind::AlreadyExists));

    let trace = std::fs::read_to_string(dir.path().join("t")).unwrap();
    assert!((900..=1000).contains(&trace.len()), "{}", trace.len());
    assert_eq!(trace.lines().count() as u64, recording.recorded + 3);
    assert!(trace.ends_with(&format!("# dropped {}\n", 100 - recording.recorded)));
    store.clone().close().unwrap();
    assert_eq!(start("u", 1000), Err(ErrorKind::Closed));
}
