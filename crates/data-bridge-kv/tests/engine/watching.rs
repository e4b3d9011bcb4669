//! The change feed. The crash simulation checks that it goes on after every crash.

use crate::support::*;
use data_bridge_kv::{ChangeKind, ErrorKind, Options, Position, Store, Watch, internal};
use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

const DAY: Duration = Duration::from_secs(24 * 3600);

/// Each commit so far, as text.
fn drain(watch: &mut Watch) -> Vec<String> {
    let commits = std::iter::from_fn(|| watch.next_timeout(Duration::ZERO).unwrap());
    let describe = |change: &data_bridge_kv::Change| {
        let rest = change.value().or(change.end()).unwrap_or_default().escape_ascii();
        let (kind, name, key) = (change.kind(), change.name(), change.key().escape_ascii());
        format!("{kind:?} {name} {key} {rest}").trim_end().to_owned()
    };
    commits.map(|commit| Vec::from_iter(commit.changes.iter().map(describe)).join(", ")).collect()
}

fn run_background(store: &Store) {
    internal::tick(store);
    while internal::run_job(store) {}
}

#[test]
fn every_kind_of_change_comes_in_order_and_a_batch_comes_whole() {
    for (store, _site) in stores(|options| options) {
        let tenant = store.tenant("t").unwrap();
        let mut all = tenant.watch(None).unwrap();
        let (f, g) = (tenant.family("f").unwrap(), tenant.family("g").unwrap());
        let mut some = f.watch("b", None).unwrap();
        tenant.batch().set(&f, "a", "1").set(&g, "b", "2").set(&f, "b", "3").commit().unwrap();
        store.family("f").unwrap().set("b", "of another tenant").unwrap();
        tenant.acquire_lease("job", "me", DAY).unwrap();
        store.checkpoint().unwrap();
        f.incr("a", 1).and(f.expire("b", DAY)).unwrap();
        tenant.transaction(|txn| txn.persist(&f, "b")).unwrap();
        f.delete("a").and(f.delete_range("a".."b")).and(f.delete_range("a".."c")).unwrap();
        f.clear().and(tenant.drop_family("f")).unwrap();
        assert_eq!(
            drain(&mut all).join("; "),
            "Create f; Create g; Set f a 1, Set g b 2, Set f b 3; Set f a 2; Expire f b; Expire f b; \
             Delete f a; DeleteRange f a b; DeleteRange f a c; Clear f; Drop f"
        );
        assert_eq!(
            drain(&mut some).join("; "),
            "Set f b 3; Expire f b; Expire f b; DeleteRange f a c; Clear f; Drop f"
        );
    }
}

#[cfg(feature = "documents")]
#[test]
fn a_collection_shows_its_documents_and_never_its_index() {
    let tickets = Store::in_memory().unwrap().collection("c").unwrap();
    let mut watch = tickets.watch(None).unwrap();
    tickets.create_index("n").unwrap();
    tickets.put("d", &serde_json::json!({"n": 1})).unwrap();
    let commit = watch.next().unwrap().unwrap();
    assert_eq!(commit.changes.len(), 1);
    assert_eq!(commit.changes[0].document(), tickets.document("d").unwrap());
    tickets.expire("d", DAY).and(tickets.delete("d")).and(tickets.drop_index("n")).unwrap();
    assert_eq!(drain(&mut watch), ["Expire c d", "Delete c d"]);
}

#[cfg(feature = "documents")]
#[test]
fn building_an_index_leaves_no_watcher_behind() {
    for (store, _site) in stores(|options| options.keep_changes(2000, DAY)) {
        let tickets = store.collection("c").unwrap();
        (0..500).for_each(|n| _ = tickets.add(&serde_json::json!({"n": n})).unwrap());
        let position = tickets.watch(None).unwrap().reached();
        tickets.create_index("n").and(tickets.put("d", &7)).and(store.checkpoint()).unwrap();
        assert_eq!(drain(&mut tickets.watch(Some(position)).unwrap()), ["Set c d 7"]);
    }
}

#[test]
fn a_change_tells_when_its_key_expires_and_the_passing_of_that_time_is_none() {
    let clock = Clock::new();
    for (store, _site) in stores(|options| clock.drive(options)) {
        let family = store.family("f").unwrap();
        let mut watch = family.watch("", None).unwrap();
        family.set_with_ttl("k", "v", Duration::from_secs(1)).unwrap();
        clock.step_ms(1000);
        store.checkpoint().unwrap();
        let expires_at = watch.next().unwrap().unwrap().changes[0].expires_at();
        assert_eq!(expires_at, Some(UNIX_EPOCH + Duration::from_millis(clock.now_ms())));
        assert_eq!(drain(&mut watch), [""; 0]);
    }
}

#[test]
fn a_watcher_goes_on_from_within_a_commit_after_a_restart() {
    for site in sites() {
        let family = site.open().family("f").unwrap();
        let mut watch = family.watch("", None).unwrap();
        family.set_many([("a", "1"), ("b", "2")]).unwrap();
        let saved = watch.next().unwrap().unwrap().changes[0].position().to_string();
        drop(family);
        assert_eq!(kind(watch.next().unwrap()), ErrorKind::Closed);
        assert!(watch.next().is_none());
        site.open().family("f").unwrap().set("c", "3").unwrap();

        let (store, after) = (site.open(), Some(saved.parse::<Position>().unwrap()));
        let mut watch = store.family("f").unwrap().watch("", after).unwrap();
        assert_eq!(drain(&mut watch), ["Set f b 2", "Set f c 3"]);
        assert_eq!(kind(store.tenant("other").unwrap().watch(after)), ErrorKind::FellBehind);
        assert_eq!(kind(saved[1..].parse::<Position>()), ErrorKind::InvalidInput);
    }
}

#[test]
fn a_snapshot_and_the_changes_after_it_miss_and_repeat_nothing() {
    in_each_small_store(|store| {
        let (family, other) = (store.family("f").unwrap(), store.tenant("other").unwrap());
        let count = || _ = family.incr([fastrand::u8(..4)], 1).unwrap();
        let churn = || {
            other.family("f").unwrap().set("k", [7; 20_000]).unwrap();
            store.checkpoint().unwrap();
        };
        let number = |text: &[u8]| str::from_utf8(text).unwrap().parse::<u64>().unwrap();
        let follow = |_| {
            let (snapshot, position) = family.tenant().snapshot_with_position().unwrap();
            let rows = snapshot.iter(&family).map(Result::unwrap);
            let mut counts = BTreeMap::from_iter(rows.map(|(key, value)| (key[0], number(&value))));
            drop(snapshot);
            for commit in family.watch("", Some(position)).unwrap().take(500) {
                let change = &commit.unwrap().changes[0];
                let count = counts.entry(change.key()[0]).or_default();
                *count += 1;
                assert_eq!(number(change.value().unwrap()), *count);
            }
        };
        race(10, follow, &[&count, &count, &churn]);
    });
}

#[test]
fn a_watcher_that_falls_behind_is_told_and_holds_neither_writers_nor_space() {
    let small = |options: Options| options.memory_budget(MIB).keep_changes(100_000, DAY);
    for (store, _site) in stores(small) {
        let (busy, quiet) = (store.family("f").unwrap(), store.tenant("quiet").unwrap());
        let (mut late, mut patient) = (busy.watch("", None).unwrap(), quiet.watch(None).unwrap());
        quiet.family("q").unwrap();
        (0..1000).for_each(|_| busy.set("k", [7; 5000]).unwrap());
        store.checkpoint().unwrap();
        assert_eq!(kind(late.next().unwrap()), ErrorKind::FellBehind);
        assert!(late.next().is_none());
        assert_eq!(drain(&mut patient), ["Create q"]);
    }
}

#[test]
fn changes_that_were_taken_and_are_past_the_bound_hasten_no_checkpoint() {
    for site in sites() {
        let store = site.open_with(|options| {
            internal::simulated(options, 1).memory_budget(8 * MIB).keep_changes(100_000, DAY)
        });
        let family = store.family("f").unwrap();
        let mut watch = family.watch("", None).unwrap();
        let mut positions = Vec::new();
        for _ in 0..300 {
            (0..10).for_each(|_| family.set("k", [7; 1000]).unwrap());
            assert_eq!(drain(&mut watch).len(), 10);
            positions.push(watch.reached());
        }
        assert!(store.stats().unwrap().dirty_bytes < MIB as u64);
        for _ in 0..2 {
            let resume = |nth: usize| family.watch("", Some(positions[nth])).unwrap();
            assert_eq!(drain(&mut resume(297)).len(), 20);
            assert_eq!(kind(resume(0).next().unwrap()), ErrorKind::FellBehind);
            store.checkpoint().unwrap();
        }
    }
}

#[test]
fn a_commit_too_large_to_keep_is_a_gap_that_is_told_and_harms_nothing() {
    let site = &sites()[0];
    let store = site.open_with(|options| options.keep_changes(1 << 30, DAY));
    let family = store.family("f").unwrap();
    let mut watch = family.watch("", None).unwrap();
    family.set("k", vec![7; 64 * MIB]).and(store.checkpoint()).unwrap();
    assert_eq!(kind(watch.next().unwrap()), ErrorKind::FellBehind);
    assert_eq!(store.verify().unwrap().damage, []);
}

#[test]
fn a_feed_ends_once_nobody_has_watched_for_the_age_that_is_kept() {
    let clock = Clock::new();
    for (store, _site) in stores(|options| internal::simulated(clock.drive(options), 1)) {
        let family = store.family("f").unwrap();
        let mut watch = family.watch("", None).unwrap();
        let pass_two_days = || {
            clock.step_ms(2 * DAY.as_millis() as i64);
            run_background(&store);
        };
        pass_two_days();
        family.set("k", "v").unwrap();
        assert_eq!(drain(&mut watch), ["Set f k v"]);
        let position = watch.reached();
        drop(watch);
        pass_two_days();
        assert_eq!(kind(family.watch("", Some(position))), ErrorKind::FellBehind);
    }
}

#[test]
fn a_waiting_watcher_learns_of_a_write_a_drop_and_the_closing() {
    for (store, _site) in stores(|options| options) {
        let [a, b] = ["a", "b"].map(|name| store.tenant(name).unwrap());
        let [of_a, of_b] = [&a, &b].map(|tenant| {
            let (watch, (sender, seen)) = (tenant.watch(None).unwrap(), std::sync::mpsc::channel());
            let kinds = watch.map(|it| it.map(|it| it.changes[0].kind()).map_err(|it| it.kind()));
            std::thread::spawn(move || kinds.for_each(|it| sender.send(it).unwrap()));
            move || seen.recv_timeout(Duration::from_secs(120)).unwrap()
        });
        a.family("f").unwrap();
        assert_eq!(of_a(), Ok(ChangeKind::Create));
        store.drop_tenant("a").unwrap();
        assert_eq!(of_a(), Err(ErrorKind::Dropped));
        store.close().unwrap();
        assert_eq!(of_b(), Err(ErrorKind::Closed));
    }
}

#[test]
fn changes_that_a_watcher_passes_over_do_not_keep_it_from_timing_out() {
    ends(|| {
        let site = &sites()[0];
        let family = site.open().family("f").unwrap();
        let look = |_| assert_eq!(drain(&mut family.watch("quiet", None).unwrap()), [""; 0]);
        race(5, look, &[&|| family.set("busy", "v").unwrap()]);
    });
}

#[cfg(feature = "tokio")]
#[tokio::test]
async fn a_task_is_woken_for_a_write_whose_caller_was_cancelled() {
    for (store, _site) in stores(|options| options.durability(data_bridge_kv::Durability::Sync)) {
        let family = store.family("f").unwrap().to_async();
        family.set("k", "0").await.unwrap();
        let mut watch = family.watch("", None).await.unwrap();
        let watcher = tokio::spawn(async move { watch.next().await.unwrap().unwrap() });
        tokio::task::yield_now().await;
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        let _ = std::pin::pin!(family.set("k", "1")).poll(&mut context);
        assert_eq!(watcher.await.unwrap().changes[0].value(), Some(&b"1"[..]));
    }
}
