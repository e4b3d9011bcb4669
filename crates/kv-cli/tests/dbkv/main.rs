//! The `dbkv` binary, run as a user runs it.

mod commands;
mod export;
mod field_names;
mod import_json;
mod import_numbers;
mod import_tables;
#[cfg(unix)]
mod open_store;
#[cfg(unix)]
mod permissions;
mod real_files;
#[cfg(unix)]
mod replication;
#[cfg(unix)]
mod serve;
mod tenants;
mod upkeep;

use std::io::Write;
use std::process::{Command, Stdio};

use tempfile::TempDir;

/// A scratch directory to run commands in. By convention the store is `db` and the name is `c`.
struct Shell(TempDir);

#[derive(Debug)]
struct Ran {
    status: Option<i32>,
    out: Vec<u8>,
    err: String,
}

impl Shell {
    fn new() -> Shell {
        Shell(tempfile::tempdir().unwrap())
    }

    /// `line` is split at spaces.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_dbkv"));
        command.args(line.split_whitespace()).current_dir(&self.0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn pipe(&self, line: &str, input: impl AsRef<[u8]>) -> Ran {
        let mut child = self.command(line).spawn().unwrap();
        // A command that fails early closes its input, which its status then shows.
        let _ = child.stdin.take().unwrap().write_all(input.as_ref());
        let output = child.wait_with_output().unwrap();
        Ran {
            status: output.status.code(),
            out: output.stdout,
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }

    fn run(&self, line: &str) -> Ran {
        self.pipe(line, "")
    }

    #[track_caller]
    fn ok(&self, line: &str) -> String {
        self.run(line).ok()
    }

    fn import(&self, name: &str, content: impl AsRef<[u8]>, flags: &str) -> Ran {
        std::fs::write(self.0.path().join(name), content).unwrap();
        self.run(&format!("import db c {name} {flags}"))
    }

    fn has_store(&self) -> bool {
        self.0.path().join("db").exists()
    }
}

impl Ran {
    #[track_caller]
    fn ok(self) -> String {
        assert_eq!(self.status, Some(0), "{}", self.err);
        String::from_utf8(self.out).unwrap()
    }

    /// What a command that succeeded had to say, apart from import's count.
    #[track_caller]
    fn notes(self) -> String {
        assert_eq!(self.status, Some(0), "{}", self.err);
        self.err.split_inclusive('\n').filter(|line| !line.starts_with("imported ")).collect()
    }

    #[track_caller]
    fn fails(self, status: i32, mentions: &[&str]) {
        assert_eq!(self.status, Some(status), "{}", self.err);
        assert!(
            mentions.iter().all(|part| self.err.contains(part)),
            "{mentions:?} in {}",
            self.err
        );
    }
}

/// Gives `test` a new shell and the flag for each layout.
fn in_both_layouts(test: impl Fn(&Shell, &str)) {
    for flag in ["--layout single-file", "--layout file-per-tenant"] {
        test(&Shell::new(), flag);
    }
}

/// What a fresh collection exports after importing `content`.
#[track_caller]
fn imported(name: &str, content: impl AsRef<[u8]>, flags: &str) -> String {
    let shell = Shell::new();
    shell.import(name, content, flags).ok();
    shell.ok("export db c")
}

#[track_caller]
fn refused(name: &str, content: impl AsRef<[u8]>, flags: &str, mentions: &[&str]) {
    let shell = Shell::new();
    shell.import(name, content, flags).fails(2, mentions);
    assert!(!shell.has_store());
}

/// `text` as editors and spreadsheets save it. It must be within Latin-1.
fn resaved(text: &str) -> Vec<Vec<u8>> {
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let (marked, windows) = (format!("\u{FEFF}{text}"), text.replace('\n', "\r\n"));
    vec![
        utf16(&marked.replace('\n', "\r\n"), u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(text, u16::to_le_bytes),
        windows.chars().map(|character| u8::try_from(character).unwrap()).collect(),
        marked.into(),
        windows.into(),
        text.replace('\n', "\r").into(),
        text.trim_end().into(),
        format!("\n{text}\n  \n").into(),
    ]
}
