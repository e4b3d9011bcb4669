//! Collections of JSON documents, as a layer over families and transactions.
//!
//! A collection is one family. Under `d` it holds the documents ([`record`]), under `i` the index
//! entries ([`index::entry`]), and under `a` one row of metadata ([`index::schema`]). Every write is
//! a transaction over those rows ([`mod@write`]) and every query reads one snapshot of them
//! ([`query`]), so the engine's promises carry over.
//!
//! This folder adds its own methods, such as `Tenant::collection`, to the handles of `api`, which
//! therefore knows nothing of documents.

#[cfg(feature = "tokio")]
mod asynchronous;
#[cfg(test)]
mod format_tests;
mod handles;
mod index;
mod index_build;
mod internal;
mod json;
mod query;
mod record;
mod version;
mod write;

#[cfg(feature = "tokio")]
pub use asynchronous::{AsyncCollection, AsyncCollectionSnapshot, AsyncDocuments};
pub use handles::{Collection, CollectionSnapshot, CollectionTransaction, DocumentScan};
pub use index::schema::IndexInfo;
pub(crate) use internal::versions::highest_held;
pub use internal::{check, ids, import};
pub use json::Patch;
pub use query::source::rows_read_by_queries;
pub use query::{Documents, Explanation, Page, PageCursor, Query, ValueCount};
pub use record::Document;
pub use version::Version;
pub(crate) use version::highest_given;
