//! One tree of a table, checked row by row: its main rows, a run, or its index of expiries.

use super::reader::NodeReader;
use super::walk::{Visit, Walk};
use crate::base::tree::node::Tree;
use crate::model::Bounds;
use std::ops::Bound;

/// One damaged page of checksums fails a thousand others, and a report need not name each.
const MAX_FAULTS: usize = 20;

#[derive(Debug, Default)]
pub(super) struct Layer {
    pub tree: Tree,
    /// The ranges that cannot be read, in key order and without overlap.
    pub lost: Vec<Bounds>,
    pub rows: u64,
    pub healed_rows: u64,
    /// What is wrong, each with the keys that it touches.
    pub faults: Vec<(String, Bounds)>,
}

/// Whether `next` starts just where `keys` end.
fn adjoins(keys: &Bounds, next: &Bounds) -> bool {
    matches!((&keys.end, &next.start), (Bound::Included(end), Bound::Excluded(start)) if end == start)
}

impl Layer {
    /// A tree whose root is not known.
    pub fn gone() -> Layer {
        Layer { lost: vec![Bounds::ALL], ..Layer::default() }
    }

    /// Gives `visit` each row that can be read; it says whether the row is well formed.
    pub fn check(
        reader: &NodeReader,
        tree: Tree,
        mut visit: impl FnMut(&[u8], &[u8]) -> bool,
    ) -> Layer {
        let mut layer = Layer { tree, ..Layer::default() };
        for found in Walk::new(reader, tree) {
            match found {
                Visit::Mended(fault, keys) => layer.note(fault, keys),
                Visit::Lost(fault, keys) => layer.lose(fault, keys),
                Visit::Leaf(leaf, keys, healed) => {
                    if leaf.rows().all(|(key, value)| visit(key, value)) {
                        layer.rows += leaf.rows().len() as u64;
                        layer.healed_rows += u64::from(healed) * leaf.rows().len() as u64;
                    } else {
                        layer.lose("a page holds malformed rows".to_owned(), keys);
                    }
                }
            }
        }
        if layer.lost.is_empty() && layer.rows != tree.rows {
            layer.note("a tree does not hold as many rows as it counts".to_owned(), Bounds::ALL);
        }
        layer
    }

    fn note(&mut self, fault: String, keys: Bounds) {
        let full = self.faults.len() >= MAX_FAULTS;
        match self.faults.last_mut() {
            Some((first, earlier)) if full || adjoins(earlier, &keys) => {
                const MORE: &str = ", and others are damaged too";
                if *first != fault && !first.ends_with(MORE) {
                    first.push_str(MORE);
                }
                earlier.end = keys.end;
            }
            _ => self.faults.push((fault, keys)),
        }
    }

    fn lose(&mut self, fault: String, keys: Bounds) {
        match self.lost.last_mut() {
            Some(earlier) if adjoins(earlier, &keys) => earlier.end = keys.end.clone(),
            _ => self.lost.push(keys.clone()),
        }
        self.note(fault, keys);
    }

    /// Whether the node that holds `keys` is among those that were lost.
    pub fn is_lost(&self, keys: &Bounds) -> bool {
        match &keys.end {
            Bound::Included(last) => self.has_lost(last),
            _ => self.lost.last().is_some_and(|lost| lost.end == Bound::Unbounded),
        }
    }

    pub fn has_lost(&self, key: &[u8]) -> bool {
        let before = |lost: &Bounds| matches!(&lost.end, Bound::Included(end) if end[..] < *key);
        self.lost.get(self.lost.partition_point(before)).is_some_and(|lost| lost.contains(key))
    }
}
