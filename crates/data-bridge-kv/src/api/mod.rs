//! The public handles. They check arguments, call the engine, and wait for what it owes.

mod batch;
mod family;
#[doc(hidden)]
#[path = "../internal/testing.rs"]
pub mod internal;
mod lease;
mod observe;
mod options;
mod rows;
mod scan;
mod snapshot;
mod stats;
mod store;
#[cfg(feature = "tokio")]
#[path = "asynchronous/mod.rs"]
pub(crate) mod task;
mod tenant;
mod transaction;
mod typed;

pub use batch::Batch;
pub use family::Family;
pub use lease::Lease;
pub use options::Options;
pub use scan::Scan;
pub use snapshot::Snapshot;
pub use stats::{FamilyStats, Stats, TenantStats, VolumeStats};
pub(crate) use stats::{REPAIR_COUNTS, REPAIRS};
pub use store::Store;
#[cfg(feature = "tokio")]
pub use task::{AsyncFamily, AsyncScan, AsyncSnapshot, AsyncStore, AsyncTenant, AsyncTypedFamily};
pub use tenant::Tenant;
pub use transaction::Transaction;
pub use typed::{Bincode, Codec, CodecError, DecodeKey, EncodeKey, TypedFamily, TypedScan};
