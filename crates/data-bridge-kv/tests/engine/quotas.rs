//! A tenant's usage, and its quota.

use crate::support::*;
use data_bridge_kv::{ErrorKind, Family, Tenant};
use std::time::Duration;

fn scanned_bytes(family: &Family) -> u64 {
    family.iter().map(Result::unwrap).map(|(key, value)| (key.len() + value.len()) as u64).sum()
}

#[test]
fn usage_is_what_a_scan_finds_after_any_writes() {
    let clock = Clock::new();
    for (seed, (store, _site)) in (0..).zip(stores(|it| clock.drive(it).memory_budget(MIB))) {
        let (mut random, family) = (fastrand::Rng::with_seed(seed), store.family("f").unwrap());
        let tenant = family.tenant();
        for step in 0..1500 {
            let (key, value) = ([random.u8(..60)], vec![b'1'; 1 << random.u8(..13)]);
            let ttl = Duration::from_secs(random.u64(..4));
            match random.u8(..40) {
                0 => family.clear().unwrap(),
                1 => family.delete_range(key..[key[0] + 9]).unwrap(),
                2 => store.checkpoint().unwrap(),
                3..6 => clock.step_ms(1000),
                6..10 => family.delete(key).unwrap(),
                10..14 => _ = family.expire(key, ttl).unwrap(),
                14..18 => _ = family.incr(key, 99),
                18..22 => family.set_many([(key, &value[..1]), (key, &value)]).unwrap(),
                22..26 => tenant.transaction(|txn| txn.set(&family, key, &value)).unwrap(),
                26..30 => family.set_with_ttl(key, &value, ttl).unwrap(),
                _ => family.set(key, &value).unwrap(),
            }
            // The statistics count without following the writes.
            let usage = if step < 500 {
                tenant.stats().unwrap().usage_bytes
            } else {
                tenant.usage().unwrap()
            };
            assert_eq!(usage, scanned_bytes(&family), "seed {seed}, step {step}");
        }
    }
}

#[test]
fn past_its_quota_a_tenant_reads_and_shrinks_and_others_go_on() {
    let clock = Clock::new();
    for (store, _site) in stores(|options| clock.drive(options)) {
        let (family, other) = (store.family("f").unwrap(), store.tenant("other").unwrap());
        family.set("a", [0; 99]).unwrap();
        family.set_with_ttl("b", [0; 99], Duration::from_secs(1)).unwrap();
        let tenant = family.tenant();
        tenant.set_quota(Some(150)).unwrap();
        let refused = [
            family.set("c", ""),
            family.incr("c", 1).map(drop),
            tenant.batch().delete(&family, "a").set(&family, "c", [0; 100]).commit(),
            tenant.transaction(|txn| txn.set(&family, "c", "1")),
        ];
        assert_eq!(refused.map(kind), [ErrorKind::QuotaExceeded; 4]);
        assert_eq!(keys(family.iter()), ["a", "b"]);
        family.set("a", [0; 98]).unwrap();
        assert!(family.expire("a", Duration::MAX).unwrap());
        other.family("f").unwrap().set("k", [0; 1000]).unwrap();

        clock.step_ms(1000);
        family.set("c", [0; 50]).unwrap();
        assert_eq!(kind(family.set("d", "")), ErrorKind::QuotaExceeded);
        family.delete_range("a".."b").unwrap();
        family.set("d", "").unwrap();
    }
}

#[test]
fn a_quota_outlasts_its_process_and_its_place_in_the_pool() {
    for site in sites() {
        site.open().tenant("t").unwrap().set_quota(Some(10)).unwrap();
        let store = site.open_with(|options| options.max_open_tenants(1));
        let set = |tenant: &str, key: &str| store.tenant(tenant)?.family("f")?.set(key, "12345");
        set("t", "a").and(set("other", "a")).unwrap();
        assert_eq!(kind(set("t", "b")), ErrorKind::QuotaExceeded);
        let tenant: Tenant = store.tenant("t").unwrap();
        assert_eq!((tenant.usage().unwrap(), tenant.quota().unwrap()), (6, Some(10)));
        tenant.set_quota(None).and_then(|()| set("t", "b")).unwrap();
    }
}

#[test]
fn racing_writers_fill_a_quota_exactly() {
    in_each_small_store(|store| {
        let family = store.family("f").unwrap();
        family.tenant().set_quota(Some(2_000_000)).unwrap();
        std::thread::scope(|scope| {
            for writer in 0..4_u16 {
                let set = |n: u32| family.set(n.to_be_bytes(), [0; 996]);
                let keys = (0..).map(move |n| 4 * n + u32::from(writer));
                scope.spawn(move || {
                    let refusal = keys.map(set).find(Result::is_err).unwrap();
                    assert_eq!(kind(refusal), ErrorKind::QuotaExceeded);
                });
            }
        });
        assert_eq!(scanned_bytes(&family), 2_000_000);
    });
}
