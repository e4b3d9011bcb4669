//! Turns the kept results into Markdown tables and a chart. A case that was not measured is left out.

mod chart;
mod own_targets;
mod steady;
mod tables;
mod targets;
mod terminal;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use anyhow::Result;

use self::targets::PeerTarget;
use crate::{
    engines::EngineName::{self, *},
    results::{RowResults, Runs},
    rows::{self, Row},
};

pub const TABLES: &str = "engines.md";
const CHART: &str = "engines.svg";

/// Every row's results together.
#[derive(Default)]
struct Measured {
    cases: BTreeMap<String, BTreeMap<EngineName, Runs>>,
    /// The rows measured under each hardware and run length.
    conditions: BTreeMap<String, Vec<&'static str>>,
    failures: BTreeSet<String>,
}

impl Measured {
    fn load<'a>(out: &Path, rows: impl IntoIterator<Item = &'a Row>) -> Result<Self> {
        let mut all = Self::default();
        for row in rows {
            let Some(results) = RowResults::load(out, row.name)? else { continue };
            let condition = format!(
                "{}; `--seconds {} --scale {}`",
                results.hardware, results.seconds, results.scale
            );
            all.conditions.entry(condition).or_default().push(row.name);
            all.failures.extend(
                results.failed.iter().map(|engine| format!("`{}` on {}", row.name, engine.title())),
            );
            all.cases.extend(results.cases);
        }
        Ok(all)
    }

    fn runs(&self, case: &str, engine: EngineName) -> Option<&Runs> {
        self.cases.get(case)?.get(&engine)
    }

    fn median(&self, case: &str, engine: EngineName) -> Option<f64> {
        self.runs(case, engine).map(Runs::median)
    }

    /// Our ratio to the best of the target's peers that were measured, and that peer.
    fn ratio(&self, &(case, peers, _): &PeerTarget) -> Option<(f64, EngineName)> {
        let figures = peers.iter().filter_map(|&peer| Some((self.median(case, peer)?, peer)));
        let (best, peer) = figures.max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some((self.median(case, Ours)? / best, peer))
    }

    fn has_every_peer(&self, &(case, peers, _): &PeerTarget) -> bool {
        peers.iter().all(|&peer| self.runs(case, peer).is_some())
    }
}

pub fn write(out: &Path) -> Result<()> {
    let measured = Measured::load(out, rows::ALL)?;
    let mut page = String::from(
        "# The engine beside its peers\n\nWritten by `benches/peers/engines/run --out DIR`.\n\n",
    );
    for (condition, rows) in &measured.conditions {
        let which = if measured.conditions.len() > 1 {
            format!(" ({})", rows.join(", "))
        } else {
            String::new()
        };
        page += &format!("Hardware: {condition}{which}.\n\n");
    }
    for failure in &measured.failures {
        page += &format!("**Failed:** {failure}.\n\n");
    }
    page += &format!("![Throughput as a ratio to the best peer]({CHART})\n\n");
    page += "Figures are operations a second: the median round, ± half the range of the rounds. A figure with no ± is \
             a single run.\n";
    page += &sections(&measured);
    page += "\n";
    page += include_str!("method.md");
    fs::create_dir_all(out)?;
    fs::write(out.join(CHART), chart::draw(&measured))?;
    Ok(fs::write(out.join(TABLES), page)?)
}

/// Prints the tables of the chosen rows. Engines that were not run again appear with their kept figures.
pub fn print(out: &Path, rows: &[&Row]) -> Result<()> {
    print!("{}", terminal::aligned(&sections(&Measured::load(out, rows.iter().copied())?)));
    Ok(())
}

fn sections(measured: &Measured) -> String {
    let sections = [
        ("Steady rows", steady::figures(measured)),
        ("Steady rows against their targets", steady::verdicts(measured)),
        (
            "On disk",
            tables::peers(
                measured,
                targets::ON_DISK,
                &[Ours, OursPerTenant, Redb, Fjall, Rocksdb, Lmdb],
            ),
        ),
        ("In memory", tables::peers(measured, targets::IN_MEMORY, &[Ours, Dashmap])),
        (
            "Against plain redb, a transaction per call",
            tables::peers(measured, targets::PLAIN_REDB, &[Ours, Redb]),
        ),
        ("Memory during ingest", tables::ingest_memory(measured)),
        ("Against itself", tables::own(measured, own_targets::OURSELVES)),
        ("At ten times the data, tenants and threads", tables::own(measured, own_targets::GROWTH)),
        (
            "Values that do not compress: the default against no compression",
            tables::own(measured, own_targets::INCOMPRESSIBLE),
        ),
        ("Against the machine's limits", tables::limits(measured)),
    ];
    let filled = sections.iter().filter(|(_, table)| !table.is_empty());
    filled.map(|(title, table)| format!("\n## {title}\n\n{table}")).collect()
}

/// Three significant digits, with K, M or G.
pub fn number(value: f64) -> String {
    let units = [(1e9, "G"), (1e6, "M"), (1e3, "K")];
    let (scale, unit) = units.into_iter().find(|&(scale, _)| value >= scale).unwrap_or((1.0, ""));
    let scaled = value / scale;
    let decimals = [100.0, 10.0, 1.0].iter().filter(|&&step| scaled < step).count();
    format!("{scaled:.decimals$}{unit}")
}
