//! Finds Valkey's or Redis's programs on the `PATH`, and tries its own tools on our server.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::harness::{PATIENCE, start};

/// `role` is `server`, `cli` or `benchmark`. Where `REQUIRE_REDIS` is set, it must be installed.
pub fn program(role: &str) -> Option<Command> {
    let names = ["valkey", "redis"].map(|maker| format!("{maker}-{role}"));
    let found = names.iter().find(|name| Command::new(name).arg("--version").output().is_ok());
    if found.is_none() {
        assert!(std::env::var_os("REQUIRE_REDIS").is_none(), "neither of {names:?} is installed");
        // Not `eprintln!`, which the test runner would hide.
        let _ = writeln!(std::io::stderr(), "skipped: neither of {names:?} is installed");
    }
    found.map(Command::new)
}

/// A real server, on a socket of its own.
pub struct Reference {
    child: Child,
    pub socket: PathBuf,
    _dir: TempDir,
}

impl Reference {
    pub fn start() -> Option<Reference> {
        let dir = tempfile::tempdir().unwrap();
        let socket = dir.path().join("s");
        let mut command = program("server")?;
        command
            .args(["--port", "0", "--save", "", "--unixsocket"])
            .arg(&socket)
            .current_dir(&dir)
            .stdout(Stdio::null());
        let (reference, began) =
            (Reference { child: command.spawn().unwrap(), socket, _dir: dir }, Instant::now());
        while UnixStream::connect(&reference.socket).is_err() {
            assert!(began.elapsed() < PATIENCE, "the reference server did not start");
            std::thread::sleep(Duration::from_millis(10));
        }
        Some(reference)
    }
}

impl Drop for Reference {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[test]
fn redis_cli_and_redis_benchmark_work() {
    let server = start();
    let run = |role: &str, words: &str, input: &str| {
        let mut command = program(role)?;
        command.arg("-s").arg(&server.socket).args(words.split(' '));
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        String::from_utf8(output.stdout).ok()
    };
    let Some(piped) = run("cli", "--pipe", "SET a 1\r\nINCR a\r\n") else { return };
    assert!(piped.contains("errors: 0, replies: 2"), "{piped}");
    assert_eq!(run("cli", "-3 GET a", "").unwrap(), "2\n");
    assert_eq!(run("cli", "--scan", "").unwrap(), "a\n");

    let Some(report) = run("benchmark", "-q -n 800 -c 4 -P 8 -t ping,set,get,incr,mset", "") else {
        return;
    };
    assert_eq!(report.matches("requests per second").count(), 6, "{report}");
    let increments: u32 = server.client().say("GET counter:__rand_int__").parse().unwrap();
    assert!(increments >= 800, "{increments}");
}
