//! The `kv-bench` command, as its users run it.

mod bad_input;
mod diagnose;
mod inspect;
#[cfg(unix)]
mod live;
mod monitor;
mod pacing;
mod properties;
mod recording;
mod run;
mod scratch;
#[cfg(unix)]
mod socket;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

/// A directory to work in.
struct Desk(TempDir);

impl Desk {
    fn new() -> Desk {
        Desk(TempDir::new().unwrap())
    }

    fn with(name: &str, content: impl AsRef<[u8]>) -> Desk {
        let desk = Desk::new();
        std::fs::write(desk.path(name), content).unwrap();
        desk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// `line` is split at spaces.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kv-bench"));
        command.args(line.split_whitespace()).current_dir(self.0.path());
        command
    }

    fn output(&self, line: &str, status: i32) -> Output {
        let output = self.command(line).output().unwrap();
        let said =
            String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(status), "{line}: {said}");
        output
    }

    fn text(&self, line: &str) -> String {
        String::from_utf8(self.output(line, 0).stdout).unwrap()
    }

    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{line} --json -"))).unwrap()
    }

    /// The JSON of a run that got at least `ops` done, however loaded the machine is.
    fn run_for(&self, ops: u64, line: &str) -> Value {
        let runs = [50, 200, 800, 3200, 12_800]
            .into_iter()
            .map(|ms| self.json(&format!("run {line} --duration {ms}ms")));
        runs.into_iter()
            .find(|run| run["ops"].as_u64().unwrap() >= ops)
            .expect("the runs got too little done")
    }

    fn refusal(&self, line: &str) -> String {
        let output = self.output(line, 2);
        assert!(output.stdout.is_empty());
        String::from_utf8(output.stderr).unwrap()
    }
}

/// A desk whose file `w` has the content of a file of the shared data, if that is at hand.
fn shared(name: &str) -> Option<Desk> {
    let fallback = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data");
    let given = std::env::var_os("SHARED_DATA").map(PathBuf::from);
    if given.is_none() && !fallback().is_dir() {
        eprintln!("skipped: no shared data for {name}");
        return None;
    }
    Some(Desk::with("w", std::fs::read(given.unwrap_or_else(fallback).join(name)).unwrap()))
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}
