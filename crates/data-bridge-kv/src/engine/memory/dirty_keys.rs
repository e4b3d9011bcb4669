//! The ordered index of one table's dirty keys.
//!
//! Writers only append to a list. The next scan or checkpoint sorts the list into the set, so
//! each key is sorted once and a short scan never walks the shards.

use crate::model::{Bounds, Direction, Key};
use parking_lot::{Mutex, RwLock};
use std::collections::BTreeSet;
use std::mem;
use std::ops::Bound;
use std::sync::Arc;

const FIRST_BATCH: usize = 4;
const MAX_BATCH: usize = 256;

/// Lock order: `sorted`, then `recent`.
#[derive(Debug, Default)]
pub struct DirtyKeys {
    recent: Mutex<Vec<Key>>,
    sorted: RwLock<BTreeSet<Key>>,
}

impl DirtyKeys {
    #[inline]
    pub fn push(&self, key: &[u8]) {
        self.recent.lock().push(Key::from_slice(key));
    }

    pub fn count(&self) -> usize {
        self.sorted.read().len() + self.recent.lock().len()
    }

    pub fn clear(&self) {
        *self.sorted.write() = BTreeSet::new();
        *self.recent.lock() = Vec::new();
    }

    /// Every key that was pushed before this call, within `bounds`. Later ones may appear too.
    pub fn range(self: &Arc<Self>, bounds: Bounds, direction: Direction) -> KeyIter {
        // If another thread has taken the list, it holds `sorted` until it has put them in.
        if !self.recent.lock().is_empty() {
            let mut sorted = self.sorted.write();
            let mut recent = mem::take(&mut *self.recent.lock());
            recent.sort_unstable_by(|a, b| leading(a).cmp(&leading(b)).then_with(|| a.cmp(b)));
            if recent.len() > sorted.len() / 8 {
                sorted.append(&mut BTreeSet::from_iter(recent));
            } else {
                sorted.extend(recent);
            }
        }
        let (batch, batch_size) = (Vec::new(), FIRST_BATCH);
        KeyIter { index: self.clone(), rest: Some(bounds), direction, batch, batch_size }
    }
}

/// The key's first eight bytes, which decide most comparisons without a call to `memcmp`.
#[inline]
fn leading(key: &[u8]) -> u64 {
    match key.first_chunk() {
        Some(bytes) => u64::from_be_bytes(*bytes),
        None => {
            (key.iter().zip((0..8).rev())).fold(0, |n, (byte, at)| n | u64::from(*byte) << (8 * at))
        }
    }
}

/// Reads the index in batches, and holds no lock between them.
#[derive(Debug)]
pub struct KeyIter {
    index: Arc<DirtyKeys>,
    rest: Option<Bounds>,
    direction: Direction,
    /// In reverse order, so that the next key can be popped.
    batch: Vec<Key>,
    batch_size: usize,
}

impl KeyIter {
    fn refill(&mut self) -> Option<()> {
        let mut rest = self.rest.take().filter(|rest| !rest.is_empty())?;
        let sorted = self.index.sorted.read();
        let keys = sorted.range::<[u8], _>(rest.as_slices());
        match self.direction {
            Direction::Ascending => self.batch.extend(keys.take(self.batch_size).map(copy)),
            Direction::Descending => self.batch.extend(keys.rev().take(self.batch_size).map(copy)),
        }
        drop(sorted);
        if self.batch.len() == self.batch_size {
            let passed = Bound::Excluded(self.batch.last()?.clone());
            match self.direction {
                Direction::Ascending => rest.start = passed,
                Direction::Descending => rest.end = passed,
            }
            self.rest = Some(rest);
        }
        self.batch.reverse();
        self.batch_size = MAX_BATCH.min(self.batch_size * 4);
        Some(())
    }
}

fn copy(key: &Key) -> Key {
    Key::from_slice(key)
}

impl Iterator for KeyIter {
    type Item = Key;

    fn next(&mut self) -> Option<Key> {
        if self.batch.is_empty() {
            self.refill()?;
        }
        self.batch.pop()
    }
}
