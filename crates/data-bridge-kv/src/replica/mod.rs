//! Internal: the store's side of shipping. It knows nothing of objects or networks.
//!
//! A writer's [`source`]s give their records, which [`changes`] turns into a stream that depends on
//! no layout. A follower or a restore [`apply`]s such streams, after a dump.

mod apply;
mod changes;
mod handle;
mod source;

pub use crate::engine::disk::link::{Link, Role};
pub use apply::History;
pub use changes::{ChangeWriter, Record};
pub use handle::{Census, Replica};
pub use source::{Fetched, Source};
