//! The part of a volume's outbox that is in memory: its unshipped records since the last checkpoint.
//!
//! - A record is added under the log's mutex, so the records are in the order of the log.
//! - A chunk lies wholly on one side of each cut. It is forgotten once it has been shipped, or once
//!   a published header says what became of it.
//! - It outlives the closing of its volume, so the shipper opens none that has nothing new.

use super::feed::Chunk;
use crate::model::Seq;
use crate::model::kept::Outgoing;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

/// The usual size of a chunk, and of a stored row.
pub const CHUNK_BYTES: usize = 64 << 10;

/// What comes after some record.
pub enum Next {
    /// It may also hold earlier records.
    Chunk(Chunk),
    /// Any records up to this one are in the base, or have been given up.
    Stored(Seq),
    Nothing,
}

/// How far an outbox has got.
#[derive(Clone, Copy, Debug, Default)]
pub struct Marks {
    /// The log's last record when the volume first opened. `None` until it has.
    pub opened_at: Option<Seq>,
    /// No record in the outbox comes after this one.
    pub newest: Seq,
    /// The last record that a header covers.
    pub stored: Seq,
    pub shipped: Seq,
    /// The last record that left memory because it had been shipped.
    pub released: Seq,
}

#[derive(Debug, Default)]
struct State {
    chunks: VecDeque<Chunk>,
    /// Whether records may join the last chunk.
    is_filling: bool,
    /// Whether the shipper has been told of records that it has not asked about yet.
    is_announced: bool,
    marks: Marks,
}

impl State {
    /// Ends the last chunk, and frees the room in it, for which nobody has paid.
    fn seal(&mut self) {
        self.is_filling = false;
        if let Some(bytes) = self.chunks.back_mut().and_then(|it| Arc::get_mut(&mut it.bytes)) {
            bytes.shrink_to_fit();
        }
    }

    fn take_up_to(&mut self, last: Seq) -> Vec<Chunk> {
        let count = self.chunks.partition_point(|chunk| chunk.last <= last);
        self.chunks.drain(..count).collect()
    }
}

#[derive(Debug, Default)]
pub struct Outbox(Mutex<State>);

impl Outbox {
    /// The volume has opened with a header that covers its whole log.
    pub fn open_at(&self, position: Seq) {
        let marks = &mut self.0.lock().marks;
        if marks.opened_at.is_none() {
            (marks.opened_at, marks.newest) = (Some(position), position);
        }
        marks.stored = position;
    }

    /// The volume has gone back to a header at `position`, and `replayed` has the records after that.
    pub fn reopen_at(&self, position: Seq, replayed: Outbox) {
        let (state, replayed) = (&mut *self.0.lock(), replayed.0.into_inner());
        state.marks.released = state.marks.released.max(replayed.marks.released);
        (state.marks.stored, state.chunks, state.is_filling) = (position, replayed.chunks, false);
    }

    /// Returns the memory that the record takes, and whether the shipper must be told of it.
    pub fn add(&self, record: &Outgoing<'_>, cut: Seq) -> (u64, bool) {
        let (state, seq) = (&mut *self.0.lock(), record.kept.seq);
        let most_bytes = record.kept.most_bytes() + Outgoing::EXTRA_BYTES;
        let last = state.chunks.back().filter(|chunk| state.is_filling && chunk.last > cut);
        let filled_bytes = last.map(|chunk| chunk.bytes.len() + most_bytes);
        if filled_bytes.is_none_or(|bytes| bytes > CHUNK_BYTES) {
            state.seal();
            // Where one chunk has filled, the next is likely to.
            let bytes = Vec::with_capacity(filled_bytes.map_or(0, |_| CHUNK_BYTES).max(most_bytes));
            state.chunks.push_back(Chunk { first: seq, last: seq, bytes: Arc::new(bytes) });
            state.is_filling = true;
        }
        let added_bytes = state.chunks.back_mut().map_or(0, |chunk| {
            let bytes = Arc::make_mut(&mut chunk.bytes);
            let before_bytes = bytes.len();
            record.encode(bytes);
            chunk.last = seq;
            bytes.len() - before_bytes
        });
        state.marks.newest = seq;
        (added_bytes as u64, !mem::replace(&mut state.is_announced, true))
    }

    /// Notes a record that recovery has found to be shipped already.
    pub fn pass_over(&self, seq: Seq) {
        self.0.lock().marks.released = seq;
    }

    pub fn marks(&self) -> Marks {
        self.0.lock().marks
    }

    /// The marks, for a shipper that will read up to the newest record. It is told of the next.
    pub fn take_marks(&self) -> Marks {
        let mut state = self.0.lock();
        state.seal();
        state.is_announced = false;
        state.marks
    }

    pub fn after(&self, reached: Seq) -> Next {
        let state = self.0.lock();
        let at = state.chunks.partition_point(|chunk| chunk.last <= reached);
        match state.chunks.get(at) {
            _ if reached >= state.marks.newest => Next::Nothing,
            _ if reached < state.marks.stored => Next::Stored(state.marks.stored),
            found => found.cloned().map_or(Next::Nothing, Next::Chunk),
        }
    }

    pub fn chunks_up_to(&self, cut: Seq) -> (Vec<Chunk>, Marks) {
        let state = self.0.lock();
        (state.chunks.iter().take_while(|chunk| chunk.last <= cut).cloned().collect(), state.marks)
    }

    /// The caller has published a header that covers `cut`.
    pub fn forget_up_to(&self, cut: Seq) {
        let mut state = self.0.lock();
        state.marks.stored = cut;
        let forgotten = state.take_up_to(cut);
        drop(state);
        drop(forgotten);
    }

    /// Takes out the chunks that have been shipped, which are those up to `shipped`.
    pub fn release(&self, shipped: Seq) -> Vec<Chunk> {
        let mut state = self.0.lock();
        let chunks = state.take_up_to(shipped);
        state.marks.shipped = shipped;
        state.marks.released = chunks.last().map_or(state.marks.released, |chunk| chunk.last);
        chunks
    }

    /// Keeps only the oldest records that fit in `limit_bytes`. The volume will never open again.
    pub fn cut_short(&self, limit_bytes: usize) {
        let mut held_bytes = 0;
        self.0.lock().chunks.retain(|chunk| {
            held_bytes += chunk.bytes.len();
            held_bytes <= limit_bytes
        });
    }
}
