//! A reserve of disk space, for when the disk is full.
//!
//! Deleting needs space too: for its log record, and for the pages that its commit writes before it
//! frees others. So the store holds some space, beyond the end of its empty lock file. When the disk
//! fills, the store gives that up and takes only deletions, until it can hold the reserve again.

use super::directory::Directory;
use crate::model::{Error, Result};
use kv_wal::fs::File;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const LEAST_RESERVE_BYTES: u64 = 2 << 20;
const MOST_RESERVE_BYTES: u64 = 16 << 20;
/// Dropping a table lists its pages, at 8 bytes for each 4 KiB and perhaps half empty.
const STORED_PER_RESERVED_BYTE: u64 = 128;
/// What must be free beyond the reserve for the disk to count as having room.
const MARGIN_BYTES: u64 = 512 << 10;

struct Holding {
    directory: Directory,
    file: Arc<dyn File>,
    bytes: u64,
    /// The error that filled the disk, for as long as the reserve is given up.
    shortage: Option<Error>,
}

#[derive(Default)]
pub struct Reserve {
    /// Whether there is a shortage. Every write asks, so it is kept outside the mutex too.
    is_spent: AtomicBool,
    /// `None` in memory, when read-only, and once closed.
    holding: Mutex<Option<Holding>>,
}

impl Reserve {
    /// Whether it has been given up, so that the store takes only deletions.
    #[inline]
    pub fn is_spent(&self) -> bool {
        self.is_spent.load(Relaxed)
    }

    /// Why the store takes only deletions, if it does.
    pub fn shortage(&self) -> Option<Error> {
        self.holding.lock().as_ref()?.shortage.clone()
    }

    /// The free space that ends a shortage.
    pub fn wanted_bytes(&self) -> u64 {
        self.holding.lock().as_ref().map_or(0, |holding| holding.bytes) + MARGIN_BYTES
    }

    pub fn open(&self, directory: &Directory) -> Result<()> {
        let (file, bytes) = (directory.open_lock_file()?, LEAST_RESERVE_BYTES);
        let held = file.hold_space(bytes).map_err(Error::io("reserve space in", &directory.path));
        let directory = directory.clone();
        *self.holding.lock() = Some(Holding { directory, file, bytes, shortage: None });
        held.unwrap_or_else(|error| self.spend_if_full(&error));
        Ok(())
    }

    /// Grows the reserve with a volume that stores `stored_bytes`, if there is space to spare.
    pub fn grow(&self, stored_bytes: u64) {
        let wanted = LEAST_RESERVE_BYTES + stored_bytes / STORED_PER_RESERVED_BYTE;
        let wanted = (wanted >> 20 << 20).min(MOST_RESERVE_BYTES);
        if let Some(holding) = &mut *self.holding.lock()
            && wanted > holding.bytes
            && holding.shortage.is_none()
            && holding.directory.available_bytes().is_none_or(|bytes| bytes > 2 * wanted)
            && holding.file.hold_space(wanted).is_ok()
        {
            holding.bytes = wanted;
        }
    }

    /// Gives the reserve up if `error` says that the disk is full, and it still is.
    pub fn spend_if_full(&self, error: &Error) {
        let mut holding = self.holding.lock();
        let Some(holding) = holding.as_mut().filter(|_| error.is_disk_full()) else { return };
        let _ = holding.file.hold_space(0);
        if !holding.try_to_hold() && holding.shortage.is_none() {
            tracing::warn!(%error, "the disk is full, and the store takes only deletions");
            let advice = "the store takes only deletions until there is room, and then goes on";
            holding.shortage = Some(error.advising(advice));
            self.is_spent.store(true, Relaxed);
        }
    }

    /// Ends the shortage if the reserve can be held again.
    pub fn restore(&self) {
        if let Some(holding) = &mut *self.holding.lock()
            && holding.shortage.is_some()
            && holding.try_to_hold()
        {
            tracing::info!("the disk has room again");
            holding.shortage = None;
            self.is_spent.store(false, Relaxed);
        }
    }

    pub fn close(&self) {
        self.restore();
        *self.holding.lock() = None;
    }
}

impl Holding {
    /// The reserve must not be held now. A quota does not show in the free space, so this also
    /// claims the margin for a moment.
    fn try_to_hold(&self) -> bool {
        let wanted = self.bytes + MARGIN_BYTES;
        self.directory.available_bytes().is_none_or(|bytes| bytes >= wanted) && {
            let fitted = self.file.hold_space(wanted).is_ok();
            let _ = self.file.hold_space(0);
            fitted && self.file.hold_space(self.bytes).is_ok()
        }
    }
}
