use crate::disk::*;
use crate::support::*;
use data_bridge_kv::{ErrorKind, Layout, Store, internal};
use kv_wal::envelope::Envelope;
use kv_wal::fs::Fs;
use kv_wal::sim::{Fault, Op, SimDisk};
use std::ops::RangeBounds;
use std::path::Path;

fn fill(store: &Store, rows: usize, version: &str) -> Outcome {
    Ok(store.family("f")?.set_many((0..rows).map(|n| (key(n), value(n, version))))?)
}

#[test]
fn a_sound_store_is_left_as_it_is() -> Outcome {
    for (layout, killed) in LAYOUTS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let (disk, truth) = stored(layout, killed, |store| populate(store, 100))?;
        let (report, store) = repaired(&disk)?;
        assert_eq!((report.damage, report.lost, report.originals), (vec![], vec![], None));
        assert_eq!(contents(&store)?, truth);
    }
    Ok(())
}

#[test]
fn a_wiped_page_costs_its_own_rows_which_are_listed_and_counted() -> Outcome {
    for layout in LAYOUTS {
        let (disk, _) = stored(layout, false, |store| fill(store, 1000, "v"))?;
        wipe(&disk, value(500, "v"))?;
        let base = find(&disk, ".base", value(0, "v"))?.remove(0).0;
        let original = disk.read(&base)?;
        let (report, store) = repaired(&disk)?;

        let [loss] = &report.lost[..] else { panic!("{report:#?}") };
        let (keys, family) = (loss.keys.as_ref().unwrap(), store.family("f")?);
        let mut absent = 0;
        for n in 0..1000 {
            let expected =
                (!keys.contains(&key(n).into_bytes())).then(|| value(n, "v").into_bytes());
            absent += u64::from(expected.is_none());
            assert_eq!(family.get(key(n))?.as_deref(), expected.as_deref());
        }
        assert!((1..=40).contains(&absent) && report.lost_rows == absent);
        let stats = store.tenant("default")?.stats()?;
        assert_eq!((stats.healed_rows, stats.lost_rows, stats.losses), (0, absent, 1));

        let kept = report.originals.as_ref().unwrap();
        assert_eq!(disk.read(kept.join(base.strip_prefix(DIR)?))?, original);
        assert!(
            String::from_utf8(disk.read(kept.join("report.txt"))?)?.contains(&loss.to_string())
        );
    }
    Ok(())
}

#[test]
fn four_adjacent_bytes_of_a_page_are_healed_as_is_one_byte_of_a_large_value() -> Outcome {
    let large = [&[5; 200_000][..], b"needle", &[6; 1000]].concat();
    let (disk, truth) = stored(Layout::SingleFile, false, |store| {
        store.family("large")?.set("k", &large)?;
        fill(store, 1000, "v")
    })?;
    let (path, at) = find(&disk, ".base", value(500, "v"))?.remove(0);
    overwrite(&disk, &path, at, b"\xff\x00\xaa\x55")?;
    let (path, at) = find(&disk, ".values", "needle")?.remove(0);
    overwrite(&disk, &path, at, b"N")?;
    let (report, store) = repaired(&disk)?;
    assert_eq!((report.damage.len(), report.lost, contents(&store)?), (2, vec![], truth));
    assert!((2..=41).contains(&report.healed_rows));
    assert_eq!(store.stats()?.tenants[0].healed_rows, report.healed_rows);
    Ok(())
}

#[test]
fn the_log_heals_the_rows_that_it_still_holds() -> Outcome {
    let (disk, _) = stored(Layout::SingleFile, true, |store| {
        fill(store, 1000, "old")?;
        store.checkpoint()?;
        Ok(store.family("f")?.set(key(500), "new")?)
    })?;
    wipe(&disk, value(500, "old"))?;
    let (report, store) = repaired(&disk)?;
    assert_eq!(store.family("f")?.get(key(500))?.unwrap(), "new");
    assert_eq!(report.healed_rows, 1);
    assert_eq!(store.family("f")?.iter().count() as u64, 1000 - report.lost_rows);

    let (disk, truth) = stored(Layout::SingleFile, true, |store| fill(store, 1000, "v"))?;
    disk.remove_file(&paths(&disk, ".base")[0])?;
    let (report, store) = repaired(&disk)?;
    assert_eq!((report.lost, report.healed_rows, contents(&store)?), (vec![], 1000, truth));
    Ok(())
}

#[test]
fn a_lost_page_of_newer_rows_does_not_bring_back_the_older_ones() -> Outcome {
    let (disk, _) = stored(Layout::SingleFile, true, |store| {
        fill(store, 3000, "old")?;
        store.checkpoint()?;
        let family = store.family("f")?;
        family.set_many((0..3000).step_by(10).map(|n| (key(n), value(n, "new"))))?;
        Ok(family.delete(key(1501))?)
    })?;
    // Recovery leaves these writes in a run above the older rows, and empties the log.
    let recovered = open(&disk)?;
    let disk = disk.after_kill();
    drop(recovered);
    find(&disk, ".base", value(1500, "old"))?;
    wipe(&disk, value(1500, "new"))?;
    let (report, store) = repaired(&disk)?;
    let (family, keys) = (store.family("f")?, report.lost[0].keys.clone().unwrap());
    assert!(keys.contains(&key(1500).into_bytes()) && family.get(key(1501))?.is_none());
    for n in (0..3000).filter(|n| *n != 1501) {
        let newest = value(n, if n % 10 == 0 { "new" } else { "old" });
        let expected = (!keys.contains(&key(n).into_bytes())).then_some(newest.as_bytes());
        assert_eq!(family.get(key(n))?.as_deref(), expected);
    }
    Ok(())
}

#[test]
fn a_damaged_record_removes_its_key_and_the_later_records_are_kept() -> Outcome {
    let (disk, _) = stored(Layout::SingleFile, true, |store| {
        fill(store, 3, "old")?;
        store.checkpoint()?;
        (0..3).try_for_each(|n| Ok(store.family("f")?.set(key(n), value(n, "new"))?))
    })?;
    let (path, at) = find(&disk, ".log", value(1, "new"))?.remove(0);
    disk.flip(path, at as u64, 1)?;
    assert_eq!(open(&disk).unwrap_err().kind(), ErrorKind::Corrupt);
    let (report, store) = repaired(&disk)?;
    let values = contents(&store)?.rows.into_values().map(|(value, _)| value);
    assert_eq!(Vec::from_iter(values), [0, 2].map(|n| value(n, "new").into_bytes()));
    assert!(report.lost[1].to_string().contains("the key \"key00001\": removed"), "{report:#?}");
    Ok(())
}

#[test]
fn lease_tokens_rise_past_those_that_were_lost() -> Outcome {
    for killed in [false, true] {
        let (disk, _) = stored(Layout::SingleFile, killed, |store| {
            for name in ["a", "b", "c"] {
                store.tenant("t")?.acquire_lease(name, &format!("owner of {name}"), HOUR)?;
            }
            fill(store, 1, "v")
        })?;
        if killed {
            let (path, at) = find(&disk, ".log", "owner of c")?.remove(0);
            overwrite(&disk, &path, at - 40, &[0; 50])?;
        } else {
            wipe(&disk, "owner of c")?;
        }
        let lease = repaired(&disk)?.1.tenant("t")?.acquire_lease("d", "me", HOUR)?;
        assert!(lease.is_some_and(|lease| lease.token > 3));
    }
    Ok(())
}

#[test]
fn rows_whose_names_are_lost_are_kept_under_new_ones() -> Outcome {
    for layout in LAYOUTS {
        let (disk, truth) = stored(layout, false, |store| {
            Ok(store.tenant("acme")?.family("the users")?.set("ada", "admin")?)
        })?;
        wipe(&disk, "the users")?;
        let (report, store) = repaired(&disk)?;
        let found = contents(&store)?.rows;
        assert!(found.values().eq(truth.rows.values()));
        let (tenant, family, _) = found.keys().next().unwrap();
        assert_eq!(tenant == "acme", layout == Layout::FilePerTenant);
        assert!(report.lost.iter().any(|loss| loss.family.as_ref() == Some(family)));
    }
    Ok(())
}

#[test]
fn only_the_damaged_tenant_is_rewritten_and_a_dropped_one_stays_dropped() -> Outcome {
    let disk = SimDisk::new(1);
    let store = on(&disk).layout(Layout::FilePerTenant).open(DIR)?;
    populate(&store, 100)?;
    store.tenant("gone")?.family("f")?.set("a", "b")?;
    disk.set_hook(|_, call| (call.op == Op::Remove).then_some(Fault::Io));
    store.drop_tenant("gone")?;
    let (truth, disk) = (contents(&store)?, disk.after_kill());
    find(&disk, "MANIFEST", "gone")?;
    disk.flip(&find(&disk, "MANIFEST", "acme")?[0].0, 30, 1)?;
    let (report, store) = repaired(&disk)?;
    assert_eq!(contents(&store)?, truth);
    let kept = report.originals.unwrap().join("tenants");
    assert_eq!(disk.list(&kept)?.len(), 1);
    Ok(())
}

#[test]
fn files_that_are_too_new_or_in_the_wrong_place_are_refused_untouched() -> Outcome {
    let (sound, _) = stored(Layout::FilePerTenant, false, |store| populate(store, 100))?;
    let of = |name| Outcome::Ok(find(&sound, "MANIFEST", name)?[0].0.parent().unwrap().to_owned());
    let (acme, other, base) = (of("acme")?, of("empty")?, "00000001.base");
    let refused = |kind, spoil: &dyn Fn(&SimDisk) -> Outcome| -> Outcome {
        let disk = sound.after_kill();
        spoil(&disk)?;
        let before = image(&disk)?;
        assert_eq!(on(&disk).repair(DIR).unwrap_err().kind(), kind);
        assert!(image(&disk)? == before);
        Ok(())
    };
    let put =
        |disk: &SimDisk, path: &Path, bytes: &[u8]| Ok(disk.create(path)?.write_at(0, bytes)?);
    for (magic, dir, name) in
        [(b"DBKVSTOR", Path::new(DIR), "STORE"), (b"KVWALMAN", &acme, "MANIFEST")]
    {
        let newer = Envelope { magic, version: 99 }.seal(b"");
        refused(ErrorKind::UnsupportedFormat, &|disk| put(disk, &dir.join(name), &newer))?;
    }
    refused(ErrorKind::Corrupt, &|disk| {
        put(disk, &other.join(base), &sound.read(acme.join(base))?)
    })?;
    refused(ErrorKind::Corrupt, &|disk| {
        disk.remove_dir_all(&other)?;
        Ok(disk.rename(&acme, &other)?)
    })?;
    refused(ErrorKind::Corrupt, &|disk| {
        open(disk)?.tenant("acme")?.family("users")?.set(key(1), "newest")?;
        put(disk, &acme.join(base), &sound.read(acme.join(base))?)
    })
}

#[test]
fn repair_needs_a_store_that_is_not_open() -> Outcome {
    let dir = tempfile::tempdir()?;
    let kind = |path: &Path| Store::repair(path).unwrap_err().kind();
    assert_eq!(kind(&dir.path().join("absent")), ErrorKind::NotFound);
    std::fs::write(dir.path().join("notes"), "mine")?;
    assert_eq!((kind(dir.path()), files(dir.path())?.len()), (ErrorKind::InvalidInput, 1));
    let _open = internal::simulated(options(), 1).open(dir.path().join("store"))?;
    assert_eq!(kind(&dir.path().join("store")), ErrorKind::Locked);
    Ok(())
}

#[cfg(feature = "documents")]
#[test]
fn indexes_are_rebuilt_from_the_documents_that_are_left() -> Outcome {
    use data_bridge_kv::Query;
    use serde_json::json;
    // An index holds each byte of a string plus one.
    let in_index = "mail200".bytes().map(|byte| char::from(byte + 1)).collect();
    for (text, loses_documents) in [(value(200, "bio"), true), (in_index, false)] {
        let (disk, _) = stored(Layout::SingleFile, false, |store| {
            let people = store.collection("people")?;
            people.create_unique_index("email")?;
            for n in 0..400 {
                people
                    .put(&key(n), &json!({"email": format!("mail{n}"), "bio": value(n, "bio")}))?;
            }
            Ok(())
        })?;
        wipe(&disk, text)?;
        let (report, store) = repaired(&disk)?;
        assert_eq!(report.lost.len(), usize::from(loses_documents), "{report:#?}");
        let people = store.collection("people")?;
        for n in 0..400 {
            let id = key(n).into_bytes();
            let lost = report.lost.iter().flat_map(|loss| &loss.keys).any(|ids| ids.contains(&id));
            let email = json!({"email": format!("mail{n}")});
            assert_eq!(people.count(&Query::new(&email)?)?, usize::from(!lost));
            assert_eq!(people.put(&format!("twin{n}"), &email).is_ok(), lost);
        }
    }
    Ok(())
}
