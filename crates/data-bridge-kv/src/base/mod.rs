//! The base: one redb file for each volume, with a table for each family. Only this layer names
//! redb, and it stores plain bytes there.
//!
//! A [`Base`] writes, one commit at a time. Each commit gives a [`Header`], from which any number
//! of threads read. Any failed read or write poisons the whole database until it is reopened; the
//! call that met the fault gets its cause, and others get a stale error.

mod commit;
mod compaction;
mod file;
mod header;
mod load;
pub(crate) mod salvage;
mod shrink;
mod table;

use crate::model::{Error, Result, Seq};
pub(crate) use commit::{Change, Commit, Effort};
use file::pages::{self, Pages};
use file::{coalesce, overlay};
pub(crate) use header::Header;
use kv_wal::fs::{File, Fs};
pub(crate) use load::Loader;
use parking_lot::Mutex;
use redb::{Database, ReadableDatabase};
pub(crate) use shrink::{Quota, Step};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
pub(crate) use table::runs::MIN_STEP_ROWS;
pub(crate) use table::state::Tables;
use table::{rows, runs, state};

/// Where a base lives.
#[derive(Clone, Debug)]
pub(crate) struct BaseFile {
    pub fs: Arc<dyn Fs>,
    pub path: PathBuf,
    /// Seeds the page sums, so that another volume's file fails them.
    pub salt: u64,
}

impl BaseFile {
    /// Writes a few of its bytes over themselves, to learn whether it takes writes again without
    /// disturbing its readers. Nothing else may be writing to it.
    pub fn probe(&self) -> Result<()> {
        let (offset, mut bytes) = (pages::file_offset(0), [0; 512]);
        let rewritten = self.fs.open(&self.path).and_then(|file| {
            file.read_at(offset, &mut bytes)?;
            file.write_at(offset, &bytes)
        });
        rewritten.map_err(kv_wal::Error::listed("write", &self.path)).map_err(Error::log)
    }
}

/// Whether opening may write to the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    ReadWrite,
    /// What redb writes goes to memory, so this works on a disk that takes no more writes.
    ReadOnly,
}

/// Headers share it, so that a file that compaction has replaced stays open for its snapshots.
#[derive(Debug)]
struct Handle {
    database: Mutex<Option<Database>>,
    /// Set by the first I/O error, and by closing.
    broken: Arc<AtomicBool>,
    path: PathBuf,
}

#[derive(Debug)]
pub(crate) struct Base {
    handle: Arc<Handle>,
    file: Option<BaseFile>,
    /// The descriptor, kept so that reopening needs neither a new one nor the right to write.
    opened: Option<Arc<dyn File>>,
    access: Access,
    /// What its pages in use take, if the others have been given back since the last commit.
    punched_bytes: Option<u64>,
    /// Each header holds its commit's token.
    commit: Arc<()>,
    earlier_commits: Vec<Weak<()>>,
    recent: pages::RecentPages,
    cache_bytes: usize,
    position: Seq,
    tables: Arc<Tables>,
    /// How many checkpoints a lap of the merge should take.
    lap_checkpoints: u64,
    /// The copy that a compaction is making, or why that failed.
    successor: Option<Result<Box<compaction::Successor>>>,
}

impl Base {
    pub fn in_memory(cache_bytes: usize) -> Result<Base> {
        let backend = redb::backends::InMemoryBackend::new();
        Base::start(backend, Arc::default(), None, cache_bytes)
    }

    /// Makes an empty base. The caller syncs the directory.
    pub fn create(file: BaseFile, cache_bytes: usize) -> Result<Base> {
        let created = file.fs.create(&file.path).map_err(Error::io("create", &file.path))?;
        let base =
            Base::start_on(Pages::new(created.clone(), &file, cache_bytes), file, cache_bytes);
        Ok(Base { opened: Some(created), ..base? })
    }

    pub fn open(file: BaseFile, cache_bytes: usize, access: Access) -> Result<Base> {
        let opened = file.fs.open(&file.path).map_err(kv_wal::Error::listed("open", &file.path));
        Base::open_on(opened.map_err(Error::log)?, file, cache_bytes, access)
    }

    fn open_on(
        opened: Arc<dyn File>,
        file: BaseFile,
        cache_bytes: usize,
        access: Access,
    ) -> Result<Base> {
        let (path, mut under) = (&file.path, opened.clone());
        if access == Access::ReadOnly {
            let size = opened.size().map_err(Error::io("measure", path))?;
            under = Arc::new(overlay::Overlay::new(under, size));
        }
        let pages = Pages::new(under, &file, cache_bytes);
        pages.check_header().at(path)?;
        let mut base = Base::start_on(pages, file, cache_bytes)?;
        (base.opened, base.access) = (Some(opened), access);
        let (position, tables) = state::load(&base.handle.read()?).at(&base.handle.path)?;
        (base.position, base.tables) = (position, Arc::new(tables));
        Ok(base)
    }

    fn start_on(pages: Pages, file: BaseFile, cache_bytes: usize) -> Result<Base> {
        let (broken, recent) = (pages.broken.clone(), pages.recent.clone());
        Ok(Base { recent, ..Base::start(pages, broken, Some(file), cache_bytes)? })
    }

    fn start(
        backend: impl redb::StorageBackend,
        broken: Arc<AtomicBool>,
        file: Option<BaseFile>,
        cache_bytes: usize,
    ) -> Result<Base> {
        let path = file.as_ref().map_or_else(|| "the base in memory".into(), |f| f.path.clone());
        let mut builder = Database::builder();
        builder.set_cache_size(cache_bytes - cache_bytes / coalesce::SHARE_OF_CACHE);
        let database = Mutex::new(Some(builder.create_with_backend(backend).at(&path)?));
        let handle = Arc::new(Handle { database, broken, path });
        let (position, tables) = (Seq(0), Arc::default());
        Ok(Base {
            handle,
            file,
            opened: None,
            access: Access::ReadWrite,
            punched_bytes: None,
            commit: Arc::default(),
            earlier_commits: Vec::new(),
            recent: Arc::default(),
            cache_bytes,
            position,
            tables,
            lap_checkpoints: runs::SHORTEST_LAP,
            successor: None,
        })
    }

    /// Starts over after an error. Every older header becomes stale.
    pub fn reopen(&mut self, access: Access) -> Result<()> {
        let Some((file, opened)) = self.file.clone().zip(self.opened.clone()) else {
            return Ok(());
        };
        self.abandon();
        let reopened = Base::open_on(opened, file, self.cache_bytes, access)?;
        if reopened.position < self.position {
            return Err(Error::corrupt(&self.handle.path, "it has lost its last checkpoint"));
        }
        *self = reopened;
        Ok(())
    }

    /// Whether a commit would reach its file.
    pub fn is_writable(&self) -> bool {
        self.access == Access::ReadWrite && !self.handle.broken.load(Ordering::Acquire)
    }

    /// Notes that the headers so far are about to be those of an earlier commit.
    fn begin_commit(&mut self) {
        self.earlier_commits.retain(|commit| commit.strong_count() > 0);
        self.earlier_commits.push(Arc::downgrade(&std::mem::take(&mut self.commit)));
        self.punched_bytes = None;
    }

    pub fn cache_bytes(&self) -> usize {
        self.cache_bytes
    }

    /// The last log record that the base covers.
    pub fn position(&self) -> Seq {
        self.position
    }

    /// Puts off more merging if writers had to wait for the last commit, and else catches up.
    pub fn adapt(&mut self, writers_waited: bool) {
        let lap = if writers_waited { 2 * self.lap_checkpoints } else { self.lap_checkpoints - 1 };
        self.lap_checkpoints = lap.clamp(runs::SHORTEST_LAP, runs::LONGEST_LAP);
    }

    /// A reader of what is committed now.
    pub fn header(&self) -> Result<Header> {
        Ok(Header::new(
            self.handle.clone(),
            self.handle.read()?,
            self.position,
            self.tables.clone(),
            self.commit.clone(),
        ))
    }

    /// Whether any header of it remains.
    pub fn is_read(&self) -> bool {
        Arc::strong_count(&self.handle) > 1
    }

    /// Closes the database and writes nothing, as a crash would. Every header becomes stale.
    pub fn abandon(&mut self) {
        self.handle.broken.store(true, Ordering::Release);
        let _ = self.close();
    }

    /// Closes the file, whatever headers remain.
    pub fn close(&mut self) -> Result<()> {
        self.successor = None;
        let database = self.handle.database.lock().take();
        let close = |database: Database| database.close().at(&self.handle.path);
        self.handle.shielded(|| database.map_or(Ok(()), close))
    }
}

impl Handle {
    /// A panic in redb poisons its mutexes, so that every later call would panic too. This makes
    /// it an error like any other: one call gets the cause, and the rest find the base stale.
    #[inline]
    fn shielded<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            let was_broken = self.broken.swap(true, Ordering::AcqRel);
            Err(if was_broken { Error::stale() } else { Error::panicked(&*panic) })
        })
    }

    fn read(&self) -> Result<redb::ReadTransaction> {
        self.database.lock().as_ref().ok_or_else(Error::stale)?.begin_read().at(&self.path)
    }

    fn write(&self) -> Result<redb::WriteTransaction> {
        self.database.lock().as_ref().ok_or_else(Error::stale)?.begin_write().at(&self.path)
    }
}

/// For tests: `bytes`, decoded as each kind of stored row that they can be, and encoded again.
pub(crate) fn recode(bytes: &[u8]) -> Vec<Vec<u8>> {
    // A row that never expires has only the shorter of its two encodings written.
    let row = rows::decode(b"", bytes)
        .ok()
        .filter(|row| row.expiry.0 < u64::MAX || bytes.ends_with(&[0]));
    let row = row.map(|row| rows::encode(row, &mut Vec::new()).to_vec());
    let expiry = rows::split_expiry_key(bytes).ok().map(|(at, key)| rows::expiry_key(at, key));
    let state = state::TableState::decode(bytes).map(|state| state.encode());
    [row, expiry, state].into_iter().flatten().collect()
}

/// What the code that works on redb's types returns, until [`At`] names the file.
type Raw<T> = std::result::Result<T, redb::Error>;

/// Carries one of our errors through redb's.
fn raw(error: Error) -> redb::Error {
    redb::Error::Backend(Box::new(error))
}

fn malformed(what: &str) -> redb::Error {
    redb::Error::Corrupted(format!("{what} is malformed"))
}

trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<redb::Error>> At<T> for std::result::Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| match error.into() {
            redb::Error::Backend(cause) => match cause.downcast::<Error>() {
                Ok(ours) => *ours,
                Err(other) => Error::io("use", path)(std::io::Error::other(other)),
            },
            redb::Error::PreviousIo | redb::Error::DatabaseClosed => Error::stale(),
            // The backend reports its own I/O errors, so this is redb rejecting the contents.
            other => Error::corrupt(path, other.to_string()),
        })
    }
}
