//! The store's directory: the lock, the file that makes it a store, and where volumes go.
//!
//! A store is made under a marker, `CREATING`, which is renamed to `STORE` when the first volume
//! is durable. So a store whose creation was interrupted can be told from one that lost a file.

use crate::model::{Error, ErrorKind, Layout, Result};
use kv_wal::envelope::Envelope;
use kv_wal::fs::{File, Fs, ReadOnlyFs};
use parking_lot::Mutex;
use std::ffi::{OsStr, OsString};
use std::fmt::Debug;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const ENVELOPE: Envelope = Envelope { magic: b"DBKVSTOR", version: 2 };
const FIRST_ENVELOPE: Envelope = Envelope { version: 1, ..ENVELOPE };
pub const STORE: &str = "STORE";
const CREATING: &str = "CREATING";
const CREATING_NEW: &str = "CREATING.new";
/// What `STORE` is called in a backup or a restore, until that is whole.
pub const UNFINISHED: &str = "UNFINISHED";
pub const UNFINISHED_NEW: &str = "UNFINISHED.new";
/// Holds the volumes that a repair has begun to exchange.
pub const REPAIR: &str = "REPAIR";
/// Ties the store to a copy in object storage.
pub const REMOTE: &str = "REMOTE";
const LOCK: &str = "LOCK";
const ROOT: &str = "root";
const TENANTS: &str = "tenants";
const LAYOUTS: [Layout; 2] = [Layout::SingleFile, Layout::FilePerTenant];

pub type StoreLock = Box<dyn Debug + Send + Sync>;

#[derive(Clone, Debug)]
pub struct Directory {
    pub fs: Arc<dyn Fs>,
    pub path: PathBuf,
    /// The store's layout, for as long as its `STORE` file is known to be of an earlier format.
    outdated: Arc<Mutex<Option<Layout>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    Store,
    /// Nothing, or the remains of a creation that did not finish.
    Vacant,
}

/// Whether a directory that holds only such names counts as empty.
pub fn is_ignored(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
        || [LOCK, CREATING_NEW, "lost+found"].iter().any(|known| name == *known)
}

impl Directory {
    pub fn new(fs: Arc<dyn Fs>, path: &Path) -> Result<Directory> {
        // The process may change its working directory while the store is open.
        let absolute = std::path::absolute(path);
        let path =
            absolute.map_err(|cause| Error::invalid(format!("{path:?} is no path: {cause}")))?;
        Ok(Directory::at(fs, path))
    }

    /// `path` is absolute.
    pub fn at(fs: Arc<dyn Fs>, path: PathBuf) -> Directory {
        Directory { fs, path, outdated: Arc::default() }
    }

    /// The same directory, through which nothing can be changed.
    pub fn read_only(&self) -> Directory {
        Directory::at(Arc::new(ReadOnlyFs(self.fs.clone())), self.path.clone())
    }

    /// The same directory, where new files take the owner and mode of the store that is there.
    pub fn keeping_owner(self) -> Directory {
        let like = |dir: &Path| self.fs.owned_like(&self.path.join(STORE), dir);
        let owned = like(&self.root_volume()).or_else(|| like(&self.path));
        Directory { fs: owned.unwrap_or(self.fs), ..self }
    }

    pub fn available_bytes(&self) -> Option<u64> {
        self.fs.available_bytes(&self.path)
    }

    /// The file that holds the reserve of disk space.
    pub fn open_lock_file(&self) -> Result<Arc<dyn File>> {
        let path = self.path.join(LOCK);
        self.fs.open(&path).map_err(Error::io("open", &path))
    }

    pub fn root_volume(&self) -> PathBuf {
        self.path.join(ROOT)
    }

    pub fn tenants(&self) -> PathBuf {
        self.path.join(TENANTS)
    }

    pub fn is_among_volumes(&self, path: &Path) -> bool {
        path.starts_with(self.root_volume()) || path.starts_with(self.tenants())
    }

    /// A tenant's directory is named by its id, as its name may hold any character.
    pub fn tenant_volume(&self, id: u64) -> PathBuf {
        self.path.join(TENANTS).join(id.to_string())
    }

    /// The ids of the tenant directories that are there.
    pub fn tenant_ids(&self) -> Result<Vec<u64>> {
        let dir = self.path.join(TENANTS);
        let names = self.fs.list(&dir).map_err(kv_wal::Error::listed("list", &dir));
        let id =
            |name: OsString| name.to_str()?.parse().ok().filter(|id: &u64| *id.to_string() == name);
        Ok(names.map_err(Error::log)?.into_iter().filter_map(id).collect())
    }

    fn names(&self) -> Result<Vec<OsString>> {
        match self.fs.list(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            Err(cause) if cause.kind() == io::ErrorKind::NotADirectory => {
                Err(Error::invalid(format!("{} is not a directory", self.path.display())))
            }
            names => names.map_err(Error::io("list", &self.path)),
        }
    }

    pub fn has(&self, name: &str) -> Result<bool> {
        Ok(self.names()?.iter().any(|found| found == name))
    }

    /// Looks without changing anything.
    pub fn contents(&self) -> Result<Contents> {
        let names = self.names()?;
        let has = |name: &str| names.iter().any(|found| found == name);
        if has(REPAIR) {
            let path = self.path.display();
            let message = format!("a repair of the store at {path} was interrupted; run it again");
            return Err(Error::new(ErrorKind::Corrupt, message));
        }
        if has(STORE) {
            return Ok(Contents::Store);
        }
        if has(UNFINISHED) || has(UNFINISHED_NEW) {
            let path = self.path.display();
            let message =
                format!("{path} is a backup or a restore that was never finished; make it again");
            return Err(Error::new(ErrorKind::Corrupt, message));
        }
        if has(CREATING) {
            return Ok(Contents::Vacant);
        }
        if has(ROOT) && kv_wal::Recovery::exists(&*self.fs, &self.root_volume()).unwrap_or(false) {
            return Err(Error::corrupt(&self.path.join(STORE), "the file is missing"));
        }
        match names.iter().find(|name| !is_ignored(name)) {
            None => Ok(Contents::Vacant),
            Some(name) => Err(Error::invalid(format!(
                "{} is not a store, and holds other things, such as {name:?}; use an empty directory",
                self.path.display()
            ))),
        }
    }

    pub fn not_found(&self) -> Error {
        Error::new(ErrorKind::NotFound, format!("there is no store at {}", self.path.display()))
    }

    /// Makes the directory if need be, and takes the store's lock.
    pub fn lock(&self) -> Result<StoreLock> {
        let path = self.path.join(LOCK);
        let mut locked = self.fs.lock(&path);
        if locked.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound) {
            self.create_dir(&self.path)?;
            locked = self.fs.lock(&path);
        }
        let lock = locked.map_err(Error::io("lock", &path))?;
        self.unless_locked(lock.filter(|_| !self.fs.is_shared(&self.path.join(STORE))))
    }

    /// Takes the store's lock together with other readers, and makes no file.
    pub fn share(&self) -> Result<StoreLock> {
        let path = self.path.join(LOCK);
        let is_missing = |locked: &io::Result<_>| {
            locked.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound)
        };
        let mut shared = self.fs.share(&path);
        // A copy may lack the file. A writer makes it, and then looks for readers of `STORE`.
        if is_missing(&shared) {
            let of_store = self.fs.share(&self.path.join(STORE));
            shared = Some(self.fs.share(&path)).filter(|it| !is_missing(it)).unwrap_or(of_store);
        }
        self.unless_locked(shared.map_err(Error::io("lock", &path))?)
    }

    fn unless_locked(&self, lock: Option<StoreLock>) -> Result<StoreLock> {
        lock.ok_or_else(|| {
            let dir = self.path.display();
            let message = format!("the store at {dir} is open elsewhere; close it there first");
            Error::new(ErrorKind::Locked, message)
        })
    }

    /// Makes a directory and its parents, durably.
    pub fn create_dir(&self, path: &Path) -> Result<()> {
        let parent = path.parent().unwrap_or(path);
        match self.fs.create_dir(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && parent != path => {
                self.create_dir(parent)?;
                self.fs.create_dir(path).map_err(Error::io("create", path))?;
            }
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
            made => made.map_err(Error::io("create", path))?,
        }
        self.sync(parent)
    }

    /// Removes a directory, if it is there, durably.
    pub fn remove_dir(&self, path: &Path) -> Result<()> {
        match self.fs.remove_dir_all(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            removed => removed.map_err(Error::io("remove", path))?,
        }
        self.sync(path.parent().unwrap_or(path))
    }

    pub fn sync(&self, dir: &Path) -> Result<()> {
        self.fs.sync_dir(dir).map_err(Error::io("sync", dir))
    }

    /// Whoever made the store's directory, or any above it, may have died before syncing that.
    fn sync_ancestors(&self) -> Result<()> {
        use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
        // A directory that cannot be read or synced at all is not one that we made.
        let foreign = [InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported];
        self.path.ancestors().skip(1).try_for_each(|dir| match self.fs.sync_dir(dir) {
            Err(cause) if foreign.contains(&cause.kind()) => Ok(()),
            synced => synced.map_err(Error::io("sync", dir)),
        })
    }

    pub fn read_layout(&self) -> Result<Layout> {
        let path = self.path.join(STORE);
        let (body, is_outdated) = match ENVELOPE.read(&*self.fs, &path) {
            Err(kv_wal::Error::UnsupportedFormat { version: 1, .. }) => {
                (FIRST_ENVELOPE.read(&*self.fs, &path), true)
            }
            body => (body, false),
        };
        let code = <[u8; 1]>::try_from(body.map_err(Error::log)?).ok();
        let layout = code.and_then(|[code]| LAYOUTS.get(usize::from(code))).copied();
        *self.outdated.lock() = layout.filter(|_| is_outdated);
        layout.ok_or_else(|| Error::corrupt(&path, "it names no layout"))
    }

    /// Rewrites an outdated `STORE` file, so that earlier releases refuse the store. Nothing else
    /// need change, as this format only adds to theirs.
    pub fn upgrade(&self) -> Result<()> {
        let mut outdated = self.outdated.lock();
        outdated.iter().try_for_each(|layout| self.write_layout(STORE, *layout))?;
        *outdated = None;
        Ok(())
    }

    fn write_layout(&self, name: &str, layout: Layout) -> Result<()> {
        let code = u8::from(layout == LAYOUTS[1]);
        ENVELOPE.write(&*self.fs, &self.path, name, &[code]).map_err(Error::log)
    }

    /// Makes a store around the root volume that `create_root` makes.
    pub fn create(&self, layout: Layout, create_root: impl FnOnce() -> Result<()>) -> Result<()> {
        self.create_under(CREATING, layout, create_root)
    }

    /// As [`Directory::create`], with `marker` as the name of `STORE` until the store is whole.
    pub fn create_under(
        &self,
        marker: &str,
        layout: Layout,
        create_root: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.begin_under(marker, layout)?;
        create_root()?;
        self.finish_under(marker)
    }

    /// Makes all of a store but its volumes, with `marker` as the name of `STORE`.
    pub fn begin_under(&self, marker: &str, layout: Layout) -> Result<()> {
        self.sync_ancestors()?;
        self.write_layout(marker, layout)?;
        if layout == Layout::FilePerTenant {
            self.create_dir(&self.path.join(TENANTS))?;
        }
        Ok(())
    }

    /// Makes it a store that opens.
    pub fn finish_under(&self, marker: &str) -> Result<()> {
        let marker = self.path.join(marker);
        self.fs.rename(&marker, &self.path.join(STORE)).map_err(Error::io("rename", &marker))?;
        self.sync(&self.path)
    }
}
