//! The public handles. They check arguments, call the engine, and then wait for the sync.
//!
//! Each file adds its methods to the handles before it: a store has tenants, a tenant has
//! families, and scans, snapshots, batches and transactions work on those.

#[cfg(feature = "tokio")]
pub(crate) mod asynchronous;
mod batch;
mod family;
mod keys;
mod lease;
mod options;
mod rows;
mod scan;
mod scan_tally;
mod snapshot;
mod stats;
mod store;
mod tenant;
mod transaction;
mod typed;
mod usage;
pub(crate) mod watch;

#[cfg(feature = "tokio")]
pub use asynchronous::{
    AsyncFamily, AsyncScan, AsyncSnapshot, AsyncStore, AsyncTenant, AsyncTypedFamily, AsyncWatch,
};
pub use batch::Batch;
pub use family::{Family, FamilyCall};
pub use lease::Lease;
pub use options::Options;
pub use scan::{Keys, Scan};
pub use snapshot::Snapshot;
pub use stats::{FamilyStats, Stats, TenantStats, VolumeStats};
pub use store::Store;
pub use tenant::Tenant;
pub use transaction::Transaction;
#[cfg(feature = "cbor")]
pub use typed::Cbor;
pub use typed::{Bincode, Codec, CodecError, DecodeKey, EncodeKey, TypedFamily, TypedScan};
pub use watch::{Change, ChangeKind, Commit, Position, Watch};
