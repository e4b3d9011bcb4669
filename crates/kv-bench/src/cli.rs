//! The `kv-bench` command.

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use data_bridge_kv::{Durability, Layout};
use serde::Serialize;

use crate::diagnose::LiveDiagnosis;
use crate::system::terminal::say;
use crate::text::units;
use crate::{Error, Result, Settings, Workload, stop_on_signals};

const WORKLOAD_HELP: &str = "A preset (crud, ycsb-a to ycsb-f), - for standard input, or a file: TOML, YCSB properties, \
                             Redis MONITOR output, a Twitter or Meta cache trace, or a recorded trace";

/// What only makes sense for runs that `kv-bench` makes itself.
const NOT_LIVE: [&str; 11] = [
    "workload",
    "quick",
    "tenants",
    "workers_per_tenant",
    "warm_up",
    "durability",
    "memory_budget",
    "max_open_tenants",
    "documents",
    "seed",
    "dir",
];

/// Runs your workload on data-bridge-kv and tells you where its time goes.
#[derive(Debug, Parser)]
#[command(name = "kv-bench", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Show what a workload holds; runs nothing
    Inspect {
        #[arg(help = WORKLOAD_HELP)]
        workload: PathBuf,
        /// Write JSON to FILE; with -, to standard output instead of the text
        #[arg(long, value_name = "FILE")]
        json: Option<PathBuf>,
    },
    /// Measure throughput and latency
    Run {
        #[arg(help = WORKLOAD_HELP)]
        workload: PathBuf,
        /// single-file (the default) or file-per-tenant
        #[arg(long, value_name = "L", value_parser = units::parse_layout)]
        layout: Option<Layout>,
        #[command(flatten)]
        flags: Flags,
        /// Make this many requests a second, and count latency from when each was due
        #[arg(long, value_name = "OPS_PER_S")]
        rate: Option<f64>,
        /// Make each request of a trace at its own time
        #[arg(long, conflicts_with = "rate")]
        keep_timing: bool,
        /// Write CSV files into DIR
        #[arg(long, value_name = "DIR")]
        csv: Option<PathBuf>,
        /// Run against the server on this Unix socket: dbkv serve, Valkey or Redis
        #[arg(long, value_name = "PATH")]
        socket: Option<PathBuf>,
    },
    /// Find where the time goes, in both layouts, and try what might help
    Diagnose {
        #[arg(help = WORKLOAD_HELP, default_value = "crud")]
        workload: PathBuf,
        #[command(flatten)]
        flags: Flags,
        /// Run bursts of a second, and not each run until it is steady
        #[arg(long)]
        quick: bool,
        /// Observe the process that has the store in DIR open, for 10s or --duration; makes no load
        #[arg(long, value_name = "DIR", conflicts_with_all = NOT_LIVE)]
        live: Option<PathBuf>,
        /// Write the report as one self-contained page
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
    },
}

#[derive(Debug, Args)]
struct Flags {
    /// How many tenants share the store
    #[arg(long, value_name = "N")]
    tenants: Option<usize>,
    /// How many threads each tenant has
    #[arg(long, value_name = "N")]
    workers_per_tenant: Option<usize>,
    /// The length of each timed run, like 500ms or 10s
    #[arg(long, value_name = "D", value_parser = units::parse_duration)]
    duration: Option<Duration>,
    /// Run for this long before measuring
    #[arg(long, value_name = "D", value_parser = units::parse_duration)]
    warm_up: Option<Duration>,
    /// sync or buffered
    #[arg(long, value_name = "D", value_parser = units::parse_durability)]
    durability: Option<Durability>,
    /// The store's memory budget, like 64MiB
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size)]
    memory_budget: Option<usize>,
    /// The size of the pool of open tenants
    #[arg(long, value_name = "N")]
    max_open_tenants: Option<usize>,
    /// Store JSON documents in collections, instead of bytes in families
    #[arg(long)]
    documents: bool,
    /// The seed of the generated requests
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Where to make the scratch store, which is removed afterwards
    #[arg(long, value_name = "SCRATCH")]
    dir: Option<PathBuf>,
    /// Write JSON to FILE; with -, to standard output instead of the text
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

impl Flags {
    fn settings(&self, layout: Option<Layout>) -> Settings {
        Settings {
            tenants: self.tenants,
            workers_per_tenant: self.workers_per_tenant,
            duration: self.duration,
            warm_up: self.warm_up,
            durability: self.durability,
            memory_budget: self.memory_budget,
            max_open_tenants: self.max_open_tenants,
            layout,
            seed: self.seed,
            dir: self.dir.clone(),
            documents: self.documents,
            progress: true,
            ..Settings::default()
        }
    }
}

/// Does what the `kv-bench` command does for `arguments`, of which the first is the program's name.
pub fn main(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> ExitCode {
    match execute(Cli::parse_from(arguments).command) {
        Ok(0) => ExitCode::SUCCESS,
        Ok(errors) => {
            say(format_args!("{} failed", crate::text::counted(errors as usize, "operation")));
            ExitCode::from(1)
        }
        Err(error) => {
            say(error);
            ExitCode::from(2)
        }
    }
}

/// Returns how many operations failed.
fn execute(command: Command) -> Result<u64> {
    match command {
        Command::Inspect { workload, json } => {
            check_outputs(&workload, &[json.as_deref()])?;
            publish(&Workload::load(workload)?.inspect(), json.as_deref(), None)?;
            Ok(0)
        }
        Command::Run { workload, layout, flags, rate, keep_timing, csv, socket } => {
            if let Some(dir) = csv.as_deref().filter(|dir| is_standard(dir) || dir.is_file()) {
                return Err(Error::new(format!(
                    "--csv takes a directory, and {} is not one",
                    dir.display()
                )));
            }
            let settings = Settings { rate, keep_timing, ..flags.settings(layout) };
            let workload = prepare(&workload, &flags, None)?;
            let run = match socket {
                None => workload.run(&settings)?,
                #[cfg(unix)]
                Some(path) => workload.run_on_socket(&settings, &path)?,
                #[cfg(not(unix))]
                Some(_) => return Err(Error::new("--socket works only on Unix")),
            };
            publish(&run, flags.json.as_deref(), None)?;
            csv.map(|dir| run.write_csv(dir)).transpose()?;
            Ok(run.errors())
        }
        Command::Diagnose { live: Some(dir), flags, html, .. } => {
            check_outputs(&dir, &[flags.json.as_deref(), html.as_deref()])?;
            let diagnosis = LiveDiagnosis::of(&dir, flags.duration)?;
            let page = html.as_deref().map(|path| (path, diagnosis.to_html()));
            publish(&diagnosis, flags.json.as_deref(), page).map(|()| 0)
        }
        Command::Diagnose { workload, flags, quick, html, live: None } => {
            let diagnosis = prepare(&workload, &flags, html.as_deref())?
                .diagnose(&Settings { quick, ..flags.settings(None) })?;
            publish(
                &diagnosis,
                flags.json.as_deref(),
                html.as_deref().map(|path| (path, diagnosis.to_html())),
            )?;
            Ok(diagnosis.errors())
        }
    }
}

fn prepare(workload: &Path, flags: &Flags, html: Option<&Path>) -> Result<Workload> {
    check_outputs(workload, &[flags.json.as_deref(), html])?;
    let workload = Workload::load(workload)?;
    // Until here there is nothing to clean up, and Ctrl-C must be able to end a read from a terminal.
    stop_on_signals()?;
    crate::system::scratch::warning(flags.dir.as_deref()).inspect(|warning| say(warning));
    Ok(workload)
}

/// Refuses a bad output before the run rather than after it.
fn check_outputs(workload: &Path, outputs: &[Option<&Path>]) -> Result<()> {
    if matches!(outputs, [Some(first), Some(second)] if first == second) {
        return Err(Error::new("--json and --html name the same place"));
    }
    for path in outputs.iter().flatten().filter(|path| !is_standard(path)) {
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
        if parent.is_some_and(|parent| !parent.is_dir()) {
            return Err(Error::io("write", path, "its directory does not exist"));
        } else if path.is_dir() {
            return Err(Error::io("write", path, "it is a directory"));
        } else if path.is_file() && path.canonicalize().ok() == workload.canonicalize().ok() {
            return Err(Error::io("write", path, "it is the workload"));
        }
    }
    Ok(())
}

fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

fn publish(
    report: &(impl Display + Serialize),
    json: Option<&Path>,
    html: Option<(&Path, String)>,
) -> Result<()> {
    let mut outputs = Vec::from_iter(html);
    if let Some(path) = json {
        let text = serde_json::to_string_pretty(report)
            .map_err(|cause| Error::io("write", path, cause))?;
        outputs.push((path, text + "\n"));
    }
    if !outputs.iter().any(|(path, _)| is_standard(path)) {
        outputs.insert(0, (Path::new("-"), report.to_string()));
    }
    for (path, text) in outputs {
        let written = if is_standard(path) {
            io::stdout().write_all(text.as_bytes())
        } else {
            std::fs::write(path, text)
        };
        match written {
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
                return Err(Error::io("write", path, cause));
            }
            _ => {}
        }
    }
    Ok(())
}
