//! The four requests that shipping is built on.

use bytes::Bytes;
use data_bridge_kv::Result;
use std::ops::Range;

/// The first object of a copy. It says what the others are, and proves that writes are conditional.
pub const MARKER: &str = "ABOUT";

/// Waits for requests that have been started.
pub type Pending<T> = Box<dyn FnOnce() -> Result<T>>;

/// The bytes of an object that a read asks for.
#[derive(Clone, Debug)]
pub enum Part {
    /// All of them.
    Whole,
    /// These, or as many of them as there are.
    Range(Range<u64>),
    /// So many at the end, or all if there are fewer.
    Tail(u64),
}

/// What a read has got.
#[derive(Clone, Debug, Default)]
pub struct Found {
    /// The part that was asked for.
    pub bytes: Bytes,
    /// The size of the whole object.
    pub size_bytes: u64,
}

/// What a folder holds, by whole names.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// The folders in it.
    pub folders: Vec<String>,
    /// The objects in it, with their sizes.
    pub objects: Vec<(String, u64)>,
}

/// An object store. A request that fails may still take effect, even much later.
pub trait Objects: Send + Sync {
    /// `false` if the name is taken, which may be by this very request.
    fn create(&self, name: &str, bytes: Bytes) -> Result<bool>;

    /// The answers come in the same order, with `None` for an object that does not exist.
    fn start_reading(&self, parts: Vec<(String, Part)>) -> Pending<Vec<Option<Found>>>;

    /// All of a folder, however many pages that takes.
    fn list(&self, folder: &str) -> Result<Listing>;

    /// An object that does not exist is no error.
    fn delete(&self, names: Vec<String>) -> Result<()>;
}
