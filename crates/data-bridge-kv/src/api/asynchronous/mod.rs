//! The API for tokio. Each call runs the plain one, inline if that needs no wait.

mod family;
mod pipeline;
mod scan;
mod store;
mod tenant;
mod typed;
mod unclaimed;

pub use family::AsyncFamily;
pub use pipeline::Pipeline;
pub(crate) use pipeline::{offload, run, spawn, spawn_unless_dropped};
pub use scan::AsyncScan;
pub use store::AsyncStore;
pub use tenant::{AsyncSnapshot, AsyncTenant};
pub use typed::AsyncTypedFamily;
pub(crate) use unclaimed::{Unclaimed, in_turn, turns};
