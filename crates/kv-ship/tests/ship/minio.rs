//! The main paths against a real S3 server.

#[path = "../../../../testing/minio.rs"]
mod server;

use crate::support::{LONG, all_contents, eventually, fails, get, noise, set};
use data_bridge_kv::{Durability, ErrorKind, Options, Store};
use kv_ship::Restore;
use server::{KEY, Minio, SECRET};
use std::time::{Duration, SystemTime};

#[test]
fn more_than_a_page_of_objects_is_shipped_followed_restored_taken_over_and_swept() {
    let Some(minio) = Minio::start() else { return };
    let (root, options) =
        (tempfile::tempdir().unwrap(), Options::new().durability(Durability::Buffered));
    let dir = |name: &str| root.path().join(name);
    let remote = minio.remote("s3://copies/some/prefix").interval(Duration::from_millis(10));
    for (name, value, why) in [
        ("AWS_ACCESS_KEY_ID", "otherkey", "AWS_ACCESS_KEY_ID"),
        ("AWS_SECRET_ACCESS_KEY", "othersecret", "AWS_SECRET_ACCESS_KEY"),
    ] {
        let error =
            remote.clone().setting(name, value).ship(options.clone(), dir("a")).unwrap_err();
        let message = error.to_string();
        assert!(
            message.contains(why) && ![KEY, SECRET, value].iter().any(|it| message.contains(it))
        );
    }
    fails(
        minio.remote("s3://absent/p").ship(options.clone(), dir("a")),
        ErrorKind::Io,
        "no such bucket",
    );
    assert!(!dir("a").exists());

    set(&Store::open(dir("a")).unwrap(), "old", "k", noise(3 << 20, 0));
    let old = remote.ship(options.clone().memory_budget(16 << 20), dir("a")).unwrap();
    let mut middle = SystemTime::now();
    for nth in 0..1100 {
        set(old.store(), &format!("t{}", nth % 7), &(nth % 50).to_string(), nth.to_string());
        old.wait(LONG).unwrap();
        middle = if nth == 700 { SystemTime::now() } else { middle };
    }
    let follower = remote.follow(options.clone(), dir("b")).unwrap();
    set(old.store(), "t0", "last", "1");
    eventually(|| get(follower.store(), "t0", "last").is_some());
    follower.close().unwrap();
    let report = remote.verify().unwrap();
    assert!(report.objects > 1100 && report.damage.is_empty(), "{report:?}");
    remote.restore(&Restore::new(), options.clone(), dir("c")).unwrap();
    assert!(all_contents(&Store::open(dir("c")).unwrap()) == all_contents(old.store()));
    let past = Store::in_memory().unwrap();
    remote.restore_into(&Restore::new().at(middle).tenant("t0"), &past).unwrap();
    assert_eq!(
        (get(&past, "t0", "0").unwrap(), get(&past, "t0", "7").unwrap()),
        ("700".into(), "357".into())
    );

    let taking_over = remote.clone().take_over(true).retention(Duration::from_millis(200));
    let new = taking_over.ship(options.clone(), dir("b")).unwrap();
    eventually(|| {
        for nth in 0..100 {
            set(new.store(), "t0", "k", nth.to_string());
            new.wait(LONG).unwrap();
        }
        remote.verify().is_ok_and(|report| report.objects < 500)
    });
    set(old.store(), "t0", "k", "stale");
    fails(old.wait(LONG), ErrorKind::ReadOnly, "fenced");
    let expected = all_contents(new.store());
    new.close(LONG).unwrap();
    assert_eq!(remote.verify().unwrap().damage, [""; 0]);
    assert!(all_contents(remote.ship_in_memory(options).unwrap().store()) == expected);
}
