//! The tokio API, on the current-thread runtime, where any blocking call would stall every task.

use crate::support::*;
use data_bridge_kv::{AsyncStore, Durability, ErrorKind, Options, Store, Ttl, internal};
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

fn poll_once<T>(future: impl Future<Output = T>) -> Poll<T> {
    pin!(future).poll(&mut Context::from_waker(Waker::noop()))
}

async fn open(site: &Site, adjust: impl FnOnce(Options) -> Options) -> AsyncStore {
    AsyncStore::open(adjust(site.options()), site.path()).await.unwrap()
}

#[tokio::test]
async fn operations_mean_what_the_plain_ones_do() {
    let hour = Duration::from_secs(3600);
    for site in sites() {
        let store = open(&site, |options| options.durability(Durability::Sync)).await;
        let tenant = store.tenant("t").await.unwrap();
        let family = tenant.family("f").await.unwrap();
        family.set_many([("a", "1"), ("b", "2"), ("c", "3"), ("d", "4")]).await.unwrap();
        let before = tenant.snapshot().await.unwrap();
        assert_eq!(family.incr("a", 4).await.unwrap(), 5);
        assert!(family.compare_and_swap("b", Some(b"2"), None).await.unwrap());
        let doubled = family.update("c", |now| now.map(|now| now.repeat(2))).await.unwrap();
        assert_eq!(doubled.unwrap(), "33");
        family.delete_range("d"..).await.unwrap();
        assert!(family.expire("a", hour).await.unwrap() && family.persist("a").await.unwrap());
        tenant.batch().set(family.blocking(), "e", "6").commit_async().await.unwrap();
        let plain = family.blocking().clone();
        assert_eq!(tenant.transaction(move |txn| txn.incr(&plain, "e", 1)).await.unwrap(), 7);
        assert_eq!(before.get(&family, "b").await.unwrap().unwrap(), "2");
        let then = before.get_many(&family, ["a", "e"]).await.unwrap();
        assert!(then[0].as_deref() == Some(b"1") && then[1].is_none());
        assert_eq!(before.ttl(&family, "b").await.unwrap(), Some(Ttl::Never));
        assert_eq!(tenant.stats().await.unwrap().families[0].name, "f");
        assert!(tenant.acquire_lease("job", "me", hour).await.unwrap().is_some());
        store.close().await.unwrap();
        assert_eq!(kind(family.get("a").await), ErrorKind::Closed);

        let family = open(&site, |options| options).await.tenant("t").await.unwrap();
        let family = family.family("f").await.unwrap();
        assert_eq!(family.ttl("a").await.unwrap(), Some(Ttl::Never));
        let (mut scan, mut values) = (family.iter().await.unwrap(), Vec::new());
        while let Some(row) = scan.next_back().await {
            values.push(text(row.unwrap().1));
        }
        assert_eq!(values, ["7", "33", "5"]);
    }
}

#[tokio::test]
async fn a_hit_completes_inline() {
    let family = Store::in_memory().unwrap().family("f").unwrap();
    family.set("k", "v").unwrap();
    let Poll::Ready(value) = poll_once(family.to_async().get("k")) else { panic!("it waited") };
    assert_eq!(value.unwrap().unwrap(), "v");
}

#[tokio::test]
async fn a_write_waits_for_its_sync_without_making_it() {
    for site in sites() {
        let store =
            site.open_with(|options| internal::simulated(options, 1).durability(Durability::Sync));
        let family = store.family("f").unwrap();
        family.set("k", "old").unwrap();
        let (family, mut context) = (family.to_async(), Context::from_waker(Waker::noop()));
        let mut write = pin!(family.set("k", "new"));
        assert!(write.as_mut().poll(&mut context).is_pending());
        assert!(poll_once(family.get("k")).is_pending(), "it showed what could still be lost");
        while internal::run_job(&store) {}
        assert!(matches!(write.poll(&mut context), Poll::Ready(Ok(()))));
    }
}

#[test]
fn ten_thousand_writing_tasks_share_syncs_and_a_few_threads() {
    let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(2).build();
    runtime.unwrap().block_on(async {
        for site in sites() {
            let store = open(&site, |options| options.durability(Durability::Sync)).await;
            let family = store.family("f").await.unwrap();
            let tasks = tokio::task::JoinSet::from_iter((0..10_000_u32).map(|n| {
                let family = family.clone();
                async move { family.set(n.to_be_bytes(), "v").await.unwrap() }
            }));
            tasks.join_all().await;
            assert_eq!(family.blocking().iter().count(), 10_000);
            let syncs = store.stats().await.unwrap().tenants[0].volume.syncs;
            assert!(syncs < 5000, "{syncs} syncs");
        }
    });
}

#[tokio::test]
async fn dropped_writes_are_whole_or_absent_and_never_overtake_later_ones() {
    for site in sites() {
        let store = open(&site, |options| options.memory_budget(MIB)).await;
        let family = store.family("f").await.unwrap();
        for round in 0..200_u8 {
            let rows = |value: u8| (0..4).map(move |part| ([round, part], vec![value; 30_000]));
            let _ = poll_once(family.set_many(rows(1)));
            if round % 2 == 0 {
                family.set_many(rows(2)).await.unwrap();
            }
        }
        store.close().await.unwrap();
        let family = site.open().family("f").unwrap();
        for round in 0..200_u8 {
            let values = Vec::from_iter(family.prefix([round]).map(|row| row.unwrap().1[0]));
            match round % 2 {
                0 => assert_eq!(values, [2; 4]),
                _ => assert!(values.is_empty() || values == [1; 4], "{values:?}"),
            }
        }
    }
}
