//! Turns a cause into a finding: the workload that tries its remedy, and the advice that is left afterwards.

use data_bridge_kv::internal::advice::Remedy;
use data_bridge_kv::internal::evidence::Evidence;
use data_bridge_kv::internal::rules::{Symptom, symptoms, without_residuals};
use data_bridge_kv::{Cause, Durability, Layout};
use serde::Serialize;

use super::compare::{Comparison, Outcome};
use crate::Workload;
use crate::run::Latency;
use crate::text::counted;
use crate::text::units::{grouped, latency, size};

/// A trial never takes more memory than this.
const MOST_TRIAL_BUDGET: u64 = 4 << 30;

#[derive(Debug, Serialize)]
pub(crate) struct Finding {
    pub cause: Cause,
    /// The layout in which the evidence was measured.
    pub layout: &'static str,
    /// The share of the time that the cause takes.
    pub share: f64,
    pub evidence: String,
    pub advice: String,
    /// The trial of the setting that is advised.
    pub trial: Option<Trial>,
    /// The trial of a setting that is not advised, since it did not help.
    pub refuted: Option<Trial>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Trial {
    pub setting: String,
    pub ops_per_s: f64,
    pub p99_us: f64,
    pub steady: bool,
    #[serde(flatten)]
    pub comparison: Comparison,
}

/// Each cause once, largest share first, with the index of the layout that its evidence is from.
pub(super) fn in_either_layout(layouts: [&Evidence; 2]) -> Vec<(usize, Symptom)> {
    let mut found: Vec<(usize, Symptom)> = Vec::new();
    for (index, evidence) in layouts.into_iter().enumerate() {
        for symptom in symptoms(evidence) {
            // A cause in both is shown for the default layout, unless it is much worse in the other.
            match found.iter_mut().find(|(_, known)| known.cause == symptom.cause) {
                Some(known) if symptom.share > 1.5 * known.1.share => *known = (index, symptom),
                Some(_) => {}
                None => found.push((index, symptom)),
            }
        }
    }
    found.sort_by(|a, b| b.1.share.total_cmp(&a.1.share));
    without_residuals(found, |(_, symptom)| symptom.cause)
}

/// The remedy in a few words, and the workload with it. `None` if it cannot be tried.
pub(super) fn to_try(remedy: Remedy, workload: &Workload) -> Option<(String, Workload)> {
    let with_workers = |factor: f64| {
        scale_workers(workload, factor).map(|it| (counted(it.workers(), "worker"), it))
    };
    let same = workload.clone();
    let changed = match remedy {
        Remedy::FilePerTenant => {
            ("file-per-tenant".to_owned(), Workload { layout: Layout::FilePerTenant, ..same })
        }
        Remedy::Buffered => (
            "buffered durability".to_owned(),
            Workload { durability: Durability::Buffered, ..same },
        ),
        Remedy::Budget { bytes, .. } => {
            let memory_budget =
                usize::try_from(bytes).ok().filter(|_| bytes <= MOST_TRIAL_BUDGET)?;
            (format!("a budget of {}", size(bytes)), Workload { memory_budget, ..same })
        }
        Remedy::Pool { tenants } => {
            (format!("a pool of {tenants}"), Workload { max_open_tenants: tenants, ..same })
        }
        Remedy::FewerThreads { cores } => with_workers(cores as f64 / workload.workers() as f64)?,
        Remedy::MoreWorkers => with_workers(4.0)?,
    };
    changed.1.check().is_ok().then_some(changed)
}

impl Finding {
    /// Advises the remedy, unless its trial did not beat the figures from `before`.
    pub(super) fn weigh(&mut self, remedy: Remedy, trial: Trial, before: &Latency) {
        let figures = format!(
            "{} ops/s{} against {}, {}, and a p99 of {} against {}",
            grouped(trial.ops_per_s),
            if trial.steady { "" } else { " in a burst" },
            grouped(before.ops_per_s),
            trial.comparison.times(),
            latency(trial.p99_us),
            latency(before.p99_us)
        );
        let (setting, Comparison { outcome, gain, .. }) = (&trial.setting, trial.comparison);
        let (text, verdict) = match outcome {
            Outcome::Faster => (format!(" {remedy} Tried {setting}: {figures}."), &mut self.trial),
            Outcome::TooNoisy if gain > 1.0 => (
                format!(" {remedy} Tried {setting}: {figures}, which is too noisy to tell."),
                &mut self.trial,
            ),
            Outcome::TooNoisy => (
                format!(" A trial of {setting} was too noisy to tell: {figures}."),
                &mut self.refuted,
            ),
            _ => (format!(" A trial showed no gain from {setting}: {figures}."), &mut self.refuted),
        };
        *verdict = Some(trial);
        self.advice += &text;
    }
}

/// The workload with each tenant's workers multiplied by `factor`, keeping at least one. `None` if that changes nothing.
pub(super) fn scale_workers(workload: &Workload, factor: f64) -> Option<Workload> {
    let workers_per_tenant = fixed_workers(workload)
        .iter()
        .map(|&workers| ((workers as f64 * factor).round() as usize).max(1))
        .collect();
    let scaled = Workload { workers_per_tenant, ..workload.clone() };
    (scaled.workers() != workload.workers() && scaled.check().is_ok()).then_some(scaled)
}

/// The workers of each tenant, also where a trace's clients decide their number.
fn fixed_workers(workload: &Workload) -> Vec<usize> {
    match workload.requests {
        crate::workload::Requests::Trace(_) => vec![workload.workers().div_ceil(workload.tenants)],
        crate::workload::Requests::Generated(_) => workload.workers_per_tenant.clone(),
    }
}
