//! A file whose changes stay in memory. redb writes even to open a database, and this lets it
//! read one that must not, or cannot, be written.

use super::checksums::{PAGE, PAGE_BYTES};
use kv_wal::fs::File;
use parking_lot::RwLock;
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

#[derive(Debug, Default)]
struct Changes {
    size: u64,
    /// How much of the real file shows through.
    visible_bytes: u64,
    pages: BTreeMap<u64, Box<[u8; PAGE_BYTES]>>,
}

#[derive(Debug)]
pub(crate) struct Overlay {
    /// `None` for a file that is only in memory.
    under: Option<Arc<dyn File>>,
    changes: RwLock<Changes>,
}

/// Each page that a span touches, the part of the page, and the matching part of the span.
fn pieces(offset: u64, bytes: usize) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let (at, start) = (offset + done as u64, done);
        let within = (at % PAGE) as usize;
        done = bytes.min(start + PAGE_BYTES - within);
        (start < bytes).then_some((at / PAGE, within..within + done - start, start..done))
    })
}

impl Overlay {
    pub fn new(under: Arc<dyn File>, size: u64) -> Overlay {
        let changes = Changes { size, visible_bytes: size, pages: BTreeMap::new() };
        Overlay { under: Some(under), changes: RwLock::new(changes) }
    }

    pub fn empty() -> Overlay {
        Overlay { under: None, changes: RwLock::default() }
    }

    fn read_under(&self, changes: &Changes, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let visible = changes.visible_bytes.saturating_sub(offset).min(out.len() as u64);
        let (real, beyond) = out.split_at_mut(visible as usize);
        beyond.fill(0);
        self.under.iter().filter(|_| visible > 0).try_for_each(|under| under.read_at(offset, real))
    }
}

impl File for Overlay {
    fn size(&self) -> io::Result<u64> {
        Ok(self.changes.read().size)
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let changes = self.changes.read();
        if offset + out.len() as u64 > changes.size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.read_under(&changes, offset, out)?;
        for (page, within, part) in pieces(offset, out.len()) {
            if let Some(changed) = changes.pages.get(&page) {
                out[part].copy_from_slice(&changed[within]);
            }
        }
        Ok(())
    }

    fn write_at(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        let mut changes = self.changes.write();
        for (page, within, part) in pieces(offset, data.len()) {
            let mut bytes = Box::new([0; PAGE_BYTES]);
            match changes.pages.remove(&page) {
                Some(changed) => bytes = changed,
                None => self.read_under(&changes, page * PAGE, &mut *bytes)?,
            }
            bytes[within].copy_from_slice(&data[part]);
            changes.pages.insert(page, bytes);
        }
        changes.size = changes.size.max(offset + data.len() as u64);
        Ok(())
    }

    fn resize(&self, bytes: u64) -> io::Result<()> {
        let mut changes = self.changes.write();
        changes.pages.split_off(&bytes.div_ceil(PAGE));
        (changes.size, changes.visible_bytes) = (bytes, changes.visible_bytes.min(bytes));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}
