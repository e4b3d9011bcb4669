//! What the tests of faults share.

use data_bridge_kv::{Family, Store, internal};
use kv_wal::sim::{Call, Fault, Op, SimDisk};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

pub fn is(call: Call<'_>, op: Op, extension: &str) -> bool {
    call.op == op && call.path.extension().is_some_and(|found| found == extension)
}

/// Fails the call that `chosen` picks for the `nth` time, counting from 0. Gives the count.
pub fn fail_once(disk: &SimDisk, nth: usize, chosen: fn(Call<'_>) -> bool) -> Arc<AtomicUsize> {
    let seen = Arc::new(AtomicUsize::new(0));
    let count = seen.clone();
    disk.set_hook(move |_, call| {
        (chosen(call) && count.fetch_add(1, SeqCst) == nth).then_some(Fault::Io)
    });
    seen
}

pub fn family(store: &Store, tenant: &str) -> Family {
    store.tenant(tenant).unwrap().family("rows").unwrap()
}

pub fn value(number: u32) -> Vec<u8> {
    format!("<{number:06}>").repeat(250).into_bytes()
}

pub fn assert_holds(family: &Family, numbers: impl IntoIterator<Item = u32>) {
    for number in numbers {
        let found = family.get(number.to_be_bytes()).unwrap();
        assert!(found.as_deref() == Some(&value(number)), "row {number} is wrong or missing");
    }
}

pub fn fill(family: &Family, count: u32) {
    family.set_many((0..count).map(|number| (number.to_be_bytes(), value(number)))).unwrap();
}

/// One tick of a simulated store, with all the work that it starts.
pub fn tick(store: &Store) {
    internal::tick(store);
    assert!((0..10_000).any(|_| !internal::run_job(store)), "the background work does not end");
}

pub fn contents(disk: &SimDisk) -> Vec<(Vec<u8>, PathBuf)> {
    disk.files().into_iter().map(|(path, _)| (disk.read(&path).unwrap(), path)).collect()
}
