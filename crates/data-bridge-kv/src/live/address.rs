//! Where the socket is.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::SocketAddr;
use std::path::Path;

pub(super) const SOCKET_NAME: &str = "live.sock";

/// Runs `work` on a path to the socket in `dir`.
///
/// A socket's path has room for about 100 bytes. A longer one is reached through a descriptor of its
/// directory, which takes Linux's `/proc`.
pub(super) fn with_path<T>(dir: &Path, work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = dir.join(SOCKET_NAME);
    if SocketAddr::from_pathname(&path).is_ok() || !cfg!(target_os = "linux") {
        return work(&path);
    }
    let dir = File::open(dir)?;
    work(Path::new(&format!("/proc/self/fd/{}/{SOCKET_NAME}", dir.as_raw_fd())))
}
