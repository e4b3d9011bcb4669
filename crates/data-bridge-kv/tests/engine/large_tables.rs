//! However a checkpoint's rows reach a table (one by one, as a rewritten stretch, or through a
//! run), the table, its counts and its index of expiries come out the same.

use crate::support::*;
use std::collections::BTreeMap;
use std::time::Duration;

#[test]
fn dense_sparse_and_clustered_changes_agree_with_a_map() {
    let ([site, _], clock) = (sites(), Clock::new());
    let store = site.open_with(|options| clock.drive(options).memory_budget(MIB));
    let (family, mut random) = (store.family("f").unwrap(), fastrand::Rng::with_seed(1));
    let mut expected = BTreeMap::new();
    let whole = 0..40_000_u32;
    let rounds = [(whole.clone(), 30_000), (whole.clone(), 60), (500..900, 700), (whole, 25_000)];
    for (keys, writes) in rounds {
        for _ in 0..writes {
            let key = random.u32(keys.clone()).to_be_bytes();
            let bytes = if random.u16(..2000) == 0 { 300_000 } else { random.usize(..150) };
            let (value, choice) = (vec![random.u8(..); bytes], random.u8(..8));
            match choice {
                0 => family.delete(key),
                1 => family.set_with_ttl(key, &value, Duration::from_secs(1)),
                _ => family.set(key, &value),
            }
            .unwrap();
            expected.insert(key, (choice, value));
        }
        expected.retain(|_, (choice, _)| *choice > 0);
        let rows = family.iter().map(|row| row.map(|(k, v)| (k.to_vec(), v.to_vec())).unwrap());
        assert!(rows.eq(expected.iter().map(|(key, (_, value))| (key.to_vec(), value.clone()))));
        store.checkpoint().unwrap();
        assert_eq!(store.verify().unwrap().damage.len(), 0);

        clock.step_ms(1000);
        expected.retain(|_, (choice, _)| *choice > 1);
        store.checkpoint().unwrap();
        let stats = family.tenant().stats().unwrap().families.remove(0);
        let bytes: usize = expected.values().map(|(_, value)| 4 + value.len()).sum();
        assert_eq!((stats.stored_rows, stats.stored_bytes), (expected.len() as u64, bytes as u64));
    }
}
