//! The diagnostic: both layouts in turn, the causes of their waits, a trial of each piece of advice, and scaling.

mod advice;
mod compare;
mod contention;
mod fairness;
mod probe;
mod rules;
#[cfg(test)]
mod tests;
mod verdict;

use std::time::Duration;

use data_bridge_kv::Layout;
use serde::Serialize;

use compare::{Comparison, Rounds};
pub(crate) use contention::{Contention, Waits};
pub(crate) use fairness::{Fairness, Standing};
use probe::Probe;
use rules::{Cause, Symptom};

use crate::run::{Run, Runner};
use crate::system::scratch::Scratch;
use crate::text::units::{self, grouped, percent};
use crate::{Result, Settings, Workload};

const LAYOUTS: [Layout; 2] = [Layout::SingleFile, Layout::FilePerTenant];
const ROUNDS: usize = 3;
const DEFAULT_DURATION: Duration = Duration::from_secs(1);
const LONGEST_PROBE: Duration = Duration::from_millis(100);

/// Where a workload's time goes, which layout suits it, and what to change. It prints as text and serializes as the
/// JSON of `kv-bench diagnose`.
#[derive(Debug, Serialize)]
pub struct Diagnosis {
    pub(crate) workload: String,
    pub(crate) recommended_layout: &'static str,
    pub(crate) verdict: String,
    pub(crate) findings: Vec<Finding>,
    pub(crate) layouts: [LayoutRun; 2],
    pub(crate) worker_scaling: Vec<Point>,
    pub(crate) tenant_scaling: Vec<Point>,
    pub(crate) file_system: Probe,
    /// The failed operations of all the runs together.
    pub(crate) errors: u64,
    pub(crate) notes: Vec<String>,
}

/// The median round of one layout.
#[derive(Debug, Serialize)]
pub(crate) struct LayoutRun {
    #[serde(flatten)]
    pub run: Run,
    pub rounds_ops_per_s: Rounds,
    #[serde(flatten)]
    pub contention: Contention,
    pub fairness: Option<Fairness>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Finding {
    pub cause: Cause,
    /// The layout in which the evidence was measured.
    pub layout: &'static str,
    /// The share of worker time that the cause takes.
    pub share: f64,
    pub evidence: String,
    pub advice: String,
    pub trial: Option<Trial>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Trial {
    setting: String,
    ops_per_s: f64,
    p99_us: f64,
    #[serde(flatten)]
    comparison: Comparison,
}

#[derive(Debug, Serialize)]
pub(crate) struct Point {
    pub tenants: usize,
    pub workers: usize,
    pub single_file_ops_per_s: f64,
    pub file_per_tenant_ops_per_s: f64,
}

impl Workload {
    /// Runs the workload in both layouts, and at other numbers of workers and tenants, and tries the settings that its
    /// waits suggest. That is about two dozen runs, of a second each unless a duration is set.
    pub fn diagnose(&self, settings: &Settings) -> Result<Diagnosis> {
        let mut workload = self.with(settings)?;
        let duration = *workload.duration.get_or_insert(DEFAULT_DURATION);
        let (by_workers, by_tenants) = (worker_variants(&workload), tenant_variants(&workload));
        let mut lab = Lab::new(settings)?;
        lab.runner
            .progress
            .expect_runs(LAYOUTS.len() * (ROUNDS + by_workers.len() + by_tenants.len()));

        let layouts = lab.both_layouts(&workload)?;
        let (recommended_layout, verdict) = verdict::verdict(
            workload.tenants,
            &layouts[0].rounds_ops_per_s,
            &layouts[1].rounds_ops_per_s,
        );
        let findings = lab.findings(&workload, &layouts)?;
        let worker_scaling = lab.scaling(&workload, &layouts, &by_workers)?;
        let tenant_scaling = lab.scaling(&workload, &layouts, &by_tenants)?;
        lab.runner.progress.say("probing the file system".to_owned());
        let file_system = probe::probe(&lab.runner.scratch, duration.min(LONGEST_PROBE))?;

        let mut notes = layouts[0].run.notes.clone();
        if layouts.iter().any(|layout| rules::machine_was_busy(&layout.contention)) {
            notes.push(
                "Other processes competed for the cores; a quiet machine gives truer figures."
                    .to_owned(),
            );
        }
        notes.extend(lab.first_error.map(|first| {
            format!("{} operations failed, such as this {first}", grouped(lab.errors as f64))
        }));
        let (workload, errors) = (workload.name, lab.errors);
        Ok(Diagnosis {
            workload,
            recommended_layout,
            verdict,
            findings,
            layouts,
            worker_scaling,
            tenant_scaling,
            file_system,
            errors,
            notes,
        })
    }
}

impl Diagnosis {
    /// The layout that was faster beyond the measured noise, if one was.
    pub fn recommended_layout(&self) -> Option<Layout> {
        units::parse_layout(self.recommended_layout).ok()
    }

    /// The operations that failed or gave a wrong answer, in all the runs together.
    pub fn errors(&self) -> u64 {
        self.errors
    }
}

/// The first step of a diagnosis alone: its `layouts`, `recommended_layout` and `errors`, and the
/// `comparison` behind them.
pub fn compare_layouts(workload: &Workload, settings: &Settings) -> Result<serde_json::Value> {
    let (workload, mut lab) = (workload.with(settings)?, Lab::new(settings)?);
    let layouts = lab.both_layouts(&workload)?;
    let [single, per_tenant] = layouts.each_ref().map(|layout| &layout.rounds_ops_per_s);
    Ok(serde_json::json!({
        "recommended_layout": verdict::verdict(workload.tenants, single, per_tenant).0,
        "comparison": Comparison::new(single, per_tenant),
        "layouts": layouts,
        "errors": lab.errors,
    }))
}

/// Runs only a diagnosis's probe of the file system, and returns its table.
pub fn probe_file_system(settings: &Settings) -> Result<String> {
    let scratch = Scratch::new(settings.dir.as_deref())?;
    Ok(probe::probe(&scratch, settings.duration.unwrap_or(DEFAULT_DURATION))?.table().to_string())
}

fn worker_variants(workload: &Workload) -> Vec<Workload> {
    let factors: &[f64] =
        if workload.workers() > workload.tenants { &[0.0, 0.5, 2.0] } else { &[2.0, 4.0] };
    let mut variants: Vec<Workload> =
        factors.iter().filter_map(|factor| advice::scale_workers(workload, *factor)).collect();
    variants.dedup_by_key(|variant| variant.workers());
    variants
}

fn tenant_variants(workload: &Workload) -> Vec<Workload> {
    let counts = match workload.tenants {
        1 => [2, 4],
        tenants @ ..=16 => [1, tenants * 2],
        tenants => [1, tenants / 4],
    };
    counts
        .into_iter()
        .map(|tenants| Workload { tenants, ..workload.clone() })
        .filter(|variant| variant.check().is_ok())
        .collect()
}

/// Makes the runs, all with the profile on so that they compare, and keeps count of their errors.
struct Lab {
    runner: Runner,
    errors: u64,
    first_error: Option<String>,
}

impl Lab {
    fn new(settings: &Settings) -> Result<Lab> {
        Ok(Lab { runner: Runner::new(settings)?, errors: 0, first_error: None })
    }

    fn run(&mut self, workload: &Workload, layout: Layout) -> Result<(Run, Contention)> {
        let measured = self.runner.run(&Workload { layout, ..workload.clone() }, true)?;
        self.errors += measured.run.errors;
        self.first_error =
            self.first_error.take().or_else(|| measured.run.error_messages.first().cloned());
        let contention = Contention::new(workload, &measured);
        Ok((measured.run, contention))
    }

    fn both_layouts(&mut self, workload: &Workload) -> Result<[LayoutRun; 2]> {
        let mut rounds = [Vec::new(), Vec::new()];
        for round in 0..ROUNDS {
            // The layouts take turns to go first, so that a drift in the machine's speed favours neither.
            for index in [round % 2, 1 - round % 2] {
                rounds[index].push(self.run(workload, LAYOUTS[index])?);
            }
        }
        Ok(rounds.map(median))
    }

    fn findings(&mut self, workload: &Workload, layouts: &[LayoutRun; 2]) -> Result<Vec<Finding>> {
        rules::in_either_layout(layouts.each_ref().map(|layout| &layout.contention))
            .into_iter()
            .map(|(index, symptom)| self.finding(symptom, workload, layouts, index))
            .collect()
    }

    fn finding(
        &mut self,
        symptom: Symptom,
        workload: &Workload,
        layouts: &[LayoutRun; 2],
        index: usize,
    ) -> Result<Finding> {
        let (Symptom { cause, share, evidence }, before) = (symptom, &layouts[index]);
        let advice = advice::advise(
            cause,
            &Workload { layout: LAYOUTS[index], ..workload.clone() },
            &before.contention.load,
        );
        let mut finding = Finding {
            cause,
            layout: before.run.layout,
            share,
            evidence,
            advice: advice.text.to_owned(),
            trial: None,
        };
        let Some((setting, changed)) = advice.trial else { return Ok(finding) };
        let rerun;
        let after = if changed.layout == LAYOUTS[index] {
            self.runner.progress.expect_runs(ROUNDS);
            rerun = median(
                (0..ROUNDS).map(|_| self.run(&changed, changed.layout)).collect::<Result<_>>()?,
            );
            &rerun
        } else {
            &layouts[1 - index]
        };
        let comparison = Comparison::new(&before.rounds_ops_per_s, &after.rounds_ops_per_s);
        let (was, now) = (&before.run.all, &after.run.all);
        finding.advice += &format!(
            " Tried {setting}: {} ops/s against {} ({:.2} times{}), p99 {} against {}.",
            grouped(now.ops_per_s),
            grouped(was.ops_per_s),
            comparison.gain,
            if comparison.within_noise {
                format!(", within the noise of {}", percent(comparison.noise))
            } else {
                String::new()
            },
            units::latency(now.p99_us),
            units::latency(was.p99_us)
        );
        finding.trial =
            Some(Trial { setting, ops_per_s: now.ops_per_s, p99_us: now.p99_us, comparison });
        Ok(finding)
    }

    fn scaling(
        &mut self,
        workload: &Workload,
        layouts: &[LayoutRun; 2],
        variants: &[Workload],
    ) -> Result<Vec<Point>> {
        let point = |workload: &Workload, single: &Run, per_tenant: &Run| Point {
            tenants: workload.tenants,
            workers: workload.workers(),
            single_file_ops_per_s: single.ops_per_s(),
            file_per_tenant_ops_per_s: per_tenant.ops_per_s(),
        };
        let mut points = vec![point(workload, &layouts[0].run, &layouts[1].run)];
        for variant in variants {
            points.push(point(
                variant,
                &self.run(variant, LAYOUTS[0])?.0,
                &self.run(variant, LAYOUTS[1])?.0,
            ));
        }
        points.sort_by_key(|point| (point.tenants, point.workers));
        Ok(points)
    }
}

fn median(mut rounds: Vec<(Run, Contention)>) -> LayoutRun {
    let rounds_ops_per_s = Rounds(rounds.iter().map(|(run, _)| run.ops_per_s()).collect());
    let (run, contention) = rounds.swap_remove(rounds_ops_per_s.median_round());
    LayoutRun { fairness: Fairness::of(&run), run, rounds_ops_per_s, contention }
}
