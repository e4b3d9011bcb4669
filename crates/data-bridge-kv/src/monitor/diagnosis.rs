//! The findings of a running store, as a call.

use super::advice::advise;
use super::curve::BudgetPoint;
use super::evidence::{Evidence, WaitShares};
use super::rules::{Cause, Symptom, symptoms};
use super::window::{Whole, Window};
use crate::engine::Call;
use crate::{Result, Store};
use serde::Serialize;
use std::time::Duration;

/// What [`Store::diagnose`] found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The largest share comes first. A healthy store has none.
    pub findings: Vec<Finding>,
    /// Where the time in calls went.
    pub waits: WaitShares,
    /// The hit rate at each half doubling, from a quarter of the budget to 16 times it.
    pub budget_curve: Vec<BudgetPoint>,
}

/// One cause of waiting.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Why calls wait.
    pub cause: Cause,
    /// The share of their time that it takes.
    pub share: f64,
    /// What was seen, in sentences. Names and keys in it are printable.
    pub evidence: String,
    /// What to change.
    pub advice: String,
}

/// Internal: the findings that `seen` gives.
pub fn diagnosis_of(seen: &Evidence) -> Diagnosis {
    let finding = |Symptom { cause, share, evidence }| {
        let (always, remedy) = advise(cause, seen);
        let advice = remedy.map_or(always.to_owned(), |remedy| format!("{always} {remedy}"));
        Finding { cause, share, evidence, advice }
    };
    let findings = symptoms(seen).into_iter().map(finding).collect();
    Diagnosis { findings, waits: seen.contention.waits, budget_curve: seen.budget_curve.clone() }
}

impl Store {
    /// Observes the calls that other threads make for `window`, and names the causes of their waits.
    /// It makes no load, and leaves any [profile](Store::start_profile) alone.
    ///
    /// ```
    /// let store = data_bridge_kv::Store::in_memory()?;
    /// for finding in store.diagnose(std::time::Duration::from_millis(10))?.findings {
    ///     println!("{}: {} {}", finding.cause, finding.evidence, finding.advice);
    /// }
    /// # Ok::<(), data_bridge_kv::Error>(())
    /// ```
    pub fn diagnose(&self, window: Duration) -> Result<Diagnosis> {
        self.diagnose_in(Call::BLOCKING, window)
    }

    fn diagnose_in(&self, call: Call<'_>, window: Duration) -> Result<Diagnosis> {
        let seen = Window::watch(self, window, || call.check_not_cancelled().is_err())?;
        Ok(diagnosis_of(&seen.evidence(Whole::Calls)))
    }
}

#[cfg(feature = "tokio")]
impl crate::AsyncStore {
    /// See [`Store::diagnose`]. Dropping the future ends the window.
    pub async fn diagnose(&self, window: Duration) -> Result<Diagnosis> {
        let store = self.blocking().clone();
        let diagnose = move |call: Call<'_>| store.diagnose_in(call, window);
        crate::api::asynchronous::pipeline::spawn_cancellable(diagnose).await
    }
}
