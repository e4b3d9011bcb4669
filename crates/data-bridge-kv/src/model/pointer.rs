//! Where a value is, and how to tell that it is the right one.

use super::{Row, limits};
use std::ffi::OsStr;
use std::ops::Range;

pub(crate) const POINTER_BYTES: usize = 20;
/// Each block is followed by a hash, which only a repair needs.
const BLOCK_HASH_BYTES: u32 = 8;
/// Set in the offset if the value has its block to itself. Its lengths then take four bytes each.
const ALONE: u32 = 1 << 31;

/// The number in a value file's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FileId(pub u32);

impl FileId {
    pub fn file_name(self) -> String {
        format!("{:08}.values", self.0)
    }

    pub fn of_file_name(name: &OsStr) -> Option<FileId> {
        let id = FileId(name.to_str()?.strip_suffix(".values")?.parse().ok()?);
        (*name == *id.file_name()).then_some(id)
    }
}

/// One block of a value file. It is compressed if it is stored in fewer bytes than it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Block {
    pub file: FileId,
    pub offset: u32,
    /// The CRC-32 of the block and its hash. It is kept with the pointer, so the file of another store or time fails it too.
    pub checksum: u32,
    pub stored_bytes: u32,
    pub raw_bytes: u32,
}

impl Block {
    pub fn end(&self) -> u32 {
        self.offset + self.stored_bytes + BLOCK_HASH_BYTES
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pointer {
    pub block: Block,
    /// Where the value starts in the block, once that is decompressed.
    pub start: u32,
    pub value_bytes: u32,
}

impl Pointer {
    /// The pointer in a row that has one.
    #[inline]
    pub fn of(row: Row<'_>) -> Option<Pointer> {
        if row.is_pointer { Pointer::decode(row.value) } else { None }
    }

    /// The length of a row's value, wherever that is.
    pub fn value_len(row: Row<'_>) -> usize {
        Pointer::of(row).map_or(row.value.len(), |pointer| pointer.value_bytes as usize)
    }

    #[inline]
    pub fn range(&self) -> Range<usize> {
        self.start as usize..(self.start + self.value_bytes) as usize
    }

    /// The length of a row's key and value, wherever the value is.
    pub fn row_bytes(row: Row<'_>) -> u64 {
        (row.key.len() + Pointer::value_len(row)) as u64
    }

    /// Its share of the file. The shares of a block's values add up to the block's length.
    pub fn disk_bytes(&self) -> u64 {
        let Block { stored_bytes, raw_bytes, .. } = self.block;
        let scaled = |at: u32| {
            u64::from(at) * u64::from(stored_bytes + BLOCK_HASH_BYTES) / u64::from(raw_bytes)
        };
        (scaled(self.start + self.value_bytes) - scaled(self.start)).max(1)
    }

    /// A block that holds several values is under 64 KiB.
    pub fn encode(&self) -> [u8; POINTER_BYTES] {
        let Block { file, offset, checksum, stored_bytes, raw_bytes } = self.block;
        let rest = match self.value_bytes == raw_bytes {
            true => [offset | ALONE, stored_bytes, raw_bytes],
            false => [offset, raw_bytes << 16 | stored_bytes, self.value_bytes << 16 | self.start],
        };
        let mut bytes = [0; POINTER_BYTES];
        for (place, word) in bytes.chunks_mut(4).zip([file.0, checksum].into_iter().chain(rest)) {
            place.copy_from_slice(&word.to_le_bytes());
        }
        bytes
    }

    #[inline]
    pub fn decode(bytes: &[u8]) -> Option<Pointer> {
        let (&[a, b, c, d, e], []) = bytes.as_chunks() else { return None };
        let [file, checksum, offset, first, second] = [a, b, c, d, e].map(u32::from_le_bytes);
        let (stored_bytes, raw_bytes, start, value_bytes) = match offset & ALONE {
            0 => (first & 0xFFFF, first >> 16, second & 0xFFFF, second >> 16),
            _ => (first, second, 0, second),
        };
        let is_sound = (1..=raw_bytes).contains(&stored_bytes)
            && raw_bytes as usize <= limits::MAX_VALUE_BYTES
            && start + value_bytes <= raw_bytes
            && (value_bytes == raw_bytes) == (offset & ALONE != 0);
        let (file, offset) = (FileId(file), offset & !ALONE);
        let block = Block { file, offset, checksum, stored_bytes, raw_bytes };
        is_sound.then_some(Pointer { block, start, value_bytes })
    }
}
