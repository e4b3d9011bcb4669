//! Steady CRUD as defined and with ten times the data and the budget. Each run is killed, and its store reopened.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result};

use super::{
    bench::{Bench, open_loaded},
    client::Client,
    steady::{SECONDS, Workload},
};
use crate::{
    engines::{Engine, EngineName, Ours},
    settings::Settings,
};

/// The id of the last row that the killed process writes.
const LAST_ID: u64 = u64::MAX;

pub fn run(bench: &mut Bench) -> Result<()> {
    for factor in [1.0, 10.0] {
        let settings = Settings { scale: bench.settings.scale * factor, ..bench.settings.clone() };
        let (setup, shape) =
            Workload::Crud.plan(&Bench::new(bench.engine, &bench.dir.join("store"), &settings));
        let mut child = Command::new(std::env::current_exe()?)
            .args(settings.flags())
            .args(["--await-kill", "--dir"])
            .arg(&setup.dir)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let line = BufReader::new(child.stdout.take().context("no pipe")?).lines().next();
        child.kill()?;
        child.wait()?;
        let per_second = line.context("the writer ended before it was killed")??.parse()?;
        bench.note(format!("steady CRUD at {factor}×"), per_second);

        let start = Instant::now();
        let engine = Ours::open(&setup)?;
        Client::new(&engine, 0, shape, 0).get(LAST_ID, LAST_ID)?;
        bench.note(format!("reopening at {factor}×, ms"), start.elapsed().as_secs_f64() * 1e3);
        engine.close()?;
        fs::remove_dir_all(&setup.dir)?;
    }
    Ok(())
}

/// The process that is killed. It prints its throughput, and waits.
pub fn await_kill(dir: &Path, settings: &Settings) -> Result<()> {
    let bench = Bench::new(EngineName::Ours, dir, settings);
    let (setup, shape) = Workload::Crud.plan(&bench);
    let engine: Ours = open_loaded(&setup, shape)?;
    let tally = Workload::Crud.drive(&engine, &setup, shape, bench.seconds(SECONDS))?;
    Client::new(&engine, 0, shape, 0).set(LAST_ID, LAST_ID)?;
    println!("{}", tally.per_second());
    std::io::stdin().read_line(&mut String::new())?;
    Ok(())
}
