//! The open log.
//!
//! Lock order: the claim on the spare, the shelf, then group commit, then the tail.

use crate::append::group_commit::{GroupCommit, SyncCounts};
use crate::append::segment_pool::Shelf;
use crate::append::tail::{Cut, OpenSegment, SpareClaim, Tail, TailState, Unsynced};
use crate::append::window::Slide;
use crate::{Error, Mode, Payload, Result, Seq};
use parking_lot::Mutex;
use std::sync::OnceLock;
use std::task::{Poll, Waker};

/// Each full segment holds a descriptor until it is synced.
const MAX_SEALED: usize = 6;

/// Keeps the mutex that writers fight over off the cache lines that are only read.
#[derive(Debug)]
#[repr(align(128))]
struct Apart<T>(T);

/// A log that threads append to and wait on. [`Recovery`](crate::Recovery) makes one.
///
/// `T` is any state of the owner's that must change in the order of the records; it shares the
/// log's mutex. After a failed write or sync every append fails, until the log is reopened.
#[derive(Debug)]
pub struct Log<T = ()> {
    tail: Apart<Mutex<TailState<T>>>,
    commit: GroupCommit,
    /// Empty while the log has no files.
    shelf: OnceLock<Mutex<Shelf>>,
    spare_turn: Mutex<()>,
}

impl<T> Log<T> {
    pub(crate) fn new(shelf: Option<Shelf>, tail: TailState<T>) -> Log<T> {
        let commit = GroupCommit::new(tail.end.seq);
        let shelf = shelf.map_or_else(OnceLock::new, |shelf| Mutex::new(shelf).into());
        Log { tail: Apart(Mutex::new(tail)), commit, shelf, spare_turn: Mutex::new(()) }
    }

    /// A log with no files: it numbers the records that follow `last`, and keeps none.
    ///
    /// Internal: it may change in any release.
    #[doc(hidden)]
    pub fn null(last: Seq, owner: T) -> Log<T> {
        Log::new(None, TailState::new(Cut { seq: last, ..Cut::default() }, None, owner))
    }

    /// Gives a log with no files those of `recovered`, which must end at the same record and have
    /// taken no appends.
    ///
    /// Internal: it may change in any release.
    #[doc(hidden)]
    pub fn adopt(&self, recovered: Log<T>) {
        let from = recovered.tail.0.into_inner();
        let mut tail = self.tail.0.lock();
        if let Some(shelf) = recovered.shelf.into_inner()
            && self.shelf.set(shelf).is_ok()
        {
            (tail.end, tail.mode) = (from.end, from.mode);
        }
    }

    /// Locks the log for appending.
    ///
    /// Internal: it may change in any release.
    #[doc(hidden)]
    #[inline]
    pub fn lock(&self) -> Tail<'_, T> {
        Tail { state: self.tail.0.lock(), durable: self.durable() }
    }

    /// As [`Log::lock`], unless another thread has the lock.
    ///
    /// Internal: it may change in any release.
    #[doc(hidden)]
    #[inline]
    pub fn try_lock(&self) -> Option<Tail<'_, T>> {
        Some(Tail { state: self.tail.0.try_lock()?, durable: self.durable() })
    }

    /// Appends a record, preparing a segment first if none is ready. It does not wait for a sync.
    pub fn append(&self, payload: &[u8]) -> Result<Seq> {
        let (payload, mut claim) = (Payload::new(payload)?, None);
        loop {
            if let Some(seq) = self.lock().append(&payload, claim.as_ref())? {
                return Ok(seq);
            }
            claim.get_or_insert_with(|| self.claim_spare());
            self.make_room(payload.stored_bytes())?;
        }
    }

    /// Gets ready for the appends to come; see [`Tail::wants_preparing`].
    ///
    /// Internal: it may change in any release.
    #[doc(hidden)]
    pub fn prepare(&self) -> Result<()> {
        let (slide, wants_spare) = self.tail.0.lock().take_chores();
        slide.into_iter().for_each(Slide::make);
        if wants_spare { self.make_room(0) } else { Ok(()) }
    }

    /// Waits for the writers that have claimed the next segment already, and then claims it.
    ///
    /// Internal: it may change in any release.
    #[doc(hidden)]
    pub fn claim_spare(&self) -> SpareClaim<'_, T> {
        SpareClaim::new(&self.tail.0, self.spare_turn.lock())
    }

    /// Has a segment ready with room for a record of [`Payload::stored_bytes`] or, for no bytes,
    /// has a spare ready.
    ///
    /// Internal: it may change in any release.
    #[doc(hidden)]
    pub fn make_room(&self, stored_bytes: usize) -> Result<()> {
        let Some(shelf) = self.shelf.get() else { return Ok(()) };
        if self.tail.0.lock().sealed.len() >= MAX_SEALED {
            self.sync()?;
        }
        let mut shelf = shelf.lock();
        let mut tail = self.tail.0.lock();
        if tail.has_room(stored_bytes) {
            return Ok(());
        }
        let too_small = tail.spare.take();
        let unmapped: Vec<_> = tail.sealed.iter_mut().map(OpenSegment::unmap).collect();
        drop(tail);
        shelf.used -= usize::from(too_small.is_some());
        drop((too_small, unmapped));
        let spare = shelf.take(stored_bytes, self.durable())?;
        self.tail.0.lock().spare = Some(spare);
        Ok(())
    }

    /// The last record that is known to survive power loss.
    #[inline]
    pub fn durable(&self) -> Seq {
        self.commit.durable()
    }

    /// Waits until the record `seq`, which is already appended, survives power loss.
    pub fn wait_durable(&self, seq: Seq) -> Result<()> {
        if self.durable() >= seq {
            return Ok(());
        }
        self.commit.wait(seq, || {
            let mut tail = self.tail.0.lock();
            let (covers, mode) = (tail.end.seq, tail.mode);
            let (unsynced, full) = tail.take_unsynced();
            let sync = move || {
                drop(full);
                let synced = unsynced.into_iter().try_for_each(Unsynced::sync);
                match &synced {
                    Ok(()) if mode == Some(Mode::Buffered) => {
                        self.tail.0.lock().mark_durable(covers);
                    }
                    Ok(()) => {}
                    Err(error) => self.tail.0.lock().failed = Some(error.clone()),
                }
                synced
            };
            (covers, sync)
        })
    }

    /// Makes every record so far survive power loss.
    pub fn sync(&self) -> Result<()> {
        let last = self.tail.0.lock().end.seq;
        self.wait_durable(last)
    }

    /// [`Log::wait_durable`] for a task. A task never syncs, so after `Pending` the caller must
    /// see to it that some thread calls [`Log::sync`].
    pub fn poll_durable(&self, seq: Seq, waker: &Waker) -> Poll<Result<()>> {
        self.commit.poll(seq, waker)
    }

    /// The place after the last record, for [`Log::truncate`] or [`Log::release`].
    pub fn cut(&self) -> Cut {
        self.lock().cut()
    }

    /// Forgets the records before `cut`, and recycles the segments that held them.
    pub fn truncate(&self, cut: Cut) -> Result<()> {
        self.wait_durable(cut.seq)?;
        let Some(shelf) = self.shelf.get() else { return Ok(()) };
        shelf.lock().truncate(cut, self.durable())
    }

    /// As [`Log::truncate`]; and if no record follows `cut`, deletes every segment.
    pub fn release(&self, cut: Cut) -> Result<()> {
        self.wait_durable(cut.seq)?;
        let Some(shelf) = self.shelf.get() else { return Ok(()) };
        let mut shelf = shelf.lock();
        let mut tail = self.tail.0.lock();
        if tail.end.seq != cut.seq || tail.spare_claimed {
            drop(tail);
            return shelf.truncate(cut, self.durable());
        }
        let open = (tail.active.take(), tail.spare.take());
        drop(tail);
        // If clearing fails, the log goes on in the spare, as replay stops at an empty segment.
        shelf.used -= usize::from(open.1.is_some());
        drop(open);
        shelf.clear(cut.seq)
    }

    /// Syncs, and records that it did: damage to any record so far can then never pass for a torn
    /// write. Call it before dropping the log.
    pub fn seal(&self) -> Result<()> {
        self.sync()?;
        let Some(shelf) = self.shelf.get() else { return Ok(()) };
        shelf.lock().amend(self.durable(), |_| {})
    }

    /// Closes the segments of a log that has been sealed, so that dropping it does no I/O.
    ///
    /// Internal: it may change in any release.
    #[doc(hidden)]
    pub fn close_segments(&self) {
        let mut tail = self.tail.0.lock();
        let open = (tail.active.take(), tail.spare.take(), std::mem::take(&mut tail.sealed));
        drop(tail);
        drop(open);
    }

    /// The failed write or sync after which the log takes no more records. No other error lasts.
    ///
    /// Internal: it may change in any release.
    #[doc(hidden)]
    pub fn failure(&self) -> Option<Error> {
        self.commit.failure().or_else(|| self.tail.0.lock().failed.clone())
    }

    /// If a write of the manifest has failed, writes the previous manifest again.
    ///
    /// Internal: it may change in any release.
    #[doc(hidden)]
    pub fn restore_manifest(&self) -> Result<()> {
        self.shelf.get().map_or(Ok(()), |shelf| shelf.lock().restore())
    }

    /// The owner's bytes in the manifest.
    pub fn note(&self) -> Vec<u8> {
        self.shelf.get().map_or_else(Vec::new, |shelf| shelf.lock().manifest().note.clone())
    }

    /// Durably replaces the owner's bytes in the manifest.
    pub fn set_note(&self, note: &[u8]) -> Result<()> {
        let Some(shelf) = self.shelf.get() else { return Ok(()) };
        shelf.lock().amend(self.durable(), |next| next.note = note.to_vec())
    }

    /// The total size of the segments.
    pub fn disk_bytes(&self) -> u64 {
        let Some(shelf) = self.shelf.get() else { return 0 };
        shelf.lock().manifest().segments.iter().map(|segment| segment.size_bytes).sum()
    }

    /// How well syncs have been shared since the log was opened.
    pub fn sync_counts(&self) -> SyncCounts {
        self.commit.counts()
    }
}
