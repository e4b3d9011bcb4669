//! Opens the Unix socket and the TCP port.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tokio::net::{TcpListener, TcpSocket, UnixListener, UnixSocket, UnixStream};

const BACKLOG: u32 = 4096;

/// A listening socket, whose file goes when it is dropped.
#[derive(Debug)]
pub struct SocketFile {
    pub listener: UnixListener,
    path: PathBuf,
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        // A file that stays is replaced by the next server.
        let _ = fs::remove_file(&self.path);
    }
}

pub async fn unix(path: &Path) -> io::Result<SocketFile> {
    let open = async {
        remove_if_stale(path).await?;
        let socket = UnixSocket::new_stream()?;
        socket.bind(path)?;
        // Nobody can connect before `listen`, so the mode is right from the first connection on.
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        Ok(SocketFile { listener: socket.listen(BACKLOG)?, path: path.to_owned() })
    };
    open.await.map_err(|error| cannot_listen(&path.display(), &error))
}

async fn remove_if_stale(path: &Path) -> io::Result<()> {
    let Ok(found) = fs::symlink_metadata(path) else { return Ok(()) };
    if !found.file_type().is_socket() {
        return Err(io::Error::new(
            ErrorKind::AlreadyExists,
            "it exists and is not a socket; give another path",
        ));
    }
    match UnixStream::connect(path).await {
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path),
        Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
        _ => Err(io::Error::new(
            ErrorKind::AddrInUse,
            "another server is listening there; stop it or give another path",
        )),
    }
}

pub fn tcp(address: SocketAddr) -> io::Result<TcpListener> {
    let open = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        // Connections inherit it, so one whose peer vanished gives its place back.
        socket.set_keepalive(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    open().map_err(|error| cannot_listen(&address, &error))
}

fn cannot_listen(place: &dyn std::fmt::Display, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot listen on {place}: {error}"))
}
