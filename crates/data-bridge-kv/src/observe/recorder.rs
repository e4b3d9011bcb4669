//! Writes operations to a trace file, from a thread of its own, so that no call waits for it.
//!
//! No other lock is taken, and no I/O is done, under the queue's mutex.

use super::Action;
use super::clients::Clients;
use super::counters::thread_number;
use super::trace::{self, Lines, Secret};
use crate::model::{Error, ErrorKind, Result};
use parking_lot::{Condvar, Mutex};
use serde::Serialize;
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

/// What a finished recording holds. A call with many steps counts once for each, and is in the file
/// whole or not at all.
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
    pub secret: Secret,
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
    clients: Clients,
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
            secret: Secret { hasher: RandomState::new(), hashes_keys: options.hash_keys },
            shared,
            writer: Mutex::new(Some(writer)),
        })
    }

    /// Records a call that took `time` and ended at `ended`.
    pub fn record(&self, action: Action, lines: &Lines, (time, ended): (Duration, Instant)) {
        let end_ns = ended.saturating_duration_since(self.began).as_nanos() as u64;
        let start_ns = end_ns.saturating_sub(time.as_nanos() as u64);
        let thread = Some(thread_number()).filter(|_| !is_on_runtime());
        let mut queue = self.shared.queue.lock();
        let client = queue.clients.of(thread, start_ns..end_ns);
        let times_us = (start_ns / 1000, (end_ns - start_ns) / 1000);
        let write = |out: &mut Vec<u8>| lines.write(out, (action, client), times_us);
        if queue.push(lines.count, Some(write).filter(|_| lines.is_whole())) {
            self.shared.wake.notify_one();
        }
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

fn is_on_runtime() -> bool {
    #[cfg(feature = "tokio")]
    return tokio::runtime::Handle::try_current().is_ok();
    #[cfg(not(feature = "tokio"))]
    false
}

impl Queue {
    /// Queues the `count` lines that `write` makes, or drops them all. Returns whether the writer
    /// should now be woken.
    fn push(&mut self, count: u64, write: Option<impl FnOnce(&mut Vec<u8>)>) -> bool {
        if self.finished {
            return false;
        }
        let before = self.lines.len();
        let has_room = before < MAX_QUEUED_BYTES && self.room_bytes > 0;
        if let Some(write) = write.filter(|_| has_room) {
            write(&mut self.lines);
            let room_bytes = self.room_bytes.checked_sub((self.lines.len() - before) as u64);
            // After one call has not fitted, none is taken, or the end of a trace would favour short ones.
            self.room_bytes = room_bytes.unwrap_or(0);
            if room_bytes.is_some() {
                self.counts.recorded += count;
                return before < WRITE_BYTES && self.lines.len() >= WRITE_BYTES;
            }
            self.lines.truncate(before);
        }
        self.counts.dropped += count;
        false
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
        let write = |out: &mut Vec<u8>| out.extend([b'x'; 1024]);
        let wakes = (0..10_000).filter(|_| queue.push(1, Some(write))).count();
        assert_eq!((queue.lines.len(), wakes), (MAX_QUEUED_BYTES, 1));
        assert_eq!(queue.counts, Recording { recorded: 8192, dropped: 1808 });
    }
}
