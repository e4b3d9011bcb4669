//! `dbkv serve` as a process: its socket, its flags, and how it ends.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::Shell;

/// Kills the server when dropped.
pub struct Serving(Child);

impl Serving {
    /// Stops it as an operator does, and gives its exit status.
    pub fn stop(mut self) -> Option<i32> {
        kill_process(Pid::from_child(&self.0), Signal::TERM).unwrap();
        self.0.wait().unwrap().code()
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Returns once it is listening, with the lines that say where.
pub fn serve(shell: &Shell, flags: &str) -> (Serving, String) {
    serve_dir(shell, "db", flags)
}

pub fn serve_dir(shell: &Shell, dir: &str, flags: &str) -> (Serving, String) {
    let mut server = Serving(shell.command(&format!("serve {dir} {flags}")).spawn().unwrap());
    let lines = BufReader::new(server.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let mut said = Vec::new();
    for line in lines {
        said.push(line);
        if said.last().is_some_and(|line| line.starts_with("dbkv: listening on")) {
            return (server, said.join("\n"));
        }
    }
    panic!("the server ended: {said:?}");
}

pub fn connect(shell: &Shell) -> BufReader<UnixStream> {
    connect_dir(shell, "db")
}

pub fn connect_dir(shell: &Shell, dir: &str) -> BufReader<UnixStream> {
    let stream = UnixStream::connect(shell.0.path().join(dir).join("dbkv.sock")).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    BufReader::new(stream)
}

/// The last of the reply's first `lines` lines; `None` if the server has gone.
pub fn ask(
    client: &mut BufReader<impl Read + Write>,
    request: &str,
    lines: usize,
) -> Option<String> {
    client.get_mut().write_all(format!("{request}\r\n").as_bytes()).ok()?;
    let mut reply = String::new();
    for _ in 0..lines {
        reply.clear();
        client.read_line(&mut reply).ok()?;
    }
    reply.strip_suffix("\r\n").map(str::to_owned)
}

/// Each writer sends pipelines of this many new keys.
const DEPTHS: [u64; 4] = [1, 1, 7, 40];

/// Writes until the server has gone, and counts the keys that it acknowledged.
fn write_keys(shell: &Shell, writer: usize, acknowledged: &AtomicU64) -> Option<()> {
    let mut client = connect(shell);
    assert_eq!(ask(&mut client, &format!("AUTH t{} any", writer % 2), 1)?, "+OK");
    loop {
        let first = acknowledged.load(SeqCst);
        let sets =
            (first..first + DEPTHS[writer]).map(|n| format!("SET {writer}:{n} {n:0500}\r\n"));
        client.get_mut().write_all(String::from_iter(sets).as_bytes()).ok()?;
        for _ in 0..DEPTHS[writer] {
            let mut reply = [0; 5];
            client.read_exact(&mut reply).ok()?;
            assert_eq!(&reply, b"+OK\r\n");
            acknowledged.fetch_add(1, SeqCst);
        }
    }
}

#[test]
fn a_kill_under_load_loses_no_acknowledged_write() {
    for layout in ["single-file", "file-per-tenant"] {
        let (shell, acknowledged) = (Shell::new(), DEPTHS.map(|_| AtomicU64::new(0)));
        // The small budget keeps checkpoints running. Each start replaces the killed server's socket.
        let start = |durability| {
            serve(
                &shell,
                &format!("--layout {layout} --durability {durability} --memory-budget 1MiB"),
            )
            .0
        };
        for durability in ["sync", "buffered"] {
            let server = start(durability);
            thread::scope(|scope| {
                let writers =
                    Vec::from_iter(acknowledged.iter().enumerate().map(|(writer, count)| {
                        let (shell, goal) = (&shell, count.load(SeqCst) + 40 * DEPTHS[writer]);
                        (scope.spawn(move || write_keys(shell, writer, count)), count, goal)
                    }));
                let mut has_failed = false;
                for (thread, count, goal) in writers {
                    while count.load(SeqCst) < goal && !thread.is_finished() {
                        thread::sleep(Duration::from_millis(1));
                    }
                    has_failed |= thread.is_finished();
                }
                drop(server);
                assert!(!has_failed, "a writer was cut off before the kill");
            });
        }
        let _server = start("sync");
        for (writer, count) in acknowledged.iter().enumerate() {
            let mut client = connect(&shell);
            ask(&mut client, &format!("AUTH t{} any", writer % 2), 1);
            for n in 0..count.load(SeqCst) {
                let length = ask(&mut client, &format!("GET {writer}:{n}"), 1).unwrap();
                assert_eq!(length, "$500", "{layout}: {writer}:{n}");
                assert_eq!(ask(&mut client, "", 1).unwrap(), format!("{n:0500}"));
            }
        }
    }
}

#[test]
fn sigterm_closes_the_store_and_removes_the_socket() {
    let shell = Shell::new();
    let (mut server, _) = serve(&shell, "--durability buffered --threads 2");
    let mut client = connect(&shell);
    assert_eq!(ask(&mut client, "SET greeting hello", 1).unwrap(), "+OK");
    shell.run("serve db").fails(2, &["db"]);
    assert_eq!(ask(&mut client, "PING", 1).unwrap(), "+PONG");
    kill_process(Pid::from_child(&server.0), Signal::TERM).unwrap();
    assert_eq!(server.0.wait().unwrap().code(), Some(0));
    assert!(!shell.0.path().join("db/dbkv.sock").exists());
    assert_eq!(shell.ok("get db 0 greeting"), "hello\n");
}

#[test]
fn a_tcp_server_says_its_port_and_asks_for_the_password() {
    let shell = Shell::new();
    std::fs::write(shell.0.path().join("auth.toml"), "acme = \"sesame\"").unwrap();
    let (_server, said) = serve(&shell, "--listen 127.0.0.1:0 --auth-file auth.toml");
    let address = said.rsplit(' ').next().unwrap();
    let mut client = BufReader::new(std::net::TcpStream::connect(address).unwrap());
    assert!(ask(&mut client, "GET k", 1).unwrap().starts_with("-NOAUTH"));
    assert_eq!(ask(&mut client, "AUTH acme sesame\r\nGET k", 2).unwrap(), "$-1");
    assert!(!shell.0.path().join("db/dbkv.sock").exists());
}

#[test]
fn bad_settings_are_refused_before_a_store_is_made() {
    let shell = Shell::new();
    shell.run("serve db --auth-file absent.toml").fails(2, &["absent.toml"]);
    shell.run(&format!("serve db --socket {}", "s".repeat(200))).fails(2, &["too long"]);
    assert!(!shell.has_store());
}

#[test]
fn a_store_that_cannot_be_shared_with_other_commands_is_still_served() {
    let shell = Shell::new();
    shell.ok("set db 0 k v");
    std::fs::write(shell.0.path().join("db/live.sock"), "mine").unwrap();
    let (_server, said) = serve(&shell, "");
    assert!(said.contains("other commands cannot reach the store"), "{said}");
    assert_eq!(ask(&mut connect(&shell), "GET k", 2).unwrap(), "v");
}
