//! Writes operations to a trace file, from a thread of its own, so that no call waits for it.
//!
//! No other lock is taken, and no I/O is done, under the queue's mutex.

use super::counters::thread_number;
use super::{Use, trace};
use crate::model::{Error, ErrorKind, Result};
use parking_lot::{Condvar, Mutex};
use serde::Serialize;
use std::cell::Cell;
use std::fs::File;
use std::hash::RandomState;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const MAX_QUEUED_BYTES: usize = 8 << 20;
/// The queue is written when it is this long, or this old.
const WRITE_BYTES: usize = 256 << 10;
const WRITE_EVERY: Duration = Duration::from_millis(200);

thread_local!(static LINE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });

/// How [`Store::start_recording`](crate::Store::start_recording) records.
#[derive(Clone, Debug)]
#[must_use]
pub struct RecordOptions {
    hash_keys: bool,
    max_bytes: u64,
}

impl Default for RecordOptions {
    fn default() -> RecordOptions {
        RecordOptions { hash_keys: false, max_bytes: 1 << 30 }
    }
}

impl RecordOptions {
    /// Keys as they are, in a file of at most 1 GiB.
    pub fn new() -> RecordOptions {
        RecordOptions::default()
    }

    /// Replaces each key by a hash, whose secret is new for each recording and is never written.
    /// Equal keys stay equal, but their order is lost. Tenants and families keep their names.
    pub fn hash_keys(self, hash_keys: bool) -> RecordOptions {
        RecordOptions { hash_keys, ..self }
    }

    /// The most that the file may take. Later operations are dropped, and counted.
    pub fn max_bytes(self, max_bytes: u64) -> RecordOptions {
        RecordOptions { max_bytes, ..self }
    }
}

/// What a finished recording holds. A call on many keys counts once for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Recording {
    /// The operations in the file.
    pub recorded: u64,
    /// Those left out, because the file was full or its disk did not keep up.
    pub dropped: u64,
}

#[derive(Debug)]
pub(super) struct Recorder {
    path: PathBuf,
    began: Instant,
    secret: Option<RandomState>,
    shared: Arc<Shared>,
    writer: Mutex<Option<JoinHandle<io::Result<()>>>>,
}

#[derive(Debug)]
struct Shared {
    queue: Mutex<Queue>,
    wake: Condvar,
}

#[derive(Debug, Default)]
struct Queue {
    lines: Vec<u8>,
    /// What the file may still take.
    room_bytes: u64,
    counts: Recording,
    finished: bool,
}

impl Recorder {
    pub fn start(path: &Path, options: &RecordOptions) -> Result<Recorder> {
        let frame_bytes = (trace::HEADER.len() + trace::FOOTER_BYTES) as u64;
        let room_bytes = options.max_bytes.checked_sub(frame_bytes).ok_or_else(|| {
            Error::invalid(format!("a trace takes at least {frame_bytes} bytes; raise max_bytes"))
        })?;
        let file = File::create_new(path).map_err(|cause| failure(path, &cause))?;
        let queue = Queue { lines: trace::HEADER.into(), room_bytes, ..Queue::default() };
        let shared = Arc::new(Shared { queue: Mutex::new(queue), wake: Condvar::new() });
        let for_writer = shared.clone();
        let writer = thread::Builder::new()
            .name("kv-recorder".to_owned())
            .spawn(move || for_writer.write_until_finished(file))
            .map_err(|cause| failure(path, &cause))?;
        Ok(Recorder {
            path: path.to_owned(),
            began: Instant::now(),
            secret: options.hash_keys.then(RandomState::new),
            shared,
            writer: Mutex::new(Some(writer)),
        })
    }

    pub fn record(&self, used: &Use<'_>) {
        let mut line = LINE.try_with(Cell::take).unwrap_or_default();
        line.clear();
        let time_us = self.began.elapsed().as_micros() as u64;
        trace::encode(&mut line, (time_us, thread_number()), used, self.secret.as_ref());
        if self.shared.queue.lock().push(&line) {
            self.shared.wake.notify_one();
        }
        let _ = LINE.try_with(|kept| kept.set(line));
    }

    /// Writes what is queued, and closes the file.
    pub fn finish(&self) -> Result<Recording> {
        self.shared.queue.lock().finished = true;
        self.shared.wake.notify_one();
        let written = self.writer.lock().take().map_or(Ok(Ok(())), JoinHandle::join);
        written
            .unwrap_or_else(|_| Err(io::Error::other("its thread panicked")))
            .map_err(|cause| failure(&self.path, &cause))?;
        Ok(self.shared.queue.lock().counts)
    }
}

impl Queue {
    /// Queues or drops a line, and returns whether the writer should now be woken.
    fn push(&mut self, line: &[u8]) -> bool {
        if self.finished {
            return false;
        }
        // After one line has not fitted, none is taken, or the end of a trace would favour short keys.
        let room_bytes = self.room_bytes.checked_sub(line.len() as u64);
        if room_bytes.is_none() {
            self.room_bytes = 0;
        }
        let before = self.lines.len();
        match room_bytes.filter(|_| before < MAX_QUEUED_BYTES) {
            Some(room_bytes) => {
                self.lines.extend_from_slice(line);
                self.room_bytes = room_bytes;
                self.counts.recorded += 1;
            }
            None => self.counts.dropped += 1,
        }
        before < WRITE_BYTES && self.lines.len() >= WRITE_BYTES
    }
}

impl Shared {
    fn write_until_finished(&self, mut file: File) -> io::Result<()> {
        let mut lines = Vec::new();
        loop {
            let mut queue = self.queue.lock();
            if !queue.finished && queue.lines.len() < WRITE_BYTES {
                self.wake.wait_for(&mut queue, WRITE_EVERY);
            }
            lines.clear();
            std::mem::swap(&mut lines, &mut queue.lines);
            let (finished, dropped) = (queue.finished, queue.counts.dropped);
            drop(queue);
            file.write_all(&lines)?;
            if finished {
                return file.write_all(trace::footer(dropped).as_bytes());
            }
        }
    }
}

fn failure(path: &Path, cause: &io::Error) -> Error {
    let kind = match cause.kind() {
        io::ErrorKind::AlreadyExists => ErrorKind::AlreadyExists,
        _ => ErrorKind::Io,
    };
    Error::new(kind, format!("cannot record to {}: {cause}; choose another file", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_that_nobody_writes_stays_bounded_and_counts_what_it_drops() {
        let mut queue = Queue { room_bytes: u64::MAX, ..Queue::default() };
        let wakes = (0..10_000).filter(|_| queue.push(&[b'x'; 1024])).count();
        assert_eq!((queue.lines.len(), wakes), (MAX_QUEUED_BYTES, 1));
        assert_eq!(queue.counts, Recording { recorded: 8192, dropped: 1808 });
    }
}
