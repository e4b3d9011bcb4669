//! An open redb database.
//!
//! Any failed read or write poisons the whole database until it is opened again. The call that met
//! the fault gets its cause, and every other call gets a stale error.

use super::error::{At, Raw};
use super::file::pages::{Pages, RecentPages};
use super::file::{BaseFile, coalesce};
use crate::model::{Error, Result};
use kv_wal::fs::File;
use parking_lot::Mutex;
use redb::{Database, ReadableDatabase, StorageBackend};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Headers share it, so that a file that compaction has replaced stays open for its snapshots.
#[derive(Debug)]
pub(super) struct Handle {
    /// `None` once it is closed.
    pub database: Mutex<Option<Database>>,
    /// Set by the first I/O error, and by closing.
    pub broken: Arc<AtomicBool>,
    pub recent: RecentPages,
    pub path: PathBuf,
}

fn open(backend: impl StorageBackend, cache_bytes: usize) -> Raw<Mutex<Option<Database>>> {
    let mut builder = Database::builder();
    builder.set_cache_size(cache_bytes - cache_bytes / coalesce::SHARE_OF_CACHE);
    Ok(Mutex::new(Some(builder.create_with_backend(backend)?)))
}

impl Handle {
    pub fn in_memory(cache_bytes: usize) -> Result<Handle> {
        let path = PathBuf::from("the base in memory");
        let database = open(redb::backends::InMemoryBackend::new(), cache_bytes).at(&path)?;
        Ok(Handle { database, broken: Arc::default(), recent: Arc::default(), path })
    }

    /// Makes an empty database, and gives its open file too. The caller syncs the directory.
    pub fn create(file: &BaseFile, cache_bytes: usize) -> Result<(Handle, Arc<dyn File>)> {
        let created = file.fs.create(&file.path).map_err(Error::io("create", &file.path))?;
        let pages = Pages::new(created.clone(), &file.path, file.salt, cache_bytes);
        Ok((Handle::on(pages, cache_bytes)?, created))
    }

    pub fn on(pages: Pages, cache_bytes: usize) -> Result<Handle> {
        let (broken, recent, path) =
            (pages.broken.clone(), pages.recent.clone(), pages.path.clone());
        Ok(Handle { database: open(pages, cache_bytes).at(&path)?, broken, recent, path })
    }

    /// Closes the file, whatever headers remain.
    pub fn close(&self) -> Result<()> {
        let database = self.database.lock().take();
        self.shielded(|| database.map_or(Ok(()), |database| database.close().at(&self.path)))
    }

    /// A panic in redb poisons its mutexes, so that every later call would panic too. This makes
    /// it an error like any other: one call gets the cause, and the rest find the base stale.
    #[inline]
    pub fn shielded<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            let was_broken = self.broken.swap(true, Ordering::AcqRel);
            Err(if was_broken { Error::stale() } else { Error::panicked(&*panic) })
        })
    }

    pub fn read(&self) -> Result<redb::ReadTransaction> {
        self.database.lock().as_ref().ok_or_else(Error::stale)?.begin_read().at(&self.path)
    }

    pub fn write(&self) -> Result<redb::WriteTransaction> {
        self.database.lock().as_ref().ok_or_else(Error::stale)?.begin_write().at(&self.path)
    }
}
