//! The trace recorder.

use data_bridge_kv::{ErrorKind, RecordOptions, Store};
use std::time::Duration;

const HOUR: Duration = Duration::from_secs(3600);

/// The lines that `program` leaves, each split into its columns. Closing the store completes them.
fn recorded(store: &Store, program: impl FnOnce()) -> Vec<Vec<String>> {
    let dir = tempfile::tempdir().unwrap();
    store.start_recording(dir.path().join("t"), RecordOptions::new()).unwrap();
    program();
    store.clone().close().unwrap();
    let trace = std::fs::read_to_string(dir.path().join("t")).unwrap();
    let lines = Vec::from_iter(trace.lines());
    let header = "time_us,thread,tenant,family,operation,key,key_size,size,part,\
                  ttl_ms,indexes,examined,plan,call,duration_us";
    assert_eq!(
        [lines[0], lines[1], lines[lines.len() - 1]],
        ["# data-bridge-kv trace 2", header, "# dropped 0"]
    );
    lines[2..lines.len() - 1]
        .iter()
        .map(|line| line.split(',').map(str::to_owned).collect())
        .collect()
}

fn columns(lines: &[Vec<String>], wanted: &[usize]) -> Vec<String> {
    lines.iter().map(|line| Vec::from_iter(wanted.iter().map(|at| &*line[*at])).join(",")).collect()
}

#[test]
fn a_trace_has_a_line_for_each_key() {
    let store = Store::in_memory().unwrap();
    let family = store.tenant("=a").unwrap().family("f").unwrap();
    let lines = recorded(&store, || {
        family.set_many([("-k-", "one"), ("a,\n", "")]).unwrap();
        family.get_many(["-k-", "none"]).unwrap();
        family.incr("n", 1).unwrap();
        family.update("n", |_| Some(b"12".to_vec())).unwrap();
        assert_eq!(family.range("a"..).count(), 2);
        family.delete("n").unwrap();
        family.delete_range("a".."b").unwrap();
    });
    let expected = [
        "%3Da,f,update,%2Dk-,3,3,0",
        "%3Da,f,update,a%2C%0A,3,0,1",
        "%3Da,f,read,%2Dk-,3,3,0",
        "%3Da,f,read,none,4,absent,1",
        "%3Da,f,incr,n,1,0,0",
        "%3Da,f,read_modify_write,n,1,2,0",
        "%3Da,f,scan,a,1,2,0",
        "%3Da,f,delete,n,1,0,0",
        "%3Da,f,delete_range,a,1,0,0",
    ];
    assert_eq!(columns(&lines, &[2, 3, 4, 5, 6, 7, 8]), expected);
}

#[test]
fn a_trace_keeps_times_to_live() {
    let clock = crate::support::Clock::new();
    let store = data_bridge_kv::internal::in_memory(clock.drive(Default::default())).unwrap();
    let family = store.family("f").unwrap();
    let lines = recorded(&store, || {
        family.set_with_ttl("k", "v", HOUR).unwrap();
        family.expire("k", 2 * HOUR).unwrap();
        family.persist("k").unwrap();
        family.tenant().batch().set_with_ttl(&family, "k", "v", HOUR).commit().unwrap();
    });
    assert_eq!(
        columns(&lines, &[4, 9]),
        ["update,3600000", "expire,7200000", "expire,", "update,3600000"]
    );
}

#[test]
fn a_batch_or_a_transaction_is_one_call_and_only_its_last_attempt_is_kept() {
    let store = Store::in_memory().unwrap();
    let (tenant, [a, b]) =
        (store.tenant("default").unwrap(), ["a", "b"].map(|it| store.family(it).unwrap()));
    let lines = recorded(&store, || {
        tenant.batch().set(&a, "k", "v").delete(&b, "j").commit().unwrap();
        let mut attempts = 0;
        let spoilt_once = tenant.transaction(|txn| {
            attempts += 1;
            txn.get(&a, "k")?;
            assert_eq!(txn.prefix(&a, "k").count(), 1);
            if attempts == 1 {
                a.set("k", "rival")?;
            }
            txn.incr(&b, "n", 1)
        });
        assert_eq!((spoilt_once.unwrap(), attempts), (1, 2));
        let abandoned =
            tenant.transaction(|txn| txn.set(&a, "x", "text").and(txn.incr(&a, "x", 1)));
        abandoned.unwrap_err();
        tenant.acquire_lease("l", "me", HOUR).unwrap();
        store.verify().unwrap();
    });
    let expected = [
        "a,update,k,0,batch",
        "b,delete,j,1,batch",
        "a,update,k,0,",
        "a,read,k,0,transaction",
        "a,scan,k,1,transaction",
        "b,incr,n,1,transaction",
    ];
    assert_eq!(columns(&lines, &[3, 4, 5, 8, 13]), expected);
}

#[cfg(feature = "documents")]
#[test]
fn a_call_on_a_collection_is_one_line_that_shows_none_of_its_values() {
    use data_bridge_kv::{Patch, Query};
    use serde_json::json;
    let store = Store::in_memory().unwrap();
    let tickets = store.collection("c").unwrap();
    tickets.create_index("team").unwrap();
    (0..10).for_each(|n| _ = tickets.put(&n.to_string(), &json!({"team": n % 2, "n": n})).unwrap());
    let of_team = Query::new(&json!({"team": 1, "n": {"$ne": "secret"}})).unwrap();
    let lines = recorded(&store, || {
        tickets.insert("new", &json!({"team": 2})).unwrap();
        tickets.patch("new", &Patch::merge(&json!({"n": 1})).unwrap()).unwrap();
        tickets.document("new").unwrap();
        assert_eq!(tickets.find(&of_team.clone().sort("n").limit(2)).unwrap().count(), 2);
        assert_eq!(tickets.count(&Query::new(&json!({"n": 3})).unwrap()).unwrap(), 1);
        let both = |txn: &mut data_bridge_kv::Transaction| {
            txn.collection(&tickets).find(&of_team)?;
            txn.collection(&tickets).delete("new")
        };
        tickets.tenant().transaction(both).unwrap();
        assert_eq!(tickets.prefix("1").count(), 1);
    });
    let expected = [
        "create,10,0,1,,,",
        "read_modify_write,16,0,1,,,",
        "read,24,0,0,,,",
        "query,2,0,1,5,index_sort,",
        "count,1,0,1,11,scan,",
        "query,5,0,1,5,index,transaction",
        "delete,0,1,1,,,transaction",
        "scan,1,0,0,,,",
    ];
    assert_eq!(columns(&lines, &[4, 7, 8, 10, 11, 12, 13]), expected);
    assert_eq!((&*lines[0][5], lines[3][5].len()), ("new", 16));
    assert!(!lines.concat().concat().contains("secret"));
}

#[cfg(feature = "tokio")]
#[test]
fn tasks_are_recorded_as_no_more_clients_than_they_had_calls_under_way() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    let (tenant, family) =
        (store.tenant("default").unwrap().to_async(), store.family("f").unwrap());
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(4).build().unwrap();
    let lines = recorded(&store, || {
        let tasks = Vec::from_iter((0..6).map(|task: u8| {
            let (tenant, family) = (tenant.clone(), family.clone());
            runtime.spawn(async move {
                for _ in 0..50 {
                    family.to_async().set([task], "v").await.unwrap();
                    let family = family.clone();
                    tenant.transaction(move |txn| txn.incr(&family, [task, 0], 1)).await.unwrap();
                }
            })
        }));
        tasks.into_iter().for_each(|task| runtime.block_on(task).unwrap());
    });
    let clients = std::collections::BTreeSet::from_iter(columns(&lines, &[1])).len();
    // Calls are recorded as they end, not quite in the order of their ends, which can cost a few more.
    assert!(
        lines.len() == 600 && (2..=12).contains(&clients),
        "{} lines, {clients} clients",
        lines.len()
    );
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
