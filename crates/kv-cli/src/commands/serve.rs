//! `dbkv serve`: the flags, the runtime and the signals around the crate `kv-server`.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::num::NonZero;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};
use data_bridge_kv::{Durability, ErrorKind, Store};
use kv_server::{Config, Reloader};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use super::replication::Replication;
use crate::access::Access;
use crate::messages::note;
use crate::metrics_page;
use crate::place::Creation;

const SOCKET_NAME: &str = "dbkv.sock";
const DEFAULT_CONNECTIONS: u64 = 10_000;
/// Descriptors that connections leave to the store, or half of all if that is fewer.
const STORE_FILES: u64 = 1024;

#[derive(Debug, Args)]
pub struct Serve {
    /// The store's directory
    #[arg(value_hint = clap::ValueHint::DirPath)]
    dir: PathBuf,
    /// Listen on this Unix socket [default without --listen: DIR/dbkv.sock]
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
    /// Listen on TCP, as in 127.0.0.1:6379; beyond loopback it needs --auth-file
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    listen: Option<SocketAddr>,
    /// What a reply promises of a write
    #[arg(long, value_name = "D", default_value = "sync")]
    durability: DurabilityName,
    /// Require AUTH; the file is TOML, one tenant = "password" a line, and is read again on SIGHUP
    #[arg(long, value_name = "F")]
    auth_file: Option<PathBuf>,
    /// Require TLS on --listen, with this chain of certificates in PEM; it is read again on SIGHUP
    #[arg(long, value_name = "F", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "F", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Let only this user of the auth file make backups [default: any]
    #[arg(long, value_name = "NAME")]
    operator: Option<String>,
    #[command(flatten)]
    creation: Creation,
    /// Let clients make backups, each a new directory in this one
    #[arg(long, value_name = "DIR")]
    backup_dir: Option<PathBuf>,
    /// Refuse connections beyond this many [default: 10000]
    #[arg(long, value_name = "N")]
    max_connections: Option<NonZero<u64>>,
    /// Threads that serve connections [default: half the cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Serve the metrics at http://ADDR/metrics, to anyone who can reach that address
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    metrics: Option<SocketAddr>,
    /// Gather no contention profile for INFO
    #[arg(long)]
    no_profile: bool,
    #[command(flatten)]
    replication: Replication,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum DurabilityName {
    /// It survives power loss
    Sync,
    /// It survives kill -9, and reaches the disk within a second
    Buffered,
}

pub fn run(access: Access, args: Serve) -> Result<()> {
    let socket = args.socket.clone().or(args.listen.is_none().then(|| args.dir.join(SOCKET_NAME)));
    let config = args.config(socket.as_deref())?;
    let runtime = runtime(args.threads).context("cannot start the server's threads")?;
    let catch_signals =
        || runtime.block_on(async { stop_signal() }).context("cannot handle signals");
    // A signal during recovery closes the store cleanly. A restore may take hours, so one ends that at once.
    let early_stop = (!args.replication.is_asked_for()).then(catch_signals).transpose()?;
    let hangups = runtime.block_on(async { signal(SignalKind::hangup()) });
    let hangups = hangups.context("cannot handle signals")?;
    start_logging();
    let durability = match args.durability {
        DurabilityName::Sync => Durability::Sync,
        DurabilityName::Buffered => Durability::Buffered,
    };
    let bind =
        |address| TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"));
    let metrics = args.metrics.map(bind).transpose()?;
    if args.replication.is_asked_for() {
        // A server that cannot listen must not fence one that can.
        args.listen.map(bind).transpose()?;
        if let Some(path) = socket.as_ref().filter(|path| UnixStream::connect(path).is_ok()) {
            bail!("cannot listen on {}: another server is listening there", path.display());
        }
    }
    let options = args.creation.apply(access).creating().options;
    let served = args.replication.open(options.durability(durability), &args.dir)?;
    let (store, config) = (served.store(), served.configure(config));
    let stop = early_stop.map_or_else(catch_signals, Ok)?;
    served.announce();
    if let Err(cause) = store.listen() {
        // Other commands can open a read-only store themselves.
        if cause.kind() != ErrorKind::ReadOnly {
            note(format!(
                "dbkv: other commands cannot reach the store while it is served: {cause}"
            ));
        }
        // The metrics still need their timing.
        store.metrics()?;
    }
    if !args.no_profile {
        store.start_profile();
    }
    let outcome =
        runtime.block_on(serve(config, store, (socket.as_deref(), metrics), (stop, hangups)));
    // Closing ends any command that is still running on a thread, which the runtime waits for.
    served.close()?;
    outcome
}

/// The client of object storage would log each of its retries, with what the server has answered.
fn start_logging() {
    let targets = Targets::new()
        .with_default(LevelFilter::INFO)
        .with_target("object_store", LevelFilter::OFF);
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).log_internal_errors(false);
    log.finish().with(targets).init();
}

async fn serve(
    config: Config,
    store: &Store,
    (socket, metrics): (Option<&Path>, Option<TcpListener>),
    (stop, hangups): (impl Future<Output = ()>, Signal),
) -> Result<()> {
    let server = config.bind(store.clone()).await?;
    tokio::spawn(reload(hangups, server.reloader()));
    if let Some(listener) = metrics {
        note(format!("dbkv: metrics at http://{}/metrics", listener.local_addr()?));
        listener.set_nonblocking(true)?;
        tokio::spawn(metrics_page::serve(listener.try_into()?, store.clone()));
    }
    let socket = socket.map(|path| path.display().to_string());
    let places = socket.into_iter().chain(server.address().map(|address| address.to_string()));
    note(format!("dbkv: listening on {}", Vec::from_iter(places).join(" and ")));
    server.serve(stop).await;
    Ok(())
}

async fn reload(mut hangups: Signal, reloader: Reloader) {
    while hangups.recv().await.is_some() {
        let reloader = reloader.clone();
        let reloaded = tokio::task::spawn_blocking(move || match reloader.reload() {
            Ok(()) => note("dbkv: reloaded"),
            Err(cause) => note(format!("dbkv: reloaded what could be, but {cause}")),
        });
        // It fails only if the server is stopping.
        let _ = reloaded.await;
    }
}

impl Serve {
    /// Refuses bad settings before a store is made for them.
    fn config(&self, socket: Option<&Path>) -> Result<Config> {
        let mut config = Config::new().max_connections(connection_limit(self.max_connections));
        if let Some(path) = socket {
            config = config.socket(path);
        }
        if let Some(address) = self.listen {
            config = config.listen(address);
        }
        if let Some(path) = &self.auth_file {
            config = config.auth_file(path)?;
        }
        if let Some((chain, key)) = self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
            config = config.tls(chain, key)?;
        }
        if let Some(name) = &self.operator {
            config = config.operator(name);
        }
        if let Some(dir) = &self.backup_dir {
            config = config.backup_dir(dir);
        }
        config.check()?;
        Ok(config)
    }
}

/// Raises the limit on open files as far as is needed and allowed, and fits the connections into
/// it: a client must never take the descriptor that the log needs next.
fn connection_limit(asked: Option<NonZero<u64>>) -> usize {
    let wanted = asked.map_or(DEFAULT_CONNECTIONS, NonZero::get);
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let raised = wanted.saturating_add(STORE_FILES).min(maximum.unwrap_or(u64::MAX));
    let mut files = current.unwrap_or(u64::MAX);
    if files < raised
        && setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum }).is_ok()
    {
        files = raised;
    }
    let allowed = wanted.min(files - STORE_FILES.min(files / 2));
    if allowed < wanted {
        note(format!(
            "dbkv: the limit of {files} open files (ulimit -n) allows only {allowed} connections"
        ));
    }
    usize::try_from(allowed).unwrap_or(usize::MAX)
}

/// By default it takes half the cores, and leaves the rest to syncs, checkpoints and disk reads.
fn runtime(threads: Option<u16>) -> std::io::Result<Runtime> {
    let half = || std::thread::available_parallelism().map_or(1, |cores| cores.get() / 2);
    match threads.map_or_else(half, usize::from) {
        ..=1 => Builder::new_current_thread().enable_all().build(),
        count => Builder::new_multi_thread().worker_threads(count).enable_all().build(),
    }
}

fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}

/// A port alone means loopback.
fn parse_address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.parse() {
        return Ok(SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    }
    let found = text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| "write an address and a port, such as 127.0.0.1:6379".to_owned())
}
