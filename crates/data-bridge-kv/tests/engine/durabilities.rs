//! Handles whose durability is not their store's. The crash simulation checks what each survives.

use crate::support::*;
use data_bridge_kv::Durability::{Buffered, Sync};
use data_bridge_kv::{Durability, Store, internal};

fn open(site: &Site, durability: Durability) -> Store {
    site.open_with(|options| internal::simulated(options, 1).durability(durability))
}

fn syncs(store: &Store, work: impl FnOnce()) -> u64 {
    let count = || store.tenant("default").unwrap().stats().unwrap().volume.syncs;
    let before = count();
    work();
    count() - before
}

#[test]
fn a_buffered_handle_of_a_sync_store_writes_and_reads_without_a_sync() {
    for site in sites() {
        let store = open(&site, Sync);
        let durable = store.family("orders").unwrap();
        let counters = store.family("counters").unwrap().with_durability(Buffered);
        counters.set("first", "0").unwrap();
        while internal::run_job(&store) {}
        let count = |n| {
            counters.incr("n", 1).unwrap();
            assert_eq!(get(&counters, "n").unwrap(), format!("{n}"));
        };
        assert_eq!(syncs(&store, || (1..=100).for_each(count)), 0);
        assert_eq!(syncs(&store, || durable.set("k", "v").unwrap()), 1);
    }
}

#[test]
fn a_sync_handle_of_a_buffered_store_syncs_whatever_writes_through_it() {
    for site in sites() {
        let store = open(&site, Buffered);
        let (tenant, plain) = (store.tenant("default").unwrap(), store.family("f").unwrap());
        let (durable, durable_tenant) = (plain.with_durability(Sync), tenant.with_durability(Sync));
        assert_eq!(syncs(&store, || plain.set("k", "v").unwrap()), 0);
        let writes: [&dyn Fn(); 6] = [
            &|| durable.set("k", "v").unwrap(),
            &|| durable.delete_range("a"..).unwrap(),
            &|| tenant.batch().set(&plain, "a", "1").set(&durable, "b", "2").commit().unwrap(),
            &|| tenant.transaction(|txn| txn.set(&durable, "c", "3")).unwrap(),
            &|| drop(durable_tenant.family("g").unwrap()),
            &|| assert!(durable_tenant.drop_family("g").unwrap()),
        ];
        assert_eq!(writes.map(|write| syncs(&store, write)), [1; 6]);
    }
}
