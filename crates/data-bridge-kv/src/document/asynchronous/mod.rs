//! The handles on a collection for tokio. Each call runs the plain one.

mod collection;
mod snapshot;
mod stream;

pub use collection::AsyncCollection;
pub use snapshot::AsyncCollectionSnapshot;
pub use stream::AsyncDocuments;
