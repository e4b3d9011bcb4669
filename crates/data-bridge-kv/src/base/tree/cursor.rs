//! Walks one tree in one direction. It reads a page only when it must step into it.

use super::node::Link;
use super::page::Page;
use super::reader::{MAX_DEPTH, PageReader, WARM_DEPTH};
use crate::model::{Direction, Result};
use crate::shard::OnMiss;
use smallvec::SmallVec;
use std::ops::{Bound, Range};
use std::sync::Arc;

/// A node, and those of its children or rows that are still to come.
struct Level {
    node: Arc<[u8]>,
    rest: Range<usize>,
}

pub(crate) struct TreeCursor {
    /// From the root down. While the cursor is at a row, the last is its leaf.
    path: SmallVec<[Level; 4]>,
    direction: Direction,
    key: Range<usize>,
    stored: Range<usize>,
    /// What it has read from the file.
    pub read_bytes: usize,
}

#[inline]
fn take(rest: &mut Range<usize>, direction: Direction) -> Option<usize> {
    if direction == Direction::Ascending { rest.next() } else { rest.next_back() }
}

impl TreeCursor {
    /// A cursor just before the first row that is not behind `from`.
    pub fn seek(
        (pages, on_miss): (&PageReader, OnMiss),
        root: Link,
        from: Bound<&[u8]>,
        direction: Direction,
    ) -> Result<TreeCursor> {
        let path = SmallVec::new();
        let mut cursor = TreeCursor { path, direction, key: 0..0, stored: 0..0, read_bytes: 0 };
        cursor.descend((pages, on_miss), Some(root), from)?;
        Ok(cursor)
    }

    fn descend(
        &mut self,
        (pages, on_miss): (&PageReader, OnMiss),
        mut link: Option<Link>,
        from: Bound<&[u8]>,
    ) -> Result<()> {
        let ascending = self.direction == Direction::Ascending;
        while let Some(next) = link.filter(|_| self.path.len() < MAX_DEPTH) {
            let (node, was_read) = pages.node(next, on_miss, self.path.len() >= WARM_DEPTH)?;
            self.read_bytes += if was_read { node.len() } else { 0 };
            let page = Page::new(&node);
            // A branch has one child more than keys, and a child's last key is at most its own.
            let extra = usize::from(!page.is_leaf);
            let rank = |key, or_equal: bool| page.rank(key, or_equal && page.is_leaf);
            let mut rest = match from {
                Bound::Unbounded => 0..page.count + extra,
                Bound::Included(key) if ascending => rank(key, false)..page.count + extra,
                Bound::Excluded(key) if ascending => rank(key, true)..page.count + extra,
                Bound::Included(key) => 0..rank(key, true) + extra,
                Bound::Excluded(key) => 0..rank(key, false) + extra,
            };
            if page.is_leaf {
                self.prefetch_next_leaf(pages);
                self.path.push(Level { node, rest });
                return Ok(());
            }
            link = take(&mut rest, self.direction).and_then(|nth| page.child(nth));
            self.path.push(Level { node, rest });
        }
        Err(pages.malformed("a tree"))
    }

    /// It must be in the parent of the leaf that it is about to enter.
    #[inline]
    fn prefetch_next_leaf(&self, pages: &PageReader) {
        if let Some(Level { node, rest }) = self.path.last()
            && let Some(nth) = take(&mut rest.clone(), self.direction)
            && let Some(link) = Page::new(node).child(nth)
        {
            pages.prefetch_slot(link);
        }
    }

    /// Moves to the next row. `false` at the end.
    #[inline]
    pub fn step(&mut self, source: (&PageReader, OnMiss)) -> Result<bool> {
        while let Some(Level { node, rest }) = self.path.last_mut() {
            let page = Page::new(node);
            match take(rest, self.direction) {
                Some(nth) if page.is_leaf => {
                    (self.key, self.stored) = (page.place(nth), page.place(page.count + nth));
                    return Ok(true);
                }
                Some(nth) => {
                    let child = page.child(nth);
                    self.descend(source, child, Bound::Unbounded)?;
                }
                None => drop(self.path.pop()),
            }
        }
        Ok(false)
    }

    /// The leaf that it is in, and where the row's key and stored value are in that.
    #[inline]
    pub fn row(&self) -> (&Arc<[u8]>, Range<usize>, Range<usize>) {
        (&self.path[self.path.len() - 1].node, self.key.clone(), self.stored.clone())
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        let (leaf, key, _) = self.row();
        &leaf[key]
    }

    /// The stored values that follow in its leaf.
    pub fn upcoming(&self) -> impl Iterator<Item = &[u8]> {
        let Level { node, rest } = &self.path[self.path.len() - 1];
        let (page, mut rest) = (Page::new(node), rest.clone());
        std::iter::from_fn(move || Some(page.value(take(&mut rest, self.direction)?)))
    }
}
