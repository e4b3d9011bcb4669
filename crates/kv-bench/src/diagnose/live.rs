//! The diagnosis of a store that another process has open. It makes no load.

use std::path::Path;
use std::time::Duration;

use data_bridge_kv::internal::Session;
use data_bridge_kv::internal::diagnosis::diagnosis_of;
use data_bridge_kv::internal::request::{Observe, Observed};
use data_bridge_kv::{BudgetPoint, WaitShares};
use serde::Serialize;

use super::advice::Finding;
use crate::text::printable;
use crate::{Error, Result};

const DEFAULT_WINDOW: Duration = Duration::from_secs(10);
pub(super) const OTHERS_COMPETED: &str = "Other processes competed for the cores.";

#[derive(Debug, Serialize)]
pub(crate) struct LiveDiagnosis {
    pub findings: Vec<Finding>,
    pub waits: WaitShares,
    pub budget_curve: Vec<BudgetPoint>,
    pub notes: Vec<String>,
    #[serde(skip)]
    pub dir: String,
    #[serde(skip)]
    pub seen: Observed,
}

impl LiveDiagnosis {
    pub fn of(dir: &Path, window: Option<Duration>) -> Result<LiveDiagnosis> {
        let window = window.unwrap_or(DEFAULT_WINDOW);
        if window.is_zero() {
            return Err(Error::new("duration: it must be longer than 0s"));
        }
        let store = Session::of_running(dir)?;
        let _spinner = crate::system::terminal::spinner(format!(
            "observing for {}",
            humantime::format_duration(window)
        ));
        let seen = store.ask(Observe { window })?;
        let (found, layout) = (diagnosis_of(&seen.evidence), layout_of(&seen));
        let finding = |data_bridge_kv::Finding { cause, share, evidence, advice, .. }| Finding {
            cause,
            layout,
            share,
            evidence,
            advice,
            trial: None,
            refuted: None,
        };
        let notes = [
            (
                seen.all.reads_per_s + seen.all.writes_per_s == 0.0,
                "No call ended during the window.",
            ),
            (
                !found.findings.is_empty(),
                "The advice has not been tried. To try it, diagnose a recorded trace, or a workload file that is like this load.",
            ),
            (seen.evidence.others_competed(), OTHERS_COMPETED),
        ];
        Ok(LiveDiagnosis {
            findings: found.findings.into_iter().map(finding).collect(),
            waits: found.waits,
            budget_curve: found.budget_curve,
            notes: notes
                .into_iter()
                .filter(|(applies, _)| *applies)
                .map(|(_, note)| note.to_owned())
                .collect(),
            dir: printable(dir.as_os_str().as_encoded_bytes()),
            seen,
        })
    }

    pub fn layout(&self) -> &'static str {
        layout_of(&self.seen)
    }
}

fn layout_of(seen: &Observed) -> &'static str {
    if seen.evidence.has_file_per_tenant { "file-per-tenant" } else { "single-file" }
}
