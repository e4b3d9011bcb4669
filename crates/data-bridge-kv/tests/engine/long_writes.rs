//! A write of many rows or bytes is atomic, and holds up no other tenant's reads.

use crate::support::*;
use data_bridge_kv::{Durability, Family, Options, internal};
use kv_wal::sim::{Op, SimDisk};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::thread;

/// Stops `write` in the middle of its append, and reads another tenant's cached keys meanwhile.
fn reads_go_on_during(write: fn(&Family)) {
    for layout in LAYOUTS {
        ends(move || {
            let disk = SimDisk::new(0);
            let options = Options::new().layout(layout).durability(Durability::Buffered);
            let options = internal::with_fs(options, Arc::new(disk.clone()));
            let store = internal::simulated(options, 0).open("/store").unwrap();
            let [busy, quiet] =
                ["busy", "quiet"].map(|name| store.tenant(name).unwrap().family("f").unwrap());
            let keys = || (0..5000_u16).map(u16::to_be_bytes);
            quiet.set_many(keys().map(|key| (key, "v"))).unwrap();
            busy.set("large", vec![0; MIB]).unwrap();
            let (midway, stopped) = (Arc::new(Barrier::new(2)), AtomicBool::new(false));
            let barrier = midway.clone();
            disk.set_hook(move |_, call| {
                if call.op == Op::Store && !stopped.swap(true, SeqCst) {
                    barrier.wait();
                    barrier.wait();
                }
                None
            });
            thread::scope(|scope| {
                scope.spawn(|| write(&busy));
                midway.wait();
                assert!(keys().all(|key| quiet.contains(key).unwrap()));
                midway.wait();
            });
        });
    }
}

#[test]
fn other_tenants_read_while_a_batch_of_many_rows_commits() {
    reads_go_on_during(|family| {
        family.set_many((0..20_000_u32).map(|n| (n.to_be_bytes(), "v"))).unwrap();
    });
}

#[test]
fn other_tenants_read_while_a_large_value_is_set_or_changed() {
    reads_go_on_during(|family| family.set("k", vec![0; MIB]).unwrap());
    reads_go_on_during(|family| {
        assert!(family.expire("large", std::time::Duration::from_secs(60)).unwrap());
    });
}

#[test]
fn no_read_sees_a_long_batch_in_part() {
    const ROWS: u16 = 2000;
    for (store, _site) in stores(|options| options.memory_budget(MIB)) {
        let (family, done) = (store.family("f").unwrap(), AtomicBool::new(false));
        let write = |round: u8| family.set_many((0..ROWS).map(|n| (n.to_be_bytes(), [round])));
        write(0).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| {
                let (mut rng, mut seen) = (fastrand::Rng::with_seed(1), 0);
                while !done.load(SeqCst) {
                    let key = rng.u16(..ROWS).to_be_bytes();
                    let round = family.get(key).unwrap().unwrap()[0];
                    assert!(round >= seen, "a read went back from round {seen} to {round}");
                    seen = round;
                    let older = family.compare_and_swap(key, Some(&[seen.wrapping_sub(1)]), None);
                    assert!(!older.unwrap(), "a swap found the round before {seen}");
                }
            });
            scope.spawn(|| {
                while !done.load(SeqCst) {
                    let rounds = Vec::from_iter(family.iter().map(|row| row.unwrap().1[0]));
                    assert!(rounds == [rounds[0]; ROWS as usize], "a scan saw two rounds");
                }
            });
            let written = (1..=100).try_for_each(write);
            done.store(true, SeqCst);
            written.unwrap();
        });
    }
}
