//! What a workload holds, without running it.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::trace::Counts;
use super::{Operation, Requests, Workload};
use crate::text::grid::{Grid, write_notes};
use crate::text::units::{self, grouped, percent};
use crate::text::{counted, excerpt};

/// What a workload holds. It prints as text and serializes as the JSON of `kv-bench inspect`.
#[derive(Debug, Serialize)]
pub struct Inspection {
    workload: String,
    format: &'static str,
    mix: BTreeMap<Operation, f64>,
    tenants: usize,
    #[serde(flatten)]
    detail: Detail,
    notes: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
enum Detail {
    Generated {
        workers: usize,
        records: usize,
        value_bytes: usize,
        distribution: &'static str,
        durability: &'static str,
        operation_count: Option<u64>,
    },
    Trace(Counts),
}

impl Workload {
    /// Describes the workload: its mix and, for a trace, its requests, keys and hottest keys.
    pub fn inspect(&self) -> Inspection {
        let (mix, detail) = match &self.requests {
            Requests::Generated(generated) => (
                generated.mix.shares(),
                Detail::Generated {
                    workers: self.workers(),
                    records: generated.records,
                    value_bytes: generated.value_bytes,
                    distribution: generated.keys.into(),
                    durability: units::durability(self.durability),
                    operation_count: self.operation_count,
                },
            ),
            Requests::Trace(trace) => {
                (trace.summary.mix(), Detail::Trace(trace.summary.counts.clone()))
            }
        };
        let (workload, notes) = (self.name.clone(), self.notes.clone());
        Inspection { workload, format: self.format, mix, tenants: self.tenants, detail, notes }
    }
}

impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): {}, ", self.workload, self.format, counted(self.tenants, "tenant"))?;
        let mut mix = Grid::new(["operation", "share"]);
        for (operation, share) in &self.mix {
            mix.row([operation.name().to_owned(), percent(*share)]);
        }
        match &self.detail {
            Detail::Generated {
                workers, records, value_bytes, distribution, durability, ..
            } => {
                let (workers, records) = (counted(*workers, "worker"), counted(*records, "record"));
                let bytes = counted(*value_bytes, "byte");
                write!(
                    f,
                    "{workers}, {records} of {bytes} a tenant, {distribution} keys, {durability}\n\n{mix}"
                )?;
            }
            Detail::Trace(counts) => {
                let Counts { requests, keys, approximate, clients, hot_keys, commands, .. } =
                    counts;
                let about = if *approximate { "about " } else { "" };
                let clients = if *clients == 0 {
                    "no client ids".to_owned()
                } else {
                    counted(*clients, "client")
                };
                writeln!(
                    f,
                    "{}, {about}{}, {clients}",
                    counted(*requests as usize, "request"),
                    counted(*keys as usize, "key")
                )?;
                let mut by_command = Grid::new(["command", "requests"]);
                for (command, requests) in commands {
                    by_command.row([command.clone(), grouped(*requests as f64)]);
                }
                let mut hottest = Grid::new(["hottest keys", "tenant", "requests"]);
                for hot in hot_keys {
                    hottest.row([
                        excerpt(&hot.key),
                        excerpt(&hot.tenant),
                        grouped(hot.requests as f64),
                    ]);
                }
                write!(f, "\n{mix}\n{by_command}\n{hottest}")?;
            }
        }
        write_notes(f, &self.notes)
    }
}
