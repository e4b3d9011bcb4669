//! The types that every other folder uses: ids, values, operations, limits and errors. No I/O.

pub(crate) mod catalog;
pub(crate) mod counter;
mod entry;
mod error;
pub(crate) mod kept;
pub(crate) mod limits;
mod mend;
mod merge;
pub(crate) mod op;
mod pointer;
mod range;
mod remote;
mod settings;
mod tombstones;
mod value;

pub(crate) use catalog::Kind;
pub(crate) use entry::{Entry, Expiry, INLINE_KEY_BYTES, Key, Lent, Row};
pub use error::{Error, ErrorKind, Result};
pub(crate) use kv_wal::Seq;
pub(crate) use mend::mend;
pub(crate) use merge::{Direction, Merge, Source, compare};
pub(crate) use pointer::{Block, FileId, POINTER_BYTES, Pointer};
pub(crate) use range::Bounds;
pub use range::KeyRange;
pub use remote::{RemoteState, RemoteStats};
pub use settings::{Compression, Durability, Layout, Ttl, VolumeState};
pub(crate) use tombstones::{Span, Tombstones};
pub use value::Value;

/// Names one generation of a family in its volume's log and base. Never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TableId(pub u64);

impl TableId {
    /// The table that lists a volume's tenants and families.
    pub const CATALOG: TableId = TableId(0);
    /// The table of the records that await shipping. No catalog lists it.
    pub const OUTBOX: TableId = TableId(1 << 62);
}

/// Names one generation of a family in the shards, which all volumes share. Never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CacheId(pub u64);

impl CacheId {
    /// The id of a family that has been dropped.
    pub const NONE: CacheId = CacheId(0);
}
