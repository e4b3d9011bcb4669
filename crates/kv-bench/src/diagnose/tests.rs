//! The rules, on profiles that were recorded from the workloads in `workloads/`, so that no test
//! depends on this machine's speed. To record them again, on an idle machine:
//!
//! ```sh
//! cargo test --release -p kv-bench --lib -- --ignored record_the_profiles
//! ```
//!
//! `PROFILES=hot-key,healthy` records only those.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use data_bridge_kv::internal::advice::{Remedy, advise};
use data_bridge_kv::internal::evidence::{Evidence, stages};
use data_bridge_kv::internal::rules::symptoms;
use data_bridge_kv::{Cause, Durability, Layout};

use super::advice::{self, Finding, Trial};
use super::compare::{Comparison, Rounds};
use super::{LAYOUTS, Lab};
use crate::run::{Latency, Manner};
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

fn workload(name: impl Display) -> Workload {
    Workload::load(path(format!("{name}.toml"))).unwrap()
}

/// In single-file, in file-per-tenant, and as a live diagnosis sees it.
fn recorded(name: impl Display) -> [Evidence; 3] {
    serde_json::from_slice(&std::fs::read(path(format!("profiles/{name}.json"))).unwrap()).unwrap()
}

/// Largest share first, as a diagnosis lists them.
fn causes(name: impl Display) -> Vec<Cause> {
    let [single, per_tenant, _] = &recorded(name);
    let symptoms = advice::in_either_layout([single, per_tenant]);
    symptoms.into_iter().map(|(_, symptom)| symptom.cause).collect()
}

fn all_names() -> impl Iterator<Item = String> {
    CAUSES.iter().map(Cause::to_string).chain(HEALTHY.map(str::to_owned))
}

#[test]
#[ignore = "rewrites the recorded profiles"]
fn record_the_profiles() {
    let mut lab = Lab::new(&Settings::default()).unwrap();
    let chosen = std::env::var("PROFILES").ok();
    let is_chosen =
        |name: &String| chosen.iter().all(|names| names.split(',').any(|it| it == name));
    for name in all_names().filter(is_chosen) {
        let (warm_up, duration) = (Duration::from_secs(1), Some(Duration::from_secs(2)));
        let planted = |layout| Workload { layout, warm_up, duration, ..workload(&name) };
        let profiles = LAYOUTS.map(|layout| lab.once(&planted(layout)).unwrap().evidence);
        let layout = LAYOUTS[usize::from(name == "tenant-churn")];
        let manner = Manner { is_observed: true, is_live: true, until_steady: false };
        let live = lab.runner.run(&planted(layout), manner).unwrap().evidence;
        let json = serde_json::to_string(&(&profiles[0], &profiles[1], live)).unwrap() + "\n";
        std::fs::write(path(format!("profiles/{name}.json")), json).unwrap();
    }
    assert_eq!(lab.errors, 0);
}

#[test]
fn each_cause_is_named_first_for_its_planted_workload() {
    for cause in CAUSES {
        assert_eq!(causes(cause).first(), Some(&cause), "{:?}", causes(cause));
    }
}

#[test]
fn live_too_each_cause_but_the_clients_is_named_first_and_a_healthy_workload_has_none() {
    let first = |name: &str| symptoms(&recorded(name)[2]).first().map(|symptom| symptom.cause);
    for cause in CAUSES {
        assert_eq!(first(&cause.to_string()), Some(cause).filter(|it| *it != Cause::ClientBound));
    }
    assert_eq!(HEALTHY.map(first), [None, None]);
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
            let mut found = causes(planted);
            found.retain(|cause| group.contains(cause));
            assert_eq!(found, [*planted]);
        }
    }
}

#[test]
fn waits_for_segments_are_a_cause_of_their_own_unless_tenants_keep_opening() {
    for (name, is_named) in [("healthy", true), ("tenant-churn", false)] {
        let [_, mut seen, _] = recorded(name);
        seen.contention.waits.log_segment = 0.2;
        let found = symptoms(&seen).iter().any(|it| it.cause == Cause::LogSegment);
        assert_eq!(found, is_named, "{name}");
    }
}

#[test]
fn a_finding_has_the_figure_of_its_wait_and_the_waits_add_up_to_at_most_the_whole() {
    for seen in all_names().flat_map(recorded) {
        let shares = stages(&seen.contention.waits).map(|(_, share)| share);
        assert!(shares.iter().sum::<f64>() <= 1.0);
        // These two divide the waits for shards between them.
        let is_whole_wait = |cause| ![Cause::HotKey, Cause::ShardCollision].contains(&cause);
        for symptom in symptoms(&seen).into_iter().filter(|it| is_whole_wait(it.cause)) {
            assert!(shares.contains(&symptom.share), "{symptom:?}");
            assert!(symptom.evidence.contains(&crate::text::units::percent(symptom.share)));
        }
    }
}

#[test]
fn the_evidence_names_the_hot_key_and_the_crowded_shard() {
    let evidence = |cause: Cause| {
        let symptoms = symptoms(&recorded(cause)[0]);
        symptoms.into_iter().find(|symptom| symptom.cause == cause).unwrap().evidence
    };
    assert!(evidence(Cause::HotKey).contains(&recorded("hot-key")[0].contention.hot_keys[0].key));
    assert!(evidence(Cause::ShardCollision).starts_with("Shard 0 gets 100% of all key uses"));
}

#[test]
fn where_the_system_reports_no_queues_only_many_working_threads_are_cpu_bound() {
    for (name, expected) in [("cpu-bound", true), ("sync-bound", false), ("client-bound", false)] {
        let seen = Evidence { queued_threads: None, ..recorded(name)[0].clone() };
        assert_eq!(
            symptoms(&seen).iter().any(|it| it.cause == Cause::CpuBound),
            expected,
            "{name}"
        );
    }
}

#[test]
fn other_processes_are_blamed_only_if_they_ran_and_this_one_waited() {
    assert!(all_names().flat_map(recorded).all(|seen| !seen.others_competed()));
    let beside_another = |name| Evidence { others_cores: Some(1.0), ..recorded(name)[0].clone() };
    assert!(beside_another("cpu-bound").others_competed());
    assert!(!beside_another("healthy").others_competed());
}

#[test]
fn advice_that_is_a_setting_comes_with_the_workload_that_tries_it() {
    let tried = |cause: Cause, index: usize| {
        let remedy = advise(cause, &recorded(cause)[index]).1.unwrap();
        advice::to_try(remedy, &Workload { layout: LAYOUTS[index], ..workload(cause) }).unwrap().1
    };
    assert_eq!(tried(Cause::LogLock, 0).layout, Layout::FilePerTenant);
    assert_eq!(tried(Cause::SyncBound, 0).durability, Durability::Buffered);
    assert_eq!(tried(Cause::CheckpointStall, 0).memory_budget, 256 << 20);
    assert_eq!(tried(Cause::CacheMiss, 0).memory_budget, 64 << 20);
    assert_eq!(tried(Cause::TenantChurn, 1).max_open_tenants, workload("tenant-churn").tenants);
    assert!(tried(Cause::CpuBound, 0).workers() < workload("cpu-bound").workers());
    assert_eq!(tried(Cause::ClientBound, 0).workers(), 16);
}

#[test]
fn advice_on_the_log_lock_offers_only_what_the_workload_can_change() {
    let mut seen = Evidence { active_tenants: 1, ..recorded("log-lock")[0].clone() };
    for cores in [1, seen.contention.load.workers] {
        seen.contention.load.cores = cores;
        assert_eq!(
            advise(Cause::LogLock, &seen).1,
            (cores == 1).then_some(Remedy::FewerThreads { cores })
        );
    }
}

#[test]
fn advice_that_its_trial_refuted_is_not_given() {
    let (sure, wild) = (|rate: f64| [rate; 3], |rate: f64| [rate / 3.0, rate, rate * 3.0]);
    let outcomes = [
        (sure(200.0), true),
        (wild(150.0), true),
        (sure(101.0), false),
        (sure(63.0), false),
        (wild(90.0), false),
    ];
    for (rates, is_advised) in outcomes {
        let comparison =
            Comparison::new(&Rounds::from_iter(sure(100.0)), &Rounds::from_iter(rates));
        let trial = Trial {
            setting: "it".into(),
            ops_per_s: rates[1],
            p99_us: 1.0,
            steady: true,
            comparison,
        };
        let (cause, (evidence, advice, trial_before, refuted)) =
            (Cause::LogLock, Default::default());
        let mut finding = Finding {
            cause,
            layout: "",
            share: 0.5,
            evidence,
            advice,
            trial: trial_before,
            refuted,
        };
        finding.weigh(Remedy::FilePerTenant, trial, &Latency::default());
        assert_eq!(
            finding.advice.contains("file-per-tenant layout"),
            is_advised,
            "{}",
            finding.advice
        );
        assert_eq!((finding.trial.is_some(), finding.refuted.is_some()), (is_advised, !is_advised));
    }
}
