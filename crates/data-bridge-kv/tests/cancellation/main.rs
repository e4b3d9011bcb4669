//! Every public future is dropped at each of its await points. Its handle must still work, nothing
//! may stay held, and calling it again must tell the truth.
#![cfg(all(feature = "tokio", feature = "documents", feature = "bincode"))]

mod calls;
mod driver;
mod sequences;
mod world;

use calls::{CALLS, Call};
use data_bridge_kv::{Layout, internal};
use driver::Driver;
use std::collections::BTreeSet;
use std::path::Path;
use world::World;

const LAYOUTS: [Layout; 2] = [Layout::SingleFile, Layout::FilePerTenant];

/// Cancels the call at each point in turn, and gives the number of points.
fn cancel_everywhere(driver: &Driver, new_world: impl Fn() -> World, call: &Call) -> usize {
    let Call { name, run, .. } = *call;
    // What no call, one call and two calls give when nothing is cancelled.
    let mut world = new_world();
    let untouched = world.state();
    let [once, twice] = [(); 2].map(|()| (world.complete(driver, run), world.state()));
    drop(world);
    for point in 0.. {
        let mut world = new_world();
        let (store, tenant) = (world.store.blocking().clone(), world.tenant.clone());
        let free_threads = internal::free_threads(tenant.blocking());
        if !driver.cancel_at(point, Some(&store), Some(&tenant), run(&mut world)) {
            return point;
        }
        driver.advance(Some(&store));
        let place = format!("{name}, dropped at point {point}");
        assert_eq!(internal::free_threads(tenant.blocking()), free_threads, "{place}");
        let reserved_bytes =
            store.stats().unwrap().dirty_bytes - internal::audit(&store).granted_bytes;
        assert_eq!(reserved_bytes, 0, "{place}");

        let found = world.state();
        assert!(found == untouched || found == once.1, "{place}, left {found}");
        assert!(found == untouched || !name.ends_with("acquire_lease"), "{place}, holds a lease");
        let retried = (world.complete(driver, run), world.state());
        let expected = if found == untouched { &once } else { &twice };
        // Stopping a recording leaves no mark on the store.
        let unmarked = name.ends_with("stop_recording") && retried == twice;
        assert!(
            retried == *expected || unmarked,
            "{place}, then gave {retried:?}, not {expected:?}"
        );
        drop(world);
        let oldest = tenant.blocking().stats().unwrap().oldest_snapshot_ms;
        assert_eq!(oldest, None, "{place}, keeps a snapshot");
    }
    unreachable!()
}

#[test]
fn every_future_may_be_dropped_at_each_of_its_await_points() {
    let (driver, mut most_points) = (Driver::new(), 0);
    for layout in LAYOUTS {
        let closed = World::prepare(layout);
        // A cold store sends calls to the blocking pool, and a warm one answers them inline.
        for (call, warm) in CALLS.iter().flat_map(|call| [(call, false), (call, true)]) {
            let new_world = || World::open(&driver, &closed, warm, call.name);
            most_points = most_points.max(cancel_everywhere(&driver, new_world, call));
        }
    }
    // Before and after each of: the tenant's queue, the blocking thread and the sync.
    assert!(most_points >= 6, "no call had more than {most_points} points");
}

/// Each `pub async fn` under `dir`, as `Type::name`.
fn public_futures(dir: &Path, found: &mut BTreeSet<String>) {
    for path in std::fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            public_futures(&path, found);
            continue;
        }
        let (source, mut owner) = (std::fs::read_to_string(path).unwrap(), "");
        for line in source.lines() {
            let mut words = line.split(|c: char| !c.is_alphanumeric() && c != '_');
            if line.starts_with("impl") {
                let is_handle = |word: &&str| word.starts_with("Async") || *word == "Batch";
                owner = words.find(is_handle).unwrap_or("internal");
            } else if line.trim_start().starts_with("pub async fn ") && owner != "internal" {
                found.insert(format!(
                    "{owner}::{}",
                    words.filter(|w| !w.is_empty()).nth(3).unwrap()
                ));
            }
        }
    }
}

#[test]
fn no_public_future_is_left_out() {
    let mut public = BTreeSet::new();
    public_futures(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &mut public);
    let covered = CALLS.iter().map(|call| call.name).chain(sequences::OF_THE_DIRECTORY);
    // Only `kv-ship` reaches this one, through `internal`, and its own tests drop it.
    let covered = covered.chain(["::spawn"]);
    assert_eq!(public, covered.map(str::to_owned).collect());
}
