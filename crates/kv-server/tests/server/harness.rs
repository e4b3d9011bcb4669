//! A server in this process, and two ways to talk to it.

use std::io::{Read, Write};
use std::net::SocketAddr;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use data_bridge_kv::{Durability, Options, Store};
use kv_server::Config;
use redis::{Connection, ConnectionLike, Value};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Running {
    pub store: Store,
    pub socket: PathBuf,
    pub address: Option<SocketAddr>,
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
    runtime: Runtime,
    pub dir: TempDir,
}

pub fn runtime() -> Runtime {
    Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap()
}

pub fn start() -> Running {
    start_with(Options::new().durability(Durability::Buffered), |config, _| config)
}

/// `configure` is also given a directory for its files.
pub fn start_with(options: Options, configure: impl FnOnce(Config, &Path) -> Config) -> Running {
    let dir = tempfile::tempdir().unwrap();
    start_on(options.open(dir.path().join("store")).unwrap(), dir, configure)
}

pub fn start_on(
    store: Store,
    dir: TempDir,
    configure: impl FnOnce(Config, &Path) -> Config,
) -> Running {
    let (runtime, socket) = (runtime(), dir.path().join("s"));
    let server = runtime
        .block_on(configure(Config::new().socket(&socket), dir.path()).bind(store.clone()))
        .unwrap();
    let (address, (stop, stopped)) = (server.address(), oneshot::channel());
    let task = runtime.spawn(server.serve(async { drop(stopped.await) }));
    Running { store, socket, address, stop, task, runtime, dir }
}

impl Running {
    pub fn client(&self) -> Client {
        Client::connect(&self.socket, 2)
    }

    pub fn raw(&self) -> UnixStream {
        let stream = UnixStream::connect(&self.socket).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    /// Sends `bytes` on a new connection, and returns all that comes back before the server closes it.
    pub fn last_words(&self, bytes: &[u8]) -> String {
        let mut stream = self.raw();
        // The server may close before all of it is sent.
        let _ = stream.write_all(bytes);
        read_until_closed(&mut stream)
    }

    pub fn stop(self) -> (Store, TempDir) {
        drop(self.stop);
        self.runtime.block_on(self.task).unwrap();
        (self.store, self.dir)
    }
}

pub fn read_until_closed(stream: &mut UnixStream) -> String {
    let mut bytes = Vec::new();
    if let Err(error) = stream.read_to_end(&mut bytes) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A connection of the `redis` crate.
pub struct Client(pub Connection);

impl Client {
    pub fn connect(socket: &Path, protocol: u8) -> Client {
        Client::open(&format!("redis+unix://{}?protocol=resp{protocol}", socket.display()))
    }

    pub fn open(url: &str) -> Client {
        let connection = redis::Client::open(url).unwrap().get_connection().unwrap();
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        Client(connection)
    }

    /// An error reply is a value too.
    pub fn call(&mut self, words: &[impl AsRef<[u8]>]) -> Value {
        let mut command = redis::Cmd::new();
        for word in words {
            command.arg(word.as_ref());
        }
        self.0.req_command(&command).unwrap()
    }

    /// Sends the words of `line`, and returns the reply as text.
    pub fn say(&mut self, line: &str) -> String {
        show(&self.call(&line.split(' ').collect::<Vec<_>>()))
    }

    /// Runs lines of the form `command => reply`. A reply ending in `…` gives only its start.
    #[track_caller]
    pub fn expect(&mut self, script: &str) {
        for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (command, expected) = line.split_once(" => ").unwrap();
            let reply = self.say(command);
            let agrees = expected
                .strip_suffix('…')
                .map_or(reply == expected, |start| reply.starts_with(start));
            assert!(agrees, "{command} gave {reply}, not {expected}");
        }
    }

    /// Every key of a whole `SCAN` with these options, sorted.
    pub fn scan(&mut self, options: &[impl AsRef<[u8]>]) -> Vec<Vec<u8>> {
        let (mut cursor, mut keys) = (0_u64, Vec::new());
        loop {
            let options: Vec<_> = options.iter().map(AsRef::as_ref).collect();
            let page: Vec<Vec<u8>>;
            (cursor, page) =
                redis::cmd("SCAN").arg(cursor).arg(options).query(&mut self.0).unwrap();
            keys.extend(page);
            if cursor == 0 {
                keys.sort();
                return keys;
            }
        }
    }
}

pub fn show(value: &Value) -> String {
    match value {
        Value::Nil => "nil".into(),
        Value::Okay => "OK".into(),
        Value::Int(number) => number.to_string(),
        Value::SimpleString(text) | Value::VerbatimString { text, .. } => text.clone(),
        Value::BulkString(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(show).collect::<Vec<_>>().join(" "))
        }
        Value::ServerError(error) => {
            format!("{} {}", error.code(), error.details().unwrap_or_default())
        }
        other => format!("{other:?}"),
    }
}
