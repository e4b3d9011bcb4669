use crate::disk::*;
use crate::support::*;
use data_bridge_kv::{Durability, ErrorKind, Layout, Options, Store};
use kv_wal::fs::Fs;
use kv_wal::sim::SimDisk;
use std::ops::RangeBounds;

#[test]
fn a_sound_store_has_no_damage() -> Outcome {
    for (layout, killed) in LAYOUTS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let store = open(&stored(layout, killed, |store| populate(store, 300))?.0)?;
        let report = store.verify()?;
        assert_eq!(report.damage, []);
        assert!(report.checked_rows > 600);
        store.clone().close()?;
        assert_eq!(store.verify().unwrap_err().kind(), ErrorKind::Closed);
    }
    assert_eq!(Store::in_memory()?.verify()?.damage, []);
    Ok(())
}

#[test]
fn a_damaged_page_is_named_though_its_rows_are_cached_and_snapshots_go_on() -> Outcome {
    for layout in LAYOUTS {
        let disk = SimDisk::new(1);
        let store = on(&disk).layout(layout).open(DIR)?;
        populate(&store, 300)?;
        let acme = store.tenant("acme")?;
        let orders = acme.family("orders")?;
        orders.set_many((0..300).map(|n| (key(n), value(n, "order"))))?;
        store.checkpoint()?;
        let snapshot = acme.snapshot()?;
        let (path, at) = find(&disk, ".base", value(150, "order"))?.remove(0);
        disk.flip(&path, at as u64, 1)?;

        let [damage] = &store.verify()?.damage[..] else { panic!("{:?}", store.verify()) };
        assert_eq!(damage.file, Some(path));
        assert_eq!(
            damage.tenant.as_deref().zip(damage.family.as_deref()),
            Some(("acme", "orders"))
        );
        let holds =
            |n| damage.keys.as_ref().is_some_and(|keys| keys.contains(&key(n).into_bytes()));
        assert!(holds(150) && !holds(100) && !holds(200));
        assert!(damage.to_string().contains(&format!("page at byte {} fails", at - at % PAGE)));
        assert_eq!(snapshot.iter(&acme.family("users")?).flatten().count(), 301);
    }
    Ok(())
}

#[test]
fn damage_to_any_file_of_an_open_store_is_found() -> Outcome {
    for layout in LAYOUTS {
        let disk = SimDisk::new(1);
        let store = on(&disk).layout(layout).open(DIR)?;
        populate(&store, 300)?;
        let mut places = find(&disk, ".log", value(1, "new"))?;
        places.extend(places.clone().into_iter().map(|(path, _)| (path, 20)));
        places.extend(paths(&disk, "MANIFEST").into_iter().map(|path| (path, 20)));
        places.extend(paths(&disk, ".base").into_iter().map(|path| (path, PAGE + 9)));
        places.extend(paths(&disk, "STORE").into_iter().map(|path| (path, 12)));
        for (path, at) in places {
            let is_named = || -> Outcome<bool> {
                let (damage, name) = (store.verify()?.damage, path.to_string_lossy());
                Ok(damage.iter().any(|damage| damage.to_string().contains(&*name)))
            };
            disk.flip(&path, at as u64, 1)?;
            assert!(is_named()?, "byte {at} of {path:?}");
            disk.flip(&path, at as u64, 1)?;
            disk.rename(&path, "/aside".as_ref())?;
            assert!(is_named()?, "{path:?}");
            disk.rename("/aside".as_ref(), &path)?;
            assert_eq!(store.verify()?.damage, []);
        }
    }
    Ok(())
}

#[test]
fn a_tenant_that_does_not_open_is_named_and_the_rest_are_checked() -> Outcome {
    let (disk, _) = stored(Layout::FilePerTenant, false, |store| populate(store, 300))?;
    disk.remove_file(&find(&disk, "MANIFEST", "acme")?[0].0)?;
    let report = open(&disk)?.verify()?;
    assert_eq!(Vec::from_iter(report.damage.iter().map(|it| it.tenant.as_deref())), [Some("acme")]);
    assert!(report.checked_rows > 300);
    Ok(())
}

#[test]
fn a_busy_store_is_never_taken_for_a_damaged_one() -> Outcome {
    for (layout, durability) in LAYOUTS.into_iter().zip([Durability::Buffered, Durability::Sync]) {
        let dir = tempfile::tempdir()?;
        let options = Options::new().layout(layout).durability(durability);
        let store = options.memory_budget(1 << 20).open(&dir)?;
        let write = || -> data_bridge_kv::Result<()> {
            let (family, mut random) = (store.family("f")?, fastrand::Rng::with_seed(1));
            for round in 0..200 {
                family.set_many((0..200).map(|n| (key(random.usize(..30_000)), value(n, "v"))))?;
                family.set_with_ttl(key(round), "v", HOUR)?;
                if round % 70 == 69 {
                    store.compact()?;
                    store.drop_tenant("passing")?;
                    store.tenant("passing")?;
                }
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let writer = scope.spawn(write);
            while !writer.is_finished() {
                assert_eq!(store.verify()?.damage, []);
            }
            writer.join().unwrap()
        })?;
    }
    Ok(())
}

#[test]
fn closing_the_store_ends_a_verification_within_a_few_reads() -> Outcome {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    let (disk, reads) = (SimDisk::new(1), std::sync::Arc::new(AtomicUsize::new(0)));
    let store = on(&disk).open(DIR)?;
    populate(&store, 20_000).and(Ok(store.checkpoint()?))?;
    let (closer, counted) = (store.clone(), reads.clone());
    disk.set_hook(move |_, call| {
        if call.op == kv_wal::sim::Op::Read && counted.fetch_add(1, SeqCst) == 200 {
            closer.clone().close().unwrap();
            counted.store(1000, SeqCst);
        }
        None
    });
    assert_eq!(store.verify().unwrap_err().kind(), ErrorKind::Closed);
    disk.clear_hook();
    assert!((1000..1010).contains(&reads.load(SeqCst)), "{reads:?}");
    Ok(())
}
