//! Opening, locking and closing a store.

use crate::support::*;
use data_bridge_kv::{ErrorKind, Layout, Options, Store};
use std::sync::atomic::{AtomicBool, Ordering};

#[test]
fn a_dropped_store_is_unlocked_at_once_even_while_processes_are_spawned() {
    for site in sites() {
        let done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Ordering::SeqCst) {
                    let mut list = std::process::Command::new(std::env::current_exe().unwrap());
                    list.arg("--list").output().unwrap();
                }
            });
            let opened = (0..500).try_for_each(|_| site.options().open(site.path()).map(drop));
            done.store(true, Ordering::SeqCst);
            opened.unwrap();
        });
    }
}

#[test]
fn any_handle_keeps_the_store_locked_and_the_error_names_the_directory() {
    for site in sites() {
        let family = site.open().family("f").unwrap();
        let error = Store::open(site.path()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Locked);
        assert!(error.to_string().contains(site.path().to_str().unwrap()), "{error}");
        family.set("k", "v").unwrap();
        let _scan = family.iter();
        drop(family);
        assert_eq!(get(&site.open().family("f").unwrap(), "k").unwrap(), "v");
    }
}

#[test]
fn after_close_other_handles_get_closed() {
    for site in sites() {
        let store = site.open();
        let (other, family) = (store.clone(), store.family("f").unwrap());
        family.set("k", "v").unwrap();
        store.close().unwrap();
        assert_eq!(kind(family.get("k")), ErrorKind::Closed);
        assert_eq!(kind(family.set("k", "w")), ErrorKind::Closed);
        assert_eq!(kind(family.incr("n", 1)), ErrorKind::Closed);
        assert_eq!(kind(family.iter().next().unwrap()), ErrorKind::Closed);
        assert_eq!(kind(family.tenant().families()), ErrorKind::Closed);
        assert_eq!(kind(other.tenants()), ErrorKind::Closed);
        assert_eq!(kind(other.sync()), ErrorKind::Closed);
    }
}

#[test]
fn closing_under_writers_keeps_what_they_were_told_was_written() {
    for site in sites() {
        let store = site.open_with(|options| options.memory_budget(MIB).max_open_tenants(2));
        let writers = ["a", "b", "c"].map(|name| {
            let family = store.tenant(name).unwrap().family("f").unwrap();
            let writer = family.clone();
            let thread = std::thread::spawn(move || {
                let refused = |n: u32| Some((n, writer.set(n.to_be_bytes(), [1; 500]).err()?));
                (0..).find_map(refused).unwrap()
            });
            while !family.contains(2000_u32.to_be_bytes()).unwrap() {
                std::thread::yield_now();
            }
            (name, thread)
        });
        store.close().unwrap();
        let store = site.open();
        for (name, thread) in writers {
            let (written, error) = thread.join().unwrap();
            assert_eq!(error.kind(), ErrorKind::Closed);
            let family = store.tenant(name).unwrap().family("f").unwrap();
            assert_eq!(family.iter().count(), written as usize);
        }
    }
}

#[test]
fn a_store_keeps_its_layout() {
    for site in sites() {
        site.open().close().unwrap();
        let other = LAYOUTS.into_iter().find(|layout| *layout != site.layout).unwrap();
        assert_eq!(kind(Options::new().layout(other).open(site.path())), ErrorKind::InvalidInput);
        assert_eq!(Store::open(site.path()).unwrap().layout(), site.layout);
    }
    assert_eq!(Store::open(tempfile::tempdir().unwrap()).unwrap().layout(), Layout::SingleFile);
}

#[test]
fn nothing_is_made_where_no_store_is_wanted() {
    let [site, _] = sites();
    for dir in [site.path().to_owned(), site.path().join("absent")] {
        assert_eq!(kind(Options::new().create(false).open(dir)), ErrorKind::NotFound);
    }
    assert_eq!(std::fs::read_dir(site.path()).unwrap().count(), 0);
    std::fs::write(site.path().join("thesis.txt"), "mine").unwrap();
    assert_eq!(kind(Store::open(site.path())), ErrorKind::InvalidInput);
    assert_eq!(std::fs::read_dir(site.path()).unwrap().count(), 1);
}

#[test]
fn stray_files_are_left_alone() {
    for site in sites() {
        std::fs::create_dir(site.path().join("lost+found")).unwrap();
        std::fs::write(site.path().join(".keep"), "").unwrap();
        site.open().family("f").unwrap().set("k", "v").unwrap();
        std::fs::write(site.path().join("notes.txt"), "mine").unwrap();
        assert_eq!(get(&site.open().family("f").unwrap(), "k").unwrap(), "v");
        assert_eq!(std::fs::read_to_string(site.path().join("notes.txt")).unwrap(), "mine");
    }
}
