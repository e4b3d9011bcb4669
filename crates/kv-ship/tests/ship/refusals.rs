//! Starts that must be refused, each with its cause.

use crate::support::{LONG, Site, all_contents, copy_files, fails, files, get, set};
use data_bridge_kv::ErrorKind::{
    AlreadyExists, Conflict, Corrupt, InvalidInput, NotFound, ReadOnly,
};
use data_bridge_kv::{Layout, Options, Store};
use kv_ship::{Remote, Restore};
use std::fs;

fn ship(site: &Site, dir: &str, value: &str) {
    let shipper = site.remote.ship(Options::new(), site.dir(dir)).unwrap();
    set(shipper.store(), "acme", "k", value);
    shipper.close(LONG).unwrap();
}

#[test]
fn a_disk_that_was_put_back_from_an_image_is_stale() {
    let site = Site::new();
    ship(&site, "a", "1");
    copy_files(&site.dir("a"), &site.dir("image"));
    ship(&site, "a", "2");
    fails(site.taking_over().ship(Options::new(), site.dir("image")), Conflict, "stale");
    ship(&site, "b", "3");
    fails(site.taking_over().ship(Options::new(), site.dir("a")), ReadOnly, "stale and fenced");
    fails(site.remote.follow(Options::new(), site.dir("a")), Conflict, "has been a writer");
}

#[test]
fn a_store_from_another_history_neither_ships_nor_follows() {
    let (site, other) = (Site::new(), Site::new());
    ship(&site, "a", "1");
    ship(&other, "a", "2");
    set(&Store::open(site.dir("plain")).unwrap(), "acme", "k", "3");
    site.remote.restore(&Restore::new(), Options::new(), site.dir("changed")).unwrap();
    set(&Store::open(site.dir("changed")).unwrap(), "acme", "k", "4");
    for (dir, why) in [
        (other.dir("a"), "another history"),
        (site.dir("plain"), "another history"),
        (site.dir("changed"), "written to since it was restored"),
    ] {
        fails(site.taking_over().ship(Options::new(), &dir), Conflict, why);
        fails(site.remote.follow(Options::new(), &dir), Conflict, why);
        set(&Store::open(dir).unwrap(), "acme", "still", "writable");
    }
    fails(
        site.remote.restore(&Restore::new(), Options::new(), site.dir("a")),
        AlreadyExists,
        "occupied",
    );
}

#[test]
fn a_store_whose_copy_is_lost_moves_to_an_empty_url_only_without_its_link() {
    let (site, other) = (Site::new(), Site::new());
    ship(&site, "a", "1");
    site.remote.follow(Options::new(), site.dir("b")).unwrap().close().unwrap();
    fs::remove_file(files(&site.dir("copy/log")).last().unwrap()).unwrap();
    fails(site.taking_over().ship(Options::new(), site.dir("a")), Corrupt, "lost its newest");
    fails(site.remote.follow(Options::new(), site.dir("b")), Corrupt, "lost its newest");
    for dir in ["a", "b"] {
        fails(other.taking_over().ship(Options::new(), site.dir(dir)), Conflict, "is empty, but");
        fs::remove_file(site.dir(dir).join("REMOTE")).unwrap();
        let moved = other.remote.ship(Options::new(), site.dir(dir)).unwrap();
        set(moved.store(), "acme", "more", dir);
        moved.wait(LONG).unwrap();
        let restored = other.restored(&Restore::new(), Layout::SingleFile);
        assert!(all_contents(&restored) == all_contents(moved.store()));
        assert_eq!(get(&restored, "acme", "k").unwrap(), "1");
        let lease = moved.store().tenant("acme").unwrap().acquire_lease("job", "me", LONG);
        assert_eq!(lease.unwrap().unwrap().token > 1 << 40, dir == "b");
        drop(moved);
        fs::remove_dir_all(other.dir("copy")).unwrap();
    }
}

#[test]
fn a_url_with_no_store_makes_no_directory() {
    let site = Site::new();
    for _ in 0..2 {
        fails(site.remote.follow(Options::new(), site.dir("a")), NotFound, "holds no store");
        fails(
            site.remote.restore(&Restore::new(), Options::new(), site.dir("a")),
            NotFound,
            "no store",
        );
        fails(site.remote.verify(), NotFound, "holds no store");
        assert!(!site.dir("a").exists());
        fs::create_dir_all(site.dir("copy")).unwrap();
    }
    fails(site.remote.ship(Options::new(), site.dir("copy/a")), InvalidInput, "overlap");
}

#[test]
fn a_bad_url_or_setting_is_refused_and_not_repeated() {
    for (url, why) in [
        ("/plain/path", "s3://BUCKET/PREFIX"),
        ("file://relative/path", "file:///PATH"),
        ("file:relative", "file:///PATH"),
        ("gs://bucket/prefix", "s3://BUCKET/PREFIX"),
        ("s3:///prefix", "s3://BUCKET/PREFIX"),
        ("s3://key:hunter2@bucket/prefix", "no keys"),
        ("s3://bucket/prefix?secret=hunter2", "AWS_ENDPOINT"),
    ] {
        assert!(!Remote::new(url).unwrap_err().to_string().contains("hunter2"));
        fails(Remote::new(url), InvalidInput, why);
    }
    // Each of these is refused before any request is made.
    let remote = Remote::new("s3://bucket/prefix").unwrap().setting("AWS_ACCESS_KEY_ID", "key");
    let remote =
        remote.setting("AWS_SECRET_ACCESS_KEY", "hunter2").setting("AWS_ALLOW_HTTP", "false");
    let remote = remote.setting("AWS_ENDPOINT_URL_S3", "https://127.0.0.1:1");
    assert!(!format!("{remote:?}").contains("hunter2"));
    for (name, value, why) in [
        ("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:1", "AWS_ALLOW_HTTP"),
        ("AWS_ENDPOINT_URL_S3", "127.0.0.1:1", "https://HOST:PORT"),
        ("AWS_SECRET_ACCESS_KEY", "hunter2\r", "AWS_SECRET_ACCESS_KEY holds a space"),
        ("AWS_SECRET", "hunter2", "no setting \"AWS_SECRET\""),
    ] {
        fails(remote.clone().setting(name, value).verify(), InvalidInput, why);
    }
}
