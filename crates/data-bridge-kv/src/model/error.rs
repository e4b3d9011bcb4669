//! The one error type.

use std::io;
use std::path::Path;
use std::sync::Arc;

/// The result of a call on the store.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for a program to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The file system refused: a full disk, say, or a failed sync.
    Io,
    /// The store is open elsewhere.
    Locked,
    /// A file is damaged, short or missing.
    Corrupt,
    /// The store was written by a later release.
    UnsupportedFormat,
    /// An argument makes no sense. Nothing was changed.
    InvalidInput,
    /// An argument is past a limit. Nothing was changed.
    TooLarge,
    /// There is no such thing.
    NotFound,
    /// There is such a thing already.
    AlreadyExists,
    /// What the call had read kept changing, or a JSON Patch `test` failed; nothing was changed.
    /// Or an index was dropped or replaced while the call was building it.
    Conflict,
    /// The handle's family or tenant was dropped.
    Dropped,
    /// The store was closed.
    Closed,
    /// The snapshot or scan can no longer be read; make a new one.
    SnapshotLost,
    /// The store is open for reading only. Nothing was changed.
    ReadOnly,
    /// The write would grow its tenant past its quota. Nothing was changed.
    QuotaExceeded,
    /// The changes after a watcher's position are no longer kept; start again from a snapshot.
    FellBehind,
}

/// Marks the errors that the engine handles itself, by trying again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Signal {
    /// The call would have to wait, on a thread that must not.
    WouldBlock,
    /// The base has failed or closed under this reader, through no fault of its own.
    Stale,
    /// The write must be weighed against its tenant's usage, and has not been.
    Unweighed,
}

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    reason: Option<String>,
    signal: Option<Signal>,
    source: Option<Arc<io::Error>>,
}

/// A failed call. The message says what failed, where, and what to do.
#[derive(Clone, derive_more::Debug, derive_more::Display)]
#[display("{}", _0.message)]
#[debug("{:?}: {}", _0.kind, _0.message)]
pub struct Error(Arc<Details>);

impl Error {
    /// An error of your own, with which to abandon a transaction, for example.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error(Arc::new(Details {
            kind,
            message: message.into(),
            reason: None,
            signal: None,
            source: None,
        }))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    #[cold]
    fn signal(kind: ErrorKind, signal: Signal, message: &str) -> Error {
        let message = message.to_owned();
        Error(Arc::new(Details { kind, message, reason: None, signal: Some(signal), source: None }))
    }

    pub(crate) fn would_block() -> Error {
        Error::signal(ErrorKind::Io, Signal::WouldBlock, "the call would block an async task")
    }

    #[cfg(feature = "tokio")]
    pub(crate) fn is_would_block(&self) -> bool {
        self.0.signal == Some(Signal::WouldBlock)
    }

    pub(crate) fn stale() -> Error {
        let message = "the base under this snapshot was reopened after an error; make a new one";
        Error::signal(ErrorKind::SnapshotLost, Signal::Stale, message)
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.0.signal == Some(Signal::Stale)
    }

    pub(crate) fn unweighed() -> Error {
        Error::signal(
            ErrorKind::Conflict,
            Signal::Unweighed,
            "a write passed its tenant's usage by",
        )
    }

    pub(crate) fn is_unweighed(&self) -> bool {
        self.0.signal == Some(Signal::Unweighed)
    }

    #[cold]
    pub(crate) fn panicked(panic: &(dyn std::any::Any + Send)) -> Error {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Error::new(ErrorKind::Io, format!("the engine panicked ({text}); open the store again"))
    }

    /// The system's reason, if the file system refused. Such a fault may be temporary.
    pub(crate) fn io_kind(&self) -> Option<io::ErrorKind> {
        self.0.source.as_ref().map(|source| source.kind())
    }

    /// For damage to a file: what is wrong with it, without its name or any advice.
    pub(crate) fn reason(&self) -> &str {
        self.0.reason.as_deref().unwrap_or(&self.0.message)
    }

    pub(crate) fn is_disk_full(&self) -> bool {
        matches!(self.io_kind(), Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
    }

    pub(crate) fn is_unwritable(&self) -> bool {
        use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
        matches!(self.io_kind(), Some(PermissionDenied | ReadOnlyFilesystem))
    }

    /// The same error, with advice on what to do added to its message.
    pub(crate) fn advising(&self, advice: &str) -> Error {
        let Details { kind, message, signal, source, .. } = &*self.0;
        let (message, source) = (format!("{message}; {advice}"), source.clone());
        Error(Arc::new(Details { kind: *kind, message, reason: None, signal: *signal, source }))
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn closed() -> Error {
        Error::new(ErrorKind::Closed, "the store is closed; open it again for new handles")
    }

    pub(crate) fn dropped(what: &str, name: &str) -> Error {
        Error::new(ErrorKind::Dropped, format!("{what} {name:?} was dropped; get a new handle"))
    }

    pub(crate) fn corrupt(path: &Path, reason: impl Into<String>) -> Error {
        Error::log(kv_wal::Error::corrupt(path, reason))
    }

    pub(crate) fn newer_base(path: &Path, version: u8) -> Error {
        let path = path.display();
        let message =
            format!("{path} has redb's file format {version}, which needs a newer release");
        Error::new(ErrorKind::UnsupportedFormat, message)
    }

    /// For intact files in the wrong place, whose rows must not pass for the right ones.
    pub(crate) fn misplaced(path: &Path, how: &str) -> Error {
        let advice = "put the right one back, or move it away to repair the store without it";
        Error::new(ErrorKind::Corrupt, format!("{} {how}; {advice}", path.display()))
    }

    /// For `map_err`: names what was tried, and on which file.
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
        move |source| Error::log(kv_wal::Error::io(action, path)(source))
    }

    /// Not `From`, which would make the log's error type part of this crate's API.
    #[cold]
    pub(crate) fn log(error: kv_wal::Error) -> Error {
        let (kind, advice) = match &error {
            kv_wal::Error::Corrupt { .. } => {
                (ErrorKind::Corrupt, "; open a backup, or repair the store")
            }
            kv_wal::Error::UnsupportedFormat { .. } => (ErrorKind::UnsupportedFormat, ""),
            kv_wal::Error::TooLarge(_) => (ErrorKind::TooLarge, ""),
            _ => (ErrorKind::Io, ""),
        };
        let message = format!("{error}{advice}");
        let (source, reason) = match error {
            kv_wal::Error::Io { source, .. } => (Some(source), None),
            kv_wal::Error::Corrupt { reason, .. } => (None, Some(reason)),
            _ => (None, None),
        };
        Error(Arc::new(Details { kind, message, reason, signal: None, source }))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
