//! Measures data-bridge-kv beside its peers, a process for each engine and round, and writes tables and a chart.

mod data;
mod engines;
mod latency;
mod machine;
mod report;
mod results;
mod rounds;
mod rows;
mod settings;
mod timed;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, ensure};
use clap::Parser;

use engines::EngineName;
use settings::Settings;

/// Runs the comparison, keeps each row's results in OUT/results/, and rebuilds OUT/engines.md and OUT/engines.svg.
#[derive(Debug, Parser)]
struct Args {
    /// Where the results, the tables and the chart go.
    #[arg(long, default_value = "target/peers-report")]
    out: PathBuf,
    /// Only the rows whose name starts with one of these.
    #[arg(long, value_delimiter = ',')]
    rows: Vec<String>,
    /// Leave out the rows whose name starts with one of these.
    #[arg(long, value_delimiter = ',')]
    skip: Vec<String>,
    /// Only these engines. The others keep their earlier results.
    #[arg(long, value_delimiter = ',')]
    engines: Vec<EngineName>,
    #[command(flatten)]
    settings: Settings,
    /// Rounds of each row.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Rounds of the rows that --list marks as long.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    long_rounds: u32,
    /// Where the scratch stores go. It must be on a real disk.
    #[arg(long, default_value = "target")]
    dir: PathBuf,
    /// Name the rows and stop.
    #[arg(long)]
    list: bool,
    /// Measure nothing; rebuild the tables and the chart from the kept results.
    #[arg(long)]
    report_only: bool,
    /// Run this one row with the one engine given in this process, in an empty --dir (for a profiler).
    #[arg(long, value_name = "ROW", requires = "engines")]
    here: Option<String>,
    /// Run steady CRUD in --dir, then wait to be killed.
    #[arg(long, hide = true)]
    await_kill: bool,
}

fn main() -> ExitCode {
    run(&Args::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

fn run(args: &Args) -> Result<ExitCode> {
    args.settings.check()?;
    if args.await_kill {
        rows::await_kill(&args.dir, &args.settings)?;
        return Ok(ExitCode::SUCCESS);
    }
    if args.list {
        for row in rows::ALL {
            let engines: Vec<_> = row.engines.iter().map(ToString::to_string).collect();
            println!(
                "{:25}{:6}{}",
                row.name,
                if row.long { "long" } else { "" },
                engines.join(" ")
            );
        }
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(name) = &args.here {
        let row = rows::ALL
            .iter()
            .find(|row| row.name == name)
            .with_context(|| format!("no row {name}; see --list"))?;
        std::fs::create_dir_all(&args.dir)?;
        ensure!(args.dir.read_dir()?.next().is_none(), "--here needs an empty --dir");
        let outcome = row.measure(args.engines[0], &args.dir, &args.settings)?;
        println!("{}", serde_json::to_string(&outcome)?);
        // The peers' background threads are still running, so C++ destructors must not run.
        rounds::exit_at_once();
    }
    let all_passed = args.report_only || rounds::run(args)?;
    report::write(&args.out)?;
    eprintln!("wrote {}", args.out.join(report::TABLES).display());
    Ok(ExitCode::from(u8::from(!all_passed)))
}
