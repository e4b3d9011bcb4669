//! A block is a few values end to end, compressed with LZ4 if that pays.

use crate::model::{Block, Compression, mend};
use twox_hash::XxHash3_64;

/// A read of one value reads its whole block, so blocks are small.
const PLAIN_BLOCK_BYTES: usize = 4 << 10;
/// LZ4 needs a few values to find what they share.
const COMPRESSED_BLOCK_BYTES: usize = 8 << 10;
const MOST_UNTRIED_BLOCKS: u32 = 64;
/// No byte of LZ4 stands for more than this many.
const GREATEST_RATIO: u64 = 256;

/// Compresses blocks. After one that does not shrink it leaves more and more untried, so data that
/// does not compress costs next to nothing.
#[derive(Debug)]
pub(super) struct Packer {
    compression: Compression,
    untried_left: u32,
    untried_next: u32,
    scratch: Vec<u8>,
}

impl Packer {
    pub fn new(compression: Compression) -> Packer {
        Packer { compression, untried_left: 0, untried_next: 0, scratch: Vec::new() }
    }

    /// Forgets how the last blocks fared, as the next hold other data.
    pub fn start_afresh(&mut self) {
        (self.untried_left, self.untried_next) = (0, 0);
    }

    fn will_try(&self) -> bool {
        self.compression == Compression::Lz4 && self.untried_left == 0
    }

    /// The most that the next block should hold, unless it holds one value.
    pub fn block_bytes(&self) -> usize {
        if self.will_try() { COMPRESSED_BLOCK_BYTES } else { PLAIN_BLOCK_BYTES }
    }

    /// The compressed block, if that saves an eighth.
    pub fn pack(&mut self, raw: &[u8]) -> Option<&[u8]> {
        if !self.will_try() {
            self.untried_left = self.untried_left.saturating_sub(1);
            return None;
        }
        let most_bytes = lz4_flex::block::get_maximum_output_size(raw.len());
        self.scratch.resize(self.scratch.len().max(most_bytes), 0);
        let packed = lz4_flex::block::compress_into(raw, &mut self.scratch).ok();
        let packed = packed.filter(|bytes| *bytes < raw.len() - raw.len() / 8);
        self.untried_left = if packed.is_some() { 0 } else { self.untried_next };
        self.untried_next = match packed {
            Some(_) => 0,
            None => (2 * self.untried_next + 1).min(MOST_UNTRIED_BLOCKS),
        };
        packed.map(|bytes| &self.scratch[..bytes])
    }
}

/// Ends the block that starts at `out[start]` with its hash, and returns its checksum.
pub(super) fn seal(out: &mut Vec<u8>, start: usize) -> u32 {
    out.extend(XxHash3_64::oneshot(&out[start..]).to_le_bytes());
    crc32fast::hash(&out[start..])
}

/// Undoes small damage to a sealed block, if its checksum and its hash together can.
pub(super) fn try_to_mend(block: &Block, sealed: &mut [u8]) {
    let matches_hash = |sealed: &[u8]| {
        sealed
            .split_last_chunk()
            .filter(|(stored, hash)| XxHash3_64::oneshot(stored).to_le_bytes() == **hash)
            .map(drop)
    };
    let difference = crc32fast::hash(sealed) ^ block.checksum;
    mend(sealed, 0..sealed.len(), difference, matches_hash);
}

/// Checks a sealed block, and gives what it holds. `None` if it is damaged.
pub(super) fn unpack<'a>(
    block: &Block,
    sealed: &'a [u8],
    scratch: &'a mut Vec<u8>,
) -> Option<&'a [u8]> {
    let stored = &sealed[..block.stored_bytes as usize];
    let is_possible = u64::from(block.raw_bytes) <= GREATEST_RATIO * stored.len() as u64;
    if crc32fast::hash(sealed) != block.checksum || !is_possible {
        return None;
    }
    if block.stored_bytes == block.raw_bytes {
        return Some(stored);
    }
    scratch.resize(block.raw_bytes as usize, 0);
    let unpacked = lz4_flex::block::decompress_into(stored, scratch).ok()?;
    (unpacked == scratch.len()).then_some(scratch)
}
