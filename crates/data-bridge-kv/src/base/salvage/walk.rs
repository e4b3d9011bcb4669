//! Walks one tree in key order, and steps over what is damaged.

use super::node::{Node, Pointer, Tree, Widths};
use super::source::Source;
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

pub(super) enum Step {
    /// With whether a fault would have kept redb from reading it.
    Leaf(Leaf, Bounds, bool),
    /// A fault in the node that holds these keys. It was mended, and the walk goes on into it.
    Mended(String, Bounds),
    Lost(String, Bounds),
}

enum Due {
    Fetch(Pointer, Bounds, bool),
    Yield(Step),
}

pub(super) struct Walk<'a> {
    source: &'a Source,
    widths: Widths,
    /// The next is the last. A node's hash covers its children's, so there can be no cycle.
    due: Vec<Due>,
}

impl<'a> Walk<'a> {
    pub fn new(source: &'a Source, tree: Tree) -> Walk<'a> {
        let due = tree.root.map(|root| Due::Fetch(root, Bounds::ALL, false));
        Walk { source, widths: tree.widths, due: Vec::from_iter(due) }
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
    type Item = Step;

    fn next(&mut self) -> Option<Step> {
        loop {
            let (pointer, keys, healed) = match self.due.pop()? {
                Due::Fetch(pointer, keys, healed) => (pointer, keys, healed),
                Due::Yield(step) => return Some(step),
            };
            let fetched = self.source.fetch(pointer, self.widths);
            let Some((node, bytes)) = fetched.node else {
                return Some(Step::Lost(fetched.fault.unwrap_or_default(), keys));
            };
            let healed = healed || fetched.fault.is_some();
            let mended = fetched.fault.map(|fault| Step::Mended(fault, keys.clone()));
            if node.children.is_empty() {
                self.due.push(Due::Yield(Step::Leaf(Leaf { node, bytes }, keys, healed)));
            } else {
                self.descend(&node, &bytes, &keys, healed);
            }
            if mended.is_some() {
                return mended;
            }
        }
    }
}
