//! A bounded, write-back cache of the pages that hold checksums.

use kv_wal::fs::File;
use parking_lot::Mutex;
use std::io;

pub(crate) const PAGE_BYTES: usize = 4096;
pub(crate) const PAGE: u64 = PAGE_BYTES as u64;
/// A group is the pages whose checksums share one page.
pub(crate) const GROUP_PAGES: u64 = PAGE / 4;
/// Checksums may take one part in this many of a base's cache.
pub(crate) const SHARE_OF_CACHE: usize = 8;

/// Where a group's page of checksums is.
pub(crate) fn file_offset(group: u64) -> u64 {
    group * (GROUP_PAGES + 1) * PAGE
}

#[derive(Debug)]
struct ChecksumPage {
    group: u64,
    dirty: bool,
    sums: [[u8; 4]; GROUP_PAGES as usize],
}

impl ChecksumPage {
    fn flush(&mut self, file: &dyn File) -> io::Result<()> {
        if self.dirty {
            file.write_at(file_offset(self.group), self.sums.as_flattened())?;
            self.dirty = false;
        }
        Ok(())
    }
}

/// The cache is direct-mapped: each group has only one slot that it can be in.
#[derive(Debug)]
pub(crate) struct Checksums(Vec<Mutex<Option<Box<ChecksumPage>>>>);

impl Checksums {
    pub fn new(capacity_bytes: usize) -> Checksums {
        Checksums(
            (0..(capacity_bytes / PAGE_BYTES).clamp(8, 4096)).map(|_| Mutex::default()).collect(),
        )
    }

    fn with<T>(
        &self,
        file: &dyn File,
        page: u64,
        work: impl FnOnce(&mut ChecksumPage, usize) -> T,
    ) -> io::Result<T> {
        let (group, index) = (page / GROUP_PAGES, (page % GROUP_PAGES) as usize);
        let mut slot = self.0[(group % self.0.len() as u64) as usize].lock();
        match &mut *slot {
            Some(held) if held.group == group => return Ok(work(held, index)),
            Some(other) => other.flush(file)?,
            None => {}
        }
        let mut loaded = Box::new(ChecksumPage { group, dirty: false, sums: [[0; 4]; _] });
        file.read_at(file_offset(group), loaded.sums.as_flattened_mut())?;
        Ok(work(slot.insert(loaded), index))
    }

    pub fn get(&self, file: &dyn File, page: u64) -> io::Result<u32> {
        self.with(file, page, |held, index| u32::from_le_bytes(held.sums[index]))
    }

    pub fn set(&self, file: &dyn File, page: u64, sum: u32) -> io::Result<()> {
        self.with(file, page, |held, index| {
            (held.sums[index], held.dirty) = (sum.to_le_bytes(), true)
        })
    }

    pub fn flush(&self, file: &dyn File) -> io::Result<()> {
        self.0
            .iter()
            .try_for_each(|slot| slot.lock().as_mut().map_or(Ok(()), |held| held.flush(file)))
    }

    /// Forgets the groups past the end of a file that shrinks.
    pub fn keep_groups(&self, count: u64) {
        for slot in &self.0 {
            slot.lock().take_if(|held| held.group >= count);
        }
    }
}
