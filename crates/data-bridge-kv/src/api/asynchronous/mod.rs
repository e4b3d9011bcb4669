//! The API for tokio. Each call runs the same code as the plain one, as [`pipeline`] arranges.

mod family;
pub(crate) mod pipeline;
mod scan;
mod snapshot;
mod store;
mod tenant;
mod typed;
pub(crate) mod unclaimed;
mod watch;

pub use family::AsyncFamily;
pub use scan::AsyncScan;
pub use snapshot::AsyncSnapshot;
pub use store::AsyncStore;
pub use tenant::AsyncTenant;
pub use typed::AsyncTypedFamily;
pub use watch::AsyncWatch;
