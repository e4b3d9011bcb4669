//! One simulated file: what reads see, what the medium holds, and the changes between the two.
//! Blocks are shared until written, so copying a disk is cheap.

use super::luck::Luck;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

pub(super) const BLOCK_BYTES: usize = 4096;
pub(super) const SECTOR_BYTES: usize = 512;

type Block = Arc<[u8; BLOCK_BYTES]>;

static ZEROS: LazyLock<Block> = LazyLock::new(|| Arc::new([0; BLOCK_BYTES]));

#[derive(Clone, Default)]
struct Image {
    size: u64,
    /// `None`, or past the end, is a hole.
    blocks: Vec<Option<Block>>,
}

impl Image {
    fn block(&self, index: usize) -> Option<&Block> {
        self.blocks.get(index)?.as_ref()
    }

    fn claim(&mut self, index: usize) -> &mut Block {
        if self.blocks.len() <= index {
            self.blocks.resize(index + 1, None);
        }
        self.blocks[index].get_or_insert_with(|| ZEROS.clone())
    }

    /// Zeroes all that lies past `size`.
    fn cut(&mut self, size: u64) {
        let (index, within) = (size as usize / BLOCK_BYTES, size as usize % BLOCK_BYTES);
        self.blocks.truncate((size as usize).div_ceil(BLOCK_BYTES));
        if let Some(Some(last)) = self.blocks.get_mut(index) {
            Arc::make_mut(last)[within..].fill(0);
        }
    }

    fn apply(&mut self, change: &Change, mut keeps: impl FnMut() -> bool) {
        match *change {
            Change::Resized { size, shrank } if keeps() => {
                self.size = size;
                if shrank {
                    self.cut(size);
                }
            }
            Change::Punched { ref indexes } if keeps() => {
                self.blocks.iter_mut().take(indexes.end).skip(indexes.start).for_each(|block| {
                    *block = None;
                });
            }
            Change::Resized { .. } | Change::Punched { .. } => {}
            Change::Written { index, ref block } => {
                let kept: [bool; BLOCK_BYTES / SECTOR_BYTES] = std::array::from_fn(|_| keeps());
                if !kept.contains(&false) {
                    *self.claim(index) = block.clone();
                    return;
                }
                for sector in (0..kept.len()).filter(|sector| kept[*sector]) {
                    let bytes = sector * SECTOR_BYTES..(sector + 1) * SECTOR_BYTES;
                    Arc::make_mut(self.claim(index))[bytes.clone()].copy_from_slice(&block[bytes]);
                }
            }
        }
    }
}

#[derive(Clone)]
enum Change {
    Resized { size: u64, shrank: bool },
    Written { index: usize, block: Block },
    Punched { indexes: Range<usize> },
}

#[derive(Clone, Default)]
pub(super) struct Contents {
    cached: Image,
    durable: Image,
    /// Oldest first.
    unsynced: Vec<Change>,
    /// The blocks that are claimed beyond the file's end.
    pub held_blocks: usize,
}

/// Each block that a span touches, and the part of the block.
fn spans(offset: u64, bytes: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    let (start, end) = (offset as usize, offset as usize + bytes);
    let indexes = if bytes == 0 { 0..0 } else { start / BLOCK_BYTES..end.div_ceil(BLOCK_BYTES) };
    indexes.map(move |index| {
        let first = index * BLOCK_BYTES;
        (index, start.saturating_sub(first)..BLOCK_BYTES.min(end - first))
    })
}

impl Contents {
    pub fn size(&self) -> u64 {
        self.cached.size
    }

    pub fn blocks(&self) -> usize {
        self.cached.blocks.iter().flatten().count() + self.held_blocks
    }

    pub fn read(&self, offset: u64, mut out: &mut [u8]) -> io::Result<()> {
        if !out.is_empty() && offset.saturating_add(out.len() as u64) > self.size() {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        for (index, within) in spans(offset, out.len()) {
            let part = out.split_off_mut(..within.len()).unwrap_or_default();
            part.copy_from_slice(&self.cached.block(index).unwrap_or(&ZEROS)[within]);
        }
        Ok(())
    }

    /// How many of the `bytes` at `offset` can be written with `free_blocks` new blocks.
    pub fn room(&self, offset: u64, bytes: usize, mut free_blocks: usize) -> usize {
        let affordable = spans(offset, bytes).map_while(|(index, within)| {
            free_blocks = free_blocks.checked_sub(self.cached.block(index).is_none().into())?;
            Some(within.len())
        });
        affordable.sum()
    }

    pub fn write(&mut self, offset: u64, mut data: &[u8]) {
        if !data.is_empty() {
            self.resize(self.size().max(offset + data.len() as u64));
        }
        for (index, within) in spans(offset, data.len()) {
            let part = data.split_off(..within.len()).unwrap_or_default();
            let block = self.cached.claim(index);
            if block[within.clone()] != *part {
                Arc::make_mut(block)[within].copy_from_slice(part);
            }
            self.unsynced.push(Change::Written { index, block: block.clone() });
        }
    }

    pub fn reserve(&mut self, bytes: u64) {
        self.resize(self.size().max(bytes));
        for (index, _) in spans(0, bytes as usize) {
            self.cached.claim(index);
            self.durable.claim(index);
        }
    }

    /// Frees the blocks that lie wholly within `bytes`.
    pub fn punch(&mut self, bytes: Range<u64>) {
        let indexes =
            (bytes.start as usize).div_ceil(BLOCK_BYTES)..bytes.end as usize / BLOCK_BYTES;
        let change = Change::Punched { indexes };
        self.cached.apply(&change, || true);
        self.unsynced.push(change);
    }

    pub fn resize(&mut self, size: u64) {
        if size != self.size() {
            let change = Change::Resized { size, shrank: size < self.size() };
            self.cached.apply(&change, || true);
            self.unsynced.push(change);
        }
    }

    pub fn sync(&mut self) {
        for change in self.unsynced.drain(..) {
            self.durable.apply(&change, || true);
        }
    }

    /// After a failed sync the cache counts every block as written, though only some were. Lengths
    /// are journalled apart from the data, and so do reach the medium.
    pub fn fail_sync(&mut self, luck: &mut Luck) {
        for change in self.unsynced.drain(..) {
            let is_length = matches!(change, Change::Resized { .. });
            self.durable.apply(&change, || is_length || luck.keeps());
        }
    }

    pub fn flip(&mut self, offset: u64, mask: u8) -> io::Result<()> {
        self.read(offset, &mut [0])?;
        let (index, within) = (offset as usize / BLOCK_BYTES, offset as usize % BLOCK_BYTES);
        let unsynced = self.unsynced.iter_mut().filter_map(|change| match change {
            Change::Written { index: written, block } if *written == index => Some(block),
            _ => None,
        });
        for block in unsynced.chain([self.cached.claim(index), self.durable.claim(index)]) {
            Arc::make_mut(block)[within] ^= mask;
        }
        Ok(())
    }

    pub fn after_power_loss(&self, luck: &mut Luck) -> Contents {
        let mut image = self.durable.clone();
        self.unsynced.iter().for_each(|change| image.apply(change, || luck.keeps()));
        image.cut(image.size);
        Contents { cached: image.clone(), durable: image, unsynced: Vec::new(), ..*self }
    }
}
