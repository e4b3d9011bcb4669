//! A diagnosis, for a terminal: the verdict first.

use std::fmt;

use data_bridge_kv::internal::evidence::Evidence;

use super::waits::{NO_FINDINGS, whole};
use crate::Diagnosis;
use crate::diagnose::Finding;
use crate::text::grid::{write_notes, write_wrapped};
use crate::text::units::percent;

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_wrapped(f, "Verdict: ", &self.verdict)?;
        write_wrapped(f, "Workload: ", &self.shape())?;
        write_findings(f, &self.findings, &self.layouts[0].evidence)?;
        self.tables().iter().try_for_each(|table| write!(f, "\n{table}"))?;
        write_notes(f, &self.notes)
    }
}

pub(super) fn write_findings(
    f: &mut fmt::Formatter<'_>,
    findings: &[Finding],
    seen: &Evidence,
) -> fmt::Result {
    if findings.is_empty() {
        writeln!(f, "\n{NO_FINDINGS}")?;
    }
    for (number, Finding { cause, share, layout, evidence, advice, .. }) in (1..).zip(findings) {
        writeln!(f, "\n{number}. {cause}: {} of {} in {layout}", percent(*share), whole(seen))?;
        write_wrapped(f, "   Evidence: ", evidence)?;
        write_wrapped(f, "   Advice:   ", advice)?;
    }
    Ok(())
}
