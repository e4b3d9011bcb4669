//! Just enough of RESP2 for a client that makes one request at a time, without allocating.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use crate::{Error, Result};

/// A server that is silent for this long has hung.
const TIMEOUT: Duration = Duration::from_secs(60);
const LINE_BYTES: u64 = 64 << 10;
const STRING_BYTES: i64 = 512 << 20;

pub(super) struct Wire {
    stream: BufReader<UnixStream>,
    request: Vec<u8>,
    reply: Vec<u8>,
}

/// One part of a reply. An array's items follow it.
enum Part {
    Text,
    Null,
    Integer(i64),
    Array(usize),
    Refusal,
}

impl Wire {
    pub(super) fn connect(path: &Path) -> Result<Wire> {
        let connect = || {
            let stream = UnixStream::connect(path)?;
            stream.set_read_timeout(Some(TIMEOUT))?;
            stream.set_write_timeout(Some(TIMEOUT))?;
            io::Result::Ok(stream)
        };
        let stream = connect().map_err(|cause| Error::io("connect to", path, cause))?;
        Ok(Wire { stream: BufReader::new(stream), request: Vec::new(), reply: Vec::new() })
    }

    /// Starts a command of `words` words in all. It is sent when a reply is next read.
    pub(super) fn command(&mut self, name: &str, words: usize) -> &mut Wire {
        self.header(b'*', words);
        self.word(name.as_bytes())
    }

    pub(super) fn word(&mut self, word: &[u8]) -> &mut Wire {
        self.joined(&[], word)
    }

    /// Adds one word given in two parts, which saves copying a key behind its prefix.
    pub(super) fn joined(&mut self, start: &[u8], end: &[u8]) -> &mut Wire {
        self.header(b'$', start.len() + end.len());
        [start, end, b"\r\n"].into_iter().for_each(|part| self.request.extend_from_slice(part));
        self
    }

    fn header(&mut self, marker: u8, number: usize) {
        self.request.push(marker);
        self.request.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        self.request.extend_from_slice(b"\r\n");
    }

    /// A status or a string; `None` for a null.
    pub(super) fn text(&mut self) -> Result<Option<&[u8]>> {
        match self.part()? {
            Part::Text => Ok(Some(&self.reply)),
            Part::Null => Ok(None),
            other => Err(self.unexpected(&other)),
        }
    }

    pub(super) fn ok(&mut self) -> Result<()> {
        match self.part()? {
            Part::Text if self.reply == b"OK" => Ok(()),
            other => Err(self.unexpected(&other)),
        }
    }

    pub(super) fn integer(&mut self) -> Result<i64> {
        match self.part()? {
            Part::Integer(number) => Ok(number),
            other => Err(self.unexpected(&other)),
        }
    }

    /// The number of items, which the caller must then read.
    pub(super) fn array(&mut self) -> Result<usize> {
        match self.part()? {
            Part::Array(items) => Ok(items),
            other => Err(self.unexpected(&other)),
        }
    }

    fn unexpected(&self, part: &Part) -> Error {
        match part {
            Part::Refusal => {
                Error::new(format!("the server said: {}", String::from_utf8_lossy(&self.reply)))
            }
            _ => self.hang_up("its reply is of the wrong kind"),
        }
    }

    /// Closes the connection, because any later reply could be taken for the wrong request.
    pub(super) fn hang_up(&self, cause: impl std::fmt::Display) -> Error {
        let _ = self.stream.get_ref().shutdown(Shutdown::Both);
        Error::new(format!("lost the server: {cause}"))
    }

    fn part(&mut self) -> Result<Part> {
        let sent = self.stream.get_mut().write_all(&self.request);
        self.request.clear();
        sent.and_then(|()| self.read_part()).map_err(|cause| match cause.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => self.hang_up("it was silent for 60 s"),
            ErrorKind::UnexpectedEof => self.hang_up("it closed the connection"),
            _ => self.hang_up(cause),
        })
    }

    fn read_part(&mut self) -> io::Result<Part> {
        let foreign = || io::Error::other("it does not speak the Redis protocol");
        let mut marker = [0];
        self.stream.read_exact(&mut marker)?;
        self.reply.clear();
        self.stream.by_ref().take(LINE_BYTES).read_until(b'\n', &mut self.reply)?;
        self.reply.truncate(self.reply.strip_suffix(b"\r\n").ok_or_else(foreign)?.len());
        let number = str::from_utf8(&self.reply).ok().and_then(|text| text.parse().ok());
        match (&marker, number) {
            (b"+", _) => Ok(Part::Text),
            (b"-", _) => Ok(Part::Refusal),
            (b":", Some(number)) => Ok(Part::Integer(number)),
            (b"$" | b"*", Some(-1)) => Ok(Part::Null),
            (b"*", Some(items @ 0..)) => Ok(Part::Array(items as usize)),
            (b"$", Some(length @ 0..=STRING_BYTES)) => {
                self.reply.resize(length as usize, 0);
                self.stream.read_exact(&mut self.reply)?;
                self.stream.read_exact(&mut [0; 2])?;
                Ok(Part::Text)
            }
            _ => Err(foreign()),
        }
    }
}
