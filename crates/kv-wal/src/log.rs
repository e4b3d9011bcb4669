//! The open log.
//!
//! Records go into the active segment. The next segment, the spare, is made ready in advance, so
//! that an append never waits for a file under the tail's mutex.
//!
//! Lock order: the claim on the spare, the segment pool, group commit, and then the tail.

use crate::append::group_commit::{GroupCommit, SyncCounts};
use crate::append::segment_pool::SegmentPool;
use crate::append::tail::{Cut, OpenSegment, SpareClaim, Tail, TailState, Unsynced};
use crate::append::window::Slide;
use crate::{Error, Mode, Payload, Result, Seq};
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Waker};

/// Each full segment holds a descriptor until it is synced.
const MAX_FULL_SEGMENTS: usize = 6;

/// A log that threads append to and wait on. [`Recovery`](crate::Recovery) makes one.
///
/// `T` is any state of the owner's that must change in the order of the records; it shares the
/// log's mutex. After a failed write or sync every append fails, until the log is reopened.
#[derive(Debug)]
pub struct Log<T = ()> {
    /// Padded, so that the mutex that writers contend for shares no cache line with what is read.
    tail: CachePadded<Mutex<TailState<T>>>,
    commit: GroupCommit,
    /// Empty while the log has no files.
    pool: OnceLock<Mutex<SegmentPool>>,
    /// Held by the one [`SpareClaim`].
    spare_turn: Mutex<()>,
    /// Whether every record so far, and each later one, reaches the operating system without a sync.
    writes_through: AtomicBool,
}

impl<T> Log<T> {
    pub(crate) fn new(pool: Option<SegmentPool>, tail: TailState<T>) -> Log<T> {
        let commit = GroupCommit::new(tail.end.seq);
        let pool = pool.map_or_else(OnceLock::new, |pool| Mutex::new(pool).into());
        let writes_through = AtomicBool::new(tail.mode != Some(Mode::Sync));
        Log {
            tail: Mutex::new(tail).into(),
            commit,
            pool,
            spare_turn: Mutex::new(()),
            writes_through,
        }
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
            let mut tail = self.tail.lock();
            let (covers, mode) = (tail.end.seq, tail.mode);
            let (unsynced, full) = tail.take_unsynced();
            let sync = move || {
                drop(full);
                let synced = unsynced.into_iter().try_for_each(Unsynced::sync);
                match &synced {
                    Ok(()) if mode == Some(Mode::Buffered) => {
                        self.tail.lock().mark_durable(covers);
                    }
                    Ok(()) => {}
                    Err(error) => self.tail.lock().failed = Some(error.clone()),
                }
                synced
            };
            (covers, sync)
        })
    }

    /// Makes every record so far survive power loss.
    pub fn sync(&self) -> Result<()> {
        let last = self.tail.lock().end.seq;
        self.wait_durable(last)
    }

    /// [`Log::wait_durable`] for a task. A task never syncs, so after `Pending` the caller must
    /// see to it that some thread calls [`Log::sync`].
    pub fn poll_durable(&self, seq: Seq, waker: &Waker) -> Poll<Result<()>> {
        self.commit.poll(seq, waker)
    }

    /// The number of the last record.
    pub fn last_seq(&self) -> Seq {
        self.lock().last_seq()
    }

    /// The place after the last record, for [`Log::truncate`] or [`Log::release`].
    pub fn cut(&self) -> Cut {
        self.lock().cut()
    }

    /// Forgets the records before `cut`, and recycles the segments that held them.
    pub fn truncate(&self, cut: Cut) -> Result<()> {
        self.wait_durable(cut.seq)?;
        let Some(pool) = self.pool.get() else { return Ok(()) };
        pool.lock().truncate(cut, self.durable())
    }

    /// As [`Log::truncate`]; and if no record follows `cut`, deletes every segment.
    pub fn release(&self, cut: Cut) -> Result<()> {
        self.wait_durable(cut.seq)?;
        let Some(pool) = self.pool.get() else { return Ok(()) };
        let mut pool = pool.lock();
        let mut tail = self.tail.lock();
        if tail.end.seq != cut.seq || tail.spare_claimed {
            drop(tail);
            return pool.truncate(cut, self.durable());
        }
        let open = (tail.active.take(), tail.spare.take());
        drop(tail);
        // If clearing fails, the log goes on in the spare, as replay stops at an empty segment.
        pool.used -= usize::from(open.1.is_some());
        drop(open);
        pool.clear(cut.seq)
    }

    /// Syncs, and records that it did: damage to any record so far can then never pass for a torn
    /// write. Call it before dropping the log.
    pub fn seal(&self) -> Result<()> {
        self.sync()?;
        let Some(pool) = self.pool.get() else { return Ok(()) };
        pool.lock().amend(self.durable(), |_| {})
    }

    /// The owner's bytes in the manifest.
    pub fn note(&self) -> Vec<u8> {
        self.pool.get().map_or_else(Vec::new, |pool| pool.lock().manifest().note.clone())
    }

    /// Durably replaces the owner's bytes in the manifest.
    pub fn set_note(&self, note: &[u8]) -> Result<()> {
        let Some(pool) = self.pool.get() else { return Ok(()) };
        pool.lock().amend(self.durable(), |next| next.note = note.to_vec())
    }

    /// The total size of the segments.
    pub fn disk_bytes(&self) -> u64 {
        let Some(pool) = self.pool.get() else { return 0 };
        pool.lock().manifest().segments.iter().map(|segment| segment.size_bytes).sum()
    }

    /// How well syncs have been shared since the log was opened.
    pub fn sync_counts(&self) -> SyncCounts {
        self.commit.counts()
    }
}

/// Internal: what the engine needs. Any of it may change in any release.
#[doc(hidden)]
impl<T> Log<T> {
    /// A log with no files: it numbers the records that follow `last`, and keeps none.
    pub fn null(last: Seq, owner: T) -> Log<T> {
        Log::new(None, TailState::new(Cut { seq: last, ..Cut::default() }, None, owner))
    }

    /// Gives a log with no files those of `recovered`, which must end at the same record and have
    /// taken no appends.
    pub fn adopt(&self, recovered: Log<T>) {
        let from = recovered.tail.into_inner().into_inner();
        let mut tail = self.tail.lock();
        if let Some(pool) = recovered.pool.into_inner()
            && self.pool.set(pool).is_ok()
        {
            (tail.end, tail.mode) = (from.end, from.mode);
            self.writes_through.store(from.mode != Some(Mode::Sync), Ordering::Release);
        }
    }

    /// Locks the log for appending.
    #[inline]
    pub fn lock(&self) -> Tail<'_, T> {
        Tail { state: self.tail.lock(), durable: self.durable() }
    }

    /// As [`Log::lock`], unless another thread has the lock.
    #[inline]
    pub fn try_lock(&self) -> Option<Tail<'_, T>> {
        Some(Tail { state: self.tail.try_lock()?, durable: self.durable() })
    }

    /// Gets ready for the appends to come; see [`Tail::wants_preparing`].
    pub fn prepare(&self) -> Result<()> {
        let (slide, wants_spare) = self.tail.lock().take_preparations();
        slide.into_iter().for_each(Slide::make);
        if wants_spare { self.make_room(0) } else { Ok(()) }
    }

    /// Waits for the writers that have claimed the next segment already, and then claims it.
    pub fn claim_spare(&self) -> SpareClaim<'_, T> {
        SpareClaim::new(&self.tail, self.spare_turn.lock())
    }

    /// Has a segment ready with room for a record of [`Payload::stored_bytes`] or, for no bytes,
    /// has a spare ready.
    pub fn make_room(&self, stored_bytes: usize) -> Result<()> {
        let Some(pool) = self.pool.get() else { return Ok(()) };
        if self.tail.lock().full.len() >= MAX_FULL_SEGMENTS {
            self.sync()?;
        }
        let mut pool = pool.lock();
        let mut tail = self.tail.lock();
        if tail.has_room(stored_bytes) {
            return Ok(());
        }
        let too_small = tail.spare.take();
        let unmapped: Vec<_> = tail.full.iter_mut().map(OpenSegment::unmap).collect();
        drop(tail);
        pool.used -= usize::from(too_small.is_some());
        drop((too_small, unmapped));
        let spare = pool.take(stored_bytes, self.durable())?;
        self.tail.lock().spare = Some(spare);
        Ok(())
    }

    /// Whether each record that has been appended would survive the process.
    #[inline]
    pub fn writes_through(&self) -> bool {
        self.writes_through.load(Ordering::Acquire)
    }

    /// Goes on in [`Mode::Buffered`], from a new segment on.
    pub fn write_through(&self) -> Result<()> {
        let Some(pool) = self.pool.get().filter(|_| !self.writes_through()) else { return Ok(()) };
        let mut pool = pool.lock();
        if std::mem::replace(&mut pool.mode, Mode::Buffered) == Mode::Sync {
            self.end_segment(&mut pool);
        }
        drop(pool);
        // Replay would stop at an earlier record that was still held for its sync.
        self.sync().map(|()| self.writes_through.store(true, Ordering::Release))
    }

    /// Once the log has been truncated past a later record, no file holds any record so far.
    pub fn retire_segments(&self) -> Result<()> {
        let Some(pool) = self.pool.get() else { return Ok(()) };
        let mut pool = pool.lock();
        self.end_segment(&mut pool);
        pool.stop_reusing(self.durable())
    }

    fn end_segment(&self, pool: &mut SegmentPool) {
        let mut tail = self.tail.lock();
        let [active, spare] = tail.end_segment();
        tail.mode = Some(pool.mode);
        drop(tail);
        pool.used -= usize::from(spare.is_some());
        drop((active, spare));
    }

    /// Closes the segments of a log that has been sealed, so that dropping it does no I/O.
    pub fn close_segments(&self) {
        let mut tail = self.tail.lock();
        let open = (tail.active.take(), tail.spare.take(), std::mem::take(&mut tail.full));
        drop(tail);
        drop(open);
    }

    /// The failed write or sync after which the log takes no more records. No other error lasts.
    pub fn failure(&self) -> Option<Error> {
        self.commit.failure().or_else(|| self.tail.lock().failed.clone())
    }

    /// If a write of the manifest has failed, writes the previous manifest again.
    pub fn restore_manifest(&self) -> Result<()> {
        self.pool.get().map_or(Ok(()), |pool| pool.lock().restore())
    }
}
