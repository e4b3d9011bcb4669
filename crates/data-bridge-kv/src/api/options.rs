//! How to open a store.

use super::store::Store;
use crate::engine::Settings;
use crate::model::{Compression, Durability, Layout, Result};
use std::path::Path;
use std::time::Duration;

/// The settings with which a store is opened. Only the layout is kept in the store.
///
/// ```
/// use data_bridge_kv::{Durability, Layout, Options};
///
/// # let dir = tempfile::tempdir()?;
/// let store = Options::new()
///     .layout(Layout::FilePerTenant)
///     .durability(Durability::Buffered)
///     .memory_budget(64 << 20)
///     .open(&dir)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(crate) settings: Settings,
}

impl Options {
    /// The defaults.
    pub fn new() -> Options {
        Options::default()
    }

    /// Unset, it is an existing store's own, or else [`Layout::SingleFile`]. Opening a store with
    /// another layout than its own is `InvalidInput`.
    pub fn layout(mut self, layout: Layout) -> Options {
        self.settings.mode.layout = Some(layout);
        self
    }

    /// The default is [`Durability::Sync`].
    pub fn durability(mut self, durability: Durability) -> Options {
        self.settings.durability = durability;
        self
    }

    /// How values of 256 bytes and more are stored from now on. The default is
    /// [`Compression::Lz4`]. A store reads all that it holds, whatever this is.
    pub fn compression(mut self, compression: Compression) -> Options {
        self.settings.compression = compression;
        self
    }

    /// For the whole store: its cache, its pending writes and its log mappings. The default is
    /// 256 MiB and the least is 1 MiB.
    pub fn memory_budget(mut self, bytes: usize) -> Options {
        self.settings.budget_bytes = bytes;
        self
    }

    /// How many tenants keep their files open in [`Layout::FilePerTenant`]. The default is 64.
    pub fn max_open_tenants(mut self, count: usize) -> Options {
        self.settings.max_open_tenants = count;
        self
    }

    /// How much of their changes the watched tenants keep together, and for how long, so that a
    /// watcher can go on where it left off. The default is 16 MiB and a day.
    pub fn keep_changes(mut self, bytes: u64, age: Duration) -> Options {
        (self.settings.kept_bytes, self.settings.kept_age) = (bytes, age);
        self
    }

    /// Whether to make the store if there is none, which is the default. If not, that is
    /// `NotFound`.
    pub fn create(mut self, create: bool) -> Options {
        self.settings.mode.create = create;
        self
    }

    /// Whether to open the store for reading only. It then changes no byte, even of a store that
    /// crashed, and any number of processes may have it open so at once. Writes get `ReadOnly`.
    ///
    /// The default is `false`. A store that cannot be written opens for reading only regardless.
    pub fn read_only(mut self, read_only: bool) -> Options {
        self.settings.mode.read_only = read_only;
        self
    }

    /// Opens the store in `dir`, recovering it if it was not closed.
    ///
    /// # Errors
    ///
    /// `Locked` if it is open elsewhere, unless both only read it.
    /// `InvalidInput` if `dir` holds other things and no store.
    /// `Corrupt` if a file is damaged or missing, and `UnsupportedFormat` if it is too new.
    pub fn open(self, dir: impl AsRef<Path>) -> Result<Store> {
        Store::with_settings(self.settings, Some(dir.as_ref()))
    }
}
