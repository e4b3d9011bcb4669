//! Which tables a base holds, and where their trees are.

use super::layer::Layer;
use super::reader::NodeReader;
use super::walk::{Visit, Walk};
use crate::base::table::rows;
use crate::base::table::state::{self, META, POSITION_KEY, Tables};
use crate::base::tree::node::{Link, Node, Tree};
use crate::model::{Bounds, Seq, TableId};
use std::collections::{BTreeMap, BTreeSet};

/// redb's list of trees and our list of tables. Either is enough to tell which tables there are.
#[derive(Debug, Default)]
pub(super) struct Lists {
    pub trees: BTreeMap<Vec<u8>, Tree>,
    pub lost_names: Vec<Bounds>,
    pub states: Tables,
    pub lost_states: bool,
    pub position: Option<Seq>,
    pub faults: Vec<String>,
}

pub(super) fn list_trees(reader: &NodeReader, list: Tree) -> (BTreeMap<Vec<u8>, Tree>, Layer) {
    let mut trees = BTreeMap::new();
    let layer = Layer::check(reader, list, |name, definition| {
        Tree::listed(definition).map(|tree| trees.insert(name.to_vec(), tree)).is_some()
    });
    (trees, layer)
}

pub(super) fn reasons(layer: Layer) -> impl Iterator<Item = String> {
    layer.faults.into_iter().map(|(reason, _)| reason)
}

impl Lists {
    pub fn gone() -> Lists {
        Lists { lost_names: vec![Bounds::ALL], lost_states: true, ..Lists::default() }
    }

    pub fn read(reader: &NodeReader, list: Tree) -> Lists {
        let (mut trees, names) = list_trees(reader, list);
        // None of our trees has a fixed width, and one that claimed it would escape the check of its order.
        trees.values_mut().for_each(|tree| tree.widths = [None; 2]);
        let mut lists = Lists { trees, lost_names: names.lost.clone(), ..Lists::default() };
        let states = match lists.trees.get(META.as_bytes()) {
            Some(&meta) => Layer::check(reader, meta, |key, value| lists.add(key, value)),
            None if names.has_lost(META.as_bytes()) => Layer::gone(),
            None => {
                lists.position = Some(Seq(0));
                Layer::default()
            }
        };
        lists.lost_states = !states.lost.is_empty();
        lists.faults.extend(reasons(names).chain(reasons(states)));
        lists
    }

    fn add(&mut self, key: &[u8], value: &[u8]) -> bool {
        state::read_row(key, value, &mut self.position, &mut self.states).is_some()
    }

    /// For when nothing leads to the last commit. Searches the file for a list of trees that the
    /// log can bring up to date: one whose position is `least` or later.
    pub fn search(reader: &NodeReader, least: Seq) -> Option<Lists> {
        let found =
            roots(reader, |key| key == META.as_bytes()).map(|list| Lists::read(reader, list));
        let usable = |lists: &Lists| !lists.lost_states && lists.position >= Some(least);
        // What was found may be only the first page of a longer list.
        let lost_names = vec![Bounds::ALL];
        Some(Lists { lost_names, ..found.filter(usable).max_by_key(|lists| lists.position)? })
    }

    /// For when nothing leads to our list of tables. Searches the file for one at this position.
    /// Only a commit that moves the position adds runs, so any such list names them all.
    pub fn search_states(&mut self, reader: &NodeReader, position: Seq) {
        let first_row = (POSITION_KEY, &position.0.to_le_bytes()[..]);
        let starts_right = |tree: &Tree| match Walk::new(reader, *tree).next() {
            Some(Visit::Leaf(leaf, ..)) => leaf.rows().next() == Some(first_row),
            _ => false,
        };
        for tree in roots(reader, |key| key.len() <= size_of::<TableId>()).filter(starts_right) {
            Layer::check(reader, tree, |key, value| self.add(key, value));
        }
    }

    /// The numbers of a table's runs, oldest first. `None` if they cannot be known.
    pub fn runs(&self, id: TableId) -> Option<Vec<u64>> {
        if let Some(state) = self.states.get(&id) {
            return Some(state.runs.iter().map(|run| run.number).collect());
        }
        let first = rows::run_name(id, 0);
        let prefix = first.strip_suffix('0')?.as_bytes();
        let names = self.trees.range(prefix.to_vec()..).map_while(|(n, _)| n.strip_prefix(prefix));
        let numbers = names.filter_map(|number| str::from_utf8(number).ok()?.parse().ok());
        self.lost_names.is_empty().then(|| Vec::from_iter(BTreeSet::from_iter(numbers)))
    }
}

/// Every intact page, current or free, whose first key is `wanted`, as the root of a tree.
fn roots<'a>(
    reader: &'a NodeReader,
    wanted: impl Fn(&[u8]) -> bool + 'a,
) -> impl Iterator<Item = Tree> + 'a {
    (1..reader.pages).filter_map(move |first_page| {
        let bytes = reader.read(first_page, 1);
        let node = Node::decode(&bytes, [None; 2])?;
        let root = Some(Link { first_page, pages: 1, checksum: node.checksum });
        (wanted(&bytes[node.keys.first()?.clone()])
            && reader.failing(first_page, &bytes).is_empty())
        .then_some(Tree { root, ..Tree::default() })
    })
}
