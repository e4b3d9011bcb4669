//! The commands about a whole store.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use data_bridge_kv::Options;

use crate::cli::LayoutName;
use crate::output::{Output, note, spinner};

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
    // The counts are of the base, so whatever a crash left in the log is moved there first.
    store.checkpoint()?;
    let mut output = Output::new();
    output.json(&serde_json::to_string_pretty(&store.stats()?)?)?;
    store.close()?;
    output.finish()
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
