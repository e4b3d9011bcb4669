//! A TCP connection under TLS.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::limits::AUTH_TIME;

pub struct Encrypted {
    stream: TlsStream<TcpStream>,
    /// What it has taken from the caller and not yet got out. That counts as written only afterwards.
    unflushed_bytes: Option<usize>,
}

impl Encrypted {
    pub async fn accept(fd: OwnedFd, acceptor: TlsAcceptor) -> io::Result<Encrypted> {
        let handshake = acceptor.accept(TcpStream::from_std(fd.into())?);
        let stream = tokio::time::timeout(AUTH_TIME, handshake).await??;
        Ok(Encrypted { stream, unflushed_bytes: None })
    }

    pub fn poll_read(
        &mut self,
        context: &mut Context,
        buffer: &mut Vec<u8>,
    ) -> Poll<io::Result<usize>> {
        // Most clients close without TLS's own farewell. A request that is cut short is never run.
        let finished = |error: io::Error| {
            if error.kind() == ErrorKind::UnexpectedEof { Ok(0) } else { Err(error) }
        };
        pin!(self.stream.read_buf(buffer)).poll(context).map(|read| read.or_else(finished))
    }

    pub fn poll_write(&mut self, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let mut stream = Pin::new(&mut self.stream);
        if self.unflushed_bytes.is_none() {
            self.unflushed_bytes = Some(ready!(stream.as_mut().poll_write(context, bytes))?);
        }
        ready!(stream.poll_flush(context))?;
        Poll::Ready(Ok(self.unflushed_bytes.take().unwrap_or(0)))
    }

    pub async fn finish_writing(&mut self) -> io::Result<()> {
        self.stream.shutdown().await
    }
}
