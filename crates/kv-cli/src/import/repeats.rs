//! Finds the first repeat among any number of fingerprints, by sorting runs of them on disk.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;

use anyhow::{Context, Result};

/// A fingerprint and then its record's ordinal, big-endian, so that equal fingerprints sort together
/// and in file order.
type Item = [u8; 24];

const RUN_ITEMS: usize = 1 << 18;
const READ_ITEMS: usize = 256;

#[derive(Debug, PartialEq)]
pub struct Repeat {
    pub fingerprint: u128,
    pub earlier: u64,
    pub later: u64,
}

#[derive(Default)]
pub struct Repeats {
    unsorted: Vec<Item>,
    file: Option<File>,
    runs: Vec<Run>,
}

struct Run {
    unread: Range<u64>,
    /// The items that come next, the first one last.
    ahead: Vec<Item>,
}

impl Repeats {
    pub fn add(&mut self, fingerprint: u128, ordinal: u64) -> Result<()> {
        let mut item = [0; 24];
        item[..16].copy_from_slice(&fingerprint.to_be_bytes());
        item[16..].copy_from_slice(&ordinal.to_be_bytes());
        self.unsorted.push(item);
        if self.unsorted.len() == RUN_ITEMS {
            self.spill()
                .context("cannot write a temporary file; set TMPDIR to a directory with room")?;
        }
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        let file = self.file.insert(file);
        let start = file.stream_position()?;
        self.unsorted.sort_unstable();
        file.write_all(self.unsorted.as_flattened())?;
        self.unsorted.clear();
        self.runs.push(Run { unread: start..file.stream_position()?, ahead: Vec::new() });
        Ok(())
    }

    /// The repeat that comes first in the file.
    pub fn first(mut self) -> Result<Option<Repeat>> {
        self.unsorted.sort_unstable_by(|a, b| b.cmp(a));
        self.runs.push(Run { unread: 0..0, ahead: self.unsorted });
        let mut heads = BinaryHeap::new();
        for (at, run) in self.runs.iter_mut().enumerate() {
            heads.extend(run.next(self.file.as_ref())?.map(|item| Reverse((item, at))));
        }
        let (mut previous, mut first) = (None, None::<Repeat>);
        while let Some(Reverse((item, at))) = heads.pop() {
            heads.extend(self.runs[at].next(self.file.as_ref())?.map(|item| Reverse((item, at))));
            let fingerprint = u128::from_be_bytes(item[..16].try_into()?);
            let later = u64::from_be_bytes(item[16..].try_into()?);
            if let Some((same, earlier)) = previous.replace((fingerprint, later))
                && same == fingerprint
                && first.as_ref().is_none_or(|first| later < first.later)
            {
                first = Some(Repeat { fingerprint, earlier, later });
            }
        }
        Ok(first)
    }
}

impl Run {
    fn next(&mut self, file: Option<&File>) -> Result<Option<Item>> {
        if let Some(mut file) = file.filter(|_| self.ahead.is_empty() && !self.unread.is_empty()) {
            let unread_items = (self.unread.end - self.unread.start) as usize / size_of::<Item>();
            self.ahead.resize(unread_items.min(READ_ITEMS), [0; 24]);
            file.seek(SeekFrom::Start(self.unread.start))?;
            file.read_exact(self.ahead.as_flattened_mut())?;
            self.unread.start += size_of_val(&self.ahead[..]) as u64;
            self.ahead.reverse();
        }
        Ok(self.ahead.pop())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_earliest_repeat_is_found_across_runs_on_disk() -> Result<()> {
        let cases = [(vec![], None), (vec![(2900, 7), (2500, 600)], Some((600, 2500)))];
        for (copies, expected) in cases {
            let mut repeats = Repeats::default();
            for ordinal in 0..3000 {
                let original =
                    copies.iter().find(|copy| copy.0 == ordinal).map_or(ordinal, |copy| copy.1);
                repeats.add(u128::from(original) * 7919 % 3001, ordinal)?;
                if ordinal % 700 == 699 {
                    repeats.spill()?;
                }
            }
            assert_eq!(repeats.first()?.map(|repeat| (repeat.earlier, repeat.later)), expected);
        }
        Ok(())
    }
}
