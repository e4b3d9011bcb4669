//! One commit of the base, as readers see it. It never changes, so reading takes no lock of its own.

use super::handle::Handle;
use super::inventory::Inventory;
use super::rows::Rows;
use super::table::state::{TableState, Tables};
use super::table::{bloom, rows};
use super::tree::node::{Link, Tree};
use crate::model::{Bounds, Direction, Entry, Expiry, Pointer, Result, Seq, TableId};
use crate::shard::OnMiss;
use ahash::AHashMap;
use redb::ReadTransaction;
use std::sync::{Arc, OnceLock};

struct OpenTable {
    state: Arc<TableState>,
    /// The roots of the runs, newest first, and then of the main tree. They are found on first use.
    roots: OnceLock<Vec<Option<Link>>>,
}

#[derive(derive_more::Debug)]
#[debug("Header({position:?})")]
pub(crate) struct Header {
    tables: AHashMap<TableId, OpenTable>,
    list_of_trees: Option<Link>,
    /// Keeps redb from reusing this commit's pages.
    _transaction: ReadTransaction,
    handle: Arc<Handle>,
    /// Holds this commit's value files, and tells the base that the commit is still read.
    pub inventory: Arc<Inventory>,
    /// The last log record that it covers.
    pub position: Seq,
    pub states: Arc<Tables>,
    pub first_expiry: Expiry,
    pub has_runs: bool,
    pub run_rows: u64,
}

impl Header {
    pub(super) fn new(
        handle: Arc<Handle>,
        position: Seq,
        states: Arc<Tables>,
        inventory: Arc<Inventory>,
    ) -> Result<Header> {
        let table =
            |state: &Arc<TableState>| OpenTable { state: state.clone(), roots: OnceLock::new() };
        Ok(Header {
            tables: states.iter().map(|(id, state)| (*id, table(state))).collect(),
            first_expiry: states.values().map(|s| s.first_expiry).min().unwrap_or(Expiry::NEVER),
            has_runs: states.values().any(|state| state.has_runs()),
            run_rows: states.values().map(|state| state.run_rows()).sum(),
            _transaction: handle.read()?,
            list_of_trees: handle.pages.list_of_trees()?,
            handle,
            inventory,
            position,
            states,
        })
    }

    /// Whether the base holds the table. One that it does not hold reads as empty, without I/O.
    pub fn has(&self, id: TableId) -> bool {
        self.tables.contains_key(&id)
    }

    /// The size of the base's file now.
    pub fn file_bytes(&self) -> Result<u64> {
        self.handle.pages.file_bytes()
    }

    /// Whether the base has been poisoned or closed since this commit.
    pub fn is_stale(&self) -> bool {
        self.handle.poison.get().is_some()
    }

    #[inline]
    fn roots<'a>(
        &self,
        id: TableId,
        table: &'a OpenTable,
        on_miss: OnMiss,
    ) -> Result<&'a [Option<Link>]> {
        if let Some(roots) = table.roots.get() {
            return Ok(roots);
        }
        let (pages, runs) = (&self.handle.pages, table.state.runs.iter().rev());
        let root = |name: String| {
            let find = |list| pages.find(list, (name.as_bytes(), on_miss), Tree::listed);
            let tree = self.list_of_trees.map(find).transpose()?.flatten().flatten();
            tree.map(|tree| tree.root).ok_or_else(|| pages.malformed("the list of trees"))
        };
        let names = runs.map(|run| rows::run_name(id, run.number)).chain([rows::main_name(id)]);
        let roots = names.map(root).collect::<Result<_>>();
        let roots = roots.map_err(|error| self.handle.explain(error))?;
        Ok(table.roots.get_or_init(|| roots))
    }

    /// The key's entry as its tree has it. It may be expired, a deletion or a pointer.
    pub fn find(&self, id: TableId, key: &[u8], on_miss: OnMiss) -> Result<Option<Entry>> {
        let Some(table) = self.tables.get(&id) else { return Ok(None) };
        let hash = if table.state.has_runs() { bloom::hash(key) } else { 0 };
        let mut filters = table.state.runs.iter().rev().map(|run| run.filter.as_deref());
        let (pages, take) =
            (&self.handle.pages, |stored: &[u8]| rows::decode(key, stored).map(Entry::new));
        for root in self.roots(id, table, on_miss)? {
            if filters.next().flatten().is_none_or(|filter| filter.may_contain(hash))
                && let Some(root) = root
                && let Some(entry) = pages
                    .find(*root, (key, on_miss), take)
                    .map_err(|error| self.handle.explain(error))?
            {
                return entry.map(Some).ok_or_else(|| pages.malformed("a row"));
            }
        }
        Ok(None)
    }

    /// Prepares the processor for finding these keys in the main tree. It reads no file.
    pub fn prefetch(&self, id: TableId, keys: &[&[u8]]) {
        let roots = self.tables.get(&id).and_then(|table| table.roots.get());
        if let Some(Some(root)) = roots.and_then(|roots| roots.last()) {
            self.handle.pages.prefetch(*root, keys);
        }
    }

    /// An entry of its own, with the value in place of any pointer.
    pub fn resolve(&self, entry: Entry, on_miss: OnMiss) -> Result<Entry> {
        self.handle.values.resolve(entry, on_miss).map_err(|error| self.handle.explain(error))
    }

    /// The tables' states, with the counts that a full checkpoint would leave. It reads all of
    /// each table that has runs or expired rows.
    pub fn recount(&self, now_us: u64) -> Result<Tables> {
        let mut states = Tables::clone(&self.states);
        for (id, state) in &mut states {
            if state.has_runs() || !state.first_expiry.is_live(|| now_us) {
                let state = Arc::make_mut(state);
                (state.rows, state.bytes) = (0, 0);
                let mut rows = self.rows(*id, &Bounds::ALL)?;
                while rows.step()? {
                    if rows.expiry().is_live(|| now_us) {
                        state.rows += 1;
                        state.bytes += Pointer::row_bytes(rows.row());
                    }
                }
            }
        }
        Ok(states)
    }

    /// The table's rows in key order, for the store's own work. Nothing is cached.
    pub fn rows(&self, id: TableId, bounds: &Bounds) -> Result<Rows> {
        let mut rows = Rows::new(self.handle.clone(), Direction::Ascending, OnMiss::Bypass);
        self.seek(&mut rows, id, bounds).map(|()| rows)
    }

    /// As [`Header::rows`], without the runs.
    pub(super) fn main_rows(&self, id: TableId, bounds: &Bounds) -> Result<Rows> {
        let mut rows = Rows::new(self.handle.clone(), Direction::Ascending, OnMiss::Bypass);
        let roots = self.roots_of(id)?;
        rows.seek(&roots[roots.len().saturating_sub(1)..], bounds).map(|()| rows)
    }

    /// Rows for a user's scan, which has none until it seeks.
    #[inline]
    pub fn scan(&self, direction: Direction) -> Rows {
        Rows::new(self.handle.clone(), direction, OnMiss::Cache)
    }

    /// Starts its own `rows` again, within `bounds`.
    pub fn seek(&self, rows: &mut Rows, id: TableId, bounds: &Bounds) -> Result<()> {
        rows.seek(if bounds.is_empty() { &[] } else { self.roots_of(id)? }, bounds)
    }

    fn roots_of(&self, id: TableId) -> Result<&[Option<Link>]> {
        self.tables.get(&id).map_or(Ok(&[]), |table| self.roots(id, table, OnMiss::Cache))
    }
}
