//! Internal: all that a command can ask of a store.
//!
//! A program may be of another release than the command. So a request keeps its name and its fields
//! for good, and one that has a field which the program does not know is refused.

#![expect(missing_docs, reason = "each field is the argument of the same name in the store's API")]

mod documents;
mod host;
mod rows;
mod tenants;
mod whole;

pub use documents::*;
pub use host::{Bytes, Host, Request, Rows, Target};
pub use rows::*;
pub use tenants::*;
pub use whole::*;

/// Runs the request called `name`, and gives its answer as JSON.
#[cfg(unix)]
pub(super) fn run_named(name: &[u8], json: &[u8], host: Host<'_>) -> crate::Result<Vec<u8>> {
    use crate::Error;

    fn unknown(cause: impl std::fmt::Display) -> Error {
        Error::invalid(format!(
            "the program that has the store open does not know this request ({cause}); it may be of an earlier release"
        ))
    }
    fn run<R: Request>(json: &[u8], host: Host<'_>) -> crate::Result<Vec<u8>> {
        let answer = serde_json::from_slice::<R>(json).map_err(unknown)?.run(host)?;
        serde_json::to_vec(&answer).map_err(unknown)
    }
    macro_rules! one_of {
        ($($request:ty),*) => {
            match str::from_utf8(name) {
                $(Ok(<$request>::NAME) => run::<$request>(json, host),)*
                _ => Err(unknown(crate::monitor::text::excerpt(name))),
            }
        };
    }
    one_of!(
        Locate,
        Get,
        Set,
        Delete,
        Scan,
        CreateCollection,
        Put,
        Edit,
        Index,
        DropIndex,
        Find,
        Claims,
        Load,
        Watch,
        Dump,
        LoadDump,
        LoadHistory,
        DropTenant,
        SetQuota,
        CheckLayout,
        Flush,
        Stats,
        Verify,
        Compact,
        Backup,
        Metrics,
        Observe
    )
}
