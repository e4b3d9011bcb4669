//! Keeps a trace's requests in one scratch file, as a stream of blocks for each worker.
//!
//! Each worker reads its own stream, so none waits for a parser, and memory is a block for each.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Mutex, PoisonError};

use crate::Error;
use crate::run::step::{Expect, Step};
use crate::workload::{Operation, Search, Ttl};

const BLOCK_BYTES: usize = 64 << 10;
/// Entries are decoded during the timed run, so their header is a fixed layout that needs no parsing.
const HEADER_BYTES: usize = 55;

/// A step, and where it stands in the trace.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub step: Step,
    /// How many requests come before this one in the trace.
    pub position: u64,
    pub repeat: u32,
    /// When it comes in the trace.
    pub time_us: u64,
}

#[derive(Clone, Debug, Default)]
struct Stream {
    /// The offset and length of each full block.
    blocks: Vec<(u64, usize)>,
    tail: Vec<u8>,
    /// Where the last entry starts in `tail`.
    last: usize,
}

#[derive(Debug)]
pub(super) struct Spool {
    file: Mutex<File>,
    file_bytes: u64,
    streams: Vec<Stream>,
}

pub(super) fn spool_error(cause: io::Error) -> Error {
    Error::new(format!("cannot keep the trace in the scratch directory: {cause}"))
}

impl Spool {
    pub(super) fn new(file: File, streams: usize) -> Spool {
        Spool { file: Mutex::new(file), file_bytes: 0, streams: vec![Stream::default(); streams] }
    }

    /// With `continues`, the entry joins the request of the one before it, if they can be one call.
    pub(super) fn push(
        &mut self,
        stream: usize,
        entry: Entry,
        key: &[u8],
        continues: bool,
    ) -> io::Result<()> {
        let stream = &mut self.streams[stream];
        let Entry { step, position, repeat, time_us } = entry;
        if let Some((last, ..)) = decode(&stream.tail[stream.last..]).filter(|_| continues) {
            let has_many_form = matches!(
                step.operation,
                Operation::Read | Operation::Create | Operation::Update | Operation::Delete
            );
            let is_alike = (last.step.operation, last.step.table) == (step.operation, step.table);
            let joins = (last.step.call, last.repeat, repeat) == (step.call, 1, 1)
                && (step.call.is_some() || (has_many_form && is_alike));
            stream.tail[stream.last + 2] = u8::from(joins);
        }
        if stream.tail.len() >= BLOCK_BYTES {
            self.file.get_mut().unwrap_or_else(PoisonError::into_inner).write_all(&stream.tail)?;
            stream.blocks.push((self.file_bytes, stream.tail.len()));
            self.file_bytes += stream.tail.len() as u64;
            stream.tail.clear();
        }
        stream.last = stream.tail.len();
        let (ttl_kind, ttl_ms) = match step.ttl {
            Ttl::Unstated => (0, 0),
            Ttl::Kept => (1, 0),
            Ttl::Removed => (2, 0),
            Ttl::Given { ms } => (3, ms),
        };
        let is_counter = u8::from(step.expect == Expect::Counter);
        let (Search { uses_index, sorts_in_memory, only_counts, examined }, first) = step.search;
        let plan =
            u8::from(uses_index) | u8::from(sorts_in_memory) << 1 | u8::from(only_counts) << 2;
        let call = step.call.map_or(u8::MAX, |call| call as u8);
        stream.tail.extend([
            step.operation as u8,
            is_counter,
            0,
            ttl_kind,
            step.ttl_only.into(),
            call,
            plan,
        ]);
        let words = [step.table, step.size, repeat, key.len() as u32, examined, first];
        stream.tail.extend(words.map(u32::to_le_bytes).as_flattened());
        stream.tail.extend([position, ttl_ms, time_us].map(u64::to_le_bytes).as_flattened());
        stream.tail.extend_from_slice(key);
        Ok(())
    }

    pub(super) fn cursor(&self, stream: usize) -> Cursor<'_> {
        let (file, stream) = (&self.file, &self.streams[stream]);
        Cursor { file, stream, next_block: 0, block: Vec::new(), offset: 0 }
    }
}

/// The entry at the start of `bytes`, and its key.
#[inline]
fn decode(bytes: &[u8]) -> Option<(Entry, &[u8])> {
    let (header, rest) = bytes.split_first_chunk::<HEADER_BYTES>()?;
    let word = |index: usize| u32::from_le_bytes(header.as_slice()[7..].as_chunks().0[index]);
    let long = |index: usize| u64::from(word(index)) | u64::from(word(index + 1)) << 32;
    let plan = |bit: u8| header[6] >> bit & 1 != 0;
    let step = Step {
        operation: *Operation::ALL.get(usize::from(header[0]))?,
        expect: if header[1] == 0 { Expect::Own } else { Expect::Counter },
        joined: header[2] != 0,
        table: word(0),
        size: word(1),
        ttl: match header[3] {
            0 => Ttl::Unstated,
            1 => Ttl::Kept,
            2 => Ttl::Removed,
            _ => Ttl::Given { ms: long(8) },
        },
        ttl_only: header[4] != 0,
        call: Operation::ALL.get(usize::from(header[5])).copied(),
        search: (
            Search {
                uses_index: plan(0),
                sorts_in_memory: plan(1),
                only_counts: plan(2),
                examined: word(4),
            },
            word(5),
        ),
        due_ns: None,
    };
    Some((
        Entry { step, position: long(6), repeat: word(2), time_us: long(10) },
        rest.get(..word(3) as usize)?,
    ))
}

pub(super) struct Cursor<'a> {
    file: &'a Mutex<File>,
    stream: &'a Stream,
    /// The tail counts as the block after the last.
    next_block: usize,
    block: Vec<u8>,
    offset: usize,
}

impl Cursor<'_> {
    /// The entry that the cursor is at; `None` at the end of the stream.
    #[inline]
    pub(super) fn peek(&mut self) -> io::Result<Option<(Entry, &[u8])>> {
        if self.offset == self.block.len() && self.next_block <= self.stream.blocks.len() {
            self.read_block()?;
        }
        Ok(decode(&self.block[self.offset..]))
    }

    /// Moves past the entry just seen, whose key has `key_bytes`.
    pub(super) fn advance(&mut self, key_bytes: usize) {
        self.offset += HEADER_BYTES + key_bytes;
    }

    pub(super) fn rewind(&mut self) {
        if self.stream.blocks.is_empty() {
            self.offset = 0;
        } else {
            (self.next_block, self.offset) = (0, self.block.len());
        }
    }

    fn read_block(&mut self) -> io::Result<()> {
        if let Some(&(offset, bytes)) = self.stream.blocks.get(self.next_block) {
            self.block.resize(bytes, 0);
            let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(&mut self.block)?;
        } else {
            self.block.clone_from(&self.stream.tail);
        }
        (self.next_block, self.offset) = (self.next_block + 1, 0);
        Ok(())
    }
}
