//! The one error type.

use std::fmt;
use std::path::Path;

use crate::text::printable;

/// A result whose error is, by default, this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a workload could not be read or run. The message names the file, line and setting where there is one.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
}

impl Error {
    /// Messages quote users' files, so control characters are escaped here, once for all of them.
    pub(crate) fn new(message: impl AsRef<str>) -> Error {
        Error { message: printable(message.as_ref().as_bytes()) }
    }

    pub(crate) fn at_line(file: &str, line: u64, cause: impl fmt::Display) -> Error {
        Error::new(format!("{file}, line {line}: {cause}"))
    }

    pub(crate) fn io(action: &str, path: &Path, cause: impl fmt::Display) -> Error {
        Error::new(format!("cannot {action} {}: {cause}", path.display()))
    }
}

impl From<data_bridge_kv::Error> for Error {
    fn from(error: data_bridge_kv::Error) -> Error {
        Error::new(error.to_string())
    }
}
