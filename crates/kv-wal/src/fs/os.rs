//! The operating system's file system.

use super::os_file::{OsFile, flush, hold, read_write};
use super::{File, Fs};
use std::ffi::OsString;
use std::fmt::Debug;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;
use std::sync::Arc;

/// The real file system.
#[derive(Clone, Copy, Debug, Default)]
pub struct OsFs;

impl Fs for OsFs {
    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(OsFile(read_write().create(true).truncate(true).open(path)?)))
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(OsFile(read_write().open(path)?)))
    }

    #[cfg(target_os = "linux")]
    fn open_for_synced_appends(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        super::direct::open(path)
    }

    fn open_to_read(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(OsFile(fs::File::open(path)?)))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name()));
        let mut names = names.collect::<io::Result<Vec<_>>>()?;
        names.sort_unstable();
        Ok(names)
    }

    #[cfg(not(windows))]
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    /// Windows cannot sync a directory, so the rename itself is written through.
    #[cfg(windows)]
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        atomicwrites::replace_atomic(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_dir_all(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir_all(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        // Windows cannot open a directory as a file. NTFS journals entries in order, and every
        // new file is followed by a rename, which is written through.
        if cfg!(windows) { Ok(()) } else { flush(&fs::File::open(path)?, fs::File::sync_all) }
    }

    fn lock(&self, path: &Path) -> io::Result<Option<Box<dyn Debug + Send + Sync>>> {
        hold(read_write().create(true).truncate(false).open(path)?, fs::File::try_lock)
    }

    fn share(&self, path: &Path) -> io::Result<Option<Box<dyn Debug + Send + Sync>>> {
        hold(fs::File::open(path)?, fs::File::try_lock_shared)
    }

    fn is_shared(&self, path: &Path) -> bool {
        matches!(fs::File::open(path).and_then(|file| hold(file, fs::File::try_lock)), Ok(None))
    }

    #[cfg(unix)]
    fn available_bytes(&self, dir: &Path) -> Option<u64> {
        let about = rustix::fs::statvfs(dir).ok().filter(|about| about.f_blocks > 0)?;
        // Root may use the blocks that the file system keeps back from other users.
        let is_root = rustix::process::geteuid().is_root();
        Some(if is_root { about.f_bfree } else { about.f_bavail }.saturating_mul(about.f_frsize))
    }

    #[cfg(unix)]
    fn owned_like(&self, file: &Path, dir: &Path) -> Option<Arc<dyn Fs>> {
        Some(Arc::new(super::owner::OwnedFs::like(&OsFs, file, dir)?))
    }

    fn random(&self) -> u64 {
        RandomState::new().hash_one(std::time::SystemTime::now())
    }
}
