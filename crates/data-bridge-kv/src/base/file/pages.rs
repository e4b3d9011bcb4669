//! redb's storage backend, which checks every page that is read, since redb's own reads do not.
//!
//! Each 1,024 of redb's pages follow one page of their checksums. redb never overwrites a page that
//! a commit can reach, and it syncs new pages before the header that reaches them, so their
//! checksums are durable by then too. Its header is rewritten in place, and so has its checksum in
//! the same sector.

use super::checksums::{self, Checksums, GROUP_PAGES, PAGE, PAGE_BYTES};
use super::coalesce::{self, Coalescer};
use crate::model::Error;
use kv_wal::fs::File;
use parking_lot::{Mutex, RwLock};
use redb::BackendError;
use std::cmp;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub(crate) const HEADER_BYTES: usize = 320;
pub(crate) const SLOT_BYTES: usize = 128;
pub(crate) const FIRST_SLOT: usize = HEADER_BYTES - 2 * SLOT_BYTES;
const REDB_FORMAT: u8 = 3;

#[derive(Debug)]
pub(crate) struct Pages {
    /// `None` once closed: a reader that lingers must not hold the descriptor.
    file: RwLock<Option<Arc<dyn File>>>,
    pub path: PathBuf,
    salt: u64,
    sums: Checksums,
    pub poison: Poison,
    pub recent: RecentPages,
}

/// Why the file takes no more calls: its first fault, or that it has been closed. redb ignores an
/// error of the writes that make room in its cache, so every later call must repeat the cause.
pub(crate) type Poison = Arc<OnceLock<Error>>;

/// The pages that have been written since the header. After a commit, redb changes its own lists
/// once more without a header, so it may need these though nothing on the disk reaches them.
pub(crate) type RecentPages = Arc<Mutex<Vec<Range<u64>>>>;

pub(crate) fn file_offset(page: u64) -> u64 {
    checksums::file_offset(page / GROUP_PAGES) + (1 + page % GROUP_PAGES) * PAGE
}

/// How many of redb's pages a file of this size holds.
pub(crate) fn count(file_bytes: u64) -> u64 {
    let pages = file_bytes / PAGE;
    pages - pages.div_ceil(GROUP_PAGES + 1)
}

pub(crate) fn page_checksum(salt: u64, page: u64, bytes: &[u8]) -> u32 {
    let seed = (salt.wrapping_add(page).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as u32;
    let mut hasher = crc32fast::Hasher::new_with_initial(seed);
    hasher.update(bytes);
    hasher.finalize()
}

/// Splits a span where pages of checksums interrupt it. Gives each part's first page and length.
pub(crate) fn parts(offset: u64, bytes: usize) -> io::Result<impl Iterator<Item = (u64, usize)>> {
    if !offset.is_multiple_of(PAGE) || !bytes.is_multiple_of(PAGE_BYTES) {
        return Err(io::Error::other("redb asked for part of a page"));
    }
    let (mut page, end) = (offset / PAGE, (offset + bytes as u64) / PAGE);
    Ok(std::iter::from_fn(move || {
        let first = page;
        page = end.min((first / GROUP_PAGES + 1) * GROUP_PAGES);
        (first < end).then_some((first, (page - first) as usize * PAGE_BYTES))
    }))
}

/// Appends `pages`, as part of the last range if they follow it.
pub(crate) fn push_joined(ranges: &mut Vec<Range<u64>>, pages: Range<u64>) {
    match ranges.last_mut() {
        Some(last) if last.end == pages.start => last.end = pages.end,
        _ => ranges.push(pages),
    }
}

/// Gives the space of these pages back to the file system.
pub(crate) fn punch(file: &dyn File, pages: Range<u64>) -> io::Result<()> {
    parts(pages.start * PAGE, ((pages.end - pages.start) * PAGE) as usize)?.try_for_each(
        |(first, bytes)| file.punch(file_offset(first)..file_offset(first) + bytes as u64),
    )
}

/// Each of the header's two commits starts with the version of redb's file format.
pub(crate) fn check_format(header: &[u8], path: &Path) -> crate::model::Result<()> {
    let version = header[FIRST_SLOT].max(header[FIRST_SLOT + SLOT_BYTES]);
    if version > REDB_FORMAT { Err(Error::newer_base(path, version)) } else { Ok(()) }
}

/// How many pages the header says that the file has. redb's format states its regions there.
fn stated_count(header: &[u8; HEADER_BYTES]) -> u64 {
    let field = |index: usize| u64::from(u32::from_le_bytes(header.as_chunks().0[index]));
    let [region_header, region_data, full_regions, trailing_data] = [4, 5, 6, 7].map(field);
    let trailing = if trailing_data > 0 { region_header + trailing_data } else { 0 };
    full_regions.saturating_mul(region_header + region_data).saturating_add(1 + trailing)
}

impl Pages {
    pub fn new(file: Arc<dyn File>, path: &Path, salt: u64, cache_bytes: usize) -> Pages {
        let sums = Checksums::new(cache_bytes / checksums::SHARE_OF_CACHE);
        let file: Arc<dyn File> =
            Arc::new(Coalescer::new(file, cache_bytes / coalesce::SHARE_OF_CACHE));
        let (file, poison) = (RwLock::new(Some(file)), Arc::default());
        Pages { file, path: path.to_owned(), salt, sums, poison, recent: Arc::default() }
    }

    fn with_file<T>(
        &self,
        action: &'static str,
        work: impl FnOnce(&dyn File) -> io::Result<T>,
    ) -> Result<T, BackendError> {
        let is_sound = |_: &_| self.poison.get().is_none();
        let outcome = match self.file.read().as_ref().filter(is_sound) {
            Some(file) => work(&**file).map_err(|error| match error.downcast::<Error>() {
                Ok(ours) => ours,
                Err(error) => Error::log(kv_wal::Error::listed(action, &self.path)(error)),
            }),
            None => Err(Error::stale()),
        };
        outcome.map_err(|error| {
            BackendError::Other(Box::new(self.poison.get_or_init(|| error).clone()))
        })
    }

    fn check(&self, page: u64, bytes: &[u8], expected: u32) -> io::Result<()> {
        if page_checksum(self.salt, page, bytes) == expected {
            return Ok(());
        }
        let reason = format!("the page at byte {} fails its checksum", file_offset(page));
        Err(io::Error::other(Error::corrupt(&self.path, reason)))
    }

    /// Refuses a newer format, which redb would call damage, and a file that is too short, on which
    /// redb would panic. redb syncs a new length before any header states it, so a file shorter
    /// than its header states is damaged.
    pub fn check_header(&self) -> Result<(), BackendError> {
        self.with_file("open", |file| {
            let mut header = [0; HEADER_BYTES];
            self.read_header(file, &mut header)?;
            check_format(&header, &self.path).map_err(io::Error::other)?;
            match count(file.size()?).cmp(&stated_count(&header)) {
                cmp::Ordering::Less => Err(io::ErrorKind::UnexpectedEof.into()),
                cmp::Ordering::Equal => Ok(()),
                // A killed process grew it. The length must be durable before a header states it.
                cmp::Ordering::Greater => file.sync(),
            }
        })
    }

    fn read_header(&self, file: &dyn File, out: &mut [u8]) -> io::Result<()> {
        let mut stored = [0; HEADER_BYTES + 4];
        file.read_at(file_offset(0), &mut stored)?;
        let [header @ .., a, b, c, d] = stored;
        self.check(0, &header, u32::from_le_bytes([a, b, c, d]))?;
        out.copy_from_slice(&header[..out.len()]);
        Ok(())
    }
}

impl redb::StorageBackend for Pages {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(count(self.with_file("measure", |file| file.size())?) * PAGE)
    }

    fn read(&self, offset: u64, mut out: &mut [u8]) -> Result<(), BackendError> {
        self.with_file("read", |file| {
            if offset == 0 && out.len() <= HEADER_BYTES {
                return self.read_header(file, out);
            }
            for (first, bytes) in parts(offset, out.len())? {
                let part = out.split_off_mut(..bytes).unwrap_or_default();
                file.read_at(file_offset(first), part)?;
                for (page, bytes) in (first..).zip(part.chunks(PAGE_BYTES)) {
                    self.check(page, bytes, self.sums.get(file, page)?)?;
                }
            }
            Ok(())
        })
    }

    fn write(&self, offset: u64, mut data: &[u8]) -> Result<(), BackendError> {
        self.with_file("write", |file| {
            if offset == 0 && data.len() == HEADER_BYTES {
                let sum = page_checksum(self.salt, 0, data).to_le_bytes();
                *self.recent.lock() = Vec::new();
                return file.write_at(file_offset(0), &[data, &sum].concat());
            }
            push_joined(
                &mut self.recent.lock(),
                offset / PAGE..(offset + data.len() as u64) / PAGE,
            );
            for (first, bytes) in parts(offset, data.len())? {
                let part = data.split_off(..bytes).unwrap_or_default();
                file.write_at(file_offset(first), part)?;
                for (page, bytes) in (first..).zip(part.chunks(PAGE_BYTES)) {
                    self.sums.set(file, page, page_checksum(self.salt, page, bytes))?;
                }
            }
            Ok(())
        })
    }

    fn set_len(&self, bytes: u64) -> Result<(), BackendError> {
        let pages = bytes.div_ceil(PAGE);
        let groups = pages.div_ceil(GROUP_PAGES);
        self.sums.keep_groups(groups);
        self.with_file("resize", |file| file.resize((pages + groups) * PAGE))
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.with_file("sync", |file| {
            self.sums.flush(file)?;
            file.sync()
        })
    }

    fn close(&self) -> Result<(), BackendError> {
        self.poison.get_or_init(Error::stale);
        *self.file.write() = None;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use kv_wal::fs::Fs;
    use kv_wal::sim::{Fault, SimDisk};
    use redb::StorageBackend;

    #[test]
    fn every_call_after_a_fault_gives_that_fault() {
        let (disk, path) = (SimDisk::new(0), Path::new("/base"));
        let pages = Pages::new(disk.create(path).unwrap(), path, 0, 0);
        pages.set_len(2 * PAGE).unwrap();
        disk.set_hook(|_, _| Some(Fault::Full));
        pages.write(PAGE, &[1; PAGE_BYTES]).unwrap_err();
        disk.clear_hook();
        for outcome in [pages.read(PAGE, &mut [0; PAGE_BYTES]), pages.sync_data()] {
            let Err(BackendError::Other(error)) = outcome else { panic!("{outcome:?}") };
            assert!(error.downcast_ref::<Error>().unwrap().is_disk_full(), "{error}");
        }
    }
}
