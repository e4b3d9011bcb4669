//! Bad input gets its error, and changes nothing.

use crate::support::*;
use data_bridge_kv::{ErrorKind, Store};

#[test]
fn keys_and_values_are_taken_up_to_their_limits_and_no_further() {
    for site in sites() {
        let open = || site.open_with(|options| options.memory_budget(MIB)).family("f").unwrap();
        let (family, bytes) = (open(), vec![5; 64 * MIB + 1]);
        assert_eq!(kind(family.set(&bytes[..65_536], "v")), ErrorKind::TooLarge);
        assert_eq!(kind(family.get(&bytes[..65_536])), ErrorKind::TooLarge);
        assert_eq!(kind(family.set("k", &bytes)), ErrorKind::TooLarge);
        assert_eq!(kind(family.update("k", |_| Some(bytes.clone()))), ErrorKind::TooLarge);
        assert_eq!(kind(family.set_many([("a", &bytes[..1]), ("b", &bytes)])), ErrorKind::TooLarge);
        assert_eq!(family.iter().count(), 0);
        family.set(&bytes[..65_535], "long").unwrap();
        family.set("", &bytes[1..]).unwrap();
        drop(family);
        let family = open();
        assert_eq!(family.get(&bytes[..65_535]).unwrap().unwrap(), "long");
        assert!(family.get("").unwrap().unwrap() == bytes[1..]);
    }
}

#[test]
fn a_batch_or_transaction_past_256_mib_writes_nothing() {
    let family = Store::in_memory().unwrap().family("f").unwrap();
    let (tenant, value) = (family.tenant(), vec![0; 60 * MIB]);
    assert_eq!(kind(family.set_many(std::iter::repeat(("k", &value)))), ErrorKind::TooLarge);
    let mut batch = tenant.batch();
    for key in 0..5 {
        batch.set(&family, [key], &value);
    }
    assert_eq!(kind(batch.commit()), ErrorKind::TooLarge);
    let outcome = tenant.transaction(|txn| (0..5).try_for_each(|n| txn.set(&family, [n], &value)));
    assert_eq!(kind(outcome), ErrorKind::TooLarge);
    batch.set(&family, "a", "1").commit().unwrap();
    assert_eq!(keys(family.iter()), ["a"]);
}

#[test]
fn any_name_of_1_to_255_bytes_is_its_own_and_never_a_path() {
    let longest = "é".repeat(127) + "x";
    let mut names = [".", "..", "../up", "/", "A", "a", "a\0b", "CON", "leases", &longest];
    names.sort();
    for site in sites() {
        let store = site.open();
        for bad in [String::new(), "x".repeat(256)] {
            assert_eq!(kind(store.tenant(&bad)), ErrorKind::InvalidInput);
            assert_eq!(kind(store.family(&bad)), ErrorKind::InvalidInput);
        }
        for name in names {
            store.tenant(name).unwrap().family(name).unwrap().set("name", name).unwrap();
        }
        drop(store);
        let store = site.open();
        assert_eq!(store.tenants().unwrap(), names);
        for name in names {
            let tenant = store.tenant(name).unwrap();
            assert_eq!(tenant.families().unwrap(), [name]);
            assert_eq!(get(&tenant.family(name).unwrap(), "name").unwrap(), name);
        }
    }
}

#[test]
fn counters_are_plain_decimal_and_never_wrap() {
    let family = Store::in_memory().unwrap().family("f").unwrap();
    for bad in ["", "x", "1.0", " 1", "+1", "01", "-0", "9223372036854775808"] {
        family.set("n", bad).unwrap();
        assert_eq!(kind(family.incr("n", 1)), ErrorKind::InvalidInput, "{bad:?}");
        assert_eq!(get(&family, "n").unwrap(), bad);
    }
    assert_eq!(family.incr("low", i64::MIN).unwrap(), i64::MIN);
    assert_eq!(kind(family.incr("low", -1)), ErrorKind::InvalidInput);
    assert_eq!(family.incr("low", i64::MAX).unwrap(), -1);
}

#[test]
fn another_tenants_family_is_refused() {
    for site in sites() {
        let store = site.open();
        let (mine, theirs) = (store.family("f").unwrap(), store.tenant("other").unwrap());
        let (tenant, theirs) = (mine.tenant(), theirs.family("f").unwrap());
        let outcome = tenant.batch().set(&mine, "k", "v").set(&theirs, "k", "v").commit();
        assert_eq!(kind(outcome), ErrorKind::InvalidInput);
        let snapshot = tenant.snapshot().unwrap();
        assert_eq!(kind(snapshot.get(&theirs, "k")), ErrorKind::InvalidInput);
        assert_eq!(kind(snapshot.iter(&theirs).next().unwrap()), ErrorKind::InvalidInput);
        let outcome = tenant.transaction(|txn| txn.set(&theirs, "k", "v"));
        assert_eq!(kind(outcome), ErrorKind::InvalidInput);
        assert_eq!(mine.iter().chain(theirs.iter()).count(), 0);
    }
}
