//! `dbkv`: load, query and look after a data-bridge-kv store from the command line.

#![forbid(unsafe_code)]

mod access;
mod cli;
mod commands;
mod dotted;
mod import;
mod messages;
#[cfg(unix)]
mod metrics_page;
mod output;
mod place;
mod printed;
mod sizes;
mod top;
mod with_id;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

use access::Access;
use cli::{Cli, Command};
#[cfg(unix)]
use commands::serve;
use commands::{documents, remote, rows, tenants, upkeep, watch};
use messages::note;
use output::{Negative, Output};

fn main() -> ExitCode {
    let Err(error) = run(Cli::parse()) else { return ExitCode::SUCCESS };
    if error.is::<output::ClosedPipe>() {
        return ExitCode::SUCCESS;
    }
    note(format!("dbkv: {}", describe(&error)));
    ExitCode::from(if error.is::<Negative>() { 1 } else { 2 })
}

/// The error and its causes, down to the store's, whose message already holds its own cause.
fn describe(error: &anyhow::Error) -> String {
    let mut causes = Vec::new();
    for cause in error.chain() {
        causes.push(cause.to_string());
        if cause.is::<data_bridge_kv::Error>() {
            break;
        }
    }
    causes.join(": ")
}

fn run(cli: Cli) -> Result<()> {
    let writing = Access::new(cli.memory_budget);
    let reading = writing.clone().reading();
    match cli.command {
        Command::Set(args) => rows::set(writing, args),
        Command::Get(args) => rows::get(reading, args),
        Command::Delete(args) => rows::delete(writing, args),
        Command::Scan(args) => rows::scan(reading, args),
        Command::Put(args) => documents::put(writing, args),
        Command::Patch(args) => documents::patch(writing, args),
        Command::Index(args) => documents::index(writing, args),
        Command::Find(args) => documents::find(reading, args),
        Command::Import(args) => import::run(writing, args),
        Command::Export(args) => documents::export(reading, args),
        Command::Watch(args) => watch::run(writing, args),
        Command::Dump(args) => tenants::dump(reading, args),
        Command::Load(args) => tenants::load(writing, args),
        Command::DropTenant(args) => tenants::drop_tenant(writing, args),
        Command::Quota(args) => tenants::quota(writing, args),
        Command::Stats(args) => upkeep::stats(reading, args),
        Command::Verify(args) => upkeep::verify(reading, args),
        Command::Repair(args) => upkeep::repair(writing, args),
        Command::Compact(args) => upkeep::compact(writing, args),
        Command::Backup(args) => upkeep::backup(reading, args),
        Command::Restore(args) => remote::restore(writing, args),
        Command::Metrics(args) => upkeep::metrics(reading, args),
        Command::Top(args) => top::run(&args.dir),
        #[cfg(unix)]
        Command::Serve(args) => serve::run(writing, args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "dbkv", &mut script);
            Output::print(script.trim_ascii_end())
        }
    }
}
