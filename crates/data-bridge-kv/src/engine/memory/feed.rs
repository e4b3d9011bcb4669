//! The part of a watched tenant's feed that is in memory: its records since the last checkpoint.
//!
//! - A record is added under the log's mutex, so the records are in the order of the log.
//! - A chunk lies wholly on one side of each cut, and is forgotten only once a published header
//!   holds it. So each record is here, or in the header, or has been given up.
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

pub const CHUNK_BYTES: usize = 64 << 10;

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
    /// The feed has ended.
    Never,
}

#[derive(Debug, Default)]
struct State {
    chunks: VecDeque<Chunk>,
    /// Whether a reader has taken the last chunk, so that no record may join it.
    is_sealed: bool,
    /// The last record that it has forgotten since the store was opened.
    stored_up_to: Seq,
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
}

#[derive(Debug)]
pub struct Feed {
    pub table: TableId,
    /// Tells its positions from those of any other feed.
    pub history: u64,
    /// When it may end if it has no reader, or 0 until that has been read from its table.
    pub wanted_until_us: AtomicU64,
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
        let (wanted_until_us, state) = Default::default();
        Arc::new(Feed { table, history, wanted_until_us, state, added: Condvar::new() })
    }

    /// `cut` is the last record that the latest checkpoint covers.
    pub fn add(&self, kept: &Kept<'_>, cut: Seq) -> Added {
        let (state, most_bytes) = (&mut *self.state.lock(), kept.most_bytes());
        let is_first = state.chunks.back().is_none_or(|chunk| chunk.last <= cut);
        let open = state.chunks.back_mut().filter(|_| !is_first && !state.is_sealed);
        let has_room = |bytes: &&mut Vec<u8>| bytes.capacity() - bytes.len() >= most_bytes;
        if let Some(Chunk { last, bytes, .. }) = open
            && let Some(bytes) = Arc::get_mut(bytes).filter(has_room)
        {
            kept.encode(bytes);
            *last = kept.seq;
        } else {
            let usual_bytes =
                state.chunks.back().map_or(0, |chunk| (2 * chunk.bytes.len()).min(CHUNK_BYTES));
            let mut bytes = Vec::with_capacity(most_bytes.max(usual_bytes));
            kept.encode(&mut bytes);
            state.chunks.push_back(Chunk {
                first: kept.seq,
                last: kept.seq,
                bytes: Arc::new(bytes),
            });
            state.is_sealed = false;
        }
        let (wakes_threads, wakes_tasks) = mem::take(&mut state.is_awaited);
        if wakes_threads {
            self.added.notify_all();
        }
        Added { is_first, wakes_tasks }
    }

    pub fn newest(&self) -> Seq {
        self.state.lock().newest()
    }

    pub fn chunks_up_to(&self, cut: Seq) -> Vec<Chunk> {
        self.state.lock().chunks.iter().take_while(|chunk| chunk.last <= cut).cloned().collect()
    }

    /// The caller has published a header that covers `cut`.
    pub fn forget_up_to(&self, cut: Seq) {
        let mut state = self.state.lock();
        let count = state.chunks.partition_point(|chunk| chunk.last <= cut);
        let forgotten = Vec::from_iter(state.chunks.drain(..count));
        state.stored_up_to = forgotten.last().map_or(state.stored_up_to, |chunk| chunk.last);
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
        state.is_sealed |= at + 1 == state.chunks.len();
        match state.chunks.get(at) {
            _ if state.has_ended => Next::Never,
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
