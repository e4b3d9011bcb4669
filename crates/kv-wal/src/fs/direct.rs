//! Appends that bypass the page cache, so that a sync only has to flush the device.

use super::os_file::{OsFile, read_write};
use super::{File, mapping};
use parking_lot::Mutex;
use rustix::fs::{Advice, AtFlags, OFlags, StatxFlags};
use std::io;
use std::path::Path;
use std::sync::Arc;

const BLOCK_BYTES: usize = 4096;
const MAX_WRITE_BYTES: usize = 1 << 20;
const KEPT_BUFFER_BYTES: usize = 128 << 10;

#[derive(Debug)]
struct Direct {
    file: OsFile,
    tail: Mutex<Tail>,
}

#[derive(Debug, Default)]
struct Tail {
    /// Where the last write ended.
    end: u64,
    /// The bytes of its last block, up to there, which the next write must repeat.
    partial: Vec<u8>,
    buffer: Vec<u8>,
}

/// Opens the file for direct I/O or, where that is not known to work, as an ordinary file.
pub(super) fn open(path: &Path) -> io::Result<Arc<dyn File>> {
    let file = read_write().open(path)?;
    let fits = |align: u32| (1..=BLOCK_BYTES).contains(&(align as usize));
    let supported = mapping::overwrites_in_place(&file)
        && rustix::fs::statx(&file, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN)
            .is_ok_and(|about| fits(about.stx_dio_mem_align) && fits(about.stx_dio_offset_align));
    if !supported || rustix::fs::fcntl_setfl(&file, OFlags::DIRECT).is_err() {
        return Ok(Arc::new(OsFile(file)));
    }
    // Each write would otherwise have to evict the cached zeros under it.
    let _ = rustix::fs::fadvise(&file, 0, None, Advice::DontNeed);
    Ok(Arc::new(Direct { file: OsFile(file), tail: Mutex::default() }))
}

impl File for Direct {
    fn write_at(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        let Tail { end, partial, buffer } = &mut *self.tail.lock();
        if offset != *end {
            if !offset.is_multiple_of(BLOCK_BYTES as u64) {
                return Err(io::Error::other("an append must start where the last one ended"));
            }
            partial.clear();
            *end = offset;
        }
        for chunk in data.chunks(MAX_WRITE_BYTES) {
            let filled = partial.len() + chunk.len();
            let length = filled.next_multiple_of(BLOCK_BYTES);
            buffer.resize(buffer.len().max(length + BLOCK_BYTES), 0);
            let skipped = buffer.as_ptr().addr().wrapping_neg() % BLOCK_BYTES;
            let blocks = &mut buffer[skipped..skipped + length];
            blocks[..partial.len()].copy_from_slice(partial);
            blocks[partial.len()..filled].copy_from_slice(chunk);
            blocks[filled..].fill(0);
            self.file.write_at(*end - partial.len() as u64, blocks)?;
            *end += chunk.len() as u64;
            partial.clear();
            partial.extend_from_slice(&blocks[filled - filled % BLOCK_BYTES..filled]);
        }
        if buffer.len() > KEPT_BUFFER_BYTES {
            *buffer = Vec::new();
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync()
    }

    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }

    fn resize(&self, bytes: u64) -> io::Result<()> {
        self.file.resize(bytes)
    }

    fn read_at(&self, _offset: u64, _out: &mut [u8]) -> io::Result<()> {
        Err(io::Error::other("the file is open for appending only"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn appends_of_any_length_read_back_as_one_stream() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (appender, mut stream) = (open(file.path()).unwrap(), vec![0; BLOCK_BYTES]);
        let lengths = [1, 4094, 1, 4096, 5000, 2 * MAX_WRITE_BYTES + 7, 20];
        for (length, byte) in lengths.into_iter().zip(1..) {
            appender.write_at(stream.len() as u64, &vec![byte; length]).unwrap();
            stream.resize(stream.len() + length, byte);
        }
        let stored = std::fs::read(file.path()).unwrap();
        assert!(stored.starts_with(&stream));
        assert!(stored[stream.len()..].iter().all(|byte| *byte == 0));
    }
}
