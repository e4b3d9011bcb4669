//! Sorts any number of items by key in bounded memory, through sorted runs in a temporary file.
//!
//! The crates for this do not bound memory when items are large. `ext-sort` and `grenad` hold a whole
//! item of every run while they merge, over 180 MiB for 40 documents of 8 MiB, and `extsort` limits a
//! run by its number of items. Here only the keys wait in memory.
//!
//! In the file, an item is its key's length and its body's length (`u32` each), the key and the body.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use anyhow::{Context, Result};
use tempfile::SpooledTempFile;

/// Less than this never reaches the disk.
const IN_MEMORY_BYTES: usize = 1 << 20;
/// Shared between the runs while they are merged.
const READ_AHEAD_BYTES: usize = 2 << 20;
const LENGTHS_BYTES: usize = 8;

pub struct Sorter {
    run_bytes: usize,
    unsorted: Vec<u8>,
    places: Vec<Place>,
    sorted: Sorted,
}

/// Where an item lies among the unsorted ones.
struct Place {
    /// The key's first bytes, which settle most comparisons without a look at the item.
    prefix: u64,
    start: u32,
    key_bytes: u32,
    end: u32,
}

/// All the items of a sorter, which can be read any number of times.
pub struct Sorted {
    file: RefCell<SpooledTempFile>,
    runs: Vec<Range<u64>>,
}

impl Sorter {
    /// It holds about `run_bytes` in memory.
    pub fn new(run_bytes: usize) -> Sorter {
        let file = RefCell::new(SpooledTempFile::new(IN_MEMORY_BYTES));
        let sorted = Sorted { file, runs: Vec::new() };
        Sorter { run_bytes, unsorted: Vec::new(), places: Vec::new(), sorted }
    }

    /// Adds an item whose body is the two parts joined.
    pub fn add(&mut self, key: &[u8], [head, rest]: [&[u8]; 2]) -> Result<()> {
        let (start, key_bytes) = (u32::try_from(self.unsorted.len())?, u32::try_from(key.len())?);
        let body_bytes = u32::try_from(head.len() + rest.len())?;
        for part in [&key_bytes.to_le_bytes(), &body_bytes.to_le_bytes(), key, head, rest] {
            self.unsorted.extend_from_slice(part);
        }
        let prefix = u64::from_be_bytes(std::array::from_fn(|at| *key.get(at).unwrap_or(&0)));
        self.places.push(Place { prefix, start, key_bytes, end: self.unsorted.len().try_into()? });
        if self.unsorted.len() + size_of_val(&self.places[..]) >= self.run_bytes {
            self.spill()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Sorted> {
        self.spill()?;
        Ok(self.sorted)
    }

    fn spill(&mut self) -> Result<()> {
        let item = |place: &Place| &self.unsorted[place.start as usize..place.end as usize];
        let key = |place: &Place| &item(place)[LENGTHS_BYTES..][..place.key_bytes as usize];
        self.places.sort_unstable_by(|a, b| {
            a.prefix.cmp(&b.prefix).then_with(|| (key(a), a.start).cmp(&(key(b), b.start)))
        });
        let mut out = BufWriter::with_capacity(128 << 10, self.sorted.file.get_mut());
        (self.places.drain(..).try_for_each(|place| out.write_all(item(&place))))
            .and_then(|()| out.flush())
            .context("cannot write a temporary file; set TMPDIR to a directory with room")?;
        let start = self.sorted.runs.last().map_or(0, |run| run.end);
        self.sorted.runs.push(start..start + self.unsorted.len() as u64);
        self.unsorted.clear();
        Ok(())
    }
}

impl Sorted {
    pub fn bytes(&self) -> u64 {
        self.runs.last().map_or(0, |run| run.end)
    }

    /// Visits each key and body, in key order and then in the order in which they were added.
    pub fn each(&self, mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        let ahead_bytes = (READ_AHEAD_BYTES / self.runs.len().max(1)).max(1 << 10);
        let (mut readers, mut heads) = (Vec::new(), BinaryHeap::new());
        for (run, unread) in self.runs.iter().cloned().enumerate() {
            let mut reader =
                BufReader::with_capacity(ahead_bytes, Run { file: &self.file, unread });
            let mut head = Head { key: Vec::new(), run, body_bytes: 0 };
            if head.advance(&mut reader)? {
                heads.push(Reverse(head));
            }
            readers.push(reader);
        }
        let mut body = Vec::new();
        while let Some(mut least) = heads.peek_mut() {
            let Reverse(head) = &mut *least;
            body.resize(head.body_bytes, 0);
            readers[head.run].read_exact(&mut body)?;
            visit(&head.key, &body)?;
            if !head.advance(&mut readers[head.run])? {
                PeekMut::pop(least);
            }
        }
        Ok(())
    }
}

/// A run's next item. Its body, which may be large, is still unread.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    key: Vec<u8>,
    run: usize,
    body_bytes: usize,
}

impl Head {
    /// False at the end of the run.
    fn advance(&mut self, reader: &mut BufReader<Run>) -> io::Result<bool> {
        if reader.buffer().is_empty() && reader.get_ref().unread.is_empty() {
            return Ok(false);
        }
        let mut lengths = [[0; 4]; 2];
        reader.read_exact(lengths.as_flattened_mut())?;
        let [key_bytes, body_bytes] = lengths.map(|bytes| u32::from_le_bytes(bytes) as usize);
        self.body_bytes = body_bytes;
        self.key.resize(key_bytes, 0);
        reader.read_exact(&mut self.key).map(|()| true)
    }
}

struct Run<'a> {
    file: &'a RefCell<SpooledTempFile>,
    unread: Range<u64>,
}

impl Read for Run<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.borrow_mut();
        file.seek(SeekFrom::Start(self.unread.start))?;
        let read = (&mut *file).take(self.unread.end - self.unread.start).read(out)?;
        self.unread.start += read as u64;
        Ok(read)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_come_back_in_a_stable_order_from_any_number_of_runs() -> Result<()> {
        let mut random = fastrand::Rng::with_seed(6);
        for (count, run_bytes) in [(0, 100), (50, 1), (500, 1 << 20), (3000, 40_000)] {
            let (mut sorter, mut expected) = (Sorter::new(run_bytes), Vec::new());
            for nth in 0..count {
                let key: Vec<u8> = (0..random.usize(..11)).map(|_| random.u8(..2)).collect();
                let (head, rest) = (u32::to_le_bytes(nth), vec![7; random.usize(..1000)]);
                sorter.add(&key, [&head, &rest])?;
                expected.push((key, [&head, &rest[..]].concat()));
            }
            expected.sort_by(|a, b| a.0.cmp(&b.0));
            let sorted = sorter.finish()?;
            for _ in 0..2 {
                let mut found = Vec::new();
                sorted.each(|key, body| {
                    found.push((key.to_vec(), body.to_vec()));
                    Ok(())
                })?;
                assert!(found == expected, "{count} items");
            }
        }
        Ok(())
    }
}
