//! What is left of one family's table.

use super::layer::Layer;
use super::reader::NodeReader;
use super::walk::{Visit, Walk};
use crate::base::table::rows;
use crate::base::table::state::TableState;
use crate::base::table::usage::Usage;
use crate::base::tree::node::Tree;
use crate::model::{Bounds, Entry, Error, Expiry, Merge, Result, Row, Source};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The trees of one table. `None` stands for one whose root is not known.
#[derive(Debug, Default)]
pub(super) struct Trees {
    /// Newest first.
    pub runs: Vec<Option<Tree>>,
    pub main: Option<Tree>,
    pub expiries: Option<Tree>,
}

#[derive(Debug, Default)]
pub(crate) struct CheckedTable {
    /// The runs, newest first, and then the main rows.
    layers: Vec<Layer>,
    /// What is wrong, each with the keys that it touches, if any.
    pub faults: Vec<(String, Option<Bounds>)>,
    pub has_pointers: bool,
}

/// A hash of a set of expiries that does not depend on the order in which they were added.
#[derive(PartialEq)]
struct Digest {
    sum: u64,
    first: Expiry,
}

impl Digest {
    const EMPTY: Digest = Digest { sum: 0, first: Expiry::NEVER };

    fn add(&mut self, expiry: Expiry, key: &[u8]) {
        if expiry != Expiry::NEVER {
            self.sum = self.sum.wrapping_add(xxh3_64_with_seed(key, expiry.0));
            self.first = self.first.min(expiry);
        }
    }
}

impl CheckedTable {
    pub(super) fn gone() -> CheckedTable {
        CheckedTable { layers: vec![Layer::gone()], ..CheckedTable::default() }
    }

    /// Reads every row, and compares what is derived from them with what is stored.
    pub(super) fn check(
        reader: &NodeReader,
        trees: Trees,
        state: Option<&TableState>,
    ) -> CheckedTable {
        let check = |tree: Option<Tree>, visit: &mut dyn FnMut(Row<'_>)| {
            let visit =
                |key: &[u8], stored: &[u8]| rows::decode(key, stored).map(&mut *visit).is_some();
            tree.map_or_else(Layer::gone, |tree| Layer::check(reader, tree, visit))
        };
        let mut usages = vec![Usage::default(); trees.runs.len()];
        let runs = trees.runs.into_iter().zip(&mut usages);
        let mut layers =
            Vec::from_iter(runs.map(|(run, usage)| check(run, &mut |row| usage.add(row))));
        let (mut found, mut expected, mut indexed) =
            (TableState::default(), Digest::EMPTY, Digest::EMPTY);
        let main = check(trees.main, &mut |row| {
            found.add(row);
            expected.add(row.expiry, row.key);
        });
        let index = Layer::check(reader, trees.expiries.unwrap_or_default(), |stored, _| {
            rows::split_expiry_key(stored).map(|(expiry, key)| indexed.add(expiry, key)).is_ok()
        });
        let mut faults = Vec::from_iter(index.faults.into_iter().map(|(fault, _)| (fault, None)));
        if main.lost.is_empty() && index.lost.is_empty() {
            if expected != indexed {
                faults.push(("its index of expiries does not match its rows".to_owned(), None));
            }
            let counted =
                (found.rows, found.bytes, found.saved_bytes, expected.first, &found.usage);
            let is_right = |it: &TableState| {
                let mut runs = it.runs.iter().rev().zip(&usages).zip(&layers);
                (it.rows, it.bytes, it.saved_bytes, it.first_expiry, &it.usage) == counted
                    && runs
                        .all(|((run, usage), layer)| run.usage == *usage || !layer.lost.is_empty())
            };
            if !state.is_none_or(is_right) {
                faults.push(("its counts do not match its rows".to_owned(), None));
            }
        }
        layers.push(main);
        let touching = layers.iter_mut().flat_map(|layer| layer.faults.drain(..));
        faults.extend(touching.map(|(fault, keys)| (fault, Some(keys))));
        let has_pointers = usages.iter().chain([&found.usage]).any(|usage| !usage.0.is_empty());
        CheckedTable { layers, faults, has_pointers }
    }

    /// The rows that could be read, in all layers.
    pub fn rows(&self) -> u64 {
        self.layers.iter().map(|layer| layer.rows).sum()
    }

    /// The rows that could be read here, but that ordinary reads could not have reached.
    pub fn healed_rows(&self) -> u64 {
        self.layers.iter().map(|layer| layer.healed_rows).sum()
    }

    /// The rows that could not be read, where it is known how many there were.
    pub fn unread_rows(&self) -> u64 {
        self.layers.iter().map(|layer| layer.tree.rows.saturating_sub(layer.rows)).sum()
    }

    pub fn lost(&self) -> impl Iterator<Item = &Bounds> {
        self.layers.iter().flat_map(|layer| &layer.lost)
    }

    pub fn has_lost(&self, key: &[u8]) -> bool {
        self.layers.iter().any(|layer| layer.has_lost(key))
    }

    /// Each key's newest version. Where a newer layer has lost the key's place, what an older one
    /// holds may be out of date, and so it comes as a deletion, which `withheld` is told of.
    pub(super) fn entries<'a>(
        &'a self,
        reader: &'a NodeReader,
        withheld: &'a (dyn Fn() + Sync),
    ) -> Merge<'a> {
        let source = |(nth, layer): (usize, &'a Layer)| -> Source<'a> {
            let entry = move |(key, stored): (&[u8], &[u8])| {
                if self.layers[..nth].iter().any(|newer| newer.has_lost(key)) {
                    withheld();
                    return Some(Entry::new(Row::deleted(key)));
                }
                rows::entry(key, stored).ok()
            };
            Box::new(Walk::new(reader, layer.tree).flat_map(move |visit| -> Vec<Result<Entry>> {
                match visit {
                    Visit::Leaf(leaf, keys, _) if !layer.is_lost(&keys) => {
                        leaf.rows().filter_map(entry).map(Ok).collect()
                    }
                    Visit::Lost(_, keys) if !layer.is_lost(&keys) => {
                        let cause = std::io::Error::other("it reads differently each time");
                        vec![Err(Error::io("read", &reader.path)(cause))]
                    }
                    _ => Vec::new(),
                }
            }))
        };
        Merge::new(self.layers.iter().enumerate().map(source).collect())
    }
}
