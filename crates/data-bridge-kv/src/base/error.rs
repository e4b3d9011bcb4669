//! Carries errors between redb's type and ours.

use crate::model::{Error, Result};
use std::path::Path;

/// What the code that works on redb's types returns, until [`At`] names the file.
pub(super) type Raw<T> = std::result::Result<T, redb::Error>;

/// Carries one of our errors through redb's.
pub(super) fn raw(error: Error) -> redb::Error {
    redb::Error::Backend(Box::new(error))
}

pub(super) fn malformed(what: &str) -> redb::Error {
    redb::Error::Corrupted(format!("{what} is malformed"))
}

/// Turns redb's error into ours, which names the file.
pub(super) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<redb::Error>> At<T> for std::result::Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| match error.into() {
            redb::Error::Backend(cause) => match cause.downcast::<Error>() {
                Ok(ours) => *ours,
                Err(other) => Error::io("use", path)(std::io::Error::other(other)),
            },
            redb::Error::PreviousIo | redb::Error::DatabaseClosed => Error::stale(),
            // The backend reports its own I/O errors, so this is redb rejecting the contents.
            other => Error::corrupt(path, other.to_string()),
        })
    }
}
