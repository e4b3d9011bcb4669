//! Reads a base without redb, which stops for good at the first damaged page and cannot open a
//! file whose header or allocator is damaged. This reader follows the last commit only, so it
//! never meets an older version of a row. It writes nothing.

mod free;
mod layer;
mod lists;
mod reader;
mod table;
mod walk;

use crate::base::table::rows;
use crate::model::{Bounds, Error, Merge, Result, Seq, TableId};
pub(super) use free::free_pages;
use kv_wal::fs::Fs;
use layer::Layer;
use lists::{Lists, list_trees, reasons};
use reader::NodeReader;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use table::Trees;
pub(crate) use table::{CheckedTable, CheckedTable as Table};

/// A base, as of the commit that was its last when this was opened.
#[derive(Debug)]
pub(crate) struct Salvage {
    pub path: PathBuf,
    reader: Option<NodeReader>,
    lists: Lists,
    /// The faults that belong to no one table.
    pub faults: Vec<String>,
}

impl Salvage {
    /// Reads the header and the lists of tables now, as the next commit may overwrite them. The
    /// tables can be read later, for as long as the caller holds a `Header` of this commit.
    /// `salt` seeds the page checksums and `least` is where the log starts, if those are known.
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
            return Ok(Salvage { path: path.to_owned(), reader: None, lists, faults });
        };
        let reader = NodeReader::new(file, path.to_owned(), salt)?;
        reader.check_format()?;
        let (roots, intact) = reader.roots();
        faults.extend((!intact).then(|| "its header is damaged".to_owned()));
        if let Some(roots) = roots {
            let (trees, names) = list_trees(&reader, roots.system);
            // If every page fails its checksum and yet matches its hash, the salt is the wrong one.
            if !intact && names.rows > 0 && names.healed_rows == names.rows {
                return Err(Error::misplaced(path, "belongs to another volume"));
            }
            let layers = trees.into_values().map(|tree| Layer::check(&reader, tree, |_, _| true));
            faults.extend(layers.chain([names]).flat_map(reasons));
            lists = Lists::read(&reader, roots.tables);
            faults.append(&mut lists.faults);
        }
        // A damaged header may have left only the commit before the last.
        if lists.trees.is_empty() && lists.lost_states || !intact && lists.position < least {
            lists = least.and_then(|least| Lists::search(&reader, least)).unwrap_or(Lists::gone());
        }
        if let Some(least) =
            least.filter(|_| lists.position.is_none() && !lists.lost_names.is_empty())
        {
            lists.search_states(&reader, least);
        }
        Ok(Salvage { path: path.to_owned(), reader: Some(reader), lists, faults })
    }

    /// Reads nothing more once `is_given_up` holds. What it finds is then meaningless.
    pub fn until(mut self, is_given_up: impl Fn() -> bool + Send + Sync + 'static) -> Salvage {
        if let Some(reader) = &mut self.reader {
            reader.is_given_up = Box::new(is_given_up);
        }
        self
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
    pub fn check(&self, id: TableId) -> CheckedTable {
        let (lists, state) = (&self.lists, self.lists.states.get(&id).map(Arc::as_ref));
        let tree = |name: String| lists.trees.get(name.as_bytes()).copied();
        let main = tree(rows::main_name(id));
        if state.is_none() && main.is_none() && (!lists.lost_states || lists.lost_names.is_empty())
        {
            return CheckedTable::default();
        }
        let Some((reader, runs)) = self.reader.as_ref().zip(lists.runs(id)) else {
            return CheckedTable::gone();
        };
        let runs = runs.into_iter().rev().map(|number| tree(rows::run_name(id, number))).collect();
        let trees = Trees { runs, main, expiries: tree(rows::expiry_name(id)) };
        let mut table = CheckedTable::check(reader, trees, state);
        if table.faults.is_empty() && table.lost().next().is_some() {
            table.faults.push(("one of its trees is missing".to_owned(), Some(Bounds::ALL)));
        }
        table
    }

    /// The entries of a checked table that are sure to be current. `withheld` is called for each
    /// that can be read, but may have a newer version among those that cannot.
    pub fn entries<'a>(
        &'a self,
        table: &'a CheckedTable,
        withheld: &'a (dyn Fn() + Sync),
    ) -> Option<Merge<'a>> {
        Some(table.entries(self.reader.as_ref()?, withheld))
    }
}
