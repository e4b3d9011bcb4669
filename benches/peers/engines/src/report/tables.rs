//! The Markdown tables. Each is empty when none of its cases was measured.

use super::{
    Measured, number,
    own_targets::OwnTarget,
    targets::{BUFFERED_WRITES, Bound, PeerTarget, SYNC_WRITES},
};
use crate::{
    engines::EngineName::{self, *},
    results::Runs,
};

pub fn table(head: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let body: String = rows.map(|cells| format!("| {} |\n", cells.join(" | "))).collect();
    if body.is_empty() {
        return body;
    }
    format!("| {} |\n| --- |{}\n{body}", head.join(" | "), " ---: |".repeat(head.len() - 1))
}

pub fn cell(runs: Option<&Runs>) -> String {
    let Some(runs) = runs else { return String::new() };
    let spread = runs.spread().map_or(String::new(), |spread| format!(" ±{:.0}%", spread * 100.0));
    number(runs.median()) + &spread
}

pub fn verdict(value: f64, bound: Bound) -> String {
    let (sign, limit, met) = match bound {
        Bound::AtLeast(limit) => ('≥', limit, value >= limit),
        Bound::AtMost(limit) => ('≤', limit, value <= limit),
        Bound::Open => return String::new(),
    };
    format!(
        "{sign} {}: {}",
        (limit * 100.0).round() / 100.0,
        if met { "met" } else { "**missed**" }
    )
}

/// Our ratio to the best peer that was measured. There is a verdict only if all of the target's peers were.
pub fn ratio_cells(measured: &Measured, target: &PeerTarget) -> [String; 2] {
    let Some((ratio, peer)) = measured.ratio(target) else { return Default::default() };
    let judged = if measured.has_every_peer(target) {
        verdict(ratio, Bound::AtLeast(target.2))
    } else {
        format!("≥ {}: peers missing", target.2)
    };
    [format!("{ratio:.2} × {}", peer.title()), judged]
}

pub fn peers(measured: &Measured, targets: &[PeerTarget], engines: &[EngineName]) -> String {
    let titles = engines.iter().map(|engine| engine.title());
    let head: Vec<_> = ["Workload"].into_iter().chain(titles).chain(["Ratio", "Target"]).collect();
    let rows =
        targets.iter().filter(|target| measured.cases.contains_key(target.0)).map(|target| {
            let case = target.0;
            let mut cells = vec![case.to_owned()];
            cells.extend(engines.iter().map(|&engine| cell(measured.runs(case, engine))));
            cells.extend(ratio_cells(measured, target));
            cells
        });
    table(&head, rows)
}

pub fn ingest_memory(measured: &Measured) -> String {
    let peaks = measured.cases.get("peak RSS of ingest, MiB").into_iter().flatten();
    let rows = peaks.map(|(engine, runs)| vec![engine.title().to_owned(), cell(Some(runs))]);
    table(&["Engine", "Peak RSS in a 64 MiB budget, MiB"], rows)
}

pub fn own(measured: &Measured, targets: &[OwnTarget]) -> String {
    let rows = targets.iter().filter_map(|target| {
        let figure = measured.runs(target.figure.0, target.figure.1)?;
        let against = match target.against {
            Some((case, engine)) => Some(measured.runs(case, engine)?),
            None => None,
        };
        let ratio = against.map(|against| figure.median() / against.median());
        Some(vec![
            target.what.to_owned(),
            cell(Some(figure)),
            cell(against),
            ratio.map(number).unwrap_or_default(),
            verdict(ratio.unwrap_or(figure.median()), target.bound),
        ])
    });
    table(&["What", "Figure", "Against", "Ratio", "Target"], rows)
}

pub fn limits(measured: &Measured) -> String {
    let against = |cases: &'static [(&str, f64)], limit: &'static str, unit: &'static str| {
        cases.iter().filter_map(move |&(case, per_operation)| {
            let (ours, limit) =
                (measured.median(case, Ours)? * per_operation, measured.runs(limit, Ours)?);
            Some(vec![
                format!("{case}: {unit}"),
                number(ours),
                cell(Some(limit)),
                number(ours / limit.median()),
            ])
        })
    };
    let rows = against(SYNC_WRITES, "raw syncs", "writes against raw syncs").chain(against(
        BUFFERED_WRITES,
        "bytes copied",
        "bytes written against a plain copy",
    ));
    table(
        &["Workload", "data-bridge-kv, a second", "One thread with no engine, a second", "Ratio"],
        rows,
    )
}
