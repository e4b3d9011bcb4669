//! The calls that a hook sees, and the faults with which it can answer them.

use std::io::{self, ErrorKind};
use std::path::Path;

/// A kind of call on the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is named for its method of `Fs` or `File`")]
pub enum Op {
    Create,
    Open,
    OpenToRead,
    CreateDir,
    List,
    Rename,
    /// Of one file, or one empty directory.
    Remove,
    SyncDir,
    Lock,
    Share,
    Size,
    Read,
    Write,
    Resize,
    Sync,
    Reserve,
    Punch,
    /// A copy into a mapping, which no fault can fail.
    Store,
}

impl Op {
    /// Whether a crash after it can differ from a crash before it.
    pub fn changes_disk(self) -> bool {
        !matches!(self, Op::Open | Op::OpenToRead | Op::Share | Op::List | Op::Size | Op::Read)
    }
}

/// A call that is about to be made.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Call<'a> {
    /// What it does.
    pub op: Op,
    /// The path that it names, or under which its file was opened.
    pub path: &'a Path,
}

/// How a call fails. A write that fails has written none, some or all of its sectors. After a
/// failed sync the data still reads back but, as on Linux, no later sync saves it unless it is
/// written again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// `EIO`.
    Io,
    /// `ENOSPC`.
    Full,
    /// `EROFS`.
    ReadOnly,
    /// `EMFILE`.
    NoDescriptors,
}

impl From<Fault> for io::Error {
    fn from(fault: Fault) -> io::Error {
        match fault {
            Fault::Io => io::Error::other("simulated input/output error"),
            Fault::Full => io::Error::new(ErrorKind::StorageFull, "no space left on device"),
            Fault::ReadOnly => ErrorKind::ReadOnlyFilesystem.into(),
            Fault::NoDescriptors => io::Error::other("too many open files"),
        }
    }
}
