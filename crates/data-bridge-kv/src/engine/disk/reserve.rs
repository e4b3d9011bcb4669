//! The disk's free space, and a reserve of it for when the disk is full.
//!
//! Deleting needs space too: for its log record, and for the pages that its commit writes before
//! it frees others. So the store holds some, beyond the end of its empty lock file. When the disk
//! fills, it gives that up and takes only deletions, until it can hold it again.

use super::directory::Directory;
use crate::model::Error;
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

#[derive(Debug, Default)]
struct State {
    /// `None` in memory, when read-only, and once closed.
    holder: Option<Arc<dyn File>>,
    reserve_bytes: u64,
    shortage: Option<Error>,
}

#[derive(Debug, Default)]
pub(super) struct Space {
    is_short: AtomicBool,
    state: Mutex<State>,
}

impl Space {
    #[inline]
    pub fn is_short(&self) -> bool {
        self.is_short.load(Relaxed)
    }

    /// Why the store takes only deletions, if it does.
    pub fn shortage(&self) -> Option<Error> {
        self.state.lock().shortage.clone()
    }

    /// The free space that ends a shortage.
    pub fn wanted_bytes(&self) -> u64 {
        self.state.lock().reserve_bytes + MARGIN_BYTES
    }

    pub fn open(&self, directory: &Directory, holder: Arc<dyn File>) {
        let held = holder.hold_space(LEAST_RESERVE_BYTES);
        *self.state.lock() =
            State { holder: Some(holder), reserve_bytes: LEAST_RESERVE_BYTES, shortage: None };
        if let Err(error) = held.map_err(Error::io("reserve space in", &directory.path)) {
            self.note(directory, &error);
        }
    }

    /// Grows the reserve with a volume that stores `stored_bytes`, if there is room to spare.
    pub fn grow(&self, directory: &Directory, stored_bytes: u64) {
        let wanted = LEAST_RESERVE_BYTES + stored_bytes / STORED_PER_RESERVED_BYTE;
        let wanted = (wanted >> 20 << 20).min(MOST_RESERVE_BYTES);
        let mut state = self.state.lock();
        if wanted > state.reserve_bytes
            && state.shortage.is_none()
            && directory.available_bytes().is_none_or(|bytes| bytes > 2 * wanted)
            && state.holder.as_ref().is_some_and(|holder| holder.hold_space(wanted).is_ok())
        {
            state.reserve_bytes = wanted;
        }
    }

    /// Gives the reserve up if `error` says that the disk is full, and it still is.
    pub fn note(&self, directory: &Directory, error: &Error) {
        let mut state = self.state.lock();
        let Some(holder) = state.holder.as_ref().filter(|_| error.is_disk_full()) else { return };
        let _ = holder.hold_space(0);
        if !state.try_to_hold(directory) && state.shortage.is_none() {
            tracing::warn!(%error, "the disk is full, and the store takes only deletions");
            let advice = "the store takes only deletions until there is room, and then goes on";
            state.shortage = Some(error.advising(advice));
            self.is_short.store(true, Relaxed);
        }
    }

    /// Ends the shortage if the reserve can be held again. `false` if it goes on.
    pub fn restore(&self, directory: &Directory) -> bool {
        let mut state = self.state.lock();
        if state.shortage.is_some() && state.try_to_hold(directory) {
            tracing::info!("the disk has room again");
            state.shortage = None;
            self.is_short.store(false, Relaxed);
        }
        state.shortage.is_none()
    }

    pub fn close(&self, directory: &Directory) {
        self.restore(directory);
        self.state.lock().holder = None;
    }
}

impl State {
    /// The reserve must not be held. A quota does not show in the free space, so this also claims
    /// the margin for a moment.
    fn try_to_hold(&self, directory: &Directory) -> bool {
        let wanted = self.reserve_bytes + MARGIN_BYTES;
        let has_room = directory.available_bytes().is_none_or(|bytes| bytes >= wanted);
        self.holder.as_ref().filter(|_| has_room).is_some_and(|holder| {
            let fitted = holder.hold_space(wanted).is_ok();
            let _ = holder.hold_space(0);
            fitted && holder.hold_space(self.reserve_bytes).is_ok()
        })
    }
}
