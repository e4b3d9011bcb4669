use crate::support::*;
use data_bridge_kv::Compression;
use data_bridge_kv::{Durability, Options, Store, internal};
use tempfile::tempdir;

#[test]
fn after_compaction_the_files_are_within_the_disk_target() -> Outcome {
    for (layout, value_bytes, rows) in [(LAYOUTS[0], 100, 10_000), (LAYOUTS[1], 1024, 5_000)] {
        let dir = tempdir()?;
        let store = options().layout(layout).compression(Compression::None).open(&dir)?;
        let (family, mut random) = (store.family("f")?, fastrand::Rng::with_seed(1));
        let keys: Vec<_> = (0..2 * rows).map(|_| random.u128(..).to_le_bytes()).collect();
        for part in keys.chunks(rows / 2) {
            family.set_many(part.iter().map(|key| (key, vec![1; value_bytes])))?;
            store.checkpoint()?;
        }
        family.delete_many(&keys[rows..])?;
        let ratio =
            || Outcome::Ok(disk_bytes(dir.path())? as f64 / (rows * (16 + value_bytes)) as f64);
        assert!(ratio()? > 2.0);
        store.compact()?;
        assert!(ratio()? <= 1.6, "{} while open", ratio()?);
        assert_eq!(family.iter().count(), rows);
        store.close()?;
        assert!(ratio()? <= 1.6, "{} once closed", ratio()?);
        options().open(&dir)?.close()?;
        assert!(ratio()? <= 1.6, "{} after another opening", ratio()?);
    }
    Ok(())
}

#[test]
fn compaction_keeps_every_row_and_open_snapshots() -> Outcome {
    for layout in LAYOUTS {
        let dir = tempdir()?;
        let store = options().layout(layout).max_open_tenants(1).open(&dir)?;
        populate(&store, 300)?;
        let users = store.tenant("acme")?.family("users")?;
        let snapshot = store.tenant("acme")?.snapshot()?;
        users.delete_range(key(100)..key(200))?;
        let before = contents(&store)?;
        store.compact()?;
        store.compact()?;
        assert_eq!(snapshot.range(&users, key(100)..key(200)).flatten().count(), 100);
        assert_eq!(contents(&store)?, before);
        assert_eq!(files_ending(dir.path(), "3.base")?, files_ending(dir.path(), ".base")?);
        store.close()?;
        assert_eq!(contents(&options().open(&dir)?)?, before);
    }
    Ok(Store::in_memory()?.compact()?)
}

#[test]
fn writes_between_the_steps_of_a_compaction_reach_the_new_base() -> Outcome {
    for seed in 0..6 {
        let (dir, mut random) = (tempdir()?, fastrand::Rng::with_seed(seed));
        let store = options().open(dir.path().join("store"))?;
        let model = options().open(dir.path().join("model"))?;
        let mut steps = 0;
        for round in 0.. {
            for _ in 0..if round == 0 { 3000 } else { 20 } {
                let (name, n, choice) =
                    (key(random.usize(..4)), random.usize(..900), random.u8(..));
                for tenant in [store.tenant("t")?, model.tenant("t")?] {
                    let family = tenant.family(&name)?;
                    match choice {
                        0 if round > 0 => family.clear()?,
                        1 if round > 0 => drop(tenant.drop_family(&name)?),
                        2..60 => family.delete(key(n))?,
                        60..90 => family.set_with_ttl(key(n), key(round), HOUR)?,
                        _ => family.set(key(n), value(round, "v"))?,
                    }
                }
            }
            store.checkpoint()?;
            steps += 1;
            if internal::compact_step(&store.tenant("t")?, 4000)? {
                break;
            }
        }
        assert!(steps > 5, "seed {seed}");
        store.close()?;
        let reopened = options().open(dir.path().join("store"))?;
        assert_eq!(contents(&reopened)?, contents(&model)?, "seed {seed}");
    }
    Ok(())
}

#[test]
fn closing_abandons_a_compaction_and_removes_its_copy() -> Outcome {
    let dir = tempdir()?;
    let store = options().open(&dir)?;
    populate(&store, 300)?;
    let before = contents(&store)?;
    assert!(!internal::compact_step(&store.tenant("acme")?, 1000)?);
    assert_eq!(files_ending(dir.path(), ".base")?.len(), 2);
    store.close()?;
    assert_eq!(files_ending(dir.path(), ".base")?.len(), 1);
    assert_eq!(contents(&options().open(&dir)?)?, before);
    Ok(())
}

#[test]
fn compactions_that_overlap_with_writers_and_each_other_lose_nothing() -> Outcome {
    let dir = tempdir()?;
    let store =
        Options::new().durability(Durability::Buffered).memory_budget(1 << 20).open(&dir)?;
    let family = store.family("f")?;
    std::thread::scope(|scope| {
        let write = || (0..60_000).try_for_each(|n| family.set(key(n % 20_000), value(n, "v")));
        let writer = scope.spawn(write);
        let other = scope.spawn(|| (0..3).try_for_each(|_| store.compact()));
        while !writer.is_finished() {
            store.compact()?;
        }
        writer.join().unwrap().and(other.join().unwrap())
    })?;
    store.close()?;
    let rows = Store::open(&dir)?.family("f")?.iter().collect::<Result<Vec<_>, _>>()?;
    assert_eq!(rows.len(), 20_000);
    assert!(rows.iter().zip(40_000..).all(|((_, found), n)| *found == *value(n, "v")));
    Ok(())
}
