//! The result of one run.

use std::collections::BTreeMap;

use serde::Serialize;

use super::latency::{Latencies, Latency};
use super::timed::Timed;
use crate::Workload;
use crate::target::Schema;
use crate::text::printable;
use crate::text::units;
use crate::workload::{Operation, Pacing, Requests};

const MAX_ERROR_MESSAGES: usize = 5;
/// A paced run that is no later than this has kept up.
const LATE_US: f64 = 100_000.0;

/// Throughput and latency of one run. It prints as tables and serializes as the JSON of `kv-bench run`.
#[derive(Clone, Debug, Serialize)]
pub struct Run {
    pub(crate) workload: String,
    pub(crate) layout: &'static str,
    pub(crate) durability: &'static str,
    pub(crate) workers: usize,
    pub(crate) warm_up_s: f64,
    pub(crate) duration_s: f64,
    pub(crate) steady: bool,
    /// Why it was not steady.
    #[serde(skip)]
    pub(crate) unsteadiness: Option<&'static str>,
    /// `ops`, `ops_per_s` and the latency of all operations together.
    #[serde(flatten)]
    pub(crate) all: Latency,
    pub(crate) errors: u64,
    pub(crate) error_messages: Vec<String>,
    pub(crate) misses: u64,
    pub(crate) log_bytes: u64,
    pub(crate) operations: BTreeMap<Operation, Latency>,
    pub(crate) tenants: Vec<TenantRun>,
    pub(crate) ops_by_second: Vec<u64>,
    pub(crate) timeline_ops_per_s: Vec<f64>,
    pub(crate) notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct TenantRun {
    pub name: String,
    /// `None` for a trace, whose workers serve every tenant.
    pub workers: Option<usize>,
    #[serde(flatten)]
    pub all: Latency,
    pub errors: u64,
    pub log_bytes: u64,
    pub operations: BTreeMap<Operation, Latency>,
}

/// Latencies by operation, as they are added up.
#[derive(Default)]
struct Sums(BTreeMap<Operation, Latencies>);

impl Sums {
    fn add(&mut self, operation: Operation, latencies: &Latencies) {
        self.0.entry(operation).or_default().merge(latencies);
    }

    fn summary(&self, seconds: f64) -> (Latency, BTreeMap<Operation, Latency>) {
        let mut all = Latencies::default();
        self.0.values().for_each(|latencies| all.merge(latencies));
        (
            all.summary(seconds),
            self.0
                .iter()
                .map(|(operation, latencies)| (*operation, latencies.summary(seconds)))
                .collect(),
        )
    }
}

/// The throughput of each second. A last part of under half a second is joined to the second before.
fn timeline(ops_by_second: &[u64], seconds: f64) -> Vec<f64> {
    let last = (seconds.round() as usize).saturating_sub(1);
    let whole = (0..last).map(|second| ops_by_second.get(second).map_or(0.0, |ops| *ops as f64));
    let rest = ops_by_second.iter().skip(last).sum::<u64>() as f64;
    whole.chain([units::ratio(rest, seconds - last as f64).round()]).collect()
}

impl Run {
    pub(crate) fn new(
        workload: &Workload,
        schema: &Schema,
        Timed { tallies, history, .. }: &Timed,
        logged: impl Fn(&str) -> u64,
    ) -> Run {
        let seconds = tallies.iter().map(|tally| tally.length_ns).max().unwrap_or(0) as f64 / 1e9;
        let mut sums = Sums::default();
        let mut tenants = Vec::new();
        for (index, name) in schema.tenants.iter().enumerate() {
            let (mut own, mut errors) = (Sums::default(), 0);
            for tenant in tallies.iter().filter_map(|tally| {
                tally.tenants.get(index.checked_sub(tally.first_tenant)?)?.as_ref()
            }) {
                errors += tenant.errors;
                for (operation, latencies) in Operation::ALL.into_iter().zip(&tenant.latencies) {
                    latencies.iter().for_each(|latencies| own.add(operation, latencies));
                }
            }
            own.0.iter().for_each(|(operation, latencies)| sums.add(*operation, latencies));
            let (all, operations) = own.summary(seconds);
            let workers = matches!(workload.requests, Requests::Generated(_))
                .then(|| workload.workers_of(index));
            tenants.push(TenantRun {
                name: printable(name.as_bytes()),
                workers,
                all,
                errors,
                log_bytes: logged(name),
                operations,
            });
        }

        let mut ops_by_second =
            vec![0; tallies.iter().map(|tally| tally.ops_by_second.len()).max().unwrap_or(0)];
        let mut error_messages = Vec::new();
        for tally in tallies {
            ops_by_second.iter_mut().zip(&tally.ops_by_second).for_each(|(sum, ops)| *sum += ops);
            for message in &tally.error_messages {
                if error_messages.len() < MAX_ERROR_MESSAGES && !error_messages.contains(message) {
                    error_messages.push(message.clone());
                }
            }
        }
        let (all, operations) = sums.summary(seconds);
        let (unsteadiness, mut notes) = (history.unsteadiness(), workload.notes.clone());
        if workload.pacing != Pacing::ClosedLoop {
            notes.push("Latency counts from when each request was due.".to_owned());
            let behind_us =
                tallies.iter().map(|tally| tally.behind_ns / 1000).max().unwrap_or(0) as f64;
            notes.extend((behind_us > LATE_US).then(|| {
                let behind = units::latency(behind_us);
                format!("The run ended {behind} behind its schedule, and the requests that were still due are not counted.")
            }));
        }
        Run {
            workload: workload.name.clone(),
            layout: units::layout(workload.layout),
            durability: units::durability(workload.durability),
            workers: tallies.len(),
            warm_up_s: history.measured_from.map_or(0.0, |from| history.samples[from].at_s),
            duration_s: seconds,
            steady: unsteadiness.is_none(),
            unsteadiness,
            all,
            errors: tenants.iter().map(|tenant| tenant.errors).sum(),
            error_messages,
            misses: tallies.iter().map(|tally| tally.misses).sum(),
            log_bytes: tenants.iter().map(|tenant| tenant.log_bytes).sum(),
            operations,
            tenants,
            timeline_ops_per_s: timeline(&ops_by_second, seconds),
            ops_by_second,
            notes,
        }
    }

    /// The operations that succeeded, with the right answer, in a second.
    pub fn ops_per_s(&self) -> f64 {
        self.all.ops_per_s
    }

    /// The operations that failed or gave a wrong answer.
    pub fn errors(&self) -> u64 {
        self.errors
    }
}
