//! Makes the runs of a diagnosis, and decides how many are enough.

use std::time::{Duration, Instant};

use data_bridge_kv::internal::evidence::{Contention, Evidence};
use data_bridge_kv::{BudgetPoint, Layout};
use serde::Serialize;

use super::compare::{Comparison, Outcome, Rounds};
use super::fairness::Fairness;
use crate::run::{Manner, Run, Runner};
use crate::{Result, Settings, Workload};

pub(super) const LAYOUTS: [Layout; 2] = [Layout::SingleFile, Layout::FilePerTenant];
const MOST_ROUNDS: usize = 3;
/// A steady comparison that is still unclear gets another round only if that would end by this time:
/// first for the layouts, and then for a trial.
const LAYOUTS_DEADLINE: Duration = Duration::from_secs(70);
const TRIALS_DEADLINE: Duration = Duration::from_secs(100);

/// The rounds of one configuration so far.
#[derive(Default)]
pub(super) struct Series {
    rounds: Rounds,
    runs: Vec<(Run, Evidence)>,
}

/// The median round of one configuration.
#[derive(Debug, Serialize)]
pub(crate) struct LayoutRun {
    #[serde(flatten)]
    pub run: Run,
    pub rounds_ops_per_s: Rounds,
    #[serde(flatten)]
    pub contention: Contention,
    pub fairness: Option<Fairness>,
    #[serde(skip)]
    pub evidence: Evidence,
}

impl Series {
    fn median(mut self) -> LayoutRun {
        let (run, evidence) = self.runs.swap_remove(self.rounds.median_round());
        let (fairness, contention) = (Fairness::of(&run), evidence.contention.clone());
        LayoutRun { run, rounds_ops_per_s: self.rounds, contention, fairness, evidence }
    }
}

impl LayoutRun {
    pub fn budget_curve(&self) -> &[BudgetPoint] {
        &self.evidence.budget_curve
    }
}

/// Every run is observed, so that they compare. One whose workload has no duration lasts until it is steady.
pub(super) struct Lab {
    pub runner: Runner,
    began: Instant,
    pub errors: u64,
    pub first_error: Option<String>,
}

impl Lab {
    pub fn new(settings: &Settings) -> Result<Lab> {
        Ok(Lab {
            runner: Runner::new(settings)?,
            began: Instant::now(),
            errors: 0,
            first_error: None,
        })
    }

    pub fn run(&mut self, workload: &Workload, series: &mut Series) -> Result<()> {
        let until_steady = workload.duration.is_none();
        let measured = self
            .runner
            .run(workload, Manner { is_observed: true, is_live: false, until_steady })?;
        self.errors += measured.run.errors;
        self.first_error =
            self.first_error.take().or_else(|| measured.run.error_messages.first().cloned());
        series
            .rounds
            .add(measured.run.ops_per_s(), if until_steady { &measured.thirds } else { &[] });
        series.runs.push((measured.run, measured.evidence.unwrap_or_default()));
        Ok(())
    }

    pub fn once(&mut self, workload: &Workload) -> Result<LayoutRun> {
        let mut series = Series::default();
        self.run(workload, &mut series).map(|()| series.median())
    }

    /// Plays rounds until there are enough. Each is given its number, and says whether the answer is clear.
    fn play(
        &mut self,
        workload: &Workload,
        deadline: Duration,
        mut round: impl FnMut(&mut Lab, usize) -> Result<bool>,
    ) -> Result<()> {
        for number in 0..MOST_ROUNDS {
            let began = Instant::now();
            let is_clear = round(self, number)?;
            if workload.duration.is_none()
                && (is_clear || self.began.elapsed() + began.elapsed() > deadline)
            {
                break;
            }
        }
        Ok(())
    }

    pub fn both_layouts(&mut self, workload: &Workload) -> Result<[LayoutRun; 2]> {
        let mut both = <[Series; 2]>::default();
        self.play(workload, LAYOUTS_DEADLINE, |lab, round| {
            lab.runner.progress.expect_runs(if round == 0 { 0 } else { LAYOUTS.len() });
            // The layouts take turns to go first, so that a drift in the machine's speed favours neither.
            for index in [round % 2, 1 - round % 2] {
                lab.run(
                    &Workload { layout: LAYOUTS[index], ..workload.clone() },
                    &mut both[index],
                )?;
            }
            Ok(workload.tenants == 1 || is_clear(&both[0].rounds, &both[1].rounds))
        })?;
        Ok(both.map(Series::median))
    }

    pub fn trial(&mut self, changed: &Workload, before: &Rounds) -> Result<LayoutRun> {
        let mut series = Series::default();
        self.play(changed, TRIALS_DEADLINE, |lab, _| {
            lab.runner.progress.expect_runs(1);
            lab.run(changed, &mut series).map(|()| is_clear(before, &series.rounds))
        })?;
        Ok(series.median())
    }
}

fn is_clear(first: &Rounds, second: &Rounds) -> bool {
    Comparison::new(first, second).outcome != Outcome::TooNoisy
}
