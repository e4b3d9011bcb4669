//! Writers that sync never hang, and share their syncs.

use crate::support::*;
use data_bridge_kv::Durability;
use std::sync::Barrier;

#[test]
fn from_1_to_64_writers_all_finish_and_many_share_syncs() {
    for site in sites() {
        let store = site.open_with(|options| options.durability(Durability::Sync));
        for threads in [1, 2, 3, 4, 8, 16, 64] {
            let family = store.family(&threads.to_string()).unwrap();
            let syncs = || family.tenant().stats().unwrap().volume.syncs;
            let (before, start) = (syncs(), Barrier::new(threads));
            std::thread::scope(|scope| {
                for thread in 0..threads {
                    let (family, start) = (&family, &start);
                    scope.spawn(move || {
                        start.wait();
                        for n in 0..20 {
                            family.set(format!("{thread} {n}"), "v").unwrap();
                            family.incr("count", 1).unwrap();
                        }
                    });
                }
            });
            let (writes, syncs) = (40 * threads as u64, syncs() - before);
            assert_eq!(family.iter().count(), 20 * threads + 1);
            assert_eq!(get(&family, "count"), Some((20 * threads).to_string()));
            match threads {
                1 => assert!(syncs >= writes, "{syncs} syncs for {writes} writes"),
                16.. => assert!(syncs < writes, "{syncs} syncs for {writes} writes"),
                _ => {}
            }
        }
    }
}
