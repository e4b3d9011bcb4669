//! Watching a tenant's changes.

mod change;
mod position;
mod selection;
mod watcher;

#[cfg(feature = "documents")]
pub(crate) use change::VERSION_BYTES;
pub use change::{Change, ChangeKind, Commit};
pub use position::Position;
#[cfg(any(feature = "live", feature = "tokio"))]
pub(crate) use selection::Selection;
pub use watcher::Watch;
