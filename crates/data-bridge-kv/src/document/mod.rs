//! Collections of JSON documents, as a layer over families and transactions.
//!
//! A collection is one family. Under `d` it holds the documents ([`record`]), under `i` the index
//! entries ([`entry`]), and under `a` one row of metadata ([`schema`]). Every write is a transaction
//! over those rows and every query reads one snapshot of them, so the engine's promises carry over.

#[cfg(feature = "tokio")]
mod async_snapshot;
#[cfg(feature = "tokio")]
mod asynchronous;
mod build;
pub mod check;
mod collection;
mod cursor;
mod entry;
mod filter;
#[cfg(test)]
mod format_tests;
pub(crate) mod ids;
pub mod import;
mod json;
mod names;
mod order;
mod patch;
mod path;
mod plan;
mod query;
mod record;
mod scan;
mod schema;
mod snapshot;
mod sort;
mod source;
#[cfg(feature = "tokio")]
mod stream;
mod transaction;
mod tree;
mod version;
mod write;

#[cfg(feature = "tokio")]
pub use async_snapshot::AsyncCollectionSnapshot;
#[cfg(feature = "tokio")]
pub use asynchronous::AsyncCollection;
pub use collection::Collection;
pub use cursor::Documents;
pub use patch::Patch;
pub use query::{Explanation, Query};
pub use record::Document;
pub use scan::DocumentScan;
pub use schema::IndexInfo;
pub use snapshot::CollectionSnapshot;
#[cfg(feature = "tokio")]
pub use stream::AsyncDocuments;
pub use transaction::CollectionTransaction;
pub use version::Version;
