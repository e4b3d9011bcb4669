//! The diagnosis of a running store.

use crate::support::*;
use data_bridge_kv::internal::window::{Listening, Whole, Window};
use data_bridge_kv::{Cause, Durability, ErrorKind, Store};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

#[test]
fn an_idle_store_has_no_findings_and_a_whole_curve() {
    for (store, _site) in stores(|options| options.memory_budget(64 * MIB)) {
        let found = store.diagnose(Duration::from_millis(1)).unwrap();
        assert!(found.findings.is_empty() && found.waits == Default::default());
        let doublings =
            found.budget_curve.iter().step_by(2).map(|point| point.budget_bytes as usize / MIB);
        assert!(doublings.eq([16, 32, 64, 128, 256, 512, 1024]));
    }
}

#[test]
fn tenants_that_outnumber_the_pool_are_found_and_a_profile_is_left_alone() {
    let [_, site] = sites();
    let store =
        site.open_with(|options| options.max_open_tenants(1).durability(Durability::Buffered));
    let families = ["a", "b", "c"].map(|name| store.tenant(name).unwrap().family("f").unwrap());
    store.start_profile();
    families[0].set("early", "").unwrap();
    let is_over = AtomicBool::new(false);
    let found = std::thread::scope(|scope| {
        let mut turns = families.iter().cycle().take_while(|_| !is_over.load(SeqCst));
        scope.spawn(move || turns.try_for_each(|family| family.set("k", "v")).unwrap());
        // On a loaded machine a short window may not see every tenant.
        let windows = (0..8).map(|n| store.diagnose(Duration::from_millis(200 << n)).unwrap());
        let found =
            windows.into_iter().find(|it| it.findings.iter().any(|it| it.advice.contains("to 3.")));
        is_over.store(true, SeqCst);
        found.unwrap()
    });
    assert_eq!(
        (found.findings[0].cause, found.findings[0].share),
        (Cause::TenantChurn, found.waits.tenant_open)
    );
    assert!(
        store.profile().running && store.profile().hot_keys.iter().any(|hot| hot.key == b"early")
    );
}

#[test]
fn closing_the_store_ends_a_diagnosis() {
    let store = Store::in_memory().unwrap();
    let other = store.clone();
    let diagnosis = std::thread::spawn(move || kind(other.diagnose(Duration::MAX)));
    store.close().unwrap();
    assert_eq!(ends(|| diagnosis.join().unwrap()), ErrorKind::Closed);
}

#[test]
fn the_curve_foretells_the_hit_rate_under_other_budgets() {
    const KEYS: u32 = 60_000;
    let [site, _] = sites();
    let store = site.open();
    let rows = (0..KEYS).map(|n| (n.to_be_bytes(), [7; 100]));
    store.family("f").unwrap().set_many(rows).and(store.close()).unwrap();
    let curve_and_rate = |budget_bytes| {
        let store = site.open_with(|options| options.memory_budget(budget_bytes));
        let (family, _following) = (store.family("f").unwrap(), Listening::to_reuse(&store));
        let mut rng = fastrand::Rng::with_seed(1);
        let mut read = |count| {
            (0..count).for_each(|_| drop(family.get(rng.u32(..KEYS).to_be_bytes()).unwrap()))
        };
        read(8 * KEYS);
        let window = Window::open(&store, true).unwrap();
        read(2 * KEYS);
        let seen = window.close().unwrap();
        (seen.evidence(Whole::Calls).budget_curve, seen.traffic().0.hit_rate.unwrap())
    };
    let curve = curve_and_rate(8 * MIB).0;
    assert!(curve.iter().map(|point| point.hit_rate).is_sorted());
    for point in curve.iter().step_by(2).take(5) {
        let measured = curve_and_rate(point.budget_bytes as usize).1;
        assert!((point.hit_rate - measured).abs() < 0.15, "{point:?}, but {measured}");
    }
}
