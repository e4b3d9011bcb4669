//! What calls cost, in reads, bytes and descriptors.

use super::*;
use data_bridge_kv::{Compression, Ttl};

#[test]
fn calls_that_need_no_value_read_no_value_file() -> Outcome {
    let (disk, store, _) = new_store()?;
    store_rows(&store, 0..300)?;
    let (store, rows) = reopen(&disk, store)?;
    let reads = count_calls(&disk, Op::Read, ".values");
    // First the rows are in the base, then they are pointers in the log, and then in the base again.
    for checkpoints in [false, true, false] {
        for key in (0..300).step_by(7).map(key) {
            assert!(rows.contains(&key)?);
            assert_eq!(rows.value_len(&key)?, Some(VALUE_BYTES));
            assert!(rows.expire(&key, HOUR)?);
            assert_eq!(rows.ttl(&key)?, Some(Ttl::In(HOUR)));
            assert_eq!(rows.tenant().snapshot()?.ttl(&rows, &key)?, Some(Ttl::In(HOUR)));
            assert!(rows.persist(&key)?);
            assert_eq!(rows.tenant().transaction(|txn| txn.ttl(&rows, &key))?, Some(Ttl::Never));
        }
        assert!(
            rows.iter()
                .keys()
                .map(|key| key.unwrap().to_vec())
                .eq((0..300).map(|n| key(n).into_bytes()))
        );
        assert_eq!(rows.iter().keys().rev().map(Result::unwrap).count(), 300);
        if checkpoints {
            store.checkpoint()?;
        }
    }
    assert_eq!(reads(), 0);
    assert_holds_only(&rows, 0..300);
    assert!(reads() > 0);
    Ok(())
}

#[test]
fn deleting_a_range_logs_and_reads_no_more_for_more_rows() -> Outcome {
    let cost = |count: usize| -> Outcome<_> {
        let (disk, store, _) = new_store()?;
        store_rows(&store, 0..count)?;
        let (store, rows) = reopen(&disk, store)?;
        rows.set_many((0..count).step_by(10).map(|n| (key(n), "dirty")))?;
        let (before, reads) = (rows.tenant().stats()?.log_bytes, count_calls(&disk, Op::Read, ""));
        rows.delete_range(key(0)..key(count))?;
        let cost = (reads(), rows.tenant().stats()?.log_bytes - before);
        assert_eq!(rows.iter().count(), 0);
        let reads = count_calls(&disk, Op::Read, ".values");
        store.checkpoint()?;
        assert_eq!(reads(), 0);
        Ok(cost)
    };
    let (few, many) = (cost(50)?, cost(5000)?);
    assert_eq!(few, many);
    assert!(many.0 == 0 && many.1 < 100, "{many:?}");
    Ok(())
}

#[test]
fn one_long_scan_leaves_the_hot_rows_cached() -> Outcome {
    let (disk, store, _) = new_store()?;
    // The rows take three times the budget.
    (0..24).try_for_each(|part| store_rows(&store, part * 1000..(part + 1) * 1000))?;
    let (_store, rows) = reopen(&disk, store)?;
    let hot = || (0..24_000).step_by(24);
    let misses = || -> Outcome<usize> {
        let reads = count_calls(&disk, Op::Read, ".values");
        hot().try_for_each(|n| rows.get(key(n)).map(drop))?;
        Ok(reads())
    };
    let warming = [misses()?, misses()?, misses()?];
    // A shard that chance has given many of them cannot keep them all.
    assert!(warming[0] == 1000 && warming[2] <= 10, "{warming:?}");
    assert_eq!(rows.iter().map(Result::unwrap).count(), 24_000);
    let missed = misses()?;
    assert!(missed <= 50, "{missed} of 1000 hot rows were evicted");
    Ok(())
}

#[test]
fn descriptors_stay_bounded_with_hundreds_of_value_files() -> Outcome {
    let disk = SimDisk::new(1);
    let store = on(&disk).layout(data_bridge_kv::Layout::FilePerTenant).open(DIR)?;
    // A volume merges its small files once it has many, so they are spread over tenants.
    let families = |store: &Store| -> Outcome<Vec<Family>> {
        (0..20).map(|n| Ok(store.tenant(&key(n))?.family("rows")?)).collect()
    };
    for part in 0..15 {
        for rows in families(&store)? {
            rows.set_many((part * 17..(part + 1) * 17).map(|n| (key(n), noise(n))))?;
        }
        store.checkpoint()?;
    }
    store.close()?;
    assert_eq!(paths(&disk, ".values").len(), 300);
    let store = open(&disk)?;
    let families = families(&store)?;
    let (others, most) = (disk.open_files(), Arc::new(AtomicUsize::new(0)));
    let seen = most.clone();
    disk.set_hook(move |disk, _| {
        seen.fetch_max(disk.open_files(), SeqCst);
        None
    });
    families.iter().for_each(|rows| assert_holds_only(rows, 0..255));
    assert_eq!(store.verify()?.damage, []);
    assert!(most.load(SeqCst) <= others + 2 * 64, "{most:?} files, and {others} of other kinds");
    assert!(disk.open_files() <= others + 64);
    store.close()?;
    assert_eq!(disk.open_files(), 0);
    Ok(())
}

#[test]
fn small_files_are_merged() -> Outcome {
    let (disk, store, rows) = new_store()?;
    for part in 0..60 {
        store_rows(&store, part * 17..(part + 1) * 17)?;
        assert!(paths(&disk, ".values").len() <= 20);
    }
    assert_holds_only(&rows, 0..60 * 17);
    Ok(())
}

#[test]
fn a_long_checkpoint_fills_several_files_and_each_value_reads_back() -> Outcome {
    let disk = SimDisk::new(1);
    let value = |n: usize| noise(n).repeat(3000);
    let store = on(&disk).memory_budget(512 << 20).compression(Compression::None).open(DIR)?;
    let rows = store.family("rows")?;
    (0..25).try_for_each(|n| rows.set(key(n), value(n)))?;
    store.checkpoint()?;
    assert_eq!(paths(&disk, ".values").len(), 2);
    let (_store, rows) = reopen(&disk, store)?;
    for n in 0..25 {
        assert!(rows.get(key(n))?.as_deref() == Some(&value(n)), "row {n}");
    }
    Ok(())
}
