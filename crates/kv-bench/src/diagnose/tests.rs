//! The rules, on profiles that were recorded from the workloads in `workloads/`, so that no test
//! depends on this machine's speed. To record them again, on an idle machine:
//!
//! ```sh
//! cargo test --release -p kv-bench --lib -- --ignored record_the_profiles
//! ```
//!
//! `PROFILES=hot-key,healthy` records only those.

use std::path::{Path, PathBuf};

use data_bridge_kv::{Durability, Layout};

use super::rules::{self, Cause};
use super::{Contention, DEFAULT_DURATION, LAYOUTS, Lab, advice};
use crate::{Settings, Workload};

const CAUSES: [Cause; 9] = [
    Cause::HotKey,
    Cause::ShardCollision,
    Cause::LogLock,
    Cause::SyncBound,
    Cause::CheckpointStall,
    Cause::CacheMiss,
    Cause::TenantChurn,
    Cause::CpuBound,
    Cause::ClientBound,
];
const HEALTHY: [&str; 2] = ["healthy", "healthy-mixed"];

fn path(name: String) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("workloads").join(name)
}

fn workload(name: &str) -> Workload {
    Workload::load(path(format!("{name}.toml"))).unwrap()
}

/// In single-file, and in file-per-tenant.
fn recorded(name: &str) -> [Contention; 2] {
    serde_json::from_slice(&std::fs::read(path(format!("profiles/{name}.json"))).unwrap()).unwrap()
}

/// Largest share first, as a diagnosis lists them.
fn causes(name: &str) -> Vec<Cause> {
    let symptoms = rules::in_either_layout(recorded(name).each_ref());
    symptoms.into_iter().map(|(_, symptom)| symptom.cause).collect()
}

#[test]
#[ignore = "rewrites the recorded profiles"]
fn record_the_profiles() {
    let mut lab = Lab::new(&Settings::default()).unwrap();
    let chosen = std::env::var("PROFILES").ok();
    let all = [&CAUSES.map(<&str>::from)[..], &HEALTHY].concat();
    for name in chosen.as_ref().map_or(all, |names| names.split(',').collect()) {
        let workload = Workload { duration: Some(DEFAULT_DURATION), ..workload(name) };
        let profiles = LAYOUTS.map(|layout| lab.run(&workload, layout).unwrap().1);
        let json = serde_json::to_string(&profiles).unwrap() + "\n";
        std::fs::write(path(format!("profiles/{name}.json")), json).unwrap();
    }
    assert_eq!(lab.errors, 0);
}

#[test]
fn each_cause_is_found_for_its_planted_workload() {
    for cause in CAUSES {
        let found = causes(cause.into());
        assert!(found.contains(&cause), "{cause:?} is not among {found:?}");
    }
}

#[test]
fn a_healthy_workload_has_no_finding() {
    for name in HEALTHY {
        assert_eq!(causes(name), [], "{name}");
    }
}

#[test]
fn causes_that_look_alike_are_told_apart() {
    let alike: [&[Cause]; 2] = [
        &[Cause::HotKey, Cause::ShardCollision, Cause::LogLock],
        &[Cause::SyncBound, Cause::CpuBound, Cause::ClientBound],
    ];
    for group in alike {
        for planted in group {
            let mut found = causes((*planted).into());
            found.retain(|cause| group.contains(cause));
            assert_eq!(found, [*planted]);
        }
    }
}

#[test]
fn the_evidence_names_the_hot_key_and_the_crowded_shard() {
    let evidence = |cause: Cause| {
        let symptoms = rules::symptoms(&recorded(cause.into())[0]);
        symptoms.into_iter().find(|symptom| symptom.cause == cause).unwrap().evidence
    };
    assert!(evidence(Cause::HotKey).contains(&recorded("hot-key")[0].hot_keys[0].key));
    assert!(evidence(Cause::ShardCollision).starts_with("Shard 0 gets 100% of all key uses"));
}

#[test]
fn where_the_system_reports_no_queues_only_working_threads_on_full_cores_are_cpu_bound() {
    for (name, expected) in [("cpu-bound", true), ("sync-bound", false), ("client-bound", false)] {
        let [mut contention, _] = recorded(name);
        (contention.load.core_queue, contention.load.cpu_use) = (None, Some(1.0));
        let found = rules::symptoms(&contention).iter().any(|one| one.cause == Cause::CpuBound);
        assert_eq!(found, expected, "{name}");
    }
}

#[test]
fn advice_that_is_a_setting_comes_with_the_workload_that_tries_it() {
    let tried = |cause: Cause, layout: Layout| {
        let (planted, [profile, _]) = (workload(cause.into()), recorded(cause.into()));
        advice::advise(cause, &Workload { layout, ..planted }, &profile.load).trial.unwrap().1
    };
    let single = |cause| tried(cause, Layout::SingleFile);
    assert_eq!(single(Cause::LogLock).layout, Layout::FilePerTenant);
    assert_eq!(single(Cause::SyncBound).durability, Durability::Buffered);
    assert_eq!(single(Cause::CheckpointStall).memory_budget, 256 << 20);
    assert_eq!(single(Cause::CacheMiss).memory_budget, 128 << 20);
    assert_eq!(
        tried(Cause::TenantChurn, Layout::FilePerTenant).max_open_tenants,
        workload("tenant-churn").tenants
    );
    assert!(single(Cause::CpuBound).workers() < workload("cpu-bound").workers());
    assert_eq!(single(Cause::ClientBound).workers(), 16);
}

#[test]
fn advice_on_the_log_lock_offers_only_what_the_workload_can_change() {
    let one_tenant = Workload { tenants: 1, ..workload("log-lock") };
    let [mut profile, _] = recorded("log-lock");
    for cores in [1, profile.load.workers] {
        profile.load.cores = cores;
        let text = advice::advise(Cause::LogLock, &one_tenant, &profile.load).text;
        assert!(!text.contains("tenant"), "{text}");
        assert_eq!(text.contains("cores"), cores == 1, "{text}");
    }
}
