//! Finds the pages that a base's last commit does not reach. It reads the branches of each tree,
//! and of the leaves only the first, so it costs a small part of reading the file.

use super::lists::list_trees;
use super::reader::NodeReader;
use crate::base::file::BaseFile;
use crate::base::file::checksums::PAGE;
use crate::base::file::pages::push_joined;
use crate::base::tree::node::{Link, Tree};
use crate::model::Result;
use kv_wal::fs::File;
use std::ops::Range;
use std::sync::Arc;

/// No tree is this deep.
const MAX_DEPTH: usize = 64;

/// The free pages in order, without those that are `kept`, and the bytes of all others. `None`
/// if any page on the way is damaged or cannot be read.
pub(in crate::base) fn free_pages(
    opened: Arc<dyn File>,
    file: &BaseFile,
    kept: &[Range<u64>],
) -> Result<Option<(Vec<Range<u64>>, u64)>> {
    let reader = NodeReader::new(opened, file.path.clone(), Some(file.salt))?;
    let mut used = Used(vec![0; reader.pages.div_ceil(64) as usize]);
    if used.mark_all(&reader).is_none() {
        return Ok(None);
    }
    for page in kept.iter().cloned().flatten().filter(|page| *page < reader.pages) {
        used.0[page as usize / 64] |= 1 << (page % 64);
    }
    let mut free: Vec<Range<u64>> = Vec::new();
    for page in (1..reader.pages).filter(|page| !used.contains(*page)) {
        push_joined(&mut free, page..page + 1);
    }
    Ok(Some((free, used.0.iter().map(|word| u64::from(word.count_ones()) * PAGE).sum())))
}

/// A bit for each page.
struct Used(Vec<u64>);

impl Used {
    fn contains(&self, page: u64) -> bool {
        self.0[page as usize / 64] >> (page % 64) & 1 == 1
    }

    fn mark_all(&mut self, reader: &NodeReader) -> Option<()> {
        let (Some(roots), true) = reader.roots() else { return None };
        for list in [roots.tables, roots.system] {
            let (trees, names) = list_trees(reader, list);
            if !names.faults.is_empty() || !names.lost.is_empty() {
                return None;
            }
            trees.into_values().chain([list]).try_for_each(|tree| self.mark_tree(reader, tree))?;
        }
        Some(())
    }

    /// All leaves are at one depth, so a level whose first node is a leaf is the last.
    fn mark_tree(&mut self, reader: &NodeReader, tree: Tree) -> Option<()> {
        let children = |pointer: &Link| {
            let fetched = reader.fetch(*pointer, tree.widths);
            Some(fetched.node.filter(|_| fetched.fault.is_none())?.0.children)
        };
        let (mut first, mut leaf_depth) = (tree.root, 0);
        while let Some(pointer) = first.filter(|_| leaf_depth < MAX_DEPTH) {
            first = children(&pointer)?.first().copied();
            leaf_depth += usize::from(first.is_some());
        }
        let mut due = Vec::from_iter(tree.root.map(|root| (root, 0)));
        while let Some((pointer, depth)) = due.pop() {
            for page in pointer.first_page..pointer.first_page + pointer.pages {
                let (word, bit) = (self.0.get_mut(page as usize / 64)?, 1 << (page % 64));
                // No sound tree reaches a page twice.
                *word = (*word & bit == 0).then_some(*word | bit)?;
            }
            if depth < leaf_depth {
                due.extend(children(&pointer)?.into_iter().map(|child| (child, depth + 1)));
            }
        }
        Some(())
    }
}
