//! The commands about a whole store.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use data_bridge_kv::Options;

use crate::output::Output;

#[derive(Debug, Args)]
pub struct Whole {
    /// The store's directory
    #[arg(value_hint = clap::ValueHint::DirPath)]
    dir: PathBuf,
}

pub fn stats(options: Options, Whole { dir }: Whole) -> Result<()> {
    let store = options.open(dir)?;
    let mut output = Output::new();
    output.json(&serde_json::to_string_pretty(&store.stats()?)?)?;
    store.close()?;
    output.finish()
}
