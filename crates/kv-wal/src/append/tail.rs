//! The end of the log, where records are appended. All of it is guarded by the log's mutex, and
//! nothing here waits for space or a sync.

use super::window::{Slide, Window};
use crate::format::record::{HEADER_BYTES, Header, Payload};
use crate::format::segment::{FIRST_OFFSET, Segment};
use crate::fs::{File, Mapping};
use crate::{Error, Mode, Result, Seq};
use parking_lot::{Mutex, MutexGuard};
use std::mem;
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::sync::Arc;

/// A place between two records, to which the log can later be truncated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cut {
    pub(crate) seq: Seq,
    pub(crate) segment: u64,
    pub(crate) offset: u64,
}

impl Cut {
    /// The last record before the cut.
    pub fn seq(&self) -> Seq {
        self.seq
    }
}

#[derive(Debug)]
pub(crate) struct OpenSegment {
    segment: Segment,
    path: Arc<Path>,
    file: Arc<dyn File>,
    mapping: Option<Box<dyn Mapping>>,
    window: Window,
    /// Bytes that the file has not been given yet, and where they go.
    held: Vec<u8>,
    held_offset: u64,
    unsynced: bool,
}

impl OpenSegment {
    pub fn new(
        segment: Segment,
        path: Arc<Path>,
        file: Arc<dyn File>,
        mapping: Option<Box<dyn Mapping>>,
    ) -> OpenSegment {
        let (held_offset, held) = (FIRST_OFFSET, Vec::new());
        let window = Window::new(mapping.as_ref().and_then(|map| map.pager()), segment.size_bytes);
        OpenSegment { segment, path, file, mapping, window, held, held_offset, unsynced: false }
    }

    /// Takes the mapping of a full segment, so that the caller can drop it outside the mutex.
    pub fn unmap(&mut self) -> impl Sized + use<> {
        let unmapped = Window::new(None, self.segment.size_bytes);
        (self.mapping.take(), mem::replace(&mut self.window, unmapped))
    }

    #[inline]
    pub fn fits(&self, offset: u64, stored_bytes: usize) -> bool {
        offset + stored_bytes as u64 <= self.segment.size_bytes
    }

    #[inline]
    fn write(
        &mut self,
        mode: Mode,
        offset: u64,
        header: Header,
        payload: &Payload<'_>,
    ) -> Result<()> {
        let header = header.encode(self.segment.salt);
        if let Some(mapping) = &mut self.mapping {
            mapping.write_at(offset as usize, &header);
            mapping.write_at(offset as usize + HEADER_BYTES, payload.bytes);
        } else {
            let end = self.held.len() + payload.stored_bytes();
            self.held.reserve(payload.stored_bytes());
            self.held.extend_from_slice(&header);
            self.held.extend_from_slice(payload.bytes);
            self.held.resize(end, 0);
            if mode == Mode::Buffered {
                let written = self.file.write_at(offset, &mem::take(&mut self.held));
                written.map_err(Error::io("write", &self.path))?;
            }
        }
        if !self.unsynced {
            (self.unsynced, self.held_offset) = (true, offset);
        }
        Ok(())
    }

    fn take_unsynced(&mut self) -> Option<Unsynced> {
        mem::take(&mut self.unsynced).then(|| {
            let capacity = self.held.len().min(64 << 10);
            let held = mem::replace(&mut self.held, Vec::with_capacity(capacity));
            let offset = self.held_offset;
            Unsynced { path: self.path.clone(), file: self.file.clone(), offset, held }
        })
    }
}

/// What a leader must write and sync for one segment, without the mutex.
#[derive(Debug)]
pub(crate) struct Unsynced {
    path: Arc<Path>,
    file: Arc<dyn File>,
    offset: u64,
    held: Vec<u8>,
}

impl Unsynced {
    pub fn sync(self) -> Result<()> {
        if !self.held.is_empty() {
            self.file.write_at(self.offset, &self.held).map_err(Error::io("write", &self.path))?;
        }
        self.file.sync().map_err(Error::io("sync", &self.path))
    }
}

/// The fields that an append changes come first, so that they share a cache line with the mutex.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct TailState<T> {
    /// The place after the last record, which is in the active segment if there is one.
    pub end: Cut,
    pub owner: T,
    /// `None` for a log that keeps nothing.
    pub mode: Option<Mode>,
    pub active: Option<OpenSegment>,
    pub spare: Option<OpenSegment>,
    /// Full segments that the next sync must cover.
    pub full: Vec<OpenSegment>,
    pub spare_requested: bool,
    /// Whether the spare is kept for the holder of a [`SpareClaim`](crate::SpareClaim).
    pub spare_claimed: bool,
    pub failed: Option<Error>,
}

impl<T> TailState<T> {
    pub fn new(end: Cut, mode: Option<Mode>, owner: T) -> TailState<T> {
        let (active, spare, full) = (None, None, Vec::new());
        let (spare_requested, spare_claimed, failed) = (false, false, None);
        TailState { end, mode, active, spare, full, spare_requested, spare_claimed, failed, owner }
    }

    /// Whether the active segment or the spare can take a record of `stored_bytes`. With no
    /// bytes, it asks only whether there is a spare.
    pub fn has_room(&self, stored_bytes: usize) -> bool {
        let fits = |segment: &Option<OpenSegment>, offset| {
            segment.as_ref().is_some_and(|segment| segment.fits(offset, stored_bytes))
        };
        fits(&self.spare, FIRST_OFFSET) || (stored_bytes > 0 && fits(&self.active, self.end.offset))
    }

    /// Takes all that is not yet synced, and the full segments, to be closed outside the mutex.
    pub fn take_unsynced(&mut self) -> (Vec<Unsynced>, Vec<OpenSegment>) {
        let open = self.full.iter_mut().chain(&mut self.active);
        (open.filter_map(OpenSegment::take_unsynced).collect(), mem::take(&mut self.full))
    }

    /// Makes the next record start another segment. The result is to be dropped outside the mutex.
    pub fn end_segment(&mut self) -> [Option<OpenSegment>; 2] {
        self.full.extend(self.active.take_if(|active| active.unsynced));
        [self.active.take(), self.spare.take()]
    }

    /// How the active segment's window should move, and whether a spare is wanted now.
    pub fn take_preparations(&mut self) -> (Option<Slide>, bool) {
        let Some(active) = &mut self.active else { return (None, false) };
        let filling = self.end.offset >= active.segment.size_bytes / 8;
        let wants_spare = filling && !mem::replace(&mut self.spare_requested, true);
        (active.window.slide_to(self.end.offset), wants_spare)
    }

    /// Notes after the last record how far the log is durable. Without that, a log that falls idle
    /// would hold no proof that its last second was synced. The next record overwrites the note.
    pub fn mark_durable(&mut self, durable: Seq) {
        let offset = self.end.offset;
        let has_room = |active: &&mut OpenSegment| {
            active.segment.number == self.end.segment && active.fits(offset, HEADER_BYTES)
        };
        let Some(active) = self.active.as_mut().filter(has_room) else {
            return;
        };
        let mark = Header::mark(self.end.seq.next(), durable).encode(active.segment.salt);
        match &mut active.mapping {
            Some(mapping) => mapping.write_at(offset as usize, &mark),
            // No record depends on the note, so failing to write it loses nothing.
            None => drop(active.file.write_at(offset, &mark)),
        }
    }
}

/// The sole right to the next segment. Other appends cannot use up the room that its holder has
/// made, so the holder's record gets in however large it is.
///
/// Internal: it may change in any release.
#[doc(hidden)]
#[derive(Debug)]
pub struct SpareClaim<'a, T> {
    tail: &'a Mutex<TailState<T>>,
    _turn: MutexGuard<'a, ()>,
}

impl<'a, T> SpareClaim<'a, T> {
    pub(crate) fn new(tail: &'a Mutex<TailState<T>>, turn: MutexGuard<'a, ()>) -> Self {
        tail.lock().spare_claimed = true;
        SpareClaim { tail, _turn: turn }
    }
}

impl<T> Drop for SpareClaim<'_, T> {
    fn drop(&mut self) {
        self.tail.lock().spare_claimed = false;
    }
}

/// The log, locked for appending. It dereferences to the state that the owner keeps in step with
/// the order of records.
///
/// Internal: it may change in any release.
#[doc(hidden)]
#[derive(Debug)]
pub struct Tail<'a, T> {
    pub(crate) state: MutexGuard<'a, TailState<T>>,
    pub(crate) durable: Seq,
}

impl<T> Tail<'_, T> {
    /// The number of the last record.
    #[inline]
    pub fn last_seq(&self) -> Seq {
        self.state.end.seq
    }

    /// The place after the last record.
    #[inline]
    pub fn cut(&self) -> Cut {
        self.state.end
    }

    /// Appends a record. `None` means that no segment is ready: unlock, call
    /// [`Log::claim_spare`](crate::Log::claim_spare) and
    /// [`Log::make_room`](crate::Log::make_room), and try again with the claim.
    #[inline]
    pub fn append(
        &mut self,
        payload: &Payload<'_>,
        claim: Option<&SpareClaim<'_, T>>,
    ) -> Result<Option<Seq>> {
        let state = &mut *self.state;
        if let Some(error) = &state.failed {
            return Err(error.clone());
        }
        let seq = state.end.seq.next();
        let Some(mode) = state.mode else {
            state.end.seq = seq;
            return Ok(Some(seq));
        };
        let bytes = payload.stored_bytes();
        let (active, offset) = match &mut state.active {
            Some(active) if active.fits(state.end.offset, bytes) => (active, state.end.offset),
            active => {
                let is_ours = claim.is_some() || !state.spare_claimed;
                let spare = state.spare.take_if(|spare| is_ours && spare.fits(FIRST_OFFSET, bytes));
                let Some(spare) = spare else { return Ok(None) };
                state.full.extend(active.take());
                state.spare_requested = false;
                (active.insert(spare), FIRST_OFFSET)
            }
        };
        active
            .write(mode, offset, Header::of(payload, seq, self.durable), payload)
            .inspect_err(|error| state.failed = Some(error.clone()))?;
        state.end = Cut { seq, segment: active.segment.number, offset: offset + bytes as u64 };
        Ok(Some(seq))
    }

    /// This is true a few times in each segment. Calling [`Log::prepare`](crate::Log::prepare) then, on
    /// another thread, saves writers the wait for pages and for the next segment.
    #[inline]
    pub fn wants_preparing(&mut self) -> bool {
        let offset = self.state.end.offset;
        self.state.active.as_mut().is_some_and(|active| active.window.is_due(offset))
    }
}

impl<T> Deref for Tail<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.state.owner
    }
}

impl<T> DerefMut for Tail<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.state.owner
    }
}
