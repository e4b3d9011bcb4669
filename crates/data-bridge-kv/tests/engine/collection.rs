//! Threads read large values and change their expiries while those are being moved.

use crate::support::*;
use data_bridge_kv::{ErrorKind, Result, Value, internal};
use std::time::Duration;

const ROWS: u16 = 120;

/// Each is too large for a shard of the least budget to cache, and tells its key.
fn value(number: u16) -> Vec<u8> {
    number.to_be_bytes().repeat(2500)
}

fn check(row: Result<(Value, Value)>) -> Result<()> {
    row.map(|(key, found)| assert!(*found == key.repeat(2500)))
}

#[test]
fn a_value_that_is_being_moved_is_always_there() {
    for site in sites() {
        let store = site.open_with(|options| options.memory_budget(MIB));
        let rows = store.family("rows").unwrap();
        let set =
            |step| rows.set_many((0..ROWS).step_by(step).map(|n| (n.to_be_bytes(), value(n))));
        set(1).unwrap();
        let round = |round| {
            set(2 + round as usize % 5).unwrap();
            store.checkpoint().unwrap();
            while internal::collect_step(&rows.tenant(), 1500).unwrap() && fastrand::u8(..8) > 0 {}
            if round % 10 == 0 {
                store.compact().unwrap();
            }
        };
        let expires = || {
            let key = fastrand::u16(..ROWS).to_be_bytes();
            assert!(rows.expire(key, Duration::from_secs(3600)).unwrap());
            assert!(rows.persist(key).unwrap() || rows.contains(key).unwrap());
        };
        let gets = || {
            let number = fastrand::u16(..ROWS);
            assert!(rows.get(number.to_be_bytes()).unwrap().as_deref() == Some(&value(number)));
        };
        let scans = || match rows.iter().map(check).collect::<Result<Vec<()>>>() {
            Ok(found) => assert_eq!(found.len(), usize::from(ROWS)),
            Err(error) => assert_eq!(error.kind(), ErrorKind::SnapshotLost, "{error}"),
        };
        race(30, round, &[&expires, &gets, &scans]);
        assert_eq!(store.verify().unwrap().damage, []);
    }
}
