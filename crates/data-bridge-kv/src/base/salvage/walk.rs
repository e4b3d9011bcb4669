//! Walks one tree in key order, and steps over what is damaged.

use super::reader::NodeReader;
use crate::base::tree::node::{Link, Node, Tree, Widths};
use crate::model::{Bounds, Key};
use std::ops::Bound;

pub(super) struct Leaf {
    node: Node,
    bytes: Vec<u8>,
}

impl Leaf {
    pub fn rows(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> {
        let places = self.node.keys.iter().zip(&self.node.values);
        places.map(|(key, value)| (&self.bytes[key.clone()], &self.bytes[value.clone()]))
    }
}

pub(super) enum Visit {
    /// A leaf, the keys that it covers, and whether a fault would have kept redb from reading it.
    Leaf(Leaf, Bounds, bool),
    /// A fault in the node that holds these keys. It was mended, and the walk goes on into it.
    Mended(String, Bounds),
    Lost(String, Bounds),
}

enum Due {
    Fetch(Link, Bounds, bool),
    Yield(Visit),
}

pub(super) struct Walk<'a> {
    reader: &'a NodeReader,
    widths: Widths,
    /// A stack of what is still to come.
    due: Vec<Due>,
    /// A node's hash covers its children's, so there can be no cycle. But branches could share their children, and
    /// so make far more paths than the file has pages.
    nodes_left: u64,
}

impl<'a> Walk<'a> {
    pub fn new(reader: &'a NodeReader, tree: Tree) -> Walk<'a> {
        let due = tree.root.map(|root| Due::Fetch(root, Bounds::ALL, false));
        Walk { reader, widths: tree.widths, due: Vec::from_iter(due), nodes_left: reader.pages }
    }

    /// Whether a node's keys ascend within `keys`. Only then do leaves and losses come in order, and apart.
    fn is_ordered(&self, node: &Node, bytes: &[u8], keys: &Bounds) -> bool {
        let own = || node.keys.iter().map(|at| &bytes[at.clone()]);
        // Keys of a fixed width are redb's own, and have an order of their own.
        self.widths[0].is_some()
            || (own().is_sorted_by(|a, b| a < b) && own().all(|key| keys.contains(key)))
    }

    fn descend(&mut self, node: &Node, bytes: &[u8], keys: &Bounds, healed: bool) {
        let key = |nth: usize| node.keys.get(nth).map(|at| Key::from_slice(&bytes[at.clone()]));
        for (nth, child) in node.children.iter().enumerate().rev() {
            let before = nth.checked_sub(1).and_then(key);
            let start = before.map_or_else(|| keys.start.clone(), Bound::Excluded);
            let end = key(nth).map_or_else(|| keys.end.clone(), Bound::Included);
            self.due.push(Due::Fetch(*child, Bounds { start, end }, healed));
        }
    }
}

impl Iterator for Walk<'_> {
    type Item = Visit;

    fn next(&mut self) -> Option<Visit> {
        loop {
            let (pointer, keys, healed) = match self.due.pop()? {
                Due::Fetch(pointer, keys, healed) => (pointer, keys, healed),
                Due::Yield(visit) => return Some(visit),
            };
            let fetched = self.reader.fetch(pointer, self.widths);
            let Some((node, bytes)) = fetched.node else {
                return Some(Visit::Lost(fetched.fault.unwrap_or_default(), keys));
            };
            if self.nodes_left == 0 || !self.is_ordered(&node, &bytes, &keys) {
                let what = if node.children.is_empty() { "rows" } else { "keys" };
                return Some(Visit::Lost(format!("a page holds malformed {what}"), keys));
            }
            self.nodes_left -= 1;
            let healed = healed || fetched.fault.is_some();
            let mended = fetched.fault.map(|fault| Visit::Mended(fault, keys.clone()));
            if node.children.is_empty() {
                self.due.push(Due::Yield(Visit::Leaf(Leaf { node, bytes }, keys, healed)));
            } else {
                self.descend(&node, &bytes, &keys, healed);
            }
            if mended.is_some() {
                return mended;
            }
        }
    }
}
