//! The main paths, with real threads and a copy in a directory.

use crate::support::{
    LAYOUTS, LONG, Site, all_contents, contents, eventually, fails, get, noise, set,
};
use data_bridge_kv::{ErrorKind, Layout, Options, RemoteState, Store, Ttl};
use kv_ship::Restore;
use serde_json::json;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

const HOUR: Duration = Duration::from_secs(3600);

fn furnish(store: &Store, name: &str) {
    let tenant = store.tenant(name).unwrap();
    let (rows, people) = (tenant.family("rows").unwrap(), tenant.collection("people").unwrap());
    rows.set_many((0..200).map(|nth| (format!("{nth:03}"), noise(nth * 10, nth as u64)))).unwrap();
    rows.set("large", noise(300_000, 1)).unwrap();
    rows.set_with_ttl("session", "on", HOUR).unwrap();
    rows.expire("large", HOUR).unwrap();
    rows.delete_range("050".."070").unwrap();
    people.put("ada", &json!({"mail": "ada@example.com"})).unwrap();
    people.create_unique_index("mail").unwrap();
    people.add(&json!({"mail": "bo@example.com"})).unwrap();
    tenant.family("empty").unwrap();
    tenant.acquire_lease("job", "worker", HOUR).unwrap().unwrap();
    tenant.set_quota(Some(1 << 20)).unwrap();
}

fn check_furnished(store: &Store, name: &str) {
    let tenant = store.tenant(name).unwrap();
    let (rows, people) = (tenant.family("rows").unwrap(), tenant.collection("people").unwrap());
    for key in ["session", "large"] {
        assert!(matches!(rows.ttl(key).unwrap(), Some(Ttl::In(left)) if left > HOUR / 2));
    }
    fails(people.add(&json!({"mail": "bo@example.com"})), ErrorKind::AlreadyExists, "mail");
    assert_eq!(tenant.acquire_lease("job", "other", HOUR).unwrap(), None);
    fails(rows.set("more", noise(900_000, 2)), ErrorKind::QuotaExceeded, name);
}

#[test]
fn all_that_a_tenant_holds_is_restored_from_either_layout_into_either() {
    for layout in LAYOUTS {
        let (site, options) = (Site::new(), Options::new().layout(layout));
        let before = options.clone().open(site.dir("a")).unwrap();
        furnish(&before, "old");
        before.close().unwrap();
        let shipper = site.remote.ship(options, site.dir("a")).unwrap();
        furnish(shipper.store(), "new");
        let mut dump = Vec::new();
        shipper.store().tenant("new").unwrap().dump(&mut dump).unwrap();
        shipper.store().load("loaded", &dump[..]).unwrap();
        shipper.wait(LONG).unwrap();
        for into in LAYOUTS {
            let restored = site.restored(&Restore::new(), into);
            assert_eq!(restored.layout(), into);
            assert!(all_contents(&restored) == all_contents(shipper.store()));
            ["old", "new", "loaded"].iter().for_each(|name| check_furnished(&restored, name));
            assert_eq!(restored.verify().unwrap().damage, []);
        }
        assert_eq!(shipper.store().verify().unwrap().damage, []);
        shipper.close(LONG).unwrap();
        assert_eq!(site.remote.verify().unwrap().damage, [""; 0]);
    }
}

#[test]
fn a_dropped_tenant_comes_back_into_a_running_store_as_it_was_at_any_moment() {
    for layout in LAYOUTS {
        let site = Site::new();
        let shipper = site.remote.ship(Options::new().layout(layout), site.dir("a")).unwrap();
        let (store, mut moments) = (shipper.store(), Vec::new());
        set(store, "acme", "k", "first");
        shipper.wait(LONG).unwrap();
        for nth in 0..5 {
            set(store, "acme", "k", nth.to_string());
            moments.push(SystemTime::now());
            std::thread::sleep(Duration::from_millis(1));
        }
        store.drop_tenant("acme").unwrap();
        shipper.wait(LONG).unwrap();
        let latest = Restore::new().tenant("acme");
        fails(site.remote.restore_into(&latest, store), ErrorKind::NotFound, "no tenant \"acme\"");
        for (nth, moment) in moments.into_iter().enumerate() {
            let (name, at) = (format!("acme-{nth}"), Restore::new().at(moment));
            let what = at.tenant_as("acme", &name);
            assert_eq!(site.remote.restore_into(&what, store).unwrap().tenants, 1);
            assert_eq!(get(store, &name, "k").unwrap(), nth.to_string());
            fails(site.remote.restore_into(&what, store), ErrorKind::AlreadyExists, &name);
        }
        let too_old = Restore::new().at(SystemTime::now() - HOUR);
        fails(site.remote.restore_into(&too_old, store), ErrorKind::NotFound, "reaches back to");
        shipper.wait(LONG).unwrap();
        assert!(all_contents(&site.restored(&Restore::new(), layout)) == all_contents(store));
    }
}

fn balance(store: &Store) -> Option<i64> {
    let tenant = store.existing_tenant("bank").unwrap()?;
    let (snapshot, names) = (tenant.snapshot().unwrap(), ["left", "right"]);
    let families = names.map(|name| tenant.existing_family(name).unwrap());
    let amount = |family: &Option<_>| {
        let value = snapshot.get(family.as_ref()?, "k").ok()??;
        str::from_utf8(&value).unwrap().parse::<i64>().ok()
    };
    let [left, right] = families.each_ref().map(|family| amount(family).unwrap_or(0));
    assert_eq!(left, -right);
    Some(right)
}

#[test]
fn a_follower_shows_whole_transactions_and_goes_on_after_a_restart() {
    for (layout, other) in LAYOUTS.into_iter().zip(LAYOUTS.into_iter().rev()) {
        let (site, stops) = (Site::new(), AtomicBool::new(false));
        let shipper = site.remote.ship(Options::new().layout(layout), site.dir("a")).unwrap();
        let bank = shipper.store().tenant("bank").unwrap();
        let (left, right) = (bank.family("left").unwrap(), bank.family("right").unwrap());
        let follow = || site.remote.follow(Options::new().layout(other), site.dir("b")).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for _ in (0..200_000).take_while(|_| !stops.load(SeqCst)) {
                    bank.transaction(|txn| txn.incr(&left, "k", -1).and(txn.incr(&right, "k", 1)))
                        .unwrap();
                }
            });
            for _ in 0..3 {
                let follower = follow();
                let first = balance(follower.store());
                eventually(|| balance(follower.store()) > first.max(Some(0)));
                follower.close().unwrap();
            }
            stops.store(true, SeqCst);
        });
        let follower = follow();
        eventually(|| balance(follower.store()) == balance(shipper.store()));
        let refusal = follower.store().tenant("bank").unwrap().family("left").unwrap().set("k", "");
        fails(refusal, ErrorKind::ReadOnly, "follows file://");
        assert_eq!(follower.store().stats().unwrap().remote.unwrap().state, RemoteState::Following);
        follower.close().unwrap();
        fails(Store::open(site.dir("b")).unwrap().tenant("new"), ErrorKind::ReadOnly, "follows");
    }
}

/// A lease token, a version and a generated id.
fn new_numbers(store: &Store, lease: &str) -> (u64, u64, String) {
    let tenant = store.tenant("acme").unwrap();
    let (lease, notes) =
        (tenant.acquire_lease(lease, "me", HOUR), tenant.collection("notes").unwrap());
    let version = notes.put("n", &json!({})).unwrap();
    (lease.unwrap().unwrap().token, version.into(), notes.add(&json!({})).unwrap())
}

#[test]
fn a_take_over_fences_the_old_writer_and_passes_all_its_numbers() {
    for layout in LAYOUTS {
        let (site, options) = (Site::new(), Options::new().layout(layout));
        let old = site.remote.clone().interval(HOUR).ship(options.clone(), site.dir("a")).unwrap();
        set(old.store(), "acme", "k", "shipped");
        old.wait(LONG).unwrap();
        let unshipped =
            (0..50).map(|nth| new_numbers(old.store(), &nth.to_string())).max().unwrap();
        let restored = site.restored(&Restore::new(), layout);
        fails(site.remote.ship(options.clone(), site.dir("b")), ErrorKind::Conflict, "--take-over");
        assert!(!site.dir("b").exists());
        let new = site.taking_over().ship(options.clone(), site.dir("b")).unwrap();
        for store in [new.store(), &restored] {
            let numbers = new_numbers(store, "49");
            assert!(numbers.0 > unshipped.0 && numbers.1 > unshipped.1 && numbers.2 > unshipped.2);
            assert!(numbers.1 > unshipped.1 + (1 << 39));
        }
        fails(old.wait(LONG), ErrorKind::ReadOnly, "fenced");
        let write = |store: &Store| store.tenant("acme")?.family("f")?.set("k", "late");
        fails(write(old.store()), ErrorKind::ReadOnly, "another writer has taken over");
        assert_eq!(old.store().stats().unwrap().remote.unwrap().state, RemoteState::Fenced);
        fails(old.close(LONG), ErrorKind::ReadOnly, "fenced");
        fails(write(&Store::open(site.dir("a")).unwrap()), ErrorKind::ReadOnly, "fenced");
        fails(site.taking_over().ship(options, site.dir("a")), ErrorKind::ReadOnly, "fenced");
        new.wait(LONG).unwrap();
        assert!(all_contents(&site.restored(&Restore::new(), layout)) == all_contents(new.store()));
    }
}

#[test]
fn after_a_close_a_follower_or_a_restored_store_ships_on_without_taking_over() {
    let site = Site::new();
    let first = site.remote.ship(Options::new(), site.dir("a")).unwrap();
    set(first.store(), "acme", "a", "1");
    first.wait(LONG).unwrap();
    let options = Options::new().layout(Layout::FilePerTenant);
    site.remote.follow(options, site.dir("b")).unwrap().close().unwrap();
    site.remote.restore(&Restore::new(), Options::new(), site.dir("c")).unwrap();
    assert_eq!(get(&Store::open(site.dir("c")).unwrap(), "acme", "a").unwrap(), "1");
    set(first.store(), "acme", "last", "1");
    first.close(LONG).unwrap();
    for dir in ["b", "c", "d"] {
        set(site.remote.ship(Options::new(), site.dir(dir)).unwrap().store(), "acme", dir, "1");
    }
    let restored = site.restored(&Restore::new(), Layout::SingleFile);
    assert_eq!(contents(&restored.tenant("acme").unwrap())["f"].len(), 5);
}

#[test]
fn what_is_written_while_nothing_ships_is_shipped_at_the_next_start() {
    for layout in LAYOUTS {
        let (site, options) = (Site::new(), Options::new().layout(layout));
        set(site.remote.ship(options.clone(), site.dir("a")).unwrap().store(), "acme", "k", "1");
        let alone = Store::open(site.dir("a")).unwrap();
        set(&alone, "acme", "k", "2");
        set(&alone, "other", "k", "3");
        let remote = alone.stats().unwrap().remote.unwrap();
        assert!(remote.state == RemoteState::Stopped && remote.failure.is_some());
        alone.backup(site.dir("backup")).unwrap();
        let expected = all_contents(&alone);
        alone.close().unwrap();
        site.remote.ship(options, site.dir("a")).unwrap().close(LONG).unwrap();
        assert!(all_contents(&site.restored(&Restore::new(), layout)) == expected);
        assert!(Store::open(site.dir("backup")).unwrap().stats().unwrap().remote.is_none());
    }
}

#[test]
fn a_store_in_memory_ships_follows_and_is_restored_at_its_next_start() {
    let site = Site::new();
    let shipper = site.remote.ship_in_memory(Options::new()).unwrap();
    let follower = site.remote.follow_in_memory(Options::new()).unwrap();
    furnish(shipper.store(), "acme");
    (0..3).for_each(|nth| set(shipper.store(), "last", "k", nth.to_string()));
    eventually(|| get(follower.store(), "last", "k").is_some_and(|value| value == "2"));
    let expected = all_contents(shipper.store());
    assert!(all_contents(follower.store()) == expected);
    shipper.close(LONG).unwrap();
    let again = site.remote.ship_in_memory(Options::new()).unwrap();
    assert!(all_contents(again.store()) == expected);
    check_furnished(again.store(), "acme");
}

#[test]
fn an_outage_shows_in_stats_and_metrics_and_writes_go_on() {
    let site = Site::new();
    let shipper = site.remote.ship(Options::new(), site.dir("a")).unwrap();
    let stats = || shipper.store().stats().unwrap().remote.unwrap();
    std::fs::rename(site.dir("copy"), site.dir("away")).unwrap();
    set(shipper.store(), "acme", "k", "1");
    eventually(|| stats().failures > 1 && stats().lag_ms > 30);
    fails(shipper.wait(Duration::from_millis(1)), ErrorKind::Io, "the copy is gone");
    assert!(shipper.store().metrics().unwrap().contains("\ndbkv_remote_failing 1\n"));
    set(shipper.store(), "acme", "k", "2");
    std::fs::rename(site.dir("away"), site.dir("copy")).unwrap();
    shipper.wait_for("acme", LONG).unwrap();
    eventually(|| stats().failure.is_none() && stats().lag_ms == 0);
    assert_eq!(get(&site.restored(&Restore::new(), Layout::SingleFile), "acme", "k").unwrap(), "2");

    std::fs::rename(site.dir("copy"), site.dir("away")).unwrap();
    set(shipper.store(), "acme", "k", "3");
    fails(shipper.close(Duration::from_millis(50)), ErrorKind::Io, "next start");
    std::fs::rename(site.dir("away"), site.dir("copy")).unwrap();
    site.remote.ship(Options::new(), site.dir("a")).unwrap().close(LONG).unwrap();
    assert_eq!(get(&site.restored(&Restore::new(), Layout::SingleFile), "acme", "k").unwrap(), "3");
}
