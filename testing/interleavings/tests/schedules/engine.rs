//! Reads that fill the cache, against writes, eviction, checkpoints and the closing of files.

use crate::{below, explore, together};
use data_bridge_kv::{Durability, ErrorKind, Family, Layout, Options, Store, Value, internal};
use kv_wal::sim::SimDisk;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

/// Under the least budget a shard caches one value of the first size, and none of the second.
const VALUE_BYTES: [usize; 2] = [1500, 3000];

fn open(disk: &SimDisk, layout: Layout) -> Store {
    let durability = [Durability::Sync, Durability::Buffered][below(2) as usize];
    let options = Options::new().layout(layout).durability(durability).max_open_tenants(1);
    let options = internal::with_fs(options.memory_budget(1 << 20), Arc::new(disk.clone()));
    internal::simulated(options, 0).open("/store").unwrap()
}

fn value(version: u8) -> Vec<u8> {
    vec![version; VALUE_BYTES[below(2) as usize]]
}

fn version(found: Option<Value>) -> u8 {
    found.expect("a key is missing")[0]
}

/// Two keys of one shard, which evict each other. The second is in the base only.
fn rivals(store: &Store, family: &Family) -> [[u8; 2]; 2] {
    let shard = internal::shard_of(family, &[0, 0]);
    let rival = (1..).map(u16::to_be_bytes).find(|key| internal::shard_of(family, key) == shard);
    let keys = [[0, 0], rival.unwrap()];
    family
        .set_many([(keys[0], vec![0; VALUE_BYTES[0]]), (keys[1], vec![0; VALUE_BYTES[1]])])
        .unwrap();
    store.checkpoint().unwrap();
    keys
}

#[test]
fn a_fill_never_brings_back_what_was_overwritten_checkpointed_and_evicted() {
    let closed = SimDisk::new(0);
    let options = internal::with_fs(Options::new(), Arc::new(closed.clone()));
    let store = internal::simulated(options, 0).open("/store").unwrap();
    store.family("f").unwrap().set("key", [0]).unwrap();
    store.close().unwrap();
    explore(200, move || {
        let store = open(&closed.after_kill(), Layout::SingleFile);
        let family = store.family("f").unwrap();
        let write = || {
            family.set("key", [1; VALUE_BYTES[1]]).unwrap();
            store.checkpoint().unwrap();
        };
        let read = || drop(family.get("key").unwrap());
        together(&[&write, &read]);
        assert_eq!(version(family.get("key").unwrap()), 1, "the cache holds an old version");
    });
}

#[test]
fn reads_and_snapshots_never_go_back_under_checkpoints_and_eviction() {
    explore(80, || {
        let disk = SimDisk::new(0);
        let store = open(&disk, Layout::SingleFile);
        let family = store.family("f").unwrap();
        let (keys, acknowledged) = (rivals(&store, &family), AtomicU8::new(0));
        let write = || {
            for version in 1..=3 {
                family.set_many(keys.map(|key| (key, value(version)))).unwrap();
                acknowledged.store(version, SeqCst);
                if below(2) == 0 {
                    store.checkpoint().unwrap();
                }
            }
        };
        let read = || {
            let mut seen = 0;
            for key in keys.iter().cycle().take(12) {
                let least = acknowledged.load(SeqCst).max(seen);
                seen = version(family.get(key).unwrap());
                assert!(seen >= least, "a read went back from version {least} to {seen}");
            }
        };
        let read_snapshots = || {
            for _ in 0..3 {
                let (least, snapshot) =
                    (acknowledged.load(SeqCst), family.tenant().snapshot().unwrap());
                let mut seen =
                    Vec::from(keys.map(|key| version(snapshot.get(&family, key).unwrap())));
                seen.extend(snapshot.iter(&family).map(|row| row.unwrap().1[0]));
                assert!(seen[0] >= least && seen == [seen[0]; 4], "a snapshot showed {seen:?}");
            }
        };
        let checkpoint = || (0..2).for_each(|_| store.checkpoint().unwrap());
        together(&[&write, &read, &read, &read_snapshots, &checkpoint]);
        store.sync().unwrap();
        let recovered = open(&disk.after_power_loss(0), Layout::SingleFile).family("f").unwrap();
        for family in [&family, &recovered] {
            assert_eq!(keys.map(|key| version(family.get(key).unwrap())), [3, 3]);
        }
    });
}

#[test]
fn a_write_that_read_the_base_loses_no_write_that_was_evicted_meanwhile() {
    explore(80, || {
        let store = open(&SimDisk::new(0), Layout::SingleFile);
        let family = store.family("f").unwrap();
        let (key, wins) = (rivals(&store, &family)[1], [const { AtomicU8::new(0) }; 3]);
        let advance = || {
            for (from, wins) in (0..).zip(&wins) {
                let [old, new] = [from, from + 1].map(|version| vec![version; VALUE_BYTES[1]]);
                if family.compare_and_swap(key, Some(&old), Some(&new)).unwrap() {
                    assert_eq!(wins.fetch_add(1, SeqCst), 0, "two swaps replaced version {from}");
                    store.checkpoint().unwrap();
                }
            }
        };
        together(&[&advance, &advance, &advance]);
        assert_eq!(version(family.get(key).unwrap()), 3);
    });
}

#[test]
fn closing_a_tenant_or_the_store_keeps_every_write_that_returned() {
    explore(30, || {
        let disk = SimDisk::new(0);
        let store = open(&disk, Layout::FilePerTenant);
        let family = |store: &Store, name| store.tenant(name).unwrap().family("f").unwrap();
        let tenants = ["a", "b"].map(|name| (name, family(&store, name), AtomicU8::new(0)));
        let unless_closed = |outcome: data_bridge_kv::Result<()>| {
            outcome.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Closed)).is_ok()
        };
        let count = || {
            for _ in 0..3 {
                let (_, family, counted) = &tenants[below(2) as usize];
                counted.fetch_add(unless_closed(family.incr("n", 1).map(drop)).into(), SeqCst);
            }
        };
        let close = || {
            unless_closed(if below(2) == 0 { store.compact() } else { store.sync() });
            store.clone().close().unwrap();
        };
        together(&[&count, &count, &count, &close]);
        let reopened = open(&disk.after_power_loss(0), Layout::FilePerTenant);
        for (name, _, counted) in tenants {
            assert_eq!(
                family(&reopened, name).incr("n", 0).unwrap(),
                i64::from(counted.into_inner())
            );
        }
    });
}

#[test]
fn a_long_write_is_whole_to_reads_snapshots_swaps_and_checkpoints() {
    explore(40, || {
        let disk = SimDisk::new(0);
        let store = open(&disk, Layout::SingleFile);
        let family = store.family("f").unwrap();
        let keys = [[0], [1], [2]];
        let write =
            |version| family.set_many(keys.map(|key| (key, vec![version; 100_000]))).unwrap();
        write(0);
        let read = || {
            let mut seen = 0;
            for key in keys.iter().cycle().take(6) {
                let found = version(family.get(key).unwrap());
                assert!(found >= seen, "a read went back from version {seen} to {found}");
                seen = found;
            }
        };
        let swap = || {
            let seen = version(family.get(keys[below(3) as usize]).unwrap());
            for key in keys.iter().filter(|_| seen > 0) {
                let older = vec![seen - 1; 100_000];
                assert!(!family.compare_and_swap(key, Some(&older), None).unwrap());
            }
        };
        let whole = |family: &Family| {
            let seen = Vec::from_iter(family.iter().map(|row| row.unwrap().1[0]));
            assert!(seen == [seen[0]; 3], "a scan showed {seen:?}");
        };
        let checkpoint = || {
            store.checkpoint().unwrap();
            whole(&open(&disk.after_power_loss(0), Layout::SingleFile).family("f").unwrap());
        };
        together(&[&|| (1..=2).for_each(write), &read, &swap, &|| whole(&family), &checkpoint]);
        store.checkpoint().unwrap();
        assert_eq!(internal::audit(&store).dirty_bytes, Some(0));
    });
}

#[test]
fn no_scan_jumps_over_a_row_that_was_written_before_it_began() {
    explore(120, || {
        let store = open(&SimDisk::new(0), Layout::SingleFile);
        let family = store.family("f").unwrap();
        family.delete_many((0..40_u8).map(|n| [n])).unwrap();
        if below(2) == 0 {
            // This makes the volume note the family's writes, so that the scans can share their gaps.
            assert_eq!(family.range(..[20]).count(), 0);
        }
        let written = AtomicU8::new(0);
        let write = || {
            for key in [30, 10, 35] {
                family.set([key], "").unwrap();
                written.fetch_add(1, SeqCst);
            }
        };
        let scan = || {
            let least = written.load(SeqCst);
            let rows =
                if below(2) == 0 { family.iter().count() } else { family.iter().rev().count() };
            assert!(rows >= least.into(), "a scan found {rows} of {least} rows");
        };
        together(&[&write, &|| (0..2).for_each(|_| scan()), &|| (0..2).for_each(|_| scan())]);
        scan();
    });
}
