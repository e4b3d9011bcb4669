//! The frames on the socket: a tag, two lengths as `u32` in little-endian order, and two parts.
//!
//! The server greets. The client sends one request, and gets any rows and then an answer or a failure.
//! A request that takes input is followed by that, as it is, until the client shuts its side down.

use crate::{Error, ErrorKind};
use rustix::net::SendFlags;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

/// Its first part is [`PROTOCOL`].
pub(super) const GREETING: u8 = b'H';
/// The request's name, and its JSON.
pub(super) const REQUEST: u8 = b'Q';
/// A key and its value.
pub(super) const ROW: u8 = b'R';
/// Its second part is JSON.
pub(super) const ANSWER: u8 = b'A';
/// The error's kind, and its message.
pub(super) const FAILURE: u8 = b'F';

pub(super) const PROTOCOL: &[u8] = b"data-bridge-kv 1";
/// Enough for the longest key, and for the largest value in Base64.
const MAX_PART_BYTES: [u32; 2] = [1 << 16, 96 << 20];

/// A kind is sent as its place here, so new ones go at the end.
const KINDS: [ErrorKind; 15] = [
    ErrorKind::Io,
    ErrorKind::Locked,
    ErrorKind::Corrupt,
    ErrorKind::UnsupportedFormat,
    ErrorKind::InvalidInput,
    ErrorKind::TooLarge,
    ErrorKind::NotFound,
    ErrorKind::AlreadyExists,
    ErrorKind::Conflict,
    ErrorKind::Dropped,
    ErrorKind::Closed,
    ErrorKind::SnapshotLost,
    ErrorKind::ReadOnly,
    ErrorKind::QuotaExceeded,
    ErrorKind::FellBehind,
];

#[derive(Default)]
pub(super) struct Frame {
    pub tag: u8,
    pub parts: [Vec<u8>; 2],
}

impl Frame {
    /// Reads the next frame in place of this one. Memory grows only with what has really arrived.
    pub fn read(&mut self, mut stream: impl Read) -> io::Result<()> {
        let mut header = [0; 9];
        stream.read_exact(&mut header)?;
        self.tag = header[0];
        let lengths = header[1..].as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes));
        let is_known = [GREETING, REQUEST, ROW, ANSWER, FAILURE].contains(&self.tag);
        if !is_known || lengths.clone().zip(MAX_PART_BYTES).any(|(bytes, most)| bytes > most) {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "it is not this protocol"));
        }
        for (part, bytes) in self.parts.iter_mut().zip(lengths) {
            part.clear();
            if stream.by_ref().take(bytes.into()).read_to_end(part)? < bytes as usize {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }

    pub fn to_error(&self) -> Error {
        let kind = self.parts[0].first().and_then(|place| KINDS.get(usize::from(*place)));
        Error::new(kind.copied().unwrap_or(ErrorKind::Io), String::from_utf8_lossy(&self.parts[1]))
    }
}

pub(super) fn write(mut out: impl Write, tag: u8, parts: [&[u8]; 2]) -> io::Result<()> {
    out.write_all(&[tag])?;
    out.write_all(parts.map(|part| (part.len() as u32).to_le_bytes()).as_flattened())?;
    parts.into_iter().try_for_each(|part| out.write_all(part))
}

pub(super) fn write_failure(out: impl Write, error: &Error) -> io::Result<()> {
    let place = KINDS.iter().position(|kind| *kind == error.kind()).unwrap_or(0);
    write(out, FAILURE, [&[place as u8], error.to_string().as_bytes()])
}

/// Writes to a socket without raising `SIGPIPE`, which the program may not be ignoring.
pub(super) struct Sender<'a>(pub &'a UnixStream);

impl Write for Sender<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        #[cfg(target_vendor = "apple")]
        let flags = SendFlags::empty();
        #[cfg(not(target_vendor = "apple"))]
        let flags = SendFlags::NOSIGNAL;
        Ok(rustix::net::send(self.0, bytes, flags)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
