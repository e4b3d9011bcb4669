//! Listens on the socket, and serves each connection on a thread of its own.
//!
//! - The threads hold a guest of the store, so no client keeps it open.
//! - A client waits under none of the store's locks. What it can hold is a snapshot, and it loses
//!   that when it has not read for [`PATIENCE`].
//! - There are at most [`MAX_CONNECTIONS`]. One that has not sent its request makes way for a new one.

use super::address::{SOCKET_NAME, with_path};
use super::request::{self, Host};
use super::wire::{self, Frame, Sender};
use crate::engine::{Engine, Service};
use crate::observe::Listener;
use crate::{Error, ErrorKind, Result, Store};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketType};
use std::cell::RefCell;
use std::fs::{self, Permissions};
use std::io::{self, BufWriter, Write};
use std::net::Shutdown;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

const MAX_CONNECTIONS: usize = 32;
pub(super) const PATIENCE: Duration = Duration::from_secs(30);
const BACKLOG: i32 = 512;

impl Store {
    /// Opens a socket in the store's directory, through which `dbkv` and `kv-bench diagnose --live`
    /// work on this store while it is open. Only this process's user can connect.
    ///
    /// Calls are timed from now on, for [`Store::metrics`]. The socket goes when the store closes,
    /// and never keeps it open. A store in memory is `InvalidInput`, and one that is open for
    /// reading only is `ReadOnly`.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// let store = data_bridge_kv::Store::open(&dir)?;
    /// store.listen()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn listen(&self) -> Result<()> {
        let env = &self.engine.env;
        let no_directory = || Error::invalid("a store in memory has no directory for a socket");
        let dir = &env.directory.as_ref().ok_or_else(no_directory)?.path;
        env.read_only.clone().map_or(Ok(()), Err)?;
        self.engine.serve(|guest| {
            let server = Server::start(dir, guest)
                .map_err(Error::io("listen on", &dir.join(SOCKET_NAME)))?;
            env.observer.hold(Listener::Timing);
            env.observer.hold(Listener::Reuse);
            Ok(Box::new(server))
        })
    }
}

#[cfg(feature = "tokio")]
impl crate::AsyncStore {
    /// See [`Store::listen`].
    pub async fn listen(&self) -> Result<()> {
        self.spawn(|store| store.listen()).await
    }
}

struct Server {
    path: PathBuf,
    /// Shutting this down wakes the thread that accepts.
    alarm: UnixStream,
    thread: Option<JoinHandle<()>>,
}

struct Connection {
    stream: UnixStream,
    has_request: AtomicBool,
}

impl Server {
    fn start(dir: &Path, guest: Engine) -> io::Result<Server> {
        let path = dir.join(SOCKET_NAME);
        // This process has the store's lock, so a socket that is there was left by one that died.
        if fs::symlink_metadata(&path).is_ok_and(|found| found.file_type().is_socket()) {
            fs::remove_file(&path)?;
        }
        let ((alarm, alarmed), listener) = (UnixStream::pair()?, with_path(dir, bind)?);
        let (mut server, store) =
            (Server { path, alarm, thread: None }, Store { engine: Arc::new(guest) });
        let accept = move || accept_until_alarmed(&store, &listener, &alarmed);
        let started = thread::Builder::new().name("kv-listener".to_owned()).spawn(accept);
        server.thread = Some(started.inspect_err(|_| server.stop())?);
        Ok(server)
    }
}

impl Service for Server {
    fn stop(&self) {
        // A file that stays is replaced by the next process.
        let _ = (fs::remove_file(&self.path), self.alarm.shutdown(Shutdown::Both));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.thread.take().map(JoinHandle::join);
    }
}

fn bind(path: &Path) -> io::Result<UnixListener> {
    let socket = rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?;
    rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC)?;
    rustix::net::bind(&socket, &SocketAddrUnix::new(path)?)?;
    // Nobody can connect before `listen`, so the mode is right from the first connection on.
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    rustix::net::listen(&socket, BACKLOG)?;
    let listener = UnixListener::from(socket);
    listener.set_nonblocking(true).map(|()| listener)
}

fn accept_until_alarmed(store: &Store, listener: &UnixListener, alarmed: &UnixStream) {
    let connections = &Mutex::new(Vec::<Arc<Connection>>::new());
    let forget = |ended: &Arc<Connection>| connections.lock().retain(|it| !Arc::ptr_eq(it, ended));
    thread::scope(|scope| {
        loop {
            let mut waited =
                [PollFd::new(alarmed, PollFlags::IN), PollFd::new(listener, PollFlags::IN)];
            if poll(&mut waited, None).is_ok() && !waited[0].revents().is_empty() {
                break;
            }
            let Ok((stream, _)) = listener.accept() else {
                // Out of descriptors, the same error would come back at once.
                thread::sleep(Duration::from_millis(10));
                continue;
            };
            let Some(connection) = admit(&mut connections.lock(), stream) else { continue };
            let served = connection.clone();
            let serve = move || {
                // A client that has gone is told nothing, and a panic ends only its connection.
                let _ =
                    std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| served.serve(store)));
                forget(&served);
            };
            if thread::Builder::new()
                .name("kv-client".to_owned())
                .spawn_scoped(scope, serve)
                .is_err()
            {
                forget(&connection);
            }
        }
        connections.lock().iter().for_each(|connection| connection.hang_up());
    });
}

/// Adds a connection to the list, or turns it away if all that are there are at work.
fn admit(connections: &mut Vec<Arc<Connection>>, stream: UnixStream) -> Option<Arc<Connection>> {
    if connections.len() >= MAX_CONNECTIONS {
        let Some(silent) = connections.iter().position(|it| !it.has_request.load(SeqCst)) else {
            let message =
                format!("the store is serving {MAX_CONNECTIONS} commands already; try again");
            // So short a frame fits the buffer of a new socket, so this does not wait.
            let _ = wire::write_failure(Sender(&stream), &Error::new(ErrorKind::Locked, message));
            return None;
        };
        connections.remove(silent).hang_up();
    }
    let connection = Arc::new(Connection { stream, has_request: false.into() });
    connections.push(connection.clone());
    Some(connection)
}

impl Connection {
    fn hang_up(&self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }

    /// Whether either side has hung up. It is for a request that takes no input.
    fn is_abandoned(&self) -> bool {
        let (mut waited, at_once) =
            ([PollFd::new(&self.stream, PollFlags::IN)], Default::default());
        poll(&mut waited, Some(&at_once)).is_ok_and(|ready| ready > 0)
    }

    fn serve(&self, store: &Store) -> io::Result<()> {
        self.stream.set_nonblocking(false)?;
        self.stream.set_read_timeout(Some(PATIENCE))?;
        self.stream.set_write_timeout(Some(PATIENCE))?;
        let mut out = BufWriter::with_capacity(64 << 10, Sender(&self.stream));
        let outcome = self.answer(store, &mut out).and_then(|()| out.flush());
        // Dropping the buffer would try to write it again.
        self.hang_up();
        outcome
    }

    fn answer(&self, store: &Store, out: &mut impl Write) -> io::Result<()> {
        wire::write(&mut *out, wire::GREETING, [wire::PROTOCOL, &[]])?;
        out.flush()?;
        let mut frame = Frame::default();
        frame.read(&self.stream)?;
        self.has_request.store(true, SeqCst);
        let (out, sent) = (RefCell::new(out), RefCell::new(Ok(())));
        let note = |outcome: io::Result<()>| {
            outcome.map_err(|cause| *sent.borrow_mut() = Err(cause)).map_err(|()| Error::closed())
        };
        let host = Host {
            store,
            is_shared: true,
            rows: &mut |key, value| {
                note(wire::write(&mut *out.borrow_mut(), wire::ROW, [key, value]))
            },
            flush: &|| note(out.borrow_mut().flush()),
            input: &mut &self.stream,
            is_abandoned: &|| self.is_abandoned(),
        };
        let answer = match frame.tag {
            wire::REQUEST => request::run_named(&frame.parts[0], &frame.parts[1], host),
            _ => Err(Error::invalid("this socket takes the requests of dbkv")),
        };
        let out = sent.into_inner().map(|()| out.into_inner())?;
        match answer {
            Ok(json) => wire::write(out, wire::ANSWER, [&[], &json]),
            Err(error) => wire::write_failure(out, &error),
        }
    }
}
