//! Writes values into new files.
//!
//! Within a file they are in the order of their tables and keys. So neighbours in a scan are
//! neighbours on the disk, and the collector empties a file from its start to its end.

use super::block::{Packer, seal};
use super::files::{ValueFile, ValueFiles};
use crate::model::{Block, Entry, Error, Key, Pointer, Result, Row, TableId};
use kv_wal::fs::File;
use kv_wal::hints::prefetch_all;
use std::sync::Arc;

/// A smaller value costs less in its tree than a pointer and a second read would.
const LEAST_VALUE_BYTES: usize = 256;
const FILE_BYTES: u32 = 64 << 20;
const WRITE_BYTES: usize = 256 << 10;
/// The disk gets this much at a time, so it works while the next is prepared, and a sync of the
/// log never queues behind a whole file.
const WRITEBACK_BYTES: u32 = 1 << 20;

/// Whether the row's value belongs in a value file, and is not in one.
#[inline]
pub(crate) fn is_large(row: Row<'_>) -> bool {
    row.value.len() >= LEAST_VALUE_BYTES
}

#[derive(Debug)]
struct Output {
    held: Arc<ValueFile>,
    file: Arc<dyn File>,
    written_bytes: u32,
    /// How much of that the disk has been asked to write.
    started_bytes: u32,
}

#[derive(Debug)]
pub(crate) struct ValueWriter {
    files: Arc<ValueFiles>,
    packer: Packer,
    output: Option<Output>,
    /// The blocks that are not written yet.
    buffer: Vec<u8>,
    last: (TableId, Key),
    finished: Vec<Arc<ValueFile>>,
}

impl ValueWriter {
    pub fn new(files: Arc<ValueFiles>) -> ValueWriter {
        let (packer, last) = (Packer::new(files.setup.compression), (TableId::CATALOG, Key::new()));
        ValueWriter { files, packer, output: None, buffer: Vec::new(), last, finished: Vec::new() }
    }

    /// Writes the large values of `entries`, which are in key order, and leaves pointers in their place.
    pub fn separate(&mut self, table: TableId, entries: &mut [Entry]) -> Result<()> {
        let mut large = Vec::from_iter(entries.iter_mut().filter(|entry| is_large(entry.row())));
        let (Some(first), Some(last)) = (large.first(), large.last()) else { return Ok(()) };
        let is_in_order = (table, first.key()) > (self.last.0, &self.last.1[..]);
        if table != self.last.0 {
            self.packer.start_afresh();
        }
        self.last = (table, last.key().into());
        if !is_in_order {
            self.finish_file()?;
        }
        let mut rest = &mut large[..];
        while !rest.is_empty() {
            let (most_bytes, mut bytes) = (self.packer.block_bytes(), 0);
            let fitting = rest.iter().take_while(|entry| {
                bytes += entry.row().value.len();
                bytes <= most_bytes
            });
            let count = fitting.count().max(1);
            // The values lie all over memory, so the next block's are fetched while this is written.
            let next = rest.iter().skip(count).take(count);
            next.for_each(|entry| prefetch_all(&entry.bytes[..entry.bytes.len().min(most_bytes)]));
            self.write_block(rest.split_off_mut(..count).unwrap_or_default())?;
        }
        Ok(())
    }

    fn write_block(&mut self, entries: &mut [&mut Entry]) -> Result<()> {
        let output = match &self.output {
            Some(output) => output,
            None => {
                let (held, file) = self.files.create()?;
                self.output.insert(Output { held, file, written_bytes: 0, started_bytes: 0 })
            }
        };
        let at = self.buffer.len();
        entries.iter().for_each(|entry| self.buffer.extend_from_slice(entry.row().value));
        let raw_bytes = (self.buffer.len() - at) as u32;
        if let Some(packed) = self.packer.pack(&self.buffer[at..]) {
            self.buffer.truncate(at);
            self.buffer.extend_from_slice(packed);
        }
        let (stored_bytes, offset) =
            ((self.buffer.len() - at) as u32, output.written_bytes + at as u32);
        let checksum = seal(&mut self.buffer, at);
        let block = Block { file: output.held.id, offset, checksum, stored_bytes, raw_bytes };
        let mut start = 0;
        for entry in entries {
            let row = entry.row();
            let pointer = Pointer { block, start, value_bytes: row.value.len() as u32 };
            start += pointer.value_bytes;
            **entry = Entry::new(Row { value: &pointer.encode(), is_pointer: true, ..row });
        }
        match self.buffer.len() {
            _ if block.end() >= FILE_BYTES => self.finish_file(),
            WRITE_BYTES.. => self.flush(),
            _ => Ok(()),
        }
    }

    fn flush(&mut self) -> Result<()> {
        let Some(output) = self.output.as_mut().filter(|_| !self.buffer.is_empty()) else {
            return Ok(());
        };
        let written = output.file.write_at(output.written_bytes.into(), &self.buffer);
        written.map_err(|cause| Error::io("write", &self.files.path(output.held.id))(cause))?;
        output.written_bytes += self.buffer.len() as u32;
        self.buffer.clear();
        // The last page is not full yet, and would be written twice.
        let full_bytes = output.written_bytes & !0xFFFF;
        if full_bytes - output.started_bytes >= WRITEBACK_BYTES {
            output.file.start_writeback(output.started_bytes.into()..full_bytes.into());
            output.started_bytes = full_bytes;
        }
        Ok(())
    }

    fn finish_file(&mut self) -> Result<()> {
        self.flush()?;
        let Some(Output { held, file, written_bytes, .. }) = self.output.take() else {
            return Ok(());
        };
        let _ = held.bytes.set(written_bytes.into());
        let synced = file.sync().map_err(Error::io("sync", &self.files.path(held.id)));
        self.finished.push(held);
        synced
    }

    /// Makes the files durable. The caller holds them until a commit does.
    pub fn finish(mut self) -> Result<Vec<Arc<ValueFile>>> {
        self.finish_file()?;
        if !self.finished.is_empty() {
            let ValueFiles { setup, dir, .. } = &*self.files;
            setup.fs.sync_dir(dir).map_err(Error::io("sync", dir))?;
        }
        Ok(std::mem::take(&mut self.finished))
    }
}

/// A writer that did not finish may have filled the disk, and no commit names its files.
impl Drop for ValueWriter {
    fn drop(&mut self) {
        let unfinished = self.output.take().map(|output| output.held);
        self.finished.drain(..).chain(unfinished).for_each(|file| self.files.remove(file.id));
    }
}
