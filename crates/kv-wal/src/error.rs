//! The one error type.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The result of a call on the log.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. It is `Clone` because one failed sync answers every waiter.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file system refused.
    #[error("could not {action} {}: {source}", path.display())]
    #[non_exhaustive]
    Io {
        /// What was tried.
        action: &'static str,
        /// The file or directory.
        path: PathBuf,
        /// The system's reason.
        source: Arc<io::Error>,
    },
    /// A file is damaged, short or missing.
    #[error("{} is damaged: {reason}", path.display())]
    #[non_exhaustive]
    Corrupt {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// A file is intact, but was written by a later release.
    #[error("{} has format version {version}, which needs a newer release", path.display())]
    #[non_exhaustive]
    UnsupportedFormat {
        /// The file.
        path: PathBuf,
        /// The version it states.
        version: u32,
    },
    /// A record is longer than [`MAX_RECORD_BYTES`](crate::MAX_RECORD_BYTES).
    #[error("a log record of {0} bytes is over the limit of 1 GiB; split it")]
    TooLarge(usize),
}

/// Internal: how the engine makes these errors. Any of it may change in any release.
#[doc(hidden)]
impl Error {
    /// For `map_err`: names what was tried, and on which file.
    pub fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
        move |source| Error::Io { action, path: path.to_owned(), source: Arc::new(source) }
    }

    /// As [`Error::io`], for a file that must exist in full: missing or short is damage.
    pub fn listed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
        move |source| match source.kind() {
            io::ErrorKind::NotFound => Error::corrupt(path, "the file is missing"),
            io::ErrorKind::UnexpectedEof => Error::corrupt(path, "the file is cut short"),
            _ => Error::io(action, path)(source),
        }
    }

    /// Damage to the file at `path`.
    pub fn corrupt(path: &Path, reason: impl Into<String>) -> Error {
        Error::Corrupt { path: path.to_owned(), reason: reason.into() }
    }
}
