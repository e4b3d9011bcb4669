//! A table's rows in one commit, with its runs merged in. Each row is lent until the next step.

use super::handle::Handle;
use super::table::rows;
use super::tree::TreeCursor;
use super::tree::node::Link;
use crate::model::{Bounds, Direction, Entry, Expiry, Key, Lent, Pointer, Result, Row};
use crate::shard::OnMiss;
use crate::values::BlockReader;
use smallvec::SmallVec;
use std::cmp::Ordering;
use std::ops::Bound;
use std::sync::Arc;

/// A scan that has read this much from the disk is a long one, and evicts nothing more.
const SHORT_SCAN_BYTES: usize = 256 << 10;

struct Layer {
    cursor: TreeCursor,
    /// Whether the cursor is at a row that has not been passed yet.
    is_ahead: bool,
}

/// It gives deletions and expired rows too. Its caller holds the header that it came from.
pub(crate) struct Rows {
    handle: Arc<Handle>,
    /// Newest first.
    layers: SmallVec<[Layer; 1]>,
    direction: Direction,
    until: Bound<Key>,
    on_miss: OnMiss,
    blocks: BlockReader,
    /// The layer of the row that it is at, and what that row's stored value says.
    at: usize,
    value_bytes: usize,
    expiry: Expiry,
    is_pointer: bool,
}

impl Rows {
    /// It has no rows until it seeks.
    pub(super) fn new(handle: Arc<Handle>, direction: Direction, on_miss: OnMiss) -> Rows {
        Rows {
            handle,
            layers: SmallVec::new(),
            direction,
            until: Bound::Unbounded,
            on_miss,
            blocks: BlockReader::default(),
            at: 0,
            value_bytes: 0,
            expiry: Expiry::DELETED,
            is_pointer: false,
        }
    }

    /// Starts again within `bounds`, in the trees of `roots`, which are newest first.
    pub(super) fn seek(&mut self, roots: &[Option<Link>], bounds: &Bounds) -> Result<()> {
        let (from, until) = match self.direction {
            Direction::Ascending => (bounds.as_slices().0, &bounds.end),
            Direction::Descending => (bounds.as_slices().1, &bounds.start),
        };
        self.layers.clear();
        self.until.clone_from(until);
        for root in roots.iter().flatten() {
            let source = (&self.handle.pages, self.on_miss);
            let cursor = TreeCursor::seek(source, *root, from, self.direction);
            let cursor = cursor.map_err(|error| self.handle.explain(error))?;
            self.layers.push(Layer { cursor, is_ahead: false });
        }
        Ok(())
    }

    /// Moves to the next row. `false` at the end.
    #[inline]
    pub fn step(&mut self) -> Result<bool> {
        let found = match &mut self.layers[..] {
            [Layer { cursor, is_ahead: false }] => cursor.step((&self.handle.pages, self.on_miss)),
            _ => self.step_merged(),
        };
        if !found.map_err(|error| self.handle.explain(error))? || self.is_past_the_end() {
            self.layers.clear();
            return Ok(false);
        }
        let cursor = &self.layers[self.at].cursor;
        let (leaf, key, stored) = cursor.row();
        let row = rows::decode(&leaf[key], &leaf[stored]);
        let row = row.ok_or_else(|| self.handle.pages.malformed("a row"))?;
        (self.value_bytes, self.expiry, self.is_pointer) =
            (row.value.len(), row.expiry, row.is_pointer);
        if cursor.read_bytes + self.blocks.read_bytes > SHORT_SCAN_BYTES
            && self.on_miss == OnMiss::Cache
        {
            self.on_miss = OnMiss::CacheIfFree;
        }
        Ok(true)
    }

    fn step_merged(&mut self) -> Result<bool> {
        let (mut best, mut nth) = (0, 0);
        while let Some(layer) = self.layers.get_mut(nth) {
            if !layer.is_ahead && !layer.cursor.step((&self.handle.pages, self.on_miss))? {
                self.layers.remove(nth);
                continue;
            }
            layer.is_ahead = true;
            if nth != best {
                let [this, leader] = [nth, best].map(|at| self.layers[at].cursor.key());
                match self.direction.order(this, leader) {
                    Ordering::Less => best = nth,
                    Ordering::Equal => self.layers[nth].is_ahead = false,
                    Ordering::Greater => {}
                }
            }
            nth += 1;
        }
        self.at = best;
        Ok(self.layers.get_mut(best).map(|layer| layer.is_ahead = false).is_some())
    }

    #[inline]
    fn is_past_the_end(&self) -> bool {
        match &self.until {
            Bound::Unbounded => false,
            Bound::Included(last) => self.direction.order(self.key(), last).is_gt(),
            Bound::Excluded(end) => self.direction.order(self.key(), end).is_ge(),
        }
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        self.layers[self.at].cursor.key()
    }

    #[inline]
    pub fn expiry(&self) -> Expiry {
        self.expiry
    }

    /// The row as its tree has it, which may be with a pointer.
    #[inline]
    pub fn row(&self) -> Row<'_> {
        let (leaf, key, stored) = self.layers[self.at].cursor.row();
        let value = &leaf[stored.start..stored.start + self.value_bytes];
        Row { key: &leaf[key], value, expiry: self.expiry, is_pointer: self.is_pointer }
    }

    /// The row with its value, which it reads now if that is in a value file.
    #[inline]
    pub fn lend(&mut self) -> Result<Lent<'_>> {
        let (cursor, expiry) = (&self.layers[self.at].cursor, self.expiry);
        let (leaf, key, stored) = cursor.row();
        let (key, value) = (&leaf[key], stored.start..stored.start + self.value_bytes);
        let Some(pointer) =
            self.is_pointer.then(|| Pointer::decode(&leaf[value.clone()])).flatten()
        else {
            return Ok(Lent { key, expiry, bytes: leaf, value });
        };
        let upcoming = || cursor.upcoming().filter_map(rows::pointer);
        match self.blocks.block(&self.handle.values, (pointer, self.on_miss), upcoming) {
            Ok(bytes) => Ok(Lent { key, expiry, bytes, value: pointer.range() }),
            Err(error) => Err(self.handle.explain(error)),
        }
    }

    /// The rest of its rows as their trees have them.
    pub fn into_entries(mut self) -> impl Iterator<Item = Result<Entry>> {
        std::iter::from_fn(move || {
            self.step().map(|found| found.then(|| Entry::new(self.row()))).transpose()
        })
    }
}
