//! A client's socket, Unix or TCP.
//!
//! Tokio's own streams always ask to hear of room to write, which on a Unix socket wakes the server
//! each time a client reads a reply. This one asks only after a write has had to wait.

use std::io;
use std::os::fd::OwnedFd;
use std::task::{Context, Poll, ready};

use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags, Shutdown};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

#[cfg(target_vendor = "apple")]
const SEND: SendFlags = SendFlags::empty();
#[cfg(not(target_vendor = "apple"))]
const SEND: SendFlags = SendFlags::NOSIGNAL;

pub struct Socket {
    /// `None` only after an error.
    fd: Option<AsyncFd<OwnedFd>>,
    hears_of_room: bool,
}

/// Tells a client one thing, if that needs no wait, and closes its connection.
pub fn turn_away(fd: OwnedFd, message: &[u8]) {
    // If the client has gone there is nobody to tell.
    let _ = net::send(fd, message, SEND);
}

#[allow(deprecated, reason = "its successor is unsafe, for descriptors that are not owned")]
fn register(fd: OwnedFd, interest: Interest) -> io::Result<AsyncFd<OwnedFd>> {
    AsyncFd::with_interest(fd, interest)
}

impl Socket {
    /// `fd` must be non-blocking.
    pub fn new(fd: OwnedFd) -> io::Result<Socket> {
        Ok(Socket { fd: Some(register(fd, Interest::READABLE)?), hears_of_room: false })
    }

    fn fd(&self) -> io::Result<&AsyncFd<OwnedFd>> {
        self.fd.as_ref().ok_or_else(|| io::ErrorKind::NotConnected.into())
    }

    /// Appends to `buffer`, which must have spare capacity. Gives 0 once the client has finished.
    pub fn poll_read(
        &self,
        context: &mut Context,
        buffer: &mut Vec<u8>,
    ) -> Poll<io::Result<usize>> {
        let fd = self.fd()?;
        loop {
            let mut readiness = ready!(fd.poll_read_ready(context))?;
            match net::recv(fd, spare_capacity(buffer), RecvFlags::empty()) {
                Ok((bytes, _)) => {
                    // A short read has emptied the socket, which saves a call to find that out.
                    if bytes > 0 && buffer.len() < buffer.capacity() {
                        readiness.clear_ready();
                    }
                    return Poll::Ready(Ok(bytes));
                }
                Err(Errno::AGAIN) => readiness.clear_ready(),
                Err(error) => return Poll::Ready(Err(error.into())),
            }
        }
    }

    pub fn poll_write(&mut self, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if !self.hears_of_room {
            match net::send(self.fd()?, bytes, SEND) {
                Err(Errno::AGAIN) => self.hears_of_room = true,
                sent => return Poll::Ready(Ok(sent?)),
            }
            let both = Interest::READABLE | Interest::WRITABLE;
            self.fd = self.fd.take().map(|fd| register(fd.into_inner(), both)).transpose()?;
        }
        loop {
            let mut readiness = ready!(self.fd()?.poll_write_ready(context))?;
            if let Ok(sent) = readiness.try_io(|fd| Ok(net::send(fd, bytes, SEND)?)) {
                return Poll::Ready(sent);
            }
        }
    }

    pub fn finish_writing(&self) -> io::Result<()> {
        Ok(net::shutdown(self.fd()?, Shutdown::Write)?)
    }
}
