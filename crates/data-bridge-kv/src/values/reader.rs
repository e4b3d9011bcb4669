//! Reads values: one by itself, or many in key order. The caller holds their files.

use super::block::{try_to_mend, unpack};
use super::files::ValueFiles;
use crate::model::{Block, Entry, Error, FileId, Pointer, Result, Row};
use crate::shard::OnMiss;
use kv_wal::hints::prefetch;
use smallvec::SmallVec;
use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

const KEPT_SCRATCH_BYTES: usize = 256 << 10;
/// A scan keeps a block of at most this many files, and none that is larger than a read ahead.
const MOST_LANES: usize = 64;
const MOST_AHEAD_BYTES: u32 = 128 << 10;
const MOST_PREFETCHED: usize = 12;
/// It prefetches again this many values before it has used up the last lot.
const PREFETCH_LEAD: usize = 2;

// Each thread reuses its memory for stored and for decompressed bytes.
thread_local!(static SCRATCH: Cell<[Vec<u8>; 2]> = const { Cell::new([Vec::new(), Vec::new()]) });

impl ValueFiles {
    /// Reads a span of a file, and gives it to `work` with memory to decompress into.
    fn read_span<T>(
        &self,
        (file, span): (FileId, Range<u32>),
        work: impl FnOnce(&[u8], &mut Vec<u8>) -> Result<T>,
    ) -> Result<T> {
        let [mut stored, mut raw] = SCRATCH.try_with(Cell::take).unwrap_or_default();
        let read = self.read(file, span.clone(), &mut stored);
        let outcome = read.and_then(|()| work(&stored[..span.len()], &mut raw));
        if stored.len().max(raw.capacity()) <= KEPT_SCRATCH_BYTES {
            let _ = SCRATCH.try_with(|scratch| scratch.set([stored, raw]));
        }
        outcome
    }

    fn damaged(&self, block: &Block) -> Error {
        let reason = format!("the block at byte {} fails its checksum", block.offset);
        Error::corrupt(&self.path(block.file), reason)
    }

    /// Gives `work` what a block holds on the disk, past the cache.
    fn read_block<T>(&self, block: &Block, work: impl FnOnce(&[u8]) -> T) -> Result<T> {
        self.read_span((block.file, block.offset..block.end()), |stored, scratch| {
            unpack(block, stored, scratch).map(work).ok_or_else(|| self.damaged(block))
        })
    }

    /// What a damaged block held. It is `Corrupt` unless the damage is small enough to undo.
    pub fn mend(&self, block: &Block) -> Result<Vec<u8>> {
        let mut sealed = Vec::new();
        self.read(block.file, block.offset..block.end(), &mut sealed)?;
        try_to_mend(block, &mut sealed);
        unpack(block, &sealed, &mut Vec::new())
            .map(<[u8]>::to_vec)
            .ok_or_else(|| self.damaged(block))
    }

    /// The entry with its value in place of any pointer. The block is not cached, as the caller
    /// caches the entry.
    pub fn resolve(&self, entry: Entry, on_miss: OnMiss) -> Result<Entry> {
        let row = entry.row();
        let Some(pointer) = Pointer::of(row) else { return Ok(entry) };
        let whole = |raw: &[u8]| Entry::new(Row::new(row.key, &raw[pointer.range()], row.expiry));
        let id = self.cached_as(&pointer.block);
        match self.setup.cache.with_block(id, on_miss, Arc::clone)? {
            Some(raw) => Ok(whole(&raw)),
            None => self.read_block(&pointer.block, whole),
        }
    }
}

/// The blocks of one file that a scan is at, or has read ahead.
struct Lane {
    block: Block,
    raw: Arc<[u8]>,
    ahead: Vec<(Block, Arc<[u8]>)>,
}

/// Reads values in key order, or its reverse.
#[derive(Default)]
pub(crate) struct BlockReader {
    lanes: SmallVec<[Lane; 2]>,
    /// The last block that was too large for a lane.
    large: Option<Arc<[u8]>>,
    /// What it has read from the disk. It reads ahead by no more than that.
    pub read_bytes: usize,
    /// How many values it has been asked for, and up to which of them it has prefetched.
    asked: usize,
    prefetched: usize,
}

impl BlockReader {
    /// The block that `pointer` is in. `upcoming` are the pointers that are likely to come next.
    #[inline]
    pub fn block<I: Iterator<Item = Pointer>>(
        &mut self,
        files: &ValueFiles,
        (pointer, on_miss): (Pointer, OnMiss),
        upcoming: impl Fn() -> I,
    ) -> Result<&Arc<[u8]>> {
        self.asked += 1;
        if self.asked + PREFETCH_LEAD > self.prefetched && on_miss != OnMiss::Bypass {
            self.prefetch(files, upcoming());
        }
        let block = pointer.block;
        let place = self.lanes.iter().position(|lane| lane.block.file == block.file);
        if let Some(at) = place.filter(|at| self.lanes[*at].block == block) {
            return Ok(&self.lanes[at].raw);
        }
        let mut ahead =
            place.map(|at| std::mem::take(&mut self.lanes[at].ahead)).unwrap_or_default();
        let raw = match ahead.pop_if(|(next, _)| *next == block) {
            Some((_, raw)) => raw,
            None => {
                match files.setup.cache.with_block(files.cached_as(&block), on_miss, Arc::clone)? {
                    Some(raw) => raw,
                    None => self.read(files, (block, on_miss), upcoming(), &mut ahead)?,
                }
            }
        };
        if block.raw_bytes > MOST_AHEAD_BYTES {
            return Ok(self.large.insert(raw));
        }
        let lane = Lane { block, raw, ahead };
        let at = place
            .or((self.lanes.len() == MOST_LANES).then_some(block.file.0 as usize % MOST_LANES));
        match at {
            Some(at) => self.lanes[at] = lane,
            None => self.lanes.push(lane),
        }
        Ok(&self.lanes[at.unwrap_or(self.lanes.len() - 1)].raw)
    }

    /// Asks the processor for the ends of the next values that are cached. Taking a reference waits
    /// for all earlier loads, so without this a scan would wait for memory once for each row.
    #[inline(never)]
    fn prefetch(&mut self, files: &ValueFiles, upcoming: impl Iterator<Item = Pointer>) {
        let (done, count) =
            (self.prefetched.saturating_sub(self.asked), (2 * self.asked).min(MOST_PREFETCHED));
        let mut next = SmallVec::<[_; MOST_PREFETCHED]>::from_iter(upcoming.skip(done).take(count));
        self.prefetched = self.asked + done + next.len();
        while let Some(block) = next.first().map(|first| first.block) {
            let _ = files.setup.cache.with_block(files.cached_as(&block), OnMiss::Bypass, |raw| {
                prefetch(raw, -16);
                for range in next.iter().filter(|it| it.block == block).map(Pointer::range) {
                    prefetch(raw, range.start as isize);
                    prefetch(raw, range.end as isize - 1);
                }
            });
            next.retain(|it| it.block != block);
        }
    }

    /// Reads `first` together with the upcoming blocks that adjoin it. Those go into `ahead`, the
    /// next one last. Damage to one of them is reported only when it is asked for.
    #[inline(never)]
    fn read(
        &mut self,
        files: &ValueFiles,
        (first, on_miss): (Block, OnMiss),
        upcoming: impl Iterator<Item = Pointer>,
        ahead: &mut Vec<(Block, Arc<[u8]>)>,
    ) -> Result<Arc<[u8]>> {
        let (mut span, mut blocks) = (first.offset..first.end(), SmallVec::<[Block; 8]>::new());
        let mut spare_bytes = self.read_bytes.min(MOST_AHEAD_BYTES as usize) as u32;
        for block in upcoming.map(|it| it.block).filter(|block| block.file == first.file) {
            match block {
                _ if block == *blocks.last().unwrap_or(&first) => continue,
                _ if block.raw_bytes > spare_bytes => break,
                _ if block.offset == span.end => span.end = block.end(),
                _ if block.end() == span.start => span.start = block.offset,
                _ => break,
            }
            spare_bytes -= block.raw_bytes;
            blocks.push(block);
        }
        let read = files.read_span((first.file, span.clone()), |stored, scratch| {
            let mut load = |block: &Block| {
                let stored = &stored
                    [(block.offset - span.start) as usize..(block.end() - span.start) as usize];
                let raw = Arc::<[u8]>::from(unpack(block, stored, scratch)?);
                files.setup.cache.keep_block(files.cached_as(block), &raw, on_miss);
                self.read_bytes += raw.len();
                Some(raw)
            };
            *ahead = blocks.iter().rev().filter_map(|block| Some((*block, load(block)?))).collect();
            load(&first).ok_or_else(|| files.damaged(&first))
        });
        // A file that is cut short may still hold the first block.
        read.or_else(|error| match blocks.is_empty() {
            true => Err(error),
            false => files.read_block(&first, |raw| Arc::from(raw)),
        })
    }
}
