//! Damages each file in many ways, and holds every repair to the same standard.

use crate::disk::*;
use crate::support::*;
use data_bridge_kv::{Damage, Layout, RepairReport};
use kv_wal::fs::Fs;
use kv_wal::sim::SimDisk;
use std::collections::BTreeSet;
use std::ops::RangeBounds;

/// Each row is right, or absent and within a reported loss. Only a lost write, whose keys nobody
/// knows, excuses an older value.
fn check(disk: &SimDisk, truth: &Contents, case: &str) -> Outcome<RepairReport> {
    let (report, store) = repaired(disk).map_err(|error| format!("{case}: {error}"))?;
    let found = contents(&store)?;
    if report.lost.is_empty() {
        assert!(found == *truth, "{case}: {report:#?}");
    }
    for place in truth.rows.keys().chain(found.rows.keys()) {
        let (tenant, family, key) = place;
        let covers = |loss: &&Damage| {
            loss.tenant.as_ref().is_none_or(|name| name == tenant)
                && loss.family.as_ref().is_none_or(|name| name == family)
                && loss.keys.as_ref().is_none_or(|keys| keys.contains(key))
        };
        let mut losses = report.lost.iter().filter(covers);
        let explained = match found.rows.get(place) {
            row if row == truth.rows.get(place) => true,
            Some(_) if family.starts_with("lost+found") || tenant.starts_with("lost+found") => true,
            Some(_) => losses.any(|loss| loss.reason.contains("as it was before")),
            None => losses.next().is_some(),
        };
        assert!(explained, "{case}: {place:?} in {report:#?}");
    }
    let token = store.tenant("acme")?.acquire_lease("new", "me", HOUR)?.map(|lease| lease.token);
    assert!(token > Some(1) || !found.families.contains_key("acme"), "{case}: {report:#?}");
    Ok(report)
}

fn each_store(test: impl Fn(&SimDisk, &Contents, (Layout, bool)) -> Outcome) -> Outcome {
    for (layout, killed) in LAYOUTS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let (disk, truth) = stored(layout, killed, |store| populate(store, 100))?;
        test(&disk, &truth, (layout, killed))?;
    }
    Ok(())
}

#[test]
fn one_flipped_byte_loses_nothing_outside_the_payload_of_a_log_record() -> Outcome {
    each_store(|disk, truth, store| {
        let (mut random, files, mut found) = (fastrand::Rng::with_seed(1), image(disk)?, 0);
        let files = Vec::from_iter(files.iter().filter(|(_, bytes)| !bytes.is_empty()));
        for _ in 0..100 {
            let (path, bytes) = files[random.usize(..files.len())];
            let used = Vec::from_iter((0..bytes.len()).filter(|at| bytes[*at] != 0));
            let (at, damaged) = (used[random.usize(..used.len())], disk.after_kill());
            damaged.flip(path, at as u64, random.u8(1..))?;
            let case = format!("{store:?}, byte {at} of {path:?}");
            let report = check(&damaged, truth, &case)?;
            assert!(report.lost.is_empty() || path.extension() == Some("log".as_ref()), "{case}");
            found += report.damage.len();
        }
        assert!(found > 40, "{store:?}: {found}");
        Ok(())
    })
}

#[test]
fn a_wiped_page_loses_only_what_is_reported() -> Outcome {
    each_store(|disk, truth, store| {
        for (path, bytes) in image(disk)? {
            let pages = (0..).step_by(PAGE).zip(bytes.chunks(PAGE));
            for (at, page) in pages.filter(|(_, page)| page.iter().any(|byte| *byte != 0)) {
                let damaged = disk.after_kill();
                overwrite(&damaged, &path, at, &vec![0; page.len()])?;
                // Wiping the last records of a log, and the proof of their sync, is a torn write.
                let is_end = bytes[at + page.len()..].iter().all(|byte| *byte == 0);
                if !(is_end && path.extension() == Some("log".as_ref())) {
                    check(&damaged, truth, &format!("{store:?}, page {at} of {path:?}"))?;
                }
            }
        }
        Ok(())
    })
}

#[test]
fn a_file_that_is_cut_short_or_deleted_loses_only_what_is_reported() -> Outcome {
    each_store(|disk, truth, store| {
        for (path, size) in disk.files().into_iter().filter(|(_, size)| *size > 0) {
            for left in [None, Some(0), Some(size / 2), Some(size - 1)] {
                let damaged = disk.after_kill();
                match left {
                    Some(left) => damaged.open(&path)?.resize(left)?,
                    None => damaged.remove_file(&path)?,
                }
                let case = format!("{store:?}, {left:?} bytes of {path:?}");
                let report = check(&damaged, truth, &case)?;
                // The base of a killed store ends in free pages, which nothing counts on.
                let is_free =
                    store.1 && left > Some(0) && path.extension() == Some("base".as_ref());
                assert!(!report.damage.is_empty() || is_free, "{case}");
                assert!(report.lost.is_empty() || path.extension().is_some(), "{case}");
            }
        }
        Ok(())
    })
}

#[test]
fn a_wiped_page_of_a_long_list_of_trees_loses_only_the_families_on_it() -> Outcome {
    let (disk, truth) = stored(Layout::SingleFile, false, |store| {
        populate(store, 10)?;
        (0..200).try_for_each(|n| Ok(store.family(&key(n))?.set("k", value(n, "v"))?))
    })?;
    // redb lists each tree with the names of its types.
    let places = find(&disk, ".base", "&[u8]")?.into_iter();
    let mut partial_losses = 0;
    for (path, page) in BTreeSet::from_iter(places.map(|(path, at)| (path, at / PAGE))) {
        let damaged = disk.after_kill();
        overwrite(&damaged, &path, page * PAGE, &[0; PAGE])?;
        let losses = check(&damaged, &truth, &format!("page {page}"))?.lost.len();
        assert!(contents(&open(&damaged)?)?.rows.len() > truth.rows.len() / 2, "page {page}");
        partial_losses += usize::from(losses > 0);
    }
    assert!(partial_losses > 2);
    Ok(())
}
