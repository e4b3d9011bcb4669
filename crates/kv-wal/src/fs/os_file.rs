//! An open file of the operating system: its reads, writes, syncs and locks.

use super::{File, Mapping, mapping};
use std::fmt::Debug;
use std::fs::{self, OpenOptions, TryLockError};
use std::io;

pub(super) fn read_write() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true);
    options
}

/// Takes a lock on `file` with `take`. `None` if another holder is in the way.
pub(super) fn hold(
    file: fs::File,
    take: fn(&fs::File) -> Result<(), TryLockError>,
) -> io::Result<Option<Box<dyn Debug + Send + Sync>>> {
    match take(&file) {
        Ok(()) => Ok(Some(Box::new(Locked(file)))),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Syncs with one of the standard library's calls, which on macOS use `F_FULLFSYNC` alone.
pub(super) fn flush(file: &fs::File, sync: fn(&fs::File) -> io::Result<()>) -> io::Result<()> {
    let synced = sync(file);
    #[cfg(target_vendor = "apple")]
    let synced = or_plain_sync(synced, || Ok(rustix::fs::fsync(file)?));
    synced
}

/// Falls back only where the file system lacks the full sync. One that it tried has failed for good.
#[cfg(any(target_vendor = "apple", all(unix, test)))]
fn or_plain_sync(full: io::Result<()>, plain: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    use rustix::io::Errno;
    let lacking = [Errno::NOTSUP, Errno::OPNOTSUPP, Errno::NOTTY, Errno::INVAL];
    match full.as_ref().err().and_then(Errno::from_io_error) {
        Some(errno) if lacking.contains(&errno) => plain(),
        _ => full,
    }
}

#[derive(Debug)]
struct Locked(fs::File);

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing is not enough: a child between fork and exec shares the descriptor.
        let _ = self.0.unlock();
    }
}

#[derive(Debug)]
pub(super) struct OsFile(pub(super) fs::File);

#[cfg(target_os = "linux")]
impl OsFile {
    /// Changes which blocks the file has, and not its length, if the file system can.
    fn allocate(
        &self,
        how: rustix::fs::FallocateFlags,
        bytes: std::ops::Range<u64>,
    ) -> io::Result<()> {
        let flags = how | rustix::fs::FallocateFlags::KEEP_SIZE;
        match rustix::fs::fallocate(&self.0, flags, bytes.start, bytes.end - bytes.start) {
            Ok(()) | Err(rustix::io::Errno::OPNOTSUPP) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }
}

impl File for OsFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    #[cfg(unix)]
    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(&self.0, out, offset)
    }

    #[cfg(unix)]
    fn write_at(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        std::os::unix::fs::FileExt::write_all_at(&self.0, data, offset)
    }

    #[cfg(windows)]
    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        use std::os::windows::fs::FileExt;
        let mut done = 0;
        while done < out.len() {
            match self.0.seek_read(&mut out[done..], offset + done as u64)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                read => done += read,
            }
        }
        Ok(())
    }

    #[cfg(windows)]
    fn write_at(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        use std::os::windows::fs::FileExt;
        let mut done = 0;
        while done < data.len() {
            match self.0.seek_write(&data[done..], offset + done as u64)? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                written => done += written,
            }
        }
        Ok(())
    }

    fn resize(&self, bytes: u64) -> io::Result<()> {
        self.0.set_len(bytes)
    }

    fn sync(&self) -> io::Result<()> {
        flush(&self.0, fs::File::sync_data)
    }

    #[cfg(target_os = "linux")]
    fn start_writeback(&self, bytes: std::ops::Range<u64>) {
        crate::hints::start_writeback(&self.0, bytes);
    }

    #[cfg(target_os = "linux")]
    fn reserve(&self, bytes: u64) -> io::Result<bool> {
        if !mapping::overwrites_in_place(&self.0) {
            return Ok(false);
        }
        match rustix::fs::fallocate(&self.0, rustix::fs::FallocateFlags::empty(), 0, bytes) {
            Ok(()) => Ok(true),
            Err(rustix::io::Errno::OPNOTSUPP | rustix::io::Errno::INTR) => Ok(false),
            Err(errno) => Err(errno.into()),
        }
    }

    #[cfg(target_os = "linux")]
    fn punch(&self, bytes: std::ops::Range<u64>) -> io::Result<()> {
        self.allocate(rustix::fs::FallocateFlags::PUNCH_HOLE, bytes)
    }

    #[cfg(target_os = "linux")]
    fn hold_space(&self, bytes: u64) -> io::Result<()> {
        match bytes {
            // A link may have put another file in the empty one's place.
            _ if self.size()? > 0 => Ok(()),
            0 => self.0.set_len(0),
            _ => self.allocate(rustix::fs::FallocateFlags::empty(), 0..bytes),
        }
    }

    fn map(&self, bytes: usize) -> Option<Box<dyn Mapping>> {
        mapping::map(&self.0, bytes)
    }
}

#[cfg(all(unix, test))]
mod tests {
    use super::*;
    use rustix::io::Errno;

    #[test]
    fn a_full_sync_falls_back_where_it_is_lacking_and_never_where_it_failed() {
        let after = |errno: Errno| or_plain_sync(Err(errno.into()), || Ok(())).is_ok();
        assert!(after(Errno::NOTSUP) && after(Errno::NOTTY) && after(Errno::INVAL));
        assert!(!after(Errno::IO) && !after(Errno::NOSPC));
        or_plain_sync(Ok(()), || panic!("it synced twice")).unwrap();
    }
}
