//! Stores on the simulated disk, and ways to damage them.

use crate::support::*;
use data_bridge_kv::{Layout, Options, RepairReport, Store, internal};
use kv_wal::fs::Fs;
use kv_wal::sim::SimDisk;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub const DIR: &str = "/store";
pub const PAGE: usize = 4096;

pub fn on(disk: &SimDisk) -> Options {
    internal::with_fs(options().memory_budget(8 << 20), Arc::new(disk.clone()))
}

pub fn open(disk: &SimDisk) -> data_bridge_kv::Result<Store> {
    on(disk).create(false).open(DIR)
}

/// The disk as `fill` leaves it, with the store closed or killed, and what the store holds.
pub fn stored(
    layout: Layout,
    killed: bool,
    fill: impl FnOnce(&Store) -> Outcome,
) -> Outcome<(SimDisk, Contents)> {
    let disk = SimDisk::new(1);
    let store = on(&disk).layout(layout).open(DIR)?;
    fill(&store)?;
    store.sync()?;
    let (contents, crashed) = (contents(&store)?, disk.after_kill());
    store.close()?;
    Ok((if killed { crashed } else { disk }, contents))
}

/// Repairs, and gives the report and the store, which must then be sound.
pub fn repaired(disk: &SimDisk) -> Outcome<(RepairReport, Store)> {
    let report = on(disk).repair(DIR)?;
    let store = open(disk)?;
    assert_eq!(store.verify()?.damage, []);
    Ok((report, store))
}

pub fn paths(disk: &SimDisk, end: &str) -> Vec<PathBuf> {
    let paths = disk.files().into_iter().map(|(path, _)| path);
    paths.filter(|path| path.to_string_lossy().ends_with(end)).collect()
}

pub fn image(disk: &SimDisk) -> Outcome<Vec<(PathBuf, Vec<u8>)>> {
    paths(disk, "").into_iter().map(|path| Ok((path.clone(), disk.read(path)?))).collect()
}

/// Every place where `text` stands in a file whose name has this end.
pub fn find(disk: &SimDisk, end: &str, text: impl AsRef<[u8]>) -> Outcome<Vec<(PathBuf, usize)>> {
    let (mut found, text) = (Vec::new(), text.as_ref());
    for path in paths(disk, end) {
        let bytes = disk.read(&path)?;
        let places = bytes.windows(text.len()).enumerate().filter(|(_, there)| *there == text);
        found.extend(places.map(|(at, _)| (path.clone(), at)));
    }
    assert!(!found.is_empty(), "{} is in no {end}", text.escape_ascii());
    Ok(found)
}

pub fn overwrite(disk: &SimDisk, path: &Path, at: usize, bytes: &[u8]) -> Outcome {
    let file = disk.open(path)?;
    file.write_at(at as u64, bytes)?;
    Ok(file.sync()?)
}

/// Zeroes each page of a base that holds `text`.
pub fn wipe(disk: &SimDisk, text: impl AsRef<[u8]>) -> Outcome {
    let pages = find(disk, ".base", text)?;
    pages.iter().try_for_each(|(path, at)| overwrite(disk, path, at - at % PAGE, &[0; PAGE]))
}
