//! Space comes back by itself, and collection changes no answer.

use super::*;
use data_bridge_kv::{Compression, Ttl};
use kv_wal::sim::Fault;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

/// A store whose clock stands at `NOW` until it is moved on by some seconds.
fn store_with_clock(disk: &SimDisk) -> Outcome<(Store, Arc<AtomicU64>)> {
    let passed_s = Arc::new(AtomicU64::new(0));
    let seen_s = passed_s.clone();
    let clock = move || NOW + Duration::from_secs(seen_s.load(SeqCst));
    Ok((internal::with_clock(on(disk), clock).open(DIR)?, passed_s))
}

#[test]
fn every_kind_of_removal_gives_the_value_files_back() -> Outcome {
    let removals: [fn(&Store, &Family) -> data_bridge_kv::Result<()>; 6] = [
        |_, rows| rows.delete_many((0..600).map(key)),
        |_, rows| rows.delete_range(key(0)..),
        |_, rows| rows.set_many((0..600).map(|n| (key(n), "small"))),
        |_, rows| rows.clear(),
        |_, rows| rows.tenant().drop_family("rows").map(drop),
        |store, _| store.drop_tenant("acme").map(drop),
    ];
    for (layout, remove) in LAYOUTS.into_iter().flat_map(|it| removals.map(|remove| (it, remove))) {
        let disk = SimDisk::new(1);
        let store = on(&disk).layout(layout).open(DIR)?;
        let rows = store.tenant("acme")?.family("rows")?;
        rows.set_many((0..600).map(|n| (key(n), noise(n))))?;
        store.checkpoint()?;
        assert!(bytes_of(&disk, ".values") >= 600 * VALUE_BYTES);
        remove(&store, &rows)?;
        store.checkpoint()?;
        idle(&store);
        assert_eq!(bytes_of(&disk, ".values"), 0);
    }
    Ok(())
}

#[test]
fn expired_values_leave_the_disk_with_no_further_call() -> Outcome {
    let disk = SimDisk::new(1);
    let (store, passed_s) = store_with_clock(&disk)?;
    let rows = store.family("rows")?;
    (0..900).filter(|n| n % 10 > 0).try_for_each(|n| rows.set_with_ttl(key(n), noise(n), HOUR))?;
    store_rows(&store, (0..900).step_by(10))?;
    passed_s.store(HOUR.as_secs(), SeqCst);
    idle(&store);
    assert!(bytes_of(&disk, ".values") < 100 * VALUE_BYTES);
    assert_holds_only(&rows, (0..900).step_by(10));
    Ok(())
}

#[test]
fn a_tenant_that_the_pool_has_closed_gives_its_space_back_too() -> Outcome {
    let (disk, passed_s) = (SimDisk::new(1), Arc::new(AtomicU64::new(0)));
    let clock = passed_s.clone();
    let options = on(&disk).layout(data_bridge_kv::Layout::FilePerTenant).max_open_tenants(1);
    let store =
        internal::with_clock(options, move || Duration::from_secs(clock.load(SeqCst))).open(DIR)?;
    let rows = store.family("rows")?;
    (0..900).filter(|n| n % 10 > 0).try_for_each(|n| rows.set_with_ttl(key(n), noise(n), HOUR))?;
    store_rows(&store, (0..900).step_by(10))?;
    store.tenant("other")?.family("rows")?.set("k", "v")?;
    idle(&store);
    assert!(!volume(&rows)?.open && bytes_of(&disk, ".values") > 900 * VALUE_BYTES);
    passed_s.store(HOUR.as_secs(), SeqCst);
    idle(&store);
    assert!(bytes_of(&disk, ".values") < 100 * VALUE_BYTES);
    assert_holds_only(&rows, (0..900).step_by(10));
    Ok(())
}

#[test]
fn a_write_in_the_middle_of_a_collection_is_not_undone_by_it() -> Outcome {
    for checkpoints in [false, true] {
        let (disk, store, rows) = new_store()?;
        store_rows(&store, 0..400)?;
        delete_rows(&store, (0..400).filter(|n| n % 2 > 0))?;
        // The collector has read these values, and is about to write them to their new place.
        let writer = Mutex::new(Some(rows.clone()));
        disk.set_hook(move |_, call| {
            let is_moving =
                call.op == Op::Create && call.path.to_string_lossy().ends_with(".values");
            if let Some(rows) = is_moving.then(|| writer.lock().unwrap().take()).flatten() {
                rows.delete(key(0)).unwrap();
                rows.delete_range(key(2)..key(10)).unwrap();
            }
            None
        });
        assert!(internal::collect_step(&rows.tenant(), 50_000)?);
        // These are ahead of the collector.
        rows.delete_range(key(300)..)?;
        rows.delete(key(298))?;
        if checkpoints {
            store.checkpoint()?;
        }
        collect(&rows)?;
        store.sync()?;
        assert_holds_only(&open(&disk.after_power_loss(1))?.family("rows")?, (10..298).step_by(2));
        assert_holds_only(&rows, (10..298).step_by(2));
        assert_holds_only(&reopen(&disk, store)?.1, (10..298).step_by(2));
    }
    Ok(())
}

#[test]
fn a_pointer_in_the_log_keeps_its_file_through_collection_and_a_crash() -> Outcome {
    let (disk, store, _) = new_store()?;
    store_rows(&store, 0..400)?;
    delete_rows(&store, 100..400)?;
    let (store, rows) = reopen(&disk, store)?;
    assert!(rows.expire(key(7), HOUR)?);
    collect(&rows)?;
    idle(&store);
    for store in [open(&disk.after_power_loss(1))?, store] {
        let rows = store.family("rows")?;
        assert_holds_only(&rows, 0..100);
        store.checkpoint()?;
        idle(&store);
        assert_eq!(rows.ttl(key(7))?, Some(Ttl::In(HOUR)));
        assert_holds_only(&rows, 0..100);
        assert!(volume(&rows)?.value_file_bytes < 110 * VALUE_BYTES as u64);
    }
    Ok(())
}

#[test]
fn a_snapshot_keeps_a_collected_file_for_as_long_as_it_lives_and_no_longer() -> Outcome {
    let (disk, store, _) = new_store()?;
    store_rows(&store, 0..400)?;
    let (store, rows) = reopen(&disk, store)?;
    let (file, snapshot) = (paths(&disk, ".values").remove(0), rows.tenant().snapshot()?);
    let scan = rows.iter();
    delete_rows(&store, 50..400)?;
    store.compact()?;
    idle(&store);
    assert!(volume(&rows)?.value_file_bytes < 60 * VALUE_BYTES as u64);
    assert_eq!(snapshot.get(&rows, key(399))?.as_deref(), Some(&noise(399)[..]));
    drop(snapshot);
    idle(&store);
    assert!(scan.map(|row| row.unwrap().1.to_vec()).eq((0..400).map(noise)));
    idle(&store);
    assert!(!paths(&disk, ".values").contains(&file));
    Ok(())
}

#[test]
fn reported_garbage_is_what_collection_frees() -> Outcome {
    let (disk, store, rows) = new_store()?;
    let other = store.family("other")?;
    other.set_many((0..100).map(|n| (key(n), noise(n))))?;
    store_rows(&store, 0..800)?;
    assert_eq!(volume(&rows)?.garbage_bytes, 0);
    other.clear()?;
    rows.delete_many((0..100).map(key))?;
    rows.delete_range(key(100)..key(150))?;
    rows.expire(key(150), Duration::ZERO)?;
    rows.set_many((151..200).map(|n| (key(n), "small")))?;
    store.checkpoint()?;
    // A change of expiry makes no garbage.
    let (store, rows) = reopen(&disk, store)?;
    (200..300).try_for_each(|n| rows.expire(key(n), HOUR).map(drop))?;
    store.checkpoint()?;
    let (before, on_disk) = (volume(&rows)?, bytes_of(&disk, ".values"));
    assert_eq!(before.value_file_bytes as usize, on_disk);
    let garbage_bytes = before.garbage_bytes as usize;
    // Each block has a few bytes of its own.
    assert!(garbage_bytes.abs_diff(300 * VALUE_BYTES) < VALUE_BYTES, "{garbage_bytes}");
    collect(&rows)?;
    assert!(garbage_bytes.abs_diff(on_disk - bytes_of(&disk, ".values")) < VALUE_BYTES);
    assert_eq!(volume(&rows)?.garbage_bytes, 0);
    Ok(())
}

#[test]
fn the_newest_file_is_collected_and_an_old_one_without_garbage_is_never_rewritten() -> Outcome {
    let (disk, store, rows) = new_store()?;
    store_rows(&store, 0..500)?;
    let old = paths(&disk, ".values").remove(0);
    for round in 1..5 {
        store_rows(&store, round * 1000..round * 1000 + 500)?;
        let newest = paths(&disk, ".values").pop().unwrap();
        delete_rows(&store, round * 1000 + 20..round * 1000 + 500)?;
        idle(&store);
        let files = paths(&disk, ".values");
        assert!(files.contains(&old) && !files.contains(&newest), "{files:?}");
        assert_eq!(volume(&rows)?.garbage_bytes, 0);
    }
    store.compact()?;
    assert!(paths(&disk, ".values").contains(&old));
    Ok(())
}

#[test]
fn a_drop_in_the_middle_of_a_collection_deletes_each_file_once() -> Outcome {
    let (disk, store, rows) = new_store()?;
    store.family("kept")?.set_many((0..50).map(|n| (key(n), noise(n))))?;
    store_rows(&store, 0..400)?;
    delete_rows(&store, (0..400).step_by(2))?;
    let removed = Mutex::new(BTreeSet::new());
    disk.set_hook(move |_, call| {
        if call.op == Op::Remove && call.path.to_string_lossy().ends_with(".values") {
            assert!(removed.lock().unwrap().insert(call.path.to_owned()), "{call:?} again");
        }
        None
    });
    assert!(internal::collect_step(&rows.tenant(), 100_000)?);
    rows.tenant().drop_family("rows")?;
    assert!(internal::collect_step(&rows.tenant(), 30_000)?);
    store.checkpoint()?;
    collect(&rows)?;
    idle(&store);
    assert!(bytes_of(&disk, ".values") < 55 * VALUE_BYTES);
    assert_holds_only(&store.family("kept")?, 0..50);
    Ok(store.close()?)
}

#[test]
fn no_crash_leaves_a_file_that_nothing_names() -> Outcome {
    let (disk, store, rows) = new_store()?;
    let crashes = Arc::new(Mutex::new(Vec::new()));
    let seen = crashes.clone();
    rows.set_many((0..200).map(|n| (key(n), noise(n))))?;
    store.sync()?;
    disk.set_hook(move |disk, call| {
        if matches!(call.op, Op::Sync | Op::SyncDir | Op::Remove) {
            let mut seen = seen.lock().unwrap();
            let seed = seen.len() as u64;
            seen.extend([disk.after_kill(), disk.after_power_loss(seed)]);
        }
        None
    });
    store.checkpoint()?;
    delete_rows(&store, 100..200)?;
    collect(&rows)?;
    disk.clear_hook();
    let mut strays = 0;
    for disk in crashes.lock().unwrap().iter() {
        let (before, store) = (paths(disk, ".values"), open(disk)?);
        let rows = store.family("rows")?;
        assert_eq!(volume(&rows)?.value_file_bytes as usize, bytes_of(disk, ".values"));
        assert_holds_only(&rows, 0..if rows.contains(key(100))? { 200 } else { 100 });
        strays += before.iter().filter(|path| disk.read(path).is_err()).count();
    }
    assert!(strays > 0);
    Ok(())
}

#[test]
fn a_moved_value_reads_back_whichever_compression_wrote_it_and_moved_it() -> Outcome {
    let mixed =
        |n: usize| if n / 50 % 4 == 3 { noise(n) } else { value(n, "text").repeat(10).into() };
    let both = [Compression::Lz4, Compression::None];
    for (written, moved) in both.into_iter().flat_map(|first| both.map(|second| (first, second))) {
        let disk = SimDisk::new(1);
        let store = on(&disk).compression(written).open(DIR)?;
        store.family("rows")?.set_many((0..400).map(|n| (key(n), mixed(n))))?;
        store.checkpoint()?;
        delete_rows(&store, (1..400).step_by(2))?;
        store.close()?;
        let (file, store) = (paths(&disk, ".values"), on(&disk).compression(moved).open(DIR)?);
        collect(&store.family("rows")?)?;
        assert_ne!(paths(&disk, ".values"), file);
        assert_eq!(bytes_of(&disk, ".values") < 150 * VALUE_BYTES, moved == Compression::Lz4);
        let (store, rows) = reopen(&disk, store)?;
        assert!(rows.iter().map(|row| row.unwrap().1.to_vec()).eq((0..400).step_by(2).map(mixed)));
        assert_eq!(store.verify()?.damage, []);
    }
    Ok(())
}

#[test]
fn real_documents_take_at_most_half_their_size() -> Outcome {
    let beside = || PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data");
    let folder = std::env::var_os("SHARED_DATA").map_or_else(beside, PathBuf::from);
    if !folder.is_dir() {
        eprintln!("skipped: there is no shared data; set SHARED_DATA");
        return Ok(());
    }
    let text = std::fs::read_to_string(folder.join("documents/earthquakes.jsonl"))?;
    let (disk, store, rows) = new_store()?;
    let mut bytes = 0;
    // The copies of a document are far apart, so no block gains from the repetition.
    for (number, line) in (0..10).flat_map(|_| text.lines()).enumerate() {
        let mut document: serde_json::Value = serde_json::from_str(line)?;
        document["id"] = key(number).into();
        let document = document.to_string();
        bytes += document.len();
        rows.set(key(number), document)?;
    }
    store.checkpoint()?;
    idle(&store);
    store.close()?;
    // The lengths of the files leave out the reserve, which an empty store holds too.
    assert!(bytes_of(&disk, "") <= bytes / 2, "{bytes} bytes take {:?}", disk.files());
    Ok(())
}

/// A store whose base is mostly free, and the size of that.
fn store_with_an_empty_base() -> Outcome<(SimDisk, Store, Family, usize)> {
    let (disk, store, rows) = new_store()?;
    for start in (0..40_000).step_by(5000) {
        rows.set_many((start..start + 5000).map(|n| (key(n), [7; 250])))?;
    }
    store_rows(&store, 50_000..50_100)?;
    let full_bytes = bytes_of(&disk, ".base");
    rows.delete_range(..key(50_000))?;
    store.checkpoint()?;
    Ok((disk, store, rows, full_bytes))
}

#[test]
fn the_base_shrinks_by_itself_and_only_once() -> Outcome {
    let (disk, store, rows, full_bytes) = store_with_an_empty_base()?;
    assert!(bytes_of(&disk, ".base") > full_bytes / 2, "the checkpoint has left nothing to do");
    idle(&store);
    assert!(bytes_of(&disk, ".base") < full_bytes / 8, "{:?}", disk.files());
    assert_holds_only(&rows, 50_000..50_100);
    let created = count_calls(&disk, Op::Create, "");
    idle(&store);
    assert_eq!(created(), 0);
    Ok(())
}

#[test]
fn a_copy_of_the_base_that_a_fault_has_interrupted_does_not_keep_the_garbage() -> Outcome {
    for kept in [0, 50] {
        let (disk, store, rows) = new_store()?;
        store_rows(&store, 0..500)?;
        assert!(!internal::compact_step(&rows.tenant(), 100)?);
        // Whoever was copying gives up, as the volume has a setback.
        disk.set_hook(|_, call| {
            call.path.to_string_lossy().ends_with(".values").then_some(Fault::Io)
        });
        store_rows(&store, 500..600).unwrap_err();
        internal::compact_step(&rows.tenant(), 100).unwrap_err();
        disk.clear_hook();
        delete_rows(&store, kept..600)?;
        idle(&store);
        assert!(bytes_of(&disk, ".values") <= (kept + 1) * VALUE_BYTES, "{:?}", disk.files());
        assert_eq!(paths(&disk, ".base").len(), 1);
        assert_holds_only(&rows, 0..kept);
    }
    Ok(())
}

#[test]
fn compacting_collects_even_if_a_copy_of_the_base_is_under_way() -> Outcome {
    let (_, store, rows) = new_store()?;
    store_rows(&store, 0..500)?;
    delete_rows(&store, 100..500)?;
    assert!(!internal::compact_step(&rows.tenant(), 100)?);
    store.compact()?;
    assert_eq!(volume(&rows)?.garbage_bytes, 0);
    assert_holds_only(&rows, 0..100);
    Ok(())
}
