//! A diagnosis, for a terminal: the verdict first.

use std::fmt;

use super::tables::NO_FINDINGS;
use crate::Diagnosis;
use crate::text::grid::{write_notes, write_wrapped};
use crate::text::units::percent;

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_wrapped(f, "Verdict: ", &self.verdict)?;
        write_wrapped(f, "Workload: ", &self.shape())?;
        if self.findings.is_empty() {
            writeln!(f, "\n{NO_FINDINGS}")?;
        }
        for (number, finding) in (1..).zip(&self.findings) {
            let cause: &str = finding.cause.into();
            writeln!(
                f,
                "\n{number}. {cause}: {} of worker time in {}",
                percent(finding.share),
                finding.layout
            )?;
            write_wrapped(f, "   Evidence: ", &finding.evidence)?;
            write_wrapped(f, "   Advice:   ", &finding.advice)?;
        }
        let tables = [
            self.throughput_table(),
            self.waits_table(),
            self.shards_table(),
            self.hot_keys_table(),
            self.fairness_table(),
            Diagnosis::scaling_table("ops/s by workers", &self.worker_scaling),
            Diagnosis::scaling_table("ops/s by tenants", &self.tenant_scaling),
            self.file_system.table(),
        ];
        tables.iter().try_for_each(|table| write!(f, "\n{table}"))?;
        write_notes(f, &self.notes)
    }
}
