//! The tables of the steady rows: a line for each engine, and our verdicts.

use super::{
    Measured,
    tables::{cell, ratio_cells, table, verdict},
    targets::{Bound, STEADY, STEADY_RSS_MIB},
};
use crate::engines::EngineName::Ours;

/// The figures that stand beside a throughput. Each is kept as the case "WORKLOAD: FIGURE".
const FIGURES: [&str; 6] = [
    "written",
    "disk, MiB",
    "peak RSS, MiB",
    "disk's limit, MiB/s",
    "set / limit",
    "written / limit",
];

pub fn figures(measured: &Measured) -> String {
    let rows = STEADY.iter().flat_map(|&((case, ..), _)| {
        measured.cases.get(case).into_iter().flatten().map(move |(&engine, runs)| {
            let beside =
                FIGURES.map(|what| cell(measured.runs(&format!("{case}: {what}"), engine)));
            [case.to_owned(), engine.title().to_owned(), cell(Some(runs))]
                .into_iter()
                .chain(beside)
                .collect()
        })
    });
    table(&[&["Workload", "Engine", "operations/s"][..], &FIGURES].concat(), rows)
}

pub fn verdicts(measured: &Measured) -> String {
    let rows = STEADY.iter().filter_map(|(target, most_written)| {
        let case = target.0;
        let mut cells = vec![case.to_owned()];
        cells.extend(ratio_cells(measured, target));
        for (what, most) in [("written", *most_written), ("peak RSS, MiB", STEADY_RSS_MIB)] {
            let runs = measured.runs(&format!("{case}: {what}"), Ours)?;
            cells.extend([cell(Some(runs)), verdict(runs.median(), Bound::AtMost(most))]);
        }
        Some(cells)
    });
    table(&["Workload", "Ratio", "Target", "Written", "Target", "Peak RSS, MiB", "Target"], rows)
}
