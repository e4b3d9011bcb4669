//! The log, the disk, memory and descriptors stay within bounds, whatever has gone before.

use crate::child::{self, run_and_kill};
use crate::support::*;
use data_bridge_kv::{Layout, internal};

#[test]
fn an_idle_family_does_not_pin_the_log() {
    for site in sites() {
        let tenant = site.open_with(|options| options.memory_budget(8 * MIB)).tenant("t").unwrap();
        tenant.family("idle").unwrap().set("k", "v").unwrap();
        let (busy, value) = (tenant.family("busy").unwrap(), vec![7; 64 << 10]);
        while tenant.stats().unwrap().log_bytes < 1 << 30 {
            (0..100).for_each(|_| busy.set("k", &value).unwrap());
            let bytes = site.disk_bytes();
            assert!(bytes < 48 * MIB as u64, "{bytes} bytes on disk");
        }
        assert_eq!(get(&tenant.family("idle").unwrap(), "k").unwrap(), "v");
    }
}

#[test]
fn ten_million_overwrites_leave_the_disk_level() {
    for site in sites() {
        let family = site.open_with(|options| options.memory_budget(8 * MIB)).family("f").unwrap();
        for round in 0..100_u64 {
            for write in 0..100_000_u32 {
                family.set([(write % 100) as u8], round.to_be_bytes()).unwrap();
            }
            let bytes = site.disk_bytes();
            assert!(bytes < 48 * MIB as u64, "{bytes} bytes on disk in round {round}");
        }
        assert!(family.iter().map(|row| row.unwrap().1).eq([99_u64.to_be_bytes(); 100]));
    }
}

#[test]
fn data_far_past_the_budget_is_all_there_and_mostly_not_in_memory() {
    for site in sites() {
        let store = site.open_with(|options| options.memory_budget(2 * MIB));
        let family = store.family("f").unwrap();
        let key = |n: u32| n.wrapping_mul(0x9E37_79B1).to_be_bytes();
        (0..50_000).for_each(|n| family.set(key(n), key(n).repeat(100)).unwrap());
        assert!((0..50_000).all(|n| family.get(key(n)).unwrap().unwrap() == key(n).repeat(100)));
        assert_eq!(family.iter().map(Result::unwrap).count(), 50_000);
        let cached_bytes = store.stats().unwrap().cached_bytes;
        assert!(cached_bytes <= 2 * MIB as u64, "{cached_bytes} bytes cached");
    }
}

#[test]
fn a_pool_that_had_to_exceed_its_limit_returns_to_it_while_writes_go_on() {
    let [_, site] = sites();
    let store = site.open_with(|options| internal::simulated(options, 1).max_open_tenants(1));
    let pinned = ["a", "b", "c"].map(|name| {
        let family = store.tenant(name).unwrap().family("f").unwrap();
        family.set("k", "v").unwrap();
        family.iter()
    });
    assert_eq!(store.stats().unwrap().open_tenants, 3);
    drop(pinned);
    internal::tick(&store);
    while internal::run_job(&store) {}
    assert_eq!(store.stats().unwrap().open_tenants, 1);
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "a child process"]
fn many_tenants() {
    use rustix::process::{Resource, Rlimit, setrlimit};
    /// Threads, and what this process has done: bytes read, bytes written, and calls of each.
    fn cost() -> (usize, [u64; 4]) {
        let io = std::fs::read_to_string("/proc/self/io").unwrap();
        let mut counts = io.lines().map(|line| line.split_once(' ').unwrap().1.parse().unwrap());
        let threads = std::fs::read_dir("/proc/self/task").unwrap().count();
        (threads, [(); 4].map(|()| counts.next().unwrap()))
    }

    setrlimit(Resource::Nofile, Rlimit { current: Some(256), maximum: Some(256) }).unwrap();
    let store = child::open(|options| options);
    let thousands = [0, 1, 2, 3, 4].map(|thousand| {
        let (_, before) = cost();
        for n in thousand * 1000..(thousand + 1) * 1000 {
            let family = store.tenant(&format!("tenant {n}")).unwrap().family("f").unwrap();
            family.set("k", n.to_string()).unwrap();
        }
        let (threads, after) = cost();
        assert!(threads < 16, "{threads} threads");
        [0, 1, 2, 3].map(|at| after[at] - before[at])
    });
    if store.layout() == Layout::FilePerTenant {
        for (first, last) in thousands[0].into_iter().zip(thousands[4]) {
            assert!(last <= first * 3 / 2, "I/O for each thousand: {thousands:?}");
        }
    } else {
        assert!(thousands[4][1] < 16 * MIB as u64, "I/O for each thousand: {thousands:?}");
    }
    child::await_kill()
}

#[cfg(target_os = "linux")]
#[test]
fn five_thousand_tenants_fit_256_descriptors_at_a_flat_cost() {
    for layout in LAYOUTS {
        // The test counts I/O and never times it, so it may spare the disk a hundred thousand syncs.
        let dir = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let site = Site { dir, layout };
        run_and_kill("bounds::many_tenants", &site, "");
        let store = site.open();
        assert_eq!(store.tenants().unwrap().len(), 5000);
        for n in (0..5000).step_by(7).chain(4900..5000) {
            let family = store.tenant(&format!("tenant {n}")).unwrap().family("f").unwrap();
            assert_eq!(get(&family, "k"), Some(n.to_string()));
        }
    }
}
