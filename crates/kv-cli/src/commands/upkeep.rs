//! The commands about a whole store.

use std::fmt::Display;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use data_bridge_kv::{ErrorKind, Options};

use crate::messages::{counted, harmless, note, spinner};
use crate::output::{Negative, Output};
use crate::place::LayoutName;

#[derive(Debug, Args)]
pub struct Whole {
    /// The store's directory
    #[arg(value_hint = clap::ValueHint::DirPath)]
    dir: PathBuf,
}

#[derive(Debug, Args)]
pub struct Backup {
    #[command(flatten)]
    store: Whole,
    /// A new or empty directory for the copy
    #[arg(value_hint = clap::ValueHint::DirPath)]
    dest: PathBuf,
    /// The copy's layout [default: the store's own]
    #[arg(long, value_name = "L")]
    layout: Option<LayoutName>,
}

pub fn stats(options: Options, Whole { dir }: Whole) -> Result<()> {
    let store = options.open(dir)?;
    // This makes the counts cover whatever a crash left in the log.
    store.checkpoint()?;
    let mut output = Output::new();
    output.json(&serde_json::to_string_pretty(&store.stats()?)?)?;
    store.close()?;
    output.finish()
}

pub fn verify(options: Options, Whole { dir }: Whole) -> Result<()> {
    let spinner = spinner("verifying");
    let (rows, damage) = match options.open(&dir).and_then(|store| store.verify()) {
        Ok(report) => (report.checked_rows, labelled("damaged", &report.damage)),
        Err(cause) if cause.kind() == ErrorKind::Corrupt => (0, labelled("damaged", &[cause])),
        Err(cause) => return Err(cause.into()),
    };
    drop(spinner);
    if damage.is_empty() {
        return Output::print(format!("ok: {} checked, no damage", counted(rows, "row")));
    }
    // A reader that stops early must not turn damage into success.
    let _ = Output::print(damage.join("\n"));
    let advice = "the store is damaged; restore a backup, or salvage it with: dbkv repair";
    Err(Negative(format!("{advice} {}", dir.display())).into())
}

pub fn repair(options: Options, Whole { dir }: Whole) -> Result<()> {
    let spinner = spinner("repairing");
    let report = options.repair(dir)?;
    drop(spinner);
    if report.damage.is_empty() && report.lost.is_empty() {
        return Output::print("ok: no damage, nothing to repair");
    }
    let mut lines = [labelled("damaged", &report.damage), labelled("lost", &report.lost)].concat();
    let (healed, lost) = (counted(report.healed_rows, "row"), counted(report.lost_rows, "row"));
    lines.push(format!("repaired: {healed} healed, {lost} known to be lost"));
    let kept = report.originals.as_ref().map(|originals| originals.display());
    lines.extend(labelled("the damaged files are kept in", kept.as_slice()));
    let printed = Output::print(lines.join("\n"));
    ensure!(report.lost.is_empty(), Negative("the store is sound again, but data was lost".into()));
    printed
}

fn labelled(label: &str, items: &[impl Display]) -> Vec<String> {
    items.iter().map(|item| harmless(&format!("{label}: {item}"))).collect()
}

pub fn compact(options: Options, Whole { dir }: Whole) -> Result<()> {
    let store = options.open(dir)?;
    let _spinner = spinner("compacting");
    store.compact()?;
    Ok(store.close()?)
}

pub fn backup(options: Options, Backup { store, dest, layout }: Backup) -> Result<()> {
    let store = options.open(store.dir)?;
    let spinner = spinner("copying");
    store.backup_as(&dest, layout.map_or(store.layout(), Into::into))?;
    store.close()?;
    drop(spinner);
    note(format!("copied the store to {}", dest.display()));
    Ok(())
}
