//! A client's socket, with or without TLS.

use std::io;
use std::os::fd::OwnedFd;
use std::task::{Context, Poll};

#[cfg(feature = "tls")]
use super::encrypted::Encrypted;
use super::socket::Socket;
use crate::config::Config;

pub enum Stream {
    Plain(Socket),
    #[cfg(feature = "tls")]
    Encrypted(Box<Encrypted>),
}

impl Stream {
    /// `fd` must be non-blocking. The Unix socket is never encrypted.
    #[cfg_attr(not(feature = "tls"), expect(unused_variables))]
    pub async fn accept(fd: OwnedFd, is_local: bool, config: &Config) -> io::Result<Stream> {
        #[cfg(feature = "tls")]
        if let Some(tls) = config.tls.as_ref().filter(|_| !is_local) {
            let accepted = Box::pin(Encrypted::accept(fd, tls.acceptor())).await;
            return accepted.map(|stream| Stream::Encrypted(Box::new(stream)));
        }
        Socket::new(fd).map(Stream::Plain)
    }

    /// Appends to `buffer`, which must have spare capacity. Gives 0 once the client has finished.
    #[inline]
    pub fn poll_read(
        &mut self,
        context: &mut Context,
        buffer: &mut Vec<u8>,
    ) -> Poll<io::Result<usize>> {
        match self {
            Stream::Plain(socket) => socket.poll_read(context, buffer),
            #[cfg(feature = "tls")]
            Stream::Encrypted(stream) => stream.poll_read(context, buffer),
        }
    }

    /// After `Pending`, the next call's `bytes` must start with the same.
    #[inline]
    pub fn poll_write(&mut self, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        match self {
            Stream::Plain(socket) => socket.poll_write(context, bytes),
            #[cfg(feature = "tls")]
            Stream::Encrypted(stream) => stream.poll_write(context, bytes),
        }
    }

    pub async fn finish_writing(&mut self) -> io::Result<()> {
        match self {
            Stream::Plain(socket) => socket.finish_writing(),
            #[cfg(feature = "tls")]
            Stream::Encrypted(stream) => stream.finish_writing().await,
        }
    }
}
