//! Joins redb's writes of single pages into long ones, which cost the kernel far less a page.
//!
//! Pages are held until there are enough, or until anything else is done to the file. Reads see
//! them meanwhile. Like any write that is not synced, they may be lost. Their writeback is left to
//! the commit's sync: Linux caches long writes in large folios, and would write one again for each
//! page that joined it later.

use super::checksums::PAGE_BYTES;
use kv_wal::fs::File;
use parking_lot::{Mutex, RwLock};
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

/// Held pages may take one part in this many of a base's cache.
pub(crate) const SHARE_OF_CACHE: usize = 8;
const MAX_WRITE_BYTES: usize = 512 << 10;

#[derive(Debug)]
pub(crate) struct Coalescer {
    file: Arc<dyn File>,
    /// Whoever changes `held` takes this first. A flush holds it throughout, so readers can go on.
    changing: Mutex<()>,
    /// The pages that are not written yet, by offset.
    held: RwLock<BTreeMap<u64, Box<[u8]>>>,
    max_pages: usize,
}

impl Coalescer {
    pub fn new(file: Arc<dyn File>, capacity_bytes: usize) -> Coalescer {
        let max_pages = capacity_bytes / PAGE_BYTES;
        Coalescer { file, changing: Mutex::default(), held: RwLock::default(), max_pages }
    }

    fn flush(&self) -> io::Result<()> {
        let (_changing, held) = (self.changing.lock(), self.held.read());
        let (mut pages, mut joined) = (held.iter().peekable(), Vec::new());
        while let Some((&start, first)) = pages.next() {
            joined.clear();
            joined.extend_from_slice(first);
            while !(start as usize + joined.len()).is_multiple_of(MAX_WRITE_BYTES)
                && let Some((_, next)) =
                    pages.next_if(|(at, _)| **at == start + joined.len() as u64)
            {
                joined.extend_from_slice(next);
            }
            self.file.write_at(start, &joined)?;
        }
        drop(held);
        // The pages are freed once the lock is released.
        let written = std::mem::take(&mut *self.held.write());
        drop(written);
        Ok(())
    }
}

impl File for Coalescer {
    fn write_at(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        let (pages, rest) = data.as_chunks::<PAGE_BYTES>();
        let aligned = rest.is_empty() && offset.is_multiple_of(PAGE_BYTES as u64);
        if !aligned || pages.len() > self.max_pages / 4 {
            return self.flush().and_then(|()| self.file.write_at(offset, data));
        }
        let (changing, mut held) = (self.changing.lock(), self.held.write());
        held.extend((offset..).step_by(PAGE_BYTES).zip(pages.iter().map(|page| page[..].into())));
        let full = held.len() >= self.max_pages;
        drop((held, changing));
        if full { self.flush() } else { Ok(()) }
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let held = self.held.read();
        let start = offset.saturating_sub(PAGE_BYTES as u64 - 1);
        match held.range(start..offset + out.len() as u64).next() {
            Some((at, page)) if (*at, page.len()) == (offset, out.len()) => {
                out.copy_from_slice(page);
                return Ok(());
            }
            Some(_) => {
                drop(held);
                self.flush()?;
            }
            None => drop(held),
        }
        self.file.read_at(offset, out)
    }

    fn size(&self) -> io::Result<u64> {
        self.flush().and_then(|()| self.file.size())
    }

    fn resize(&self, bytes: u64) -> io::Result<()> {
        self.flush().and_then(|()| self.file.resize(bytes))
    }

    fn sync(&self) -> io::Result<()> {
        self.flush().and_then(|()| self.file.sync())
    }
}
