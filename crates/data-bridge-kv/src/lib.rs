//! An embedded, multi-tenant key-value and document store.
//!
//! A [`Store`] holds [`Tenant`]s, and a tenant holds [`Family`]s: maps from bytes to bytes, in key
//! order. A hot read costs about what a hash map's does. A write is in the log before it returns,
//! and by default it has been synced.
//!
//! ```
//! use data_bridge_kv::Store;
//! use std::time::Duration;
//!
//! # let dir = tempfile::tempdir()?;
//! let store = Store::open(&dir)?;
//! let sessions = store.tenant("acme")?.family("sessions")?;
//! sessions.set_with_ttl("token:7", "ada", Duration::from_secs(3600))?;
//! assert_eq!(sessions.get("token:7")?.as_deref(), Some(&b"ada"[..]));
//! assert_eq!(sessions.incr("logins", 1)?, 1);
//! assert_eq!(sessions.prefix("token:").count(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Feature | Default | Gives |
//! | --- | --- | --- |
//! | `bincode` | yes | the default codec of [`TypedFamily`] |
//! | `cbor` | yes | `Cbor`: a codec whose values describe themselves, so that a struct can gain a field |
//! | `documents` | yes | `Collection`: JSON documents with indexes and queries |
//! | `live` | yes | `Store::listen`: a Unix socket through which `dbkv` works on the open store |
//! | `tokio` | no | `AsyncStore` and its kin: the same operations as `async fn` |
#![forbid(unsafe_code)]

mod api;
mod base;
#[cfg(feature = "documents")]
mod document;
mod engine;
#[doc(hidden)]
pub mod internal;
#[cfg(feature = "live")]
mod live;
mod maintenance;
mod model;
mod monitor;
mod observe;
mod replica;
mod shard;
mod values;

#[cfg(feature = "cbor")]
pub use api::Cbor;
#[cfg(feature = "tokio")]
pub use api::{
    AsyncFamily, AsyncScan, AsyncSnapshot, AsyncStore, AsyncTenant, AsyncTypedFamily, AsyncWatch,
};
pub use api::{
    Batch, Bincode, Change, ChangeKind, Codec, CodecError, Commit, DecodeKey, EncodeKey, Family,
    FamilyStats, Keys, Lease, Options, Position, Scan, Snapshot, Stats, Store, Tenant, TenantStats,
    Transaction, TypedFamily, TypedScan, VolumeStats, Watch,
};
#[cfg(all(feature = "documents", feature = "tokio"))]
pub use document::{AsyncCollection, AsyncCollectionSnapshot, AsyncDocuments};
#[cfg(feature = "documents")]
pub use document::{
    Collection, CollectionSnapshot, CollectionTransaction, Document, DocumentScan, Documents,
    Explanation, IndexInfo, Page, PageCursor, Patch, Query, ValueCount, Version,
};
pub use maintenance::{Damage, RepairReport, VerifyReport};
pub use model::{
    Compression, Durability, Error, ErrorKind, KeyRange, Layout, RemoteState, RemoteStats, Result,
    Ttl, Value, VolumeState,
};
pub use monitor::{BudgetPoint, Cause, Diagnosis, Finding, WaitShares};
pub use observe::{
    HotKey, Profile, RecordOptions, Recording, ShardProfile, TenantProfile, Wait, Waits,
};
