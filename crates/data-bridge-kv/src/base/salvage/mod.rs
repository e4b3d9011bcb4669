//! Reads a base without redb, which stops for good at the first damaged page and cannot open a
//! file whose header or allocator is damaged. This reader follows the last commit only, so it
//! never meets an older version of a row. It writes nothing.

mod layer;
mod node;
mod source;
mod table;
mod walk;

use super::rows;
use super::state::{META, POSITION_KEY, TableState};
use crate::model::{Bounds, Error, Merge, Result, Seq, TableId};
use kv_wal::fs::Fs;
use layer::Layer;
use node::{Node, Pointer, Tree};
use source::Source;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
pub(crate) use table::Table;
use table::Trees;

/// A base, as of the commit that was its last when this was opened.
#[derive(Debug)]
pub(crate) struct Salvage {
    pub path: PathBuf,
    source: Option<Source>,
    lists: Lists,
    /// Those that belong to no table.
    pub faults: Vec<String>,
}

/// redb's list of trees and our list of tables. Either is enough to tell which tables there are.
#[derive(Debug, Default)]
struct Lists {
    trees: BTreeMap<Vec<u8>, Tree>,
    lost_names: Vec<Bounds>,
    states: BTreeMap<TableId, TableState>,
    lost_states: bool,
    position: Option<Seq>,
    faults: Vec<String>,
}

fn list_trees(source: &Source, list: Tree) -> (BTreeMap<Vec<u8>, Tree>, Layer) {
    let mut trees = BTreeMap::new();
    let layer = Layer::check(source, list, |name, definition| {
        Tree::listed(definition).map(|tree| trees.insert(name.to_vec(), tree)).is_some()
    });
    (trees, layer)
}

fn reasons(layer: Layer) -> impl Iterator<Item = String> {
    layer.faults.into_iter().map(|(reason, _)| reason)
}

impl Lists {
    fn gone() -> Lists {
        Lists { lost_names: vec![Bounds::ALL], lost_states: true, ..Lists::default() }
    }

    fn read(source: &Source, list: Tree) -> Lists {
        let (trees, names) = list_trees(source, list);
        let mut lists = Lists { trees, lost_names: names.lost.clone(), ..Lists::default() };
        let states = match lists.trees.get(META.as_bytes()) {
            Some(&meta) => Layer::check(source, meta, |key, value| lists.add(key, value).is_some()),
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

    fn add(&mut self, key: &[u8], value: &[u8]) -> Option<()> {
        if key == POSITION_KEY {
            self.position = Some(Seq(u64::from_le_bytes(value.try_into().ok()?)));
        } else {
            let id = TableId(u64::from_be_bytes(key.try_into().ok()?));
            self.states.insert(id, TableState::decode(value)?);
        }
        Some(())
    }

    /// With the way to the last commit lost, looks through the file for a list of trees that the
    /// log can bring up to date: one whose position is `least` or later.
    fn search(source: &Source, least: Seq) -> Option<Lists> {
        let candidate = |first_page| {
            let bytes = source.read(first_page, 1);
            let node = Node::decode(&bytes, [None; 2]).filter(|node| node.children.is_empty())?;
            (bytes[node.keys.first()?.clone()] == *META.as_bytes()).then_some(())?;
            source.failing(first_page, &bytes).is_empty().then_some(())?;
            let root = Some(Pointer { first_page, pages: 1, checksum: node.checksum });
            let list = Tree { root, rows: node.keys.len() as u64, ..Tree::default() };
            Some(Lists::read(source, list))
        };
        let usable = |lists: &Lists| !lists.lost_states && lists.position >= Some(least);
        (1..source.pages).filter_map(candidate).filter(usable).max_by_key(|lists| lists.position)
    }

    /// The numbers of a table's runs, oldest first. `None` if they cannot be known.
    fn runs(&self, id: TableId) -> Option<Vec<u64>> {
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

impl Salvage {
    /// Reads what the next commit may overwrite. The tables stay put while a header pins them.
    /// `salt` is for the sums of pages, and `least` is where the log starts, if those are known.
    ///
    /// It fails with `Corrupt` only if the file is some other volume's.
    pub fn open(
        fs: &dyn Fs,
        path: &Path,
        salt: Option<u64>,
        least: Option<Seq>,
    ) -> Result<Salvage> {
        let (mut faults, mut lists) = (Vec::new(), Lists::gone());
        let Some(file) = kv_wal::salvage::open_if_there(fs, path).map_err(Error::log)? else {
            faults.push("the file is missing".to_owned());
            return Ok(Salvage { path: path.to_owned(), source: None, lists, faults });
        };
        let source = Source::new(file, path.to_owned(), salt)?;
        let (roots, intact) = source.roots();
        faults.extend((!intact).then(|| "its header is damaged".to_owned()));
        if let Some(roots) = roots {
            let (trees, names) = list_trees(&source, roots.system);
            if !intact && names.rows > 0 && names.healed_rows == names.rows {
                return Err(Error::misplaced(path, "belongs to another volume"));
            }
            let layers = trees.into_values().map(|tree| Layer::check(&source, tree, |_, _| true));
            faults.extend(layers.chain([names]).flat_map(reasons));
            lists = Lists::read(&source, roots.tables);
            faults.append(&mut lists.faults);
        }
        // A damaged header may have left only the commit before the last.
        if lists.trees.is_empty() && lists.lost_states || !intact && lists.position < least {
            lists = least.and_then(|least| Lists::search(&source, least)).unwrap_or(Lists::gone());
        }
        Ok(Salvage { path: path.to_owned(), source: Some(source), lists, faults })
    }

    /// The last log record that it covers, unless that is lost.
    pub fn position(&self) -> Option<Seq> {
        self.lists.position
    }

    /// The tables that it is known to have held.
    pub fn table_ids(&self) -> BTreeSet<TableId> {
        let id = |name: &Vec<u8>| str::from_utf8(name.strip_prefix(b"t")?).ok()?.parse().ok();
        let named = self.lists.trees.keys().filter_map(id).map(TableId);
        named.chain(self.lists.states.keys().copied()).collect()
    }

    /// Reads all of a table. One that the base never held is empty.
    pub fn check(&self, id: TableId) -> Table {
        let (lists, state) = (&self.lists, self.lists.states.get(&id));
        let tree = |name: String| lists.trees.get(name.as_bytes()).copied();
        let main = tree(rows::main_name(id));
        if state.is_none() && main.is_none() && (!lists.lost_states || lists.lost_names.is_empty())
        {
            return Table::default();
        }
        let Some((source, runs)) = self.source.as_ref().zip(lists.runs(id)) else {
            return Table::gone();
        };
        let runs = runs.into_iter().rev().map(|number| tree(rows::run_name(id, number))).collect();
        let trees = Trees { runs, main, expiries: tree(rows::expiry_name(id)) };
        let mut table = Table::check(source, trees, state);
        if table.faults.is_empty() && table.lost().next().is_some() {
            table.faults.push(("one of its trees is missing".to_owned(), Some(Bounds::ALL)));
        }
        table
    }

    /// The entries of a checked table that are sure to be current. `withheld` is called for each
    /// that can be read, but may have a newer version among those that cannot.
    pub fn entries<'a>(
        &'a self,
        table: &'a Table,
        withheld: &'a (dyn Fn() + Sync),
    ) -> Option<Merge<'a>> {
        Some(table.entries(self.source.as_ref()?, withheld))
    }
}
