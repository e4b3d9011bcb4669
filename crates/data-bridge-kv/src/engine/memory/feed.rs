//! The part of a watched tenant's feed that is in memory: its records since the last checkpoint.
//!
//! - A record is added under the log's mutex, so the records are in the order of the log.
//! - A chunk lies wholly on one side of each cut, and is forgotten only once a published header
//!   holds it. So each record is here, or in the header, or has been given up.
//! - Between checkpoints it gives up the oldest records that every reader has taken and that no
//!   checkpoint would keep. The next records take their memory, and so hasten no checkpoint.
//! - A writer never waits for a reader. The mutex is held for no more than a copy of one record.

use crate::model::kept::Kept;
use crate::model::{Seq, TableId};
use parking_lot::{Condvar, Mutex};
use std::collections::VecDeque;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Instant;

/// The usual size of a chunk, and of a stored row. Those are given up whole, so a share holds several.
pub fn chunk_bytes(share_bytes: u64) -> usize {
    (share_bytes / 4).min(64 << 10) as usize
}

/// Consecutive records of one tenant, each a [`Kept`].
#[derive(Clone, Debug)]
pub struct Chunk {
    pub first: Seq,
    pub last: Seq,
    pub bytes: Arc<Vec<u8>>,
}

/// What a reader and its feed share.
#[derive(Debug, Default)]
pub struct Bookmark {
    /// The last record that the reader has taken.
    pub reached: AtomicU64,
    waker: Mutex<Option<Waker>>,
}

/// What comes after some record.
pub enum Next {
    Chunk(Chunk),
    /// A checkpoint has taken it.
    Stored,
    Nothing,
    /// It has been given up, or the feed has ended.
    Never,
}

#[derive(Debug, Default)]
struct State {
    chunks: VecDeque<Chunk>,
    /// Whether a reader has taken the last chunk, so that no record may join it.
    is_sealed: bool,
    /// The last record that it has forgotten since the store was opened.
    stored_up_to: Seq,
    /// The same, before the last checkpoint. A reader that is further behind is not waited for.
    stored_earlier: Seq,
    /// The last record that it has forgotten and no checkpoint has taken.
    given_up_to: Seq,
    /// The length of all chunks.
    held_bytes: u64,
    readers: Vec<Weak<Bookmark>>,
    /// Whether a thread, and whether a task, waits for the next record.
    is_awaited: (bool, bool),
    has_ended: bool,
}

impl State {
    fn newest(&self) -> Seq {
        self.chunks.back().map_or(self.stored_up_to, |chunk| chunk.last)
    }

    fn has_news(&self, reached: Seq) -> bool {
        self.has_ended || self.newest() > reached
    }

    fn readers(&mut self) -> impl Iterator<Item = Arc<Bookmark>> {
        self.readers.retain(|reader| reader.strong_count() > 0);
        self.readers.iter().filter_map(Weak::upgrade)
    }

    /// Ends the last chunk, and frees the room in it, for which nobody has paid.
    fn seal(&mut self) {
        self.is_sealed = true;
        if let Some(bytes) = self.chunks.back_mut().and_then(|it| Arc::get_mut(&mut it.bytes)) {
            bytes.shrink_to_fit();
        }
    }

    /// Starts a chunk with room for `least_bytes`. Chunks grow while no reader takes the last.
    fn start_chunk(&mut self, kept: &Kept<'_>, least_bytes: usize, usual_bytes: usize) {
        self.seal();
        let filled_bytes = self.chunks.back().map_or(0, |chunk| chunk.bytes.len() + least_bytes);
        let mut bytes = Vec::with_capacity((2 * filled_bytes).min(usual_bytes).max(least_bytes));
        kept.encode(&mut bytes);
        self.held_bytes += bytes.len() as u64;
        self.chunks.push_back(Chunk { first: kept.seq, last: kept.seq, bytes: Arc::new(bytes) });
        self.is_sealed = false;
    }

    /// Keeps `share_bytes`, the last chunk, and all that a reader needs. Returns the bytes that it
    /// has given up of the records after `cut`.
    fn give_up_oldest(&mut self, cut: Seq, share_bytes: u64) -> u64 {
        if self.held_bytes <= share_bytes {
            return 0;
        }
        let (earliest, mut freed_bytes) = (self.stored_earlier.max(self.given_up_to), 0);
        let reached = self.readers().map(|reader| Seq(reader.reached.load(Relaxed)));
        let needed_after = reached.filter(|reached| *reached >= earliest).min();
        while self.chunks.len() > 1
            && let Some(oldest) = self.chunks.pop_front_if(|oldest| {
                self.held_bytes - oldest.bytes.len() as u64 >= share_bytes
                    && needed_after.is_none_or(|reached| oldest.last <= reached)
            })
        {
            self.held_bytes -= oldest.bytes.len() as u64;
            self.given_up_to = oldest.last;
            freed_bytes += if oldest.last > cut { oldest.bytes.len() as u64 } else { 0 };
        }
        freed_bytes
    }
}

#[derive(Debug)]
pub struct Feed {
    pub table: TableId,
    /// Tells its positions from those of any other feed.
    pub history: u64,
    /// When it may end if it has no reader, or 0 until that has been read from its table.
    pub wanted_until_us: AtomicU64,
    /// What it has given up since a cut, and later records have not taken. They change under the log's mutex.
    spare_bytes: AtomicU64,
    spare_since: AtomicU64,
    state: Mutex<State>,
    added: Condvar,
}

/// What adding a record leaves to its writer.
#[derive(Clone, Copy)]
pub struct Added {
    /// It is the feed's first since the cut, so the next checkpoint must be told of the feed.
    pub is_first: bool,
    /// [`Feed::wake_tasks`] must be called, by a thread that holds no lock.
    pub wakes_tasks: bool,
}

impl Feed {
    pub fn new(table: TableId, history: u64) -> Arc<Feed> {
        let (wanted_until_us, spare_bytes, spare_since, state) = Default::default();
        let added = Condvar::new();
        Arc::new(Feed { table, history, wanted_until_us, spare_bytes, spare_since, state, added })
    }

    /// The memory that the writer of `kept` must have from the budget.
    #[inline]
    pub fn price_bytes(&self, kept: &Kept<'_>, cut: Seq) -> u64 {
        (kept.most_bytes() as u64).saturating_sub(self.spare_bytes(cut))
    }

    fn spare_bytes(&self, cut: Seq) -> u64 {
        if self.spare_since.load(Relaxed) == cut.0 { self.spare_bytes.load(Relaxed) } else { 0 }
    }

    /// `cut` is the last record that the latest checkpoint covers, and `share_bytes` what the next may keep.
    pub fn add(&self, kept: &Kept<'_>, cut: Seq, share_bytes: u64) -> Added {
        let (state, most_bytes) = (&mut *self.state.lock(), kept.most_bytes());
        let mut spare_bytes = self.spare_bytes(cut).saturating_sub(most_bytes as u64);
        let is_first = state.chunks.back().is_none_or(|chunk| chunk.last <= cut);
        let open = state.chunks.back_mut().filter(|_| !is_first && !state.is_sealed);
        let has_room = |bytes: &&mut Vec<u8>| bytes.capacity() - bytes.len() >= most_bytes;
        if let Some(Chunk { last, bytes, .. }) = open
            && let Some(bytes) = Arc::get_mut(bytes).filter(has_room)
        {
            let before_bytes = bytes.len();
            kept.encode(bytes);
            state.held_bytes += (bytes.len() - before_bytes) as u64;
            *last = kept.seq;
        } else {
            state.start_chunk(kept, most_bytes, chunk_bytes(share_bytes));
            spare_bytes += state.give_up_oldest(cut, share_bytes);
        }
        self.spare_bytes.store(spare_bytes, Relaxed);
        self.spare_since.store(cut.0, Relaxed);
        let (wakes_threads, wakes_tasks) = mem::take(&mut state.is_awaited);
        if wakes_threads {
            self.added.notify_all();
        }
        Added { is_first, wakes_tasks }
    }

    pub fn newest(&self) -> Seq {
        self.state.lock().newest()
    }

    /// The chunks, and the last record that it has given up.
    pub fn chunks_up_to(&self, cut: Seq) -> (Vec<Chunk>, Seq) {
        let state = self.state.lock();
        (state.chunks.iter().take_while(|it| it.last <= cut).cloned().collect(), state.given_up_to)
    }

    /// The caller has published a header that covers `cut`.
    pub fn forget_up_to(&self, cut: Seq) {
        let mut state = self.state.lock();
        let count = state.chunks.partition_point(|chunk| chunk.last <= cut);
        let forgotten = Vec::from_iter(state.chunks.drain(..count));
        state.held_bytes -= forgotten.iter().map(|chunk| chunk.bytes.len() as u64).sum::<u64>();
        if let Some(chunk) = forgotten.last() {
            state.stored_earlier = mem::replace(&mut state.stored_up_to, chunk.last);
        }
        drop(state);
    }

    pub fn add_reader(&self, reached: Seq) -> Arc<Bookmark> {
        let (bookmark, mut state) = (
            Arc::new(Bookmark { reached: reached.0.into(), waker: Mutex::default() }),
            self.state.lock(),
        );
        if state.readers.len() == state.readers.capacity() {
            state.readers.retain(|reader| reader.strong_count() > 0);
        }
        state.readers.push(Arc::downgrade(&bookmark));
        bookmark
    }

    /// How far each reader has got.
    pub fn readers(&self) -> Vec<Seq> {
        let readers = Vec::from_iter(self.state.lock().readers());
        readers.iter().map(|reader| Seq(reader.reached.load(Relaxed))).collect()
    }

    /// The chunk that it gives may also hold records up to `reached`.
    pub fn after(&self, reached: Seq) -> Next {
        let mut state = self.state.lock();
        let at = state.chunks.partition_point(|chunk| chunk.last <= reached);
        if at + 1 == state.chunks.len() {
            state.seal();
        }
        match state.chunks.get(at) {
            _ if state.has_ended || state.given_up_to > reached => Next::Never,
            _ if state.stored_up_to > reached => Next::Stored,
            found => found.cloned().map_or(Next::Nothing, Next::Chunk),
        }
    }

    /// Waits until something comes after `reached`. `false` if the deadline has come first.
    pub fn wait(&self, reached: Seq, deadline: Option<Instant>) -> bool {
        let mut state = self.state.lock();
        while !state.has_news(reached) {
            state.is_awaited.0 = true;
            match deadline {
                Some(deadline) if deadline <= Instant::now() => return false,
                Some(deadline) => _ = self.added.wait_until(&mut state, deadline),
                None => self.added.wait(&mut state),
            }
        }
        true
    }

    /// [`Feed::wait`] for a task. `false` if the task will be woken.
    #[cfg(feature = "tokio")]
    pub fn poll(&self, reader: &Bookmark, waker: &Waker) -> bool {
        // A waker is the user's code, so it is cloned and dropped with no lock held.
        let waker = waker.clone();
        let replaced = reader.waker.lock().replace(waker);
        drop(replaced);
        let mut state = self.state.lock();
        let has_news = state.has_news(Seq(reader.reached.load(Relaxed)));
        state.is_awaited.1 |= !has_news;
        has_news
    }

    /// The caller holds no lock.
    pub fn wake_tasks(&self) {
        let readers = Vec::from_iter(self.state.lock().readers());
        for waker in readers.iter().filter_map(|reader| reader.waker.lock().take()) {
            // One task's panic must not keep the others waiting.
            let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
        }
    }

    /// Ends every wait of a thread, now and later. The caller must see to [`Feed::wake_tasks`].
    pub fn end(&self) {
        self.state.lock().has_ended = true;
        self.added.notify_all();
    }
}
