//! Collections under tokio.

use data_bridge_kv::{ErrorKind, Patch, Query, Store};
use serde_json::json;

use crate::kind;

#[tokio::test]
async fn tasks_write_and_a_query_streams_past_one_chunk() {
    let dir = tempfile::tempdir().unwrap();
    let things = Store::open(&dir).unwrap().to_async().collection("things").await.unwrap();
    things.create_unique_index("n").await.unwrap();
    let mut tasks = tokio::task::JoinSet::new();
    for n in 0..600 {
        let things = things.clone();
        tasks.spawn(async move { things.insert(&n.to_string(), &json!({"n": n})).await.unwrap() });
    }
    tasks.join_all().await;
    assert_eq!(kind(things.add(&json!({"n": 5})).await), ErrorKind::AlreadyExists);

    let mut found = things.find(&Query::all().sort("n")).await.unwrap();
    let before = things.blocking().tenant().to_async().snapshot().await.unwrap();
    assert!(things.delete("599").await.unwrap());
    let then = before.collection(&things);
    assert!(then.document("599").await.unwrap().is_some());
    assert_eq!(then.get("599").await.unwrap(), Some(json!({"n": 599})));
    assert_eq!(then.count(&Query::all()).await.unwrap(), 600);
    let five = Query::new(&json!({"n": 5})).unwrap();
    assert_eq!(then.explain(&five).await.unwrap().indexes, ["n"]);
    let mut last = then.find(&Query::all().sort_descending("n")).await.unwrap();
    assert_eq!(last.next().await.unwrap().unwrap().id(), "599");
    for n in 0..600 {
        assert_eq!(found.next().await.unwrap().unwrap().id(), n.to_string());
    }
    assert!(found.next().await.is_none());
    assert_eq!(things.count(&Query::all()).await.unwrap(), 599);

    let (mut found, mut ids) = (things.prefix("59").await.unwrap(), Vec::new());
    while let Some(document) = found.next().await {
        ids.push(document.unwrap().id().to_owned());
    }
    assert_eq!(ids.join(" "), "59 590 591 592 593 594 595 596 597 598");

    let patched = things.patch("1", &Patch::merge(&json!({"seen": true})).unwrap()).await.unwrap();
    assert!(things.replace("1", patched.version(), &json!({"n": -1})).await.unwrap().is_some());
    assert_eq!(things.get("1").await.unwrap(), Some(json!({"n": -1})));
}
