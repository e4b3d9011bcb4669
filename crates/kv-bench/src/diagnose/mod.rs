//! The diagnostic: both layouts in turn, the causes of their waits, a trial of each piece of advice, and scaling.

mod advice;
mod compare;
mod fairness;
mod lab;
mod live;
mod probe;
#[cfg(test)]
mod tests;
mod verdict;

use std::time::Duration;

use data_bridge_kv::internal::advice::advise;
use data_bridge_kv::internal::rules::Symptom;
use data_bridge_kv::{BudgetPoint, Layout};
use serde::Serialize;

pub(crate) use advice::Finding;
use advice::Trial;
use compare::Comparison;
pub(crate) use fairness::{Fairness, Standing};
pub(crate) use lab::LayoutRun;
use lab::{LAYOUTS, Lab};
pub(crate) use live::LiveDiagnosis;
use probe::Probe;

use crate::system::scratch::Scratch;
use crate::text::units::{self, grouped};
use crate::{Result, Settings, Workload};

const BURST: Duration = Duration::from_secs(1);
/// The runs with other numbers of workers and tenants are too many to wait for each to settle.
const SCALING_BURST: Duration = Duration::from_millis(500);
const LONGEST_PROBE: Duration = Duration::from_millis(100);

/// Where a workload's time goes, which layout suits it, and what to change. It prints as text and serializes as the
/// JSON of `kv-bench diagnose`.
#[derive(Debug, Serialize)]
pub struct Diagnosis {
    pub(crate) workload: String,
    pub(crate) recommended_layout: &'static str,
    pub(crate) verdict: String,
    /// File-per-tenant beside single-file.
    pub(crate) comparison: Comparison,
    pub(crate) findings: Vec<Finding>,
    pub(crate) layouts: [LayoutRun; 2],
    pub(crate) budget_curve: Vec<BudgetPoint>,
    pub(crate) worker_scaling: Vec<Point>,
    pub(crate) tenant_scaling: Vec<Point>,
    pub(crate) file_system: Probe,
    /// The failed operations of all the runs together.
    pub(crate) errors: u64,
    pub(crate) notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Point {
    pub tenants: usize,
    pub workers: usize,
    pub single_file_ops_per_s: f64,
    pub file_per_tenant_ops_per_s: f64,
    pub steady: bool,
}

impl Workload {
    /// Runs the workload in both layouts, tries the settings that its waits suggest, and runs bursts with other
    /// numbers of workers and tenants. Unless it is quick or has a duration, each of the other runs lasts until it is
    /// steady, which makes a minute or two in all.
    pub fn diagnose(&self, settings: &Settings) -> Result<Diagnosis> {
        let (workload, mut lab) = (self.to_diagnose(settings)?, Lab::new(settings)?);
        let brief = Workload {
            duration: workload.duration.or(Some(SCALING_BURST)),
            warm_up: if workload.duration.is_some() { workload.warm_up } else { Duration::ZERO },
            ..workload.clone()
        };
        let (by_workers, by_tenants) = (worker_variants(&brief), tenant_variants(&brief));
        let points = usize::from(workload.duration.is_none()) + by_workers.len() + by_tenants.len();
        lab.runner.progress.expect_runs(LAYOUTS.len() * (1 + points));

        let layouts = lab.both_layouts(&workload)?;
        let rounds = layouts.each_ref().map(|layout| &layout.rounds_ops_per_s);
        let unit =
            if layouts.iter().all(|it| it.run.steady) { "ops/s" } else { "ops/s in a burst" };
        let (recommended_layout, verdict) = verdict::verdict(workload.tenants, rounds, unit);
        let found = advice::in_either_layout(layouts.each_ref().map(|layout| &layout.evidence));
        let findings = found
            .into_iter()
            .map(|(index, symptom)| finding(&mut lab, symptom, &workload, (&layouts, index)));
        let findings = findings.collect::<Result<_>>()?;
        let own = if workload.duration.is_some() {
            Point::new(&workload, &layouts)
        } else {
            point(&mut lab, &brief)?
        };
        let worker_scaling = scaling(&mut lab, own.clone(), &by_workers)?;
        let tenant_scaling = scaling(&mut lab, own, &by_tenants)?;
        lab.runner.progress.begin_run("the file system alone".to_owned());
        let file_system = probe::probe(
            &lab.runner.scratch,
            workload.duration.unwrap_or(BURST).min(LONGEST_PROBE),
        )?;
        Ok(Diagnosis {
            notes: notes(&workload, &layouts, &lab),
            comparison: Comparison::new(rounds[0], rounds[1]),
            budget_curve: layouts[0].budget_curve().to_vec(),
            workload: workload.name,
            recommended_layout,
            verdict,
            findings,
            layouts,
            worker_scaling,
            tenant_scaling,
            file_system,
            errors: lab.errors,
        })
    }

    /// A diagnosis looks for the most that the store can do, so nothing paces it.
    fn to_diagnose(&self, settings: &Settings) -> Result<Workload> {
        let workload =
            self.with(&Settings { rate: None, keep_timing: false, ..settings.clone() })?;
        let duration = workload.duration.or(settings.quick.then_some(BURST));
        Ok(Workload { duration, ..workload })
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
    let (workload, mut lab) = (workload.to_diagnose(settings)?, Lab::new(settings)?);
    let layouts = lab.both_layouts(&workload)?;
    let [single, per_tenant] = layouts.each_ref().map(|layout| &layout.rounds_ops_per_s);
    Ok(serde_json::json!({
        "recommended_layout": verdict::verdict(workload.tenants, [single, per_tenant], "ops/s").0,
        "comparison": Comparison::new(single, per_tenant),
        "layouts": layouts,
        "errors": lab.errors,
    }))
}

/// Runs only a diagnosis's probe of the file system, and returns its table.
pub fn probe_file_system(settings: &Settings) -> Result<String> {
    let scratch = Scratch::new(settings.dir.as_deref())?;
    Ok(probe::probe(&scratch, settings.duration.unwrap_or(BURST))?.table().to_string())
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

/// Words a symptom of the layout at `index`, and tries its remedy.
fn finding(
    lab: &mut Lab,
    symptom: Symptom,
    workload: &Workload,
    (layouts, index): (&[LayoutRun; 2], usize),
) -> Result<Finding> {
    let (Symptom { cause, share, evidence }, before) = (symptom, &layouts[index]);
    let (advice, remedy) = advise(cause, &before.evidence);
    let (layout, advice) = (before.run.layout, advice.to_owned());
    let mut finding =
        Finding { cause, layout, share, evidence, advice, trial: None, refuted: None };
    let Some(remedy) = remedy else { return Ok(finding) };
    let Some((setting, changed)) =
        advice::to_try(remedy, &Workload { layout: LAYOUTS[index], ..workload.clone() })
    else {
        finding.advice += &format!(" {remedy} That has not been tried.");
        return Ok(finding);
    };
    let rerun = (changed.layout == LAYOUTS[index])
        .then(|| lab.trial(&changed, &before.rounds_ops_per_s))
        .transpose()?;
    let LayoutRun { run, rounds_ops_per_s, .. } = rerun.as_ref().unwrap_or(&layouts[1 - index]);
    let comparison = Comparison::new(&before.rounds_ops_per_s, rounds_ops_per_s);
    let steady = run.steady && before.run.steady;
    let trial =
        Trial { setting, ops_per_s: run.ops_per_s(), p99_us: run.all.p99_us, steady, comparison };
    finding.weigh(remedy, trial, &before.run.all);
    Ok(finding)
}

impl Point {
    fn new(workload: &Workload, [single, per_tenant]: &[LayoutRun; 2]) -> Point {
        Point {
            tenants: workload.tenants,
            workers: workload.workers(),
            single_file_ops_per_s: single.run.ops_per_s(),
            file_per_tenant_ops_per_s: per_tenant.run.ops_per_s(),
            steady: single.run.steady && per_tenant.run.steady,
        }
    }
}

fn point(lab: &mut Lab, workload: &Workload) -> Result<Point> {
    let mut run = |layout| lab.once(&Workload { layout, ..workload.clone() });
    Ok(Point::new(workload, &[run(LAYOUTS[0])?, run(LAYOUTS[1])?]))
}

fn scaling(lab: &mut Lab, own: Point, variants: &[Workload]) -> Result<Vec<Point>> {
    let mut points =
        variants.iter().map(|variant| point(lab, variant)).collect::<Result<Vec<_>>>()?;
    points.push(own);
    points.sort_by_key(|point| (point.tenants, point.workers));
    Ok(points)
}

fn notes(workload: &Workload, layouts: &[LayoutRun; 2], lab: &Lab) -> Vec<String> {
    let mut notes = layouts[0].run.notes.clone();
    if let Some((run, reason)) = layouts.iter().find_map(|it| Some((&it.run, it.run.unsteadiness?)))
    {
        let (layout, seconds) = (run.layout, run.warm_up_s + run.duration_s);
        notes.push(match workload.duration {
            Some(_) => format!(
                "These figures are bursts, and may not last: the run in {layout} was not steady, as {reason}. \
                 Without --quick or a duration, each run goes on until it is."
            ),
            None => format!(
                "The run in {layout} never settled: after {seconds:.0} s, {reason}. Its figures may not last, and \
                 --warm-up gives it longer."
            ),
        });
    }
    if layouts.iter().any(|layout| layout.evidence.others_competed()) {
        notes.push(format!("{} A quiet machine gives truer figures.", live::OTHERS_COMPETED));
    }
    let errors = grouped(lab.errors as f64);
    notes.extend(
        lab.first_error
            .iter()
            .map(|first| format!("{errors} operations failed, such as this {first}")),
    );
    notes
}
