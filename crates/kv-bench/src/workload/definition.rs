//! A workload's settings, and the flags that override them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use data_bridge_kv::{Durability, Layout};

use super::limits;
use super::operation::{Mix, Operation};
use super::trace::Trace;
use crate::text::units;
use crate::{Error, Result};

/// A workload, ready to be inspected, run or diagnosed. [`Workload::load`] makes one.
#[derive(Clone, Debug)]
pub struct Workload {
    pub(crate) name: String,
    pub(crate) format: &'static str,
    pub(crate) requests: Requests,
    pub(crate) tenants: usize,
    /// A count for each tenant; the last stands for any further tenants. Empty leaves it to a trace's clients.
    pub(crate) workers_per_tenant: Vec<usize>,
    pub(crate) layout: Layout,
    pub(crate) durability: Durability,
    pub(crate) memory_budget: usize,
    pub(crate) max_open_tenants: usize,
    pub(crate) duration: Option<Duration>,
    /// Ends the run when there is no duration.
    pub(crate) operation_count: Option<u64>,
    pub(crate) think_time: Duration,
    /// The time for which it runs before anything is measured.
    pub(crate) warm_up: Duration,
    pub(crate) pacing: Pacing,
    pub(crate) documents: bool,
    pub(crate) seed: u64,
    pub(crate) notes: Vec<String>,
}

/// When a request is made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Pacing {
    /// As soon as its worker has the answer to the one before.
    ClosedLoop,
    /// At even steps, so that all workers together make this many a second.
    Rate(f64),
    /// At its own time in the trace.
    Trace,
}

#[derive(Clone, Debug)]
pub(crate) enum Requests {
    Generated(Generated),
    Trace(Arc<Trace>),
}

#[derive(Clone, Debug)]
pub(crate) struct Generated {
    pub mix: Mix,
    /// How many records each tenant starts with.
    pub records: usize,
    pub value_bytes: usize,
    pub keys: Keys,
    /// Whether records are in key order, rather than scattered by a hash.
    pub ordered: bool,
    pub scan_rows: (usize, usize),
    pub zipfian_scans: bool,
}

/// How a request chooses its record.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Keys {
    Uniform,
    Zipfian,
    Latest,
    Sequential,
    /// `requests` of the requests go to the first `records` of the records.
    Hotspot {
        records: f64,
        requests: f64,
    },
    /// `requests` of the requests go to the newest `records` of the records, and the rest tail off.
    Exponential {
        records: f64,
        requests: f64,
    },
    /// Uniform, over keys that are picked to share a shard.
    OneShard,
}

/// What the flags of `kv-bench` set. Whatever is set here overrides the workload's own setting.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Settings {
    /// How many tenants share the store.
    pub tenants: Option<usize>,
    /// How many threads each tenant has.
    pub workers_per_tenant: Option<usize>,
    /// The length of each timed run.
    pub duration: Option<Duration>,
    /// For how long each run goes before anything is measured.
    pub warm_up: Option<Duration>,
    /// Requests a second, made whether or not the store keeps up. Latency then counts from when a
    /// request was due. A diagnosis ignores it.
    pub rate: Option<f64>,
    /// Make each request of a trace at its own time. A diagnosis ignores it.
    pub keep_timing: bool,
    /// Make a diagnosis of bursts, which last a second each, and not of steady runs.
    pub quick: bool,
    /// The store's durability.
    pub durability: Option<Durability>,
    /// The store's memory budget, in bytes.
    pub memory_budget: Option<usize>,
    /// The size of the pool of open tenants.
    pub max_open_tenants: Option<usize>,
    /// The layout for [`Workload::run`]; a diagnosis tries both.
    pub layout: Option<Layout>,
    /// The seed of the generated requests.
    pub seed: Option<u64>,
    /// Where the scratch directory is made. By default, a temporary directory on a real disk.
    pub dir: Option<PathBuf>,
    /// Store JSON documents in collections, instead of bytes in families.
    pub documents: bool,
    /// Show a progress bar, if standard error is a terminal.
    pub progress: bool,
}

impl Default for Generated {
    fn default() -> Generated {
        Generated {
            mix: Mix::crud(),
            records: 10_000,
            value_bytes: 1024,
            keys: Keys::Uniform,
            ordered: false,
            scan_rows: (1, 100),
            zipfian_scans: false,
        }
    }
}

impl Generated {
    pub(super) fn check(&self) -> Result<(), String> {
        if self.records == 0 && self.mix.share(Operation::Create) < 1.0 {
            return Err("there are 0 records, but the mix has operations that need one".to_owned());
        }
        if self.keys == Keys::OneShard {
            limits::within(self.records, limits::ONE_SHARD_RECORDS)
                .map_err(|cause| format!("with one-shard keys, {cause}"))?;
        }
        Ok(())
    }
}

impl Workload {
    pub(super) fn new(name: &str, format: &'static str, requests: Requests) -> Workload {
        Workload {
            name: crate::text::printable(name.as_bytes()),
            format,
            requests,
            tenants: 3,
            workers_per_tenant: vec![10],
            layout: Layout::SingleFile,
            durability: Durability::Sync,
            memory_budget: 256 << 20,
            max_open_tenants: 64,
            duration: None,
            operation_count: None,
            think_time: Duration::ZERO,
            warm_up: Duration::ZERO,
            pacing: Pacing::ClosedLoop,
            documents: false,
            seed: 1,
            notes: Vec::new(),
        }
    }

    /// This workload with `settings` laid over it, checked against the limits.
    pub(crate) fn with(&self, settings: &Settings) -> Result<Workload> {
        let workload = Workload {
            tenants: settings.tenants.unwrap_or(self.tenants),
            workers_per_tenant: settings
                .workers_per_tenant
                .map_or_else(|| self.workers_per_tenant.clone(), |n| vec![n]),
            layout: settings.layout.unwrap_or(self.layout),
            durability: settings.durability.unwrap_or(self.durability),
            memory_budget: settings.memory_budget.unwrap_or(self.memory_budget),
            max_open_tenants: settings.max_open_tenants.unwrap_or(self.max_open_tenants),
            duration: settings.duration.or(self.duration),
            warm_up: settings.warm_up.unwrap_or(self.warm_up),
            pacing: match (settings.rate, settings.keep_timing) {
                (Some(_), true) => {
                    return Err(Error::new("a run has either a rate or its trace's timing"));
                }
                (Some(rate), _) => Pacing::Rate(rate),
                (_, true) => Pacing::Trace,
                _ => Pacing::ClosedLoop,
            },
            documents: settings.documents || self.documents,
            seed: settings.seed.unwrap_or(self.seed),
            ..self.clone()
        };
        workload.check().map_err(Error::new)?;
        Ok(workload)
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let check = |name: &str, count, range| {
            limits::within(count, range).map_err(|cause| format!("{name}: {cause}"))
        };
        check("tenants", self.tenants, limits::TENANTS)?;
        for &workers in &self.workers_per_tenant {
            check("workers per tenant", workers, limits::WORKERS)?;
        }
        check("workers in all tenants", self.workers(), limits::WORKERS)?;
        check("memory budget in bytes", self.memory_budget, limits::MEMORY_BUDGET)?;
        check("max open tenants", self.max_open_tenants, limits::OPEN_TENANTS)?;
        if self.duration == Some(Duration::ZERO) {
            return Err("duration: it must be longer than 0s".to_owned());
        }
        match (self.pacing, &self.requests) {
            (Pacing::Rate(rate), _) if !limits::RATE.contains(&rate) => {
                return Err(format!(
                    "rate: {rate} is outside the limits of 0.001 to 1,000,000,000"
                ));
            }
            (Pacing::Trace, Requests::Trace(trace)) if trace.summary.times.are_known() => {}
            (Pacing::Trace, _) => {
                return Err(format!(
                    "{} does not give a time for each request; use --rate",
                    self.name
                ));
            }
            _ => {}
        }
        let value_bytes = match &self.requests {
            Requests::Generated(generated) => generated.value_bytes,
            Requests::Trace(trace) => trace.summary.largest_value_bytes,
        };
        if value_bytes as u64 * self.workers() as u64 > limits::BUFFER_BYTES {
            let limit = units::size(limits::BUFFER_BYTES);
            return Err(format!(
                "a value for each worker takes more than the limit of {limit}; use fewer workers"
            ));
        }
        Ok(())
    }

    pub(crate) fn scans(&self) -> bool {
        match &self.requests {
            Requests::Generated(generated) => generated.mix.share(Operation::Scan) > 0.0,
            Requests::Trace(trace) => trace.summary.mix().contains_key(&Operation::Scan),
        }
    }

    pub(crate) fn workers_of(&self, tenant: usize) -> usize {
        self.workers_per_tenant.get(tenant).or(self.workers_per_tenant.last()).copied().unwrap_or(0)
    }

    /// The number of threads that make requests.
    pub(crate) fn workers(&self) -> usize {
        let asked = (0..self.tenants).map(|tenant| self.workers_of(tenant)).sum();
        match &self.requests {
            Requests::Generated(_) => asked,
            Requests::Trace(trace) => trace.workers(asked),
        }
    }
}
