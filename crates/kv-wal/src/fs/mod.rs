//! The seam under all I/O, so that a test can put a failing or forgetful disk in its place.

#[cfg(target_os = "linux")]
mod direct;
mod mapping;
mod os;
mod os_file;
#[cfg(unix)]
mod owner;
mod read_only;

use std::ffi::OsString;
use std::fmt::Debug;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

pub use os::OsFs;
#[doc(hidden)]
pub use read_only::ReadOnlyFs;

/// A file system. A change to a directory may be lost until [`Fs::sync_dir`] returns.
pub trait Fs: Debug + Send + Sync + 'static {
    /// Creates an empty file, replacing any at `path`.
    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>>;
    /// Opens a file for reading and writing.
    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>>;
    /// Opens a file whose every write starts where the last one ended, is synced at once, and
    /// may overwrite the rest of its last 4 KiB block with zeros.
    ///
    /// Internal: it may change in any release.
    #[doc(hidden)]
    fn open_for_synced_appends(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        self.open(path)
    }
    /// Opens a file that will only be read, and so need not be writable.
    ///
    /// Internal: it may change in any release.
    #[doc(hidden)]
    fn open_to_read(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        self.open(path)
    }
    /// Creates one directory.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// The names in a directory, sorted.
    fn list(&self, path: &Path) -> io::Result<Vec<OsString>>;
    /// Renames a file or directory atomically, replacing any file at `to`.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file. Handles that are open go on working.
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    /// Removes a directory and all that it holds.
    fn remove_dir_all(&self, path: &Path) -> io::Result<()>;
    /// Makes a directory's entries durable.
    fn sync_dir(&self, path: &Path) -> io::Result<()>;
    /// Locks the file at `path`, creating it, until the result is dropped. `None` if it is held.
    fn lock(&self, path: &Path) -> io::Result<Option<Box<dyn Debug + Send + Sync>>>;
    /// Locks a file that exists, together with any others who share it. `None` if
    /// [`Fs::lock`] holds it.
    ///
    /// Internal: it may change in any release.
    #[doc(hidden)]
    fn share(&self, path: &Path) -> io::Result<Option<Box<dyn Debug + Send + Sync>>> {
        self.lock(path)
    }
    /// Whether anyone is known to hold the file through [`Fs::share`].
    ///
    /// Internal: it may change in any release.
    #[doc(hidden)]
    fn is_shared(&self, _path: &Path) -> bool {
        false
    }
    /// The space that new data in `dir` may take, if that is known.
    ///
    /// Internal: it may change in any release.
    #[doc(hidden)]
    fn available_bytes(&self, _dir: &Path) -> Option<u64> {
        None
    }
    /// This file system, but new files take the owner and mode of `file`, and new directories
    /// those of `dir`. `None` where files have no owner, or if `dir` does not exist.
    ///
    /// Internal: it may change in any release.
    #[doc(hidden)]
    fn owned_like(&self, _file: &Path, _dir: &Path) -> Option<Arc<dyn Fs>> {
        None
    }
    /// A random number. A simulation draws it from its seed.
    fn random(&self) -> u64;
}

/// An open file. A write may be lost until [`File::sync`] returns.
pub trait File: Debug + Send + Sync + 'static {
    /// The length in bytes.
    fn size(&self) -> io::Result<u64>;
    /// Fills `out`, or fails with `UnexpectedEof`.
    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()>;
    /// Writes all of `data`.
    fn write_at(&self, offset: u64, data: &[u8]) -> io::Result<()>;
    /// Cuts the file, or extends it with zeros.
    fn resize(&self, bytes: u64) -> io::Result<()>;
    /// Makes the contents and the length durable.
    fn sync(&self) -> io::Result<()>;
    /// Starts writing `bytes` to the disk and returns, so that a later sync has less to wait for.
    ///
    /// Internal: it may change in any release.
    #[doc(hidden)]
    fn start_writeback(&self, _bytes: Range<u64>) {}
    /// Claims disk space for `bytes` zeros without writing them. `false` if that is not possible.
    fn reserve(&self, _bytes: u64) -> io::Result<bool> {
        Ok(false)
    }
    /// Claims `bytes` of disk space for an empty file, which stays empty; 0 gives it all back.
    /// Where that is not possible it does nothing.
    ///
    /// Internal: it may change in any release.
    #[doc(hidden)]
    fn hold_space(&self, _bytes: u64) -> io::Result<()> {
        Ok(())
    }
    /// Gives the disk space under `bytes` back, where that is possible. They then hold anything.
    ///
    /// Internal: it may change in any release.
    #[doc(hidden)]
    fn punch(&self, _bytes: Range<u64>) -> io::Result<()> {
        Ok(())
    }
    /// Maps the first `bytes`, whose space is already claimed. `None` where a store into the
    /// mapping could fail, or where [`File::sync`] would not cover it.
    ///
    /// Internal: it may change in any release.
    #[doc(hidden)]
    fn map(&self, _bytes: usize) -> Option<Box<dyn Mapping>> {
        None
    }
}

/// A writable view of a file.
///
/// Internal: it may change in any release.
#[doc(hidden)]
pub trait Mapping: Debug + Send + 'static {
    /// Copies `data` to `offset`, which the caller keeps within the view.
    fn write_at(&mut self, offset: usize, data: &[u8]);
    /// Lets other threads choose which parts of the view are in memory.
    fn pager(&self) -> Option<Arc<dyn Pager>> {
        None
    }
}

/// Hints about a mapping, which change none of its contents.
///
/// Internal: it may change in any release.
#[doc(hidden)]
pub trait Pager: Debug + Send + Sync + 'static {
    /// Gets `bytes` ready, so that a store there takes no page fault.
    fn load(&self, bytes: Range<usize>);
    /// Takes `bytes` out of the process's memory.
    fn unload(&self, bytes: Range<usize>);
}
