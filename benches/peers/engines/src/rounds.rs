//! Runs the chosen rows: the engines take turns within each round, each in a process and a directory of its own.

use std::{
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Result, ensure};

use crate::{
    Args,
    engines::EngineName,
    machine,
    report::{self, number},
    results::{Outcome, RowResults},
    rows::{self, Row},
};

/// Returns whether every process finished without a failed operation or a wrong value.
pub fn run(args: &Args) -> Result<bool> {
    for prefix in args.rows.iter().chain(&args.skip) {
        ensure!(
            rows::ALL.iter().any(|row| row.name.starts_with(prefix)),
            "no row starts with {prefix}; see --list"
        );
    }
    std::fs::create_dir_all(&args.dir)?;
    let hardware = machine::describe(&args.dir)?;
    let named =
        |prefixes: &[String], row: &Row| prefixes.iter().any(|prefix| row.name.starts_with(prefix));
    let chosen: Vec<_> = rows::ALL
        .iter()
        .filter(|row| {
            (args.rows.is_empty() || named(&args.rows, row))
                && !named(&args.skip, row)
                && !engines_of(args, row).is_empty()
        })
        .collect();
    ensure!(!chosen.is_empty(), "none of these rows runs on these engines; see --list");
    let mut all_passed = true;
    for row in &chosen {
        all_passed &= run_row(args, row, &hardware)?;
    }
    report::print(&args.out, &chosen)?;
    Ok(all_passed)
}

fn engines_of(args: &Args, row: &Row) -> Vec<EngineName> {
    let chosen = |engine: &EngineName| args.engines.is_empty() || args.engines.contains(engine);
    row.engines.iter().copied().filter(chosen).collect()
}

fn run_row(args: &Args, row: &Row, hardware: &str) -> Result<bool> {
    let mut engines = engines_of(args, row);
    let started = Instant::now();
    let mut results = RowResults::new(hardware, &args.settings);
    for _ in 0..if row.long { args.long_rounds } else { args.rounds } {
        for &engine in &engines {
            match measure(args, row, engine) {
                Ok(outcome) => results.add(engine, outcome),
                Err(error) => {
                    eprintln!("{} failed on {engine}: {error:#}", row.name);
                    results.failed.insert(engine);
                }
            }
        }
        engines.rotate_left(1);
    }
    eprintln!("{} ({:.0} s)", row.name, started.elapsed().as_secs_f64());
    for (case, by_engine) in &results.cases {
        let cells: Vec<_> = by_engine
            .iter()
            .map(|(name, runs)| format!("{name} {}", number(runs.median())))
            .collect();
        eprintln!("  {case}: {}", cells.join(", "));
    }
    for (case, by_engine) in &results.timelines {
        for (engine, rounds) in by_engine {
            let seconds: Vec<_> =
                rounds.last().into_iter().flatten().map(|&count| number(count as f64)).collect();
            eprintln!("  {case}, each second, {engine}: {}", seconds.join(" "));
        }
    }
    let passed = results.failed.is_empty();
    results.save_over_earlier(&args.out, row.name)?;
    Ok(passed)
}

fn measure(args: &Args, row: &Row, engine: EngineName) -> Result<Outcome> {
    let scratch = tempfile::Builder::new().prefix("peers-scratch-").tempdir_in(&args.dir)?;
    // The last engine's dirty pages must not be written during this one's turn.
    Command::new("sync").arg("-f").arg(scratch.path()).status()?;
    let output = Command::new(std::env::current_exe()?)
        .args(["--here", row.name, "--engines", &engine.to_string()])
        .args(args.settings.flags())
        .arg("--dir")
        .arg(scratch.path())
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "{}", output.status);
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// Ends the process successfully without running exit handlers.
pub fn exit_at_once() -> ! {
    // SAFETY: `_exit` has no preconditions; standard output is line-buffered, so nothing is lost.
    unsafe { libc::_exit(0) }
}
