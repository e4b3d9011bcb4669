//! What comes right after a cancelled call, while that may still be running.

use crate::LAYOUTS;
use crate::driver::Driver;
use crate::world::{DIR, World, options};
use data_bridge_kv::{AsyncStore, AsyncTenant, Store};
use std::pin::Pin;

/// The futures that take or release the store's lock.
pub const OF_THE_DIRECTORY: [&str; 3] =
    ["AsyncStore::open", "AsyncStore::close", "AsyncStore::repair"];

#[test]
fn a_store_opens_right_after_opening_closing_or_repairing_it_was_cancelled() {
    let driver = Driver::new();
    for (layout, name) in LAYOUTS.map(|layout| OF_THE_DIRECTORY.map(|name| (layout, name))).concat()
    {
        let disk = World::prepare(layout);
        for point in 0.. {
            let call: Pin<Box<dyn Future<Output = ()>>> = match name {
                "AsyncStore::open" => Box::pin(async {
                    AsyncStore::open(options(&disk), DIR).await.unwrap();
                }),
                "AsyncStore::repair" => Box::pin(async {
                    AsyncStore::repair(options(&disk), DIR).await.unwrap();
                }),
                _ => {
                    let store = options(&disk).open(DIR).unwrap().to_async();
                    Box::pin(async { store.close().await.unwrap() })
                }
            };
            let cancelled = driver.cancel_at(point, None, None, call);
            let store = driver.complete(None, AsyncStore::open(options(&disk), DIR));
            let family = store.unwrap().blocking().tenant("t").unwrap().family("f").unwrap();
            assert_eq!(family.get("a").unwrap().unwrap(), "1", "{name} at point {point}");
            if !cancelled {
                break;
            }
        }
    }
}

#[test]
fn scans_that_were_cancelled_in_the_queue_for_a_thread_hold_up_nothing() {
    let driver = Driver::new();
    for layout in LAYOUTS {
        let world = World::open(&driver, &World::prepare(layout), false, "");
        let store = Some(world.store.blocking());
        let mut scans = Vec::from_iter((0..32).map(|_| world.snapshot.iter(&world.family)));
        for scan in &mut scans {
            assert!(driver.poll(std::pin::pin!(scan.next())).is_pending());
        }
        driver.complete(store, world.tenant.transaction(|_| Ok(()))).unwrap();
        for scan in &mut scans {
            assert_eq!(driver.complete(store, scan.next()).unwrap().unwrap().0, "a");
        }
    }
}

#[test]
fn a_batch_whose_commit_was_cancelled_is_written_by_the_next_with_what_was_added() {
    let driver = Driver::new();
    for layout in LAYOUTS {
        let mut world = World::open(&driver, &World::prepare(layout), false, "");
        let (store, family) = (Some(world.store.blocking()), world.family.blocking());
        assert!(driver.cancel_at(0, store, None, world.batch.commit_async()));
        driver.complete(store, world.batch.set(family, "z", "9").commit_async()).unwrap();
        assert_eq!(family.range("x"..).count(), 3);
    }
}

#[test]
fn a_cancelled_removal_never_takes_a_later_write_with_it() {
    type Removal = for<'a> fn(&'a Store, &'a AsyncTenant) -> Pin<Box<dyn Future<Output = ()> + 'a>>;
    let removals: [Removal; 3] = [
        |_, tenant| Box::pin(async { tenant.family("f").await.unwrap().clear().await.unwrap() }),
        |_, tenant| Box::pin(async { _ = tenant.drop_family("f").await.unwrap() }),
        |store, _| Box::pin(async { _ = store.to_async().drop_tenant("t").await.unwrap() }),
    ];
    let driver = Driver::new();
    for (layout, remove) in LAYOUTS.map(|layout| removals.map(|remove| (layout, remove))).concat() {
        let world = World::open(&driver, &World::prepare(layout), false, "");
        let (store, family) = (world.store.blocking(), world.family.blocking());
        assert!(driver.cancel_at(0, Some(store), None, remove(store, &world.tenant)));
        family.set("later", "v").unwrap();
        driver.advance(Some(store));
        assert!(family.contains("later").unwrap());
    }
}
