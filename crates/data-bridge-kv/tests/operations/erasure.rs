use crate::disk::*;
use crate::support::*;
use data_bridge_kv::{Compression, Layout, Store, internal};
use kv_wal::sim::SimDisk;
use std::path::Path;

const SECRET: &str = "s3cr3t-";

fn files_with_secret(dir: &Path) -> Outcome<usize> {
    let has_secret = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).contains(SECRET);
    files(dir)?.iter().map(|path| Ok(usize::from(has_secret(std::fs::read(path)?)))).sum()
}

/// Its name, keys and values are in the log, the base, a value file that it shares, and its feed.
fn fill(store: &Store, name: &str) -> Outcome {
    let (secret, kept) = (store.tenant(name)?.family(SECRET)?, store.family("kept")?);
    let _watch = secret.watch("", None)?;
    for n in 0..300 {
        secret.set(format!("{SECRET}{n}"), SECRET.repeat(if n % 50 == 0 { 1000 } else { 1 }))?;
        kept.set(key(n), value(n, "kept").repeat(10))?;
        if n % 120 == 119 {
            store.checkpoint()?;
        }
    }
    Ok(store.sync()?)
}

#[test]
fn a_dropped_tenants_bytes_leave_every_file_with_no_call_even_across_a_restart() -> Outcome {
    for (layout, restarts) in LAYOUTS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let dir = tempfile::tempdir()?;
        let open = || options().layout(layout).compression(Compression::None).open(&dir);
        let mut store = open()?;
        // The root, which holds no rows of a tenant with its own files, is not rewritten for a name.
        let name = if layout == Layout::SingleFile { SECRET } else { "t" };
        fill(&store, name)?;
        assert!(files_with_secret(dir.path())? >= 3);
        store.drop_tenant(name)?;
        if restarts {
            store.close()?;
            store = open()?;
        }
        let (kept, mut renewed) = (store.family("kept")?, (0..300).cycle());
        for _ in 0..4 {
            internal::tick(&store);
            // Each of these logs a pointer into a file that is being emptied.
            while internal::run_job(&store) {
                kept.expire(key(renewed.next().unwrap()), HOUR)?;
            }
        }
        store.checkpoint()?;
        assert_eq!(files_with_secret(dir.path())?, 0, "{layout:?}, restarts: {restarts}");
        for n in 0..300 {
            assert_eq!(kept.get(key(n))?.unwrap(), value(n, "kept").repeat(10));
        }
    }
    Ok(())
}

#[test]
fn an_erasure_waits_for_room_on_the_disk_and_lets_writes_go_on() -> Outcome {
    let disk = SimDisk::new(1);
    let store = on(&disk).compression(Compression::None).open(DIR)?;
    let has_secret = || -> Outcome<bool> {
        for _ in 0..4 {
            internal::tick(&store);
            while internal::run_job(&store) {}
        }
        Ok(image(&disk)?.iter().any(|(_, bytes)| String::from_utf8_lossy(bytes).contains(SECRET)))
    };
    store.family("kept")?.set_many((0..20_000).map(|n| (key(n), value(n, "kept"))))?;
    fill(&store, "t")?;
    store.checkpoint()?;
    store.drop_tenant("t")?;
    disk.set_capacity(Some(disk.used_bytes() + (2 << 20)));
    assert!(has_secret()?);
    store.family("kept")?.set("new", "")?;
    disk.set_capacity(None);
    assert!(!has_secret()?);
    Ok(())
}
