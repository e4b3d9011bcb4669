//! The operating system's files, where each new one takes a given owner and mode. Root can then
//! work on another user's store, and that user can still open it.

use super::os_file::{OsFile, hold, read_write};
use super::{File, Fs};
use rustix::fs::{Mode, OFlags};
use std::ffi::OsString;
use std::fmt::Debug;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;
use std::sync::Arc;

#[derive(Clone, Copy, Debug)]
struct Ownership {
    user: u32,
    group: u32,
    mode: u32,
}

impl Ownership {
    fn of(path: &Path) -> Option<Ownership> {
        let about = fs::metadata(path).ok()?;
        Some(Ownership { user: about.uid(), group: about.gid(), mode: about.mode() & 0o3777 })
    }

    /// Only root may give a file away, and some file systems have no modes. The file works for
    /// this process all the same, so a refusal is no error.
    fn give(self, file: &fs::File) {
        let _ = fchown(file, Some(self.user), Some(self.group))
            .or_else(|_| fchown(file, None, Some(self.group)));
        let _ = file.set_permissions(Permissions::from_mode(self.mode));
    }
}

#[derive(Debug)]
pub(super) struct OwnedFs {
    os: &'static dyn Fs,
    files: Ownership,
    dirs: Ownership,
}

impl OwnedFs {
    /// Where `file` is missing, files follow `dir` too.
    pub fn like(os: &'static dyn Fs, file: &Path, dir: &Path) -> Option<OwnedFs> {
        let dirs = Ownership::of(dir)?;
        let files = Ownership::of(file).unwrap_or(dirs);
        Some(OwnedFs {
            os,
            files: Ownership { mode: files.mode & 0o666 | 0o600, ..files },
            dirs: Ownership { mode: dirs.mode | 0o700, ..dirs },
        })
    }

    /// It never opens what is there, which could be a link to a file that must keep its owner.
    fn create_new(&self, path: &Path) -> io::Result<fs::File> {
        let file = read_write().create_new(true).mode(0o600).open(path)?;
        self.files.give(&file);
        Ok(file)
    }
}

impl Fs for OwnedFs {
    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        let file = match self.create_new(path) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {
                fs::remove_file(path).and_then(|()| self.create_new(path))
            }
            created => created,
        };
        Ok(Arc::new(OsFile(file?)))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)?;
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let opened = rustix::fs::open(path, flags, Mode::empty());
        self.dirs.give(&opened.inspect_err(|_| drop(fs::remove_dir(path)))?.into());
        Ok(())
    }

    fn lock(&self, path: &Path) -> io::Result<Option<Box<dyn Debug + Send + Sync>>> {
        match self.create_new(path) {
            Ok(file) => hold(file, fs::File::try_lock),
            Err(_) => self.os.lock(path),
        }
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        self.os.open(path)
    }

    fn open_for_synced_appends(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        self.os.open_for_synced_appends(path)
    }

    fn open_to_read(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        self.os.open_to_read(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        self.os.list(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.os.rename(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.os.remove_file(path)
    }

    fn remove_dir_all(&self, path: &Path) -> io::Result<()> {
        self.os.remove_dir_all(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        self.os.sync_dir(path)
    }

    fn share(&self, path: &Path) -> io::Result<Option<Box<dyn Debug + Send + Sync>>> {
        self.os.share(path)
    }

    fn is_shared(&self, path: &Path) -> bool {
        self.os.is_shared(path)
    }

    fn available_bytes(&self, dir: &Path) -> Option<u64> {
        self.os.available_bytes(dir)
    }

    fn random(&self) -> u64 {
        self.os.random()
    }
}
