//! An open redb database, and the files that its readers use.
//!
//! A failed read or write of redb's poisons the whole database until it is opened again. Every call
//! until then gets that fault. Headers read past redb, and so go on until it is closed.

use super::error::At;
use super::file::overlay::Overlay;
use super::file::pages::{Pages, Poison, RecentPages};
use super::file::{BaseFile, coalesce};
use super::tree::PageReader;
use crate::model::{Error, Result};
use crate::values::ValueFiles;
use kv_wal::fs::File;
use parking_lot::Mutex;
use redb::{Database, ReadableDatabase};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What a base uses besides its own file. It stays the same when the base is reopened or replaced.
#[derive(Clone, Debug)]
pub(crate) struct Resources {
    /// The memory in which redb builds a commit.
    pub commit_bytes: usize,
    pub values: Arc<ValueFiles>,
}

/// Headers share it, so that a file that compaction has replaced stays open for its snapshots.
#[derive(Debug)]
pub(super) struct Handle {
    /// `None` once it is closed.
    pub database: Mutex<Option<Database>>,
    pub poison: Poison,
    pub recent: RecentPages,
    pub path: PathBuf,
    pub pages: PageReader,
    pub values: Arc<ValueFiles>,
}

impl Handle {
    pub fn in_memory(resources: &Resources) -> Result<Handle> {
        let (file, path) = (Arc::new(Overlay::empty()), Path::new("the base in memory"));
        Handle::on(file, (path, 0), resources, true)
    }

    /// Makes an empty database, and gives its open file too. The caller syncs the directory.
    pub fn create(file: &BaseFile, resources: &Resources) -> Result<(Handle, Arc<dyn File>)> {
        let created = file.fs.create(&file.path).map_err(Error::io("create", &file.path))?;
        Ok((Handle::on(created.clone(), (&file.path, file.salt), resources, true)?, created))
    }

    pub fn on(
        file: Arc<dyn File>,
        (path, salt): (&Path, u64),
        Resources { commit_bytes, values }: &Resources,
        is_new: bool,
    ) -> Result<Handle> {
        let backend = Pages::new(file.clone(), path, salt, *commit_bytes);
        if !is_new {
            backend.check_header().at(path)?;
        }
        let (poison, recent) = (backend.poison.clone(), backend.recent.clone());
        let mut builder = Database::builder();
        builder.set_cache_size(commit_bytes - commit_bytes / coalesce::SHARE_OF_CACHE);
        let database = Mutex::new(Some(builder.create_with_backend(backend).at(path)?));
        let pages = PageReader::new(file, path.to_owned(), values.cache().clone());
        Ok(Handle {
            database,
            poison,
            recent,
            path: path.to_owned(),
            pages,
            values: values.clone(),
        })
    }

    /// Closes the file, whatever headers remain.
    pub fn close(&self) -> Result<()> {
        let database = self.database.lock().take();
        self.pages.close();
        self.shielded(|| database.map_or(Ok(()), |database| database.close().at(&self.path)))
    }

    /// The error for a reader. Once the base has been closed or reopened, its pages may have been
    /// reused, and what looks like damage is none.
    #[cold]
    pub fn explain(&self, error: Error) -> Error {
        if self.database.lock().is_none() { Error::stale() } else { error }
    }

    /// Runs work on redb, and names the fault that has poisoned it where redb only says that there
    /// was one. A panic poisons redb's mutexes, and so counts as such a fault.
    pub fn shielded<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let poisoned_by = |error| Err(self.poison.get_or_init(|| error).clone());
        match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Err(error)) if error.is_stale() => poisoned_by(error),
            Ok(outcome) => outcome,
            Err(panic) => poisoned_by(Error::panicked(&*panic)),
        }
    }

    pub fn read(&self) -> Result<redb::ReadTransaction> {
        self.database.lock().as_ref().ok_or_else(Error::stale)?.begin_read().at(&self.path)
    }

    pub fn write(&self) -> Result<redb::WriteTransaction> {
        self.database.lock().as_ref().ok_or_else(Error::stale)?.begin_write().at(&self.path)
    }
}
