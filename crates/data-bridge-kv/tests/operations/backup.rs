use crate::support::*;
use data_bridge_kv::{Durability, ErrorKind, Options, Store, Ttl, internal};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tempfile::tempdir;

#[test]
fn a_backup_holds_everything_in_either_layout_and_takes_new_writes() -> Outcome {
    for (from, to) in LAYOUTS.into_iter().flat_map(|from| LAYOUTS.map(|to| (from, to))) {
        let dir = tempdir()?;
        let store = options().layout(from).open(dir.path().join("store"))?;
        populate(&store, 300)?;
        let path = dir.path().join("new/copy");
        store.backup_as(&path, to)?;
        let copy = options().create(false).open(&path)?;
        assert_eq!((copy.layout(), contents(&copy)?), (to, contents(&store)?));

        for store in [&store, &copy] {
            let acme = store.tenant("acme")?;
            assert_eq!(acme.lease("billing")?.map(|lease| lease.token), Some(1));
            assert_eq!(acme.acquire_lease("other", "me", HOUR)?.map(|lease| lease.token), Some(2));
            for n in 0..12 {
                acme.family(&key(n))?.set("a", key(n))?;
            }
            store.tenant("new")?.family("new")?.set("a", "b")?;
        }
        copy.close()?;
        assert_eq!(contents(&options().open(&path)?)?, contents(&store)?);
    }
    Ok(())
}

#[test]
fn a_key_expires_in_the_backup_when_it_would_have_in_the_store() -> Outcome {
    let dir = tempdir()?;
    let store = options().open(dir.path().join("store"))?;
    store.family("f")?.set_with_ttl("k", "v", 2 * HOUR)?;
    store.backup(dir.path().join("copy"))?;
    for (hours, ttl) in [(1, Some(Ttl::In(HOUR))), (2, None)] {
        let later = internal::with_clock(options(), move || NOW + hours * HOUR);
        assert_eq!(later.open(dir.path().join("copy"))?.family("f")?.ttl("k")?, ttl);
    }
    Ok(())
}

#[test]
fn a_backup_overwrites_nothing() -> Outcome {
    let dir = tempdir()?;
    let path = |name: &str| dir.path().join(name);
    let store = options().open(path("store"))?;
    store.backup(path("copy"))?;
    std::fs::create_dir_all(path("other/root"))?;
    std::fs::write(path("other/root/notes"), "mine")?;
    let before = files(dir.path())?;
    for taken in ["store", "copy", "other", "other/root/notes"] {
        assert_eq!(store.backup(path(taken)).unwrap_err().kind(), ErrorKind::AlreadyExists);
    }
    assert_eq!(store.backup(path("store/tenants/9")).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(files(dir.path())?, before);
    Ok(())
}

#[test]
fn a_backup_under_load_shows_each_tenant_at_one_moment() -> Outcome {
    for layout in LAYOUTS {
        let dir = tempdir()?;
        let options = Options::new().layout(layout).durability(Durability::Buffered);
        let store = options.memory_budget(1 << 20).open(dir.path().join("store"))?;
        let bank = store.tenant("bank")?;
        let (left, right, stop) = (bank.family("a")?, bank.family("b")?, AtomicBool::new(false));
        let write = || -> data_bridge_kv::Result<()> {
            for n in (0..).take_while(|_| !stop.load(Relaxed)) {
                let (key, value) = (key(n % 3000), value(n, "v"));
                bank.batch().set(&left, &key, &value).set(&right, &key, &value).commit()?;
                if n % 500 == 0 {
                    store.drop_tenant("passing")?;
                    store.tenant("passing")?.family("f")?.set("k", "v")?;
                }
            }
            Ok(())
        };
        let copies = ["0", "1", "2", "3"].map(|name| dir.path().join(name));
        std::thread::scope(|scope| {
            let writer = scope.spawn(write);
            while !writer.is_finished() && right.get(key(2999)).is_ok_and(|got| got.is_none()) {
                std::thread::yield_now();
            }
            let copied = copies.iter().try_for_each(|copy| store.backup(copy));
            stop.store(true, Relaxed);
            copied.and(writer.join().unwrap())
        })?;
        for copy in copies {
            let bank = Store::open(copy)?.tenant("bank")?;
            let rows = |name| bank.family(name)?.iter().collect::<Result<Vec<_>, _>>();
            assert_eq!((rows("a")?.len(), rows("a")?), (3000, rows("b")?));
        }
    }
    Ok(())
}
