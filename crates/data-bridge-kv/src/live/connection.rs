//! A client's connection, which carries one request.

use super::address::{SOCKET_NAME, with_path};
use super::request::{Request, Rows};
use super::server::PATIENCE;
use super::wire::{self, Frame, Sender};
use crate::{Error, ErrorKind, Result};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A process that has not greeted by now is stopped or stuck.
const GREETING_TIME: Duration = Duration::from_secs(10);

pub struct Connection {
    stream: BufReader<UnixStream>,
    path: PathBuf,
}

/// `None` if there is no socket, or only one that a process has left behind.
pub fn connect(dir: &Path) -> Result<Option<Connection>> {
    use io::ErrorKind::{ConnectionRefused, NotADirectory, NotFound};
    let path = dir.join(SOCKET_NAME);
    let stream = match with_path(dir, |path| UnixStream::connect(path)) {
        Err(cause) if [NotFound, NotADirectory, ConnectionRefused].contains(&cause.kind()) => {
            return Ok(None);
        }
        stream => stream.map_err(Error::io("connect to", &path))?,
    };
    let (mut connection, mut frame) =
        (Connection { stream: BufReader::with_capacity(64 << 10, stream), path }, Frame::default());
    let mut greeting = || {
        connection.stream.get_ref().set_read_timeout(Some(GREETING_TIME))?;
        frame.read(&mut connection.stream)?;
        connection.stream.get_ref().set_read_timeout(None)
    };
    greeting().map_err(|cause| connection.failure(&cause))?;
    match frame.tag {
        wire::GREETING if frame.parts[0] == wire::PROTOCOL => Ok(Some(connection)),
        wire::FAILURE => Err(frame.to_error()),
        _ => Err(connection.failure(&io::ErrorKind::InvalidData.into())),
    }
}

impl Connection {
    pub fn ask<R: Request>(
        mut self,
        request: &R,
        input: &mut dyn Read,
        rows: &mut Rows<'_>,
    ) -> Result<R::Answer> {
        let send = || {
            let mut out = BufWriter::new(Sender(self.stream.get_ref()));
            wire::write(
                &mut out,
                wire::REQUEST,
                [R::NAME.as_bytes(), &serde_json::to_vec(request)?],
            )?;
            out.flush()
        };
        send().map_err(|cause| self.failure(&cause))?;
        if R::TAKES_INPUT {
            self.send_input(input)?;
        }
        let mut frame = Frame::default();
        loop {
            frame.read(&mut self.stream).map_err(|cause| self.failure(&cause))?;
            match frame.tag {
                wire::ROW => rows(&frame.parts[0], &frame.parts[1])?,
                wire::FAILURE => return Err(frame.to_error()),
                _ => {
                    return serde_json::from_slice(&frame.parts[1])
                        .map_err(|cause| self.failure(&cause.into()));
                }
            }
        }
    }

    /// A process that stops taking the input has sent its reason, which is read next.
    fn send_input(&self, input: &mut dyn Read) -> Result<()> {
        let (mut out, mut chunk) = (Sender(self.stream.get_ref()), Vec::new());
        while input
            .take(256 << 10)
            .read_to_end(&mut chunk)
            .map_err(Error::io("read", "the input".as_ref()))?
            > 0
            && out.write_all(&chunk).is_ok()
        {
            chunk.clear();
        }
        let _ = out.0.shutdown(Shutdown::Write);
        Ok(())
    }

    fn failure(&self, cause: &io::Error) -> Error {
        let what = match cause.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
                "does not answer; it may be stopped".to_owned()
            }
            io::ErrorKind::InvalidData => {
                "speaks another protocol; use the dbkv of its release".to_owned()
            }
            _ => format!(
                "has hung up, as it does when it ends or closes the store, or when a command's output is not read for {} s",
                PATIENCE.as_secs()
            ),
        };
        Error::new(ErrorKind::Io, format!("the process behind {} {what}", self.path.display()))
    }
}
