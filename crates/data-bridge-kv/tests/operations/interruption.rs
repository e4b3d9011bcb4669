//! Power loss before each call that changes the disk, and a failure of each call.

use crate::disk::*;
use crate::support::*;
use data_bridge_kv::{ErrorKind, Layout};
use kv_wal::fs::Fs;
use kv_wal::sim::{Fault, SimDisk};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

const COPY: &str = "/copy";

/// The disk as a crash would leave it at each step of `work`, and last as it would afterwards.
fn crashes(disk: &SimDisk, work: impl FnOnce() -> Outcome) -> Outcome<Vec<SimDisk>> {
    let found = Arc::new(Mutex::new(Vec::new()));
    let seen = found.clone();
    disk.set_hook(move |disk, call| {
        let mut seen = seen.lock().unwrap();
        let seed = seen.len() as u64;
        let crash = || if seed % 4 == 3 { disk.after_kill() } else { disk.after_power_loss(seed) };
        seen.extend(call.op.changes_disk().then(crash));
        None
    });
    work()?;
    disk.clear_hook();
    let mut found = std::mem::take(&mut *found.lock().unwrap());
    assert!(found.len() > 30);
    found.push(disk.after_power_loss(0));
    Ok(found)
}

/// Runs `attempt` once for each call that it makes after it has called its argument, which fails.
fn each_failure(mut attempt: impl FnMut(&dyn Fn(&SimDisk)) -> Outcome) -> Outcome {
    for failing in 0.. {
        let calls = Arc::new(AtomicUsize::new(0));
        let arm = |disk: &SimDisk| {
            let calls = calls.clone();
            disk.set_hook(move |_, _| {
                (calls.fetch_add(1, Relaxed) == failing).then_some(Fault::Io)
            });
        };
        attempt(&arm).map_err(|error| format!("failing call {failing}: {error}"))?;
        if calls.load(Relaxed) <= failing {
            assert!(failing > 30);
            break;
        }
    }
    Ok(())
}

fn small(layout: Layout, killed: bool) -> Outcome<(SimDisk, Contents)> {
    stored(layout, killed, |store| {
        let users = store.tenant("acme")?.family("users")?;
        users.set_many((0..60).map(|n| (key(n), value(n, "old"))))?;
        store.checkpoint()?;
        Ok(users.set_with_ttl(key(1), "new", HOUR)?)
    })
}

#[test]
fn an_interrupted_backup_is_whole_or_never_opens_and_can_be_made_again() -> Outcome {
    for layout in LAYOUTS {
        let (disk, truth) = small(layout, false)?;
        let store = open(&disk)?;
        let disks = crashes(&disk, || Ok(store.backup(COPY)?))?;
        assert_eq!(contents(&on(&disks[disks.len() - 1]).open(COPY)?)?, truth);
        for disk in disks {
            let untouched =
                disk.list(COPY.as_ref()).unwrap_or_default().iter().all(|it| it == "LOCK");
            if on(&disk).create(!untouched).open(COPY).is_err() {
                open(&disk)?.backup(COPY)?;
            }
            assert_eq!(contents(&on(&disk).open(COPY)?)?, truth);
        }
    }
    Ok(())
}

#[test]
fn a_backup_that_meets_an_error_says_so_and_leaves_the_store_working() -> Outcome {
    let (sound, truth) = small(Layout::FilePerTenant, false)?;
    each_failure(|arm| {
        let disk = sound.after_kill();
        let store = open(&disk)?;
        contents(&store)?;
        arm(&disk);
        let outcome = store.backup(COPY);
        disk.clear_hook();
        match on(&disk.after_power_loss(1)).create(false).open(COPY) {
            Ok(copy) => assert_eq!(contents(&copy)?, truth),
            Err(_) => assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Io),
        }
        Ok(store.tenant("acme")?.family("users")?.set("a", "b")?)
    })
}

#[test]
fn an_interrupted_compaction_loses_nothing_and_leaves_nothing() -> Outcome {
    for (layout, volumes) in LAYOUTS.into_iter().zip([1, 2]) {
        let (disk, _) = small(layout, true)?;
        let store = open(&disk)?;
        store.tenant("acme")?.family("users")?.delete(key(2))?;
        store.sync()?;
        let truth = contents(&store)?;
        for disk in crashes(&disk, || Ok(store.compact()?))? {
            let store = open(&disk)?;
            assert_eq!((&contents(&store)?, store.verify()?.damage), (&truth, vec![]));
            assert_eq!(paths(&disk, ".base").len(), volumes);
        }
    }
    Ok(())
}

#[test]
fn a_compaction_that_meets_an_error_loses_nothing() -> Outcome {
    let (sound, truth) = small(Layout::SingleFile, false)?;
    each_failure(|arm| {
        let disk = sound.after_kill();
        let store = open(&disk)?;
        arm(&disk);
        let _ = store.compact();
        disk.clear_hook();
        assert_eq!(contents(&store)?, truth);
        let written = store.family("f").and_then(|family| family.set("a", "b")).and(store.sync());
        let _ = store.checkpoint();
        let reopened = open(&disk.after_power_loss(1))?;
        assert!(written.is_err() || reopened.family("f")?.contains("a")?);
        reopened.drop_tenant("default")?;
        assert_eq!(contents(&reopened)?, truth);
        Ok(())
    })
}

#[test]
fn a_compaction_that_fills_the_disk_gives_the_room_back_and_writes_go_on() -> Outcome {
    let (disk, _) = stored(Layout::SingleFile, false, |store| populate(store, 3000))?;
    let (store, used_bytes) = (open(&disk)?, disk.used_bytes());
    disk.set_capacity(Some(used_bytes + (300 << 10)));
    assert_eq!(store.compact().unwrap_err().kind(), ErrorKind::Io);
    assert_eq!(disk.used_bytes(), used_bytes);
    Ok(store.family("f")?.set("a", "b")?)
}

/// A store that opens, with a page of one tenant lost; and what a repair makes of it.
fn damaged(layout: Layout) -> Outcome<(SimDisk, Contents, String)> {
    let (disk, _) = small(layout, false)?;
    wipe(&disk, value(50, "old"))?;
    let (report, store) = repaired(&disk.after_kill())?;
    Ok((disk, contents(&store)?, report.lost[0].to_string()))
}

fn check_finished(disk: &SimDisk, truth: &Contents, loss: &str) -> Outcome {
    let (_, store) = repaired(disk)?;
    assert_eq!((&contents(&store)?, store.tenant("acme")?.stats()?.losses), (truth, 1));
    assert!(String::from_utf8(disk.read("/store/damaged-1/report.txt")?)?.contains(loss));
    let kept = find(disk, ".base", value(0, "old"))?;
    assert!(kept.iter().any(|(path, _)| path.starts_with("/store/damaged-1")));
    assert!(disk.list(DIR.as_ref())?.iter().all(|name| !name.to_string_lossy().contains("REPAIR")));
    Ok(())
}

#[test]
fn an_interrupted_repair_is_finished_by_the_next_which_repeats_its_report() -> Outcome {
    for layout in LAYOUTS {
        let ((disk, truth, loss), mut refused) = (damaged(layout)?, 0);
        for disk in crashes(&disk, || Ok(on(&disk).repair(DIR).map(drop)?))? {
            if let Err(error) = on(&disk.after_kill()).open(DIR) {
                assert!(error.to_string().contains("was interrupted"), "{error}");
                assert_eq!(on(&disk).repair(DIR)?.lost[0].to_string(), loss);
                refused += 1;
            }
            check_finished(&disk, &truth, &loss)?;
        }
        assert!(refused > 5);
    }
    Ok(())
}

#[test]
fn a_repair_that_meets_an_error_loses_no_more_and_can_be_run_again() -> Outcome {
    let (damaged, truth, loss) = damaged(Layout::SingleFile)?;
    each_failure(|arm| {
        let disk = damaged.after_kill();
        arm(&disk);
        let _ = on(&disk).repair(DIR);
        disk.clear_hook();
        check_finished(&disk, &truth, &loss)
    })
}
