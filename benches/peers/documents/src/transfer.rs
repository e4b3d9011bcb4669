//! The time and peak memory of importing and exporting a file, each in a process of its own.

use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use wait4::Wait4;

use crate::engines::sqlite::{Sqlite, Table};
use crate::engines::{CONTESTANTS, Contestant};
use crate::people::person;

/// A tenth of the million documents' size.
pub const BUDGET_MIB: u64 = 24;
const FILE: &str = "../people.jsonl";

pub struct Usage {
    pub elapsed_seconds: f64,
    pub processor_seconds: f64,
    pub peak_mib: u64,
}

pub struct Transfers {
    pub file_mib: u64,
    /// For each of [`CONTESTANTS`], its import and its export.
    pub usages: Vec<[Usage; 2]>,
}

/// Run this while the process is small: a child's peak starts from its parent's.
pub fn measure(documents: u64) -> Result<Transfers> {
    let scratch = tempfile::tempdir()?;
    let file = scratch.path().join("people.jsonl");
    let mut lines = BufWriter::new(File::create(&file)?);
    for number in 0..documents {
        writeln!(lines, "{}", serde_json::to_string(&person(number))?)?;
    }
    lines.into_inner()?.sync_all()?;

    let (expected, mut usages) = (digest(&file)?, Vec::new());
    for contestant in CONTESTANTS {
        eprintln!("{}: import and export", contestant.name());
        let dir = tempfile::tempdir_in(&scratch)?;
        let exported = dir.path().join("exported.jsonl");
        usages.push([
            usage_of(command(contestant, "import")?.current_dir(&dir))?,
            usage_of(
                command(contestant, "export")?.current_dir(&dir).stdout(File::create(&exported)?),
            )?,
        ]);
        ensure!(digest(&exported)? == expected, "{} exported other lines", contestant.name());
    }
    Ok(Transfers { file_mib: file.metadata()?.len() >> 20, usages })
}

/// What this program does when it is started as SQLite's side of a transfer.
pub fn as_sqlite(action: &str, table: &str) -> Result<()> {
    let table = if table == "rowid" { Table::Rowid } else { Table::WithoutRowid };
    let sqlite = Sqlite::with_cache(Path::new("."), table, (BUDGET_MIB << 20) as usize)?;
    match action {
        "import" => sqlite.import(BufReader::with_capacity(64 << 10, File::open(FILE)?)),
        _ => sqlite.export(BufWriter::with_capacity(64 << 10, io::stdout().lock())),
    }
}

fn command(contestant: Contestant, action: &str) -> Result<Command> {
    let this = std::env::current_exe()?;
    let Contestant::Sqlite(table) = contestant else {
        let mut dbkv = Command::new(this.with_file_name("dbkv"));
        dbkv.args([action, "store", "people", "--memory-budget", &format!("{BUDGET_MIB}MiB")]);
        if action == "import" {
            dbkv.args([FILE, "--key", "id"]);
        }
        return Ok(dbkv);
    };
    let mut sqlite = Command::new(this);
    sqlite.args(["sqlite", action, if table == Table::Rowid { "rowid" } else { "without-rowid" }]);
    Ok(sqlite)
}

fn usage_of(command: &mut Command) -> Result<Usage> {
    let start = Instant::now();
    let started = command.spawn().context("dbkv must be beside this program; use its `run`");
    let used = started?.wait4()?;
    ensure!(used.status.success(), "{command:?} failed");
    Ok(Usage {
        elapsed_seconds: start.elapsed().as_secs_f64(),
        processor_seconds: (used.rusage.utime + used.rusage.stime).as_secs_f64(),
        peak_mib: used.rusage.maxrss >> 20,
    })
}

/// Equal for two files with the same lines in any order.
fn digest(file: &Path) -> Result<u64> {
    BufReader::new(File::open(file)?).split(b'\n').try_fold(0_u64, |sum, line| {
        let mut hasher = DefaultHasher::new();
        hasher.write(&line?);
        Ok(sum.wrapping_add(hasher.finish()))
    })
}
