//! The commands about a whole store.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use data_bridge_kv::internal::request;
use data_bridge_kv::{ErrorKind, Layout};

use super::remote;
use crate::access::Access;
use crate::messages::{counted, harmless, labelled, note, spinner};
use crate::output::{Negative, Output};
use crate::place::LayoutName;

#[derive(Debug, Args)]
pub struct Whole {
    /// The store's directory
    #[arg(value_hint = clap::ValueHint::DirPath)]
    pub dir: PathBuf,
}

#[derive(Debug, Args)]
pub struct Verify {
    /// The store's directory, or s3://BUCKET/PREFIX or file:///PATH
    #[arg(value_name = "DIR|URL", value_hint = clap::ValueHint::DirPath)]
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

pub fn stats(access: Access, Whole { dir }: Whole) -> Result<()> {
    access.run(&dir, |store| {
        let mut output = Output::new();
        output.json(&store.ask(request::Stats)?)?;
        output.finish()
    })
}

pub fn metrics(access: Access, Whole { dir }: Whole) -> Result<()> {
    access.run(&dir, |store| {
        let (text, mut output) = (store.ask(request::Metrics)?, Output::new());
        output.write(if output.is_terminal { harmless(&text) } else { text })?;
        output.finish()
    })
}

pub fn verify(access: Access, Verify { dir }: Verify) -> Result<()> {
    if let Some(url) = dir.to_str().filter(|text| text.contains("://") && !dir.exists()) {
        return remote::verify(url);
    }
    let spinner = spinner("verifying");
    let (rows, damage) = match access.open(&dir).and_then(|store| store.ask(request::Verify)) {
        Ok((rows, damage)) => (rows, labelled("damaged", &damage)),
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

pub fn repair(access: Access, Whole { dir }: Whole) -> Result<()> {
    let spinner = spinner("repairing");
    let report = access.options.repair(dir)?;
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

pub fn compact(access: Access, Whole { dir }: Whole) -> Result<()> {
    access.run(&dir, |store| {
        let _spinner = spinner("compacting");
        Ok(store.ask(request::Compact)?)
    })
}

pub fn backup(access: Access, Backup { store, dest, layout }: Backup) -> Result<()> {
    let has_file_per_tenant = layout.map(|name| Layout::from(name) == Layout::FilePerTenant);
    // The process that makes the copy may have another working directory.
    let dir = std::path::absolute(&dest).with_context(|| format!("{dest:?} is no path"))?.into();
    access.run(&store.dir, |store| {
        let _spinner = spinner("copying");
        Ok(store.ask(request::Backup { dir, has_file_per_tenant })?)
    })?;
    note(format!("copied the store to {}", dest.display()));
    Ok(())
}
