//! The public handles on a collection: on its own, in a snapshot and in a transaction.

mod collection;
mod scan;
mod snapshot;
mod transaction;

pub use collection::Collection;
pub use scan::DocumentScan;
pub use snapshot::CollectionSnapshot;
pub use transaction::CollectionTransaction;
