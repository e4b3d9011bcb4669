//! Value files: the space that they take, what reading them costs, and their faults.

mod costs;
mod damage;
mod full_disk;
mod space;

use crate::disk::*;
use crate::support::*;
use data_bridge_kv::{Family, Store, VolumeStats, internal};
use kv_wal::sim::{Op, SimDisk};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

const VALUE_BYTES: usize = 1000;

/// A value that does not compress.
fn noise(number: usize) -> Vec<u8> {
    let mut value = vec![0; VALUE_BYTES];
    fastrand::Rng::with_seed(number as u64).fill(&mut value);
    value
}

fn new_store() -> Outcome<(SimDisk, Store, Family)> {
    let disk = SimDisk::new(1);
    let store = on(&disk).open(DIR)?;
    let rows = store.family("rows")?;
    Ok((disk, store, rows))
}

/// The same store with nothing cached.
fn reopen(disk: &SimDisk, store: Store) -> Outcome<(Store, Family)> {
    store.close()?;
    let store = open(disk)?;
    let rows = store.family("rows")?;
    Ok((store, rows))
}

/// Sets the rows and checkpoints them. Up to a thousand go into one value file.
fn store_rows(store: &Store, numbers: impl IntoIterator<Item = usize>) -> Outcome {
    store.family("rows")?.set_many(numbers.into_iter().map(|n| (key(n), noise(n))))?;
    Ok(store.checkpoint()?)
}

fn delete_rows(store: &Store, numbers: impl IntoIterator<Item = usize>) -> Outcome {
    store.family("rows")?.delete_many(numbers.into_iter().map(key))?;
    Ok(store.checkpoint()?)
}

#[track_caller]
fn assert_holds_only(rows: &Family, numbers: impl IntoIterator<Item = usize>) {
    let found = rows.iter().map(Result::unwrap).map(|(key, value)| (key.to_vec(), value.to_vec()));
    assert!(found.eq(numbers.into_iter().map(|n| (key(n).into_bytes(), noise(n)))));
}

/// Lets the background work run, with no call of the user's.
fn idle(store: &Store) {
    for _ in 0..8 {
        internal::tick(store);
        while internal::run_job(store) {}
    }
}

fn collect(rows: &Family) -> Outcome {
    while internal::collect_step(&rows.tenant(), 1 << 20)? {}
    Ok(())
}

fn volume(rows: &Family) -> Outcome<VolumeStats> {
    Ok(rows.tenant().stats()?.volume)
}

fn bytes_of(disk: &SimDisk, end: &str) -> usize {
    let files = disk.files().into_iter().filter(|(path, _)| path.to_string_lossy().ends_with(end));
    files.map(|(_, bytes)| bytes as usize).sum()
}

/// From now on, counts the calls of one kind on the files whose names have this end.
fn count_calls(disk: &SimDisk, op: Op, end: &'static str) -> impl Fn() -> usize + use<> {
    let count = Arc::new(AtomicUsize::new(0));
    let counted = count.clone();
    disk.set_hook(move |_, call| {
        let counts = call.op == op && call.path.to_string_lossy().ends_with(end);
        counted.fetch_add(counts.into(), SeqCst);
        None
    });
    move || count.load(SeqCst)
}
