//! One commit of the base, as readers see it. It never changes, so reading takes no lock.

use super::error::{At, Raw};
use super::handle::Handle;
use super::table::bloom;
use super::table::rows::{self, Reader};
use super::table::state::{TableState, Tables};
use crate::model::{Bounds, Direction, Entry, Expiry, Merge, Result, Seq, Source, TableId};
use ahash::AHashMap;
use redb::{ReadTransaction, ReadableTable};
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

struct OpenTable {
    state: Arc<TableState>,
    /// The runs, newest first, and then the main table. Opened on first use, and then kept.
    layers: OnceLock<Vec<Reader>>,
}

#[derive(derive_more::Debug)]
#[debug("Header({position:?})")]
pub(crate) struct Header {
    tables: AHashMap<TableId, OpenTable>,
    transaction: ReadTransaction,
    handle: Arc<Handle>,
    /// Tells the base that this commit's pages are still read.
    _commit: Arc<()>,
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
        commit: Arc<()>,
    ) -> Result<Header> {
        let table =
            |state: &Arc<TableState>| OpenTable { state: state.clone(), layers: OnceLock::new() };
        Ok(Header {
            tables: states.iter().map(|(id, state)| (*id, table(state))).collect(),
            first_expiry: states.values().map(|s| s.first_expiry).min().unwrap_or(Expiry::NEVER),
            has_runs: states.values().any(|state| state.has_runs()),
            run_rows: states.values().map(|state| state.run_rows()).sum(),
            transaction: handle.read()?,
            handle,
            _commit: commit,
            position,
            states,
        })
    }

    /// Whether the base holds the table. One that it does not hold reads as empty, without I/O.
    pub fn has(&self, id: TableId) -> bool {
        self.tables.contains_key(&id)
    }

    /// Whether the base has been poisoned or closed since this commit.
    pub fn is_stale(&self) -> bool {
        self.handle.broken.load(Ordering::Acquire)
    }

    fn layers<'a>(&self, id: TableId, table: &'a OpenTable) -> Raw<&'a [Reader]> {
        if let Some(layers) = table.layers.get() {
            return Ok(layers);
        }
        let runs = table.state.runs.iter().rev().map(|run| rows::run_name(id, run.number));
        let names = runs.chain([rows::main_name(id)]);
        let layers = names.map(|name| self.transaction.open_table(rows::table(&name)));
        let layers = layers.collect::<Result<_, _>>()?;
        Ok(table.layers.get_or_init(|| layers))
    }

    /// The key's entry, which may be expired or a deletion.
    pub fn get(&self, id: TableId, key: &[u8]) -> Result<Option<Entry>> {
        let Some(table) = self.tables.get(&id) else { return Ok(None) };
        let find = || -> Raw<Option<Entry>> {
            let hash = if table.state.has_runs() { bloom::hash(key) } else { 0 };
            let mut filters = table.state.runs.iter().rev().map(|run| run.filter.as_deref());
            for layer in self.layers(id, table)? {
                if filters.next().flatten().is_none_or(|filter| filter.may_contain(hash))
                    && let Some(stored) = layer.get(key)?
                {
                    return rows::entry(key, stored.value()).map(Some);
                }
            }
            Ok(None)
        };
        self.handle.shielded(|| find().at(&self.handle.path))
    }

    /// The tables' states, with the counts that a full checkpoint would leave. It reads all of
    /// each table that has runs or expired rows.
    pub fn recount(&self, now_us: u64) -> Result<Tables> {
        let mut states = Tables::clone(&self.states);
        for (id, state) in &mut states {
            if state.has_runs() || !state.first_expiry.is_live(|| now_us) {
                let state = Arc::make_mut(state);
                (state.rows, state.bytes) = (0, 0);
                let layers = self.scan(*id, &Bounds::ALL, Direction::Ascending)?;
                for entry in Merge::new(layers, Direction::Ascending) {
                    let entry = entry?;
                    if entry.expiry.is_live(|| now_us) {
                        state.rows += 1;
                        state.bytes += entry.bytes.len() as u64;
                    }
                }
            }
        }
        Ok(states)
    }

    /// The table's layers within `bounds`, newest first.
    pub fn scan(
        &self,
        id: TableId,
        bounds: &Bounds,
        direction: Direction,
    ) -> Result<Vec<Source<'static>>> {
        let Some(table) = self.tables.get(&id) else { return Ok(Vec::new()) };
        let source = |layer: &Reader| -> Result<Source<'static>> {
            let handle = self.handle.clone();
            let mut range = layer.range_owned(bounds.as_slices()).at(&handle.path)?;
            let mut next = move || -> Raw<Option<Entry>> {
                let row = match direction {
                    Direction::Ascending => range.next(),
                    Direction::Descending => range.next_back(),
                };
                let Some((key, stored)) = row.transpose()? else { return Ok(None) };
                rows::entry(key.value(), stored.value()).map(Some)
            };
            let step = move || handle.shielded(|| next().at(&handle.path)).transpose();
            Ok(Box::new(std::iter::from_fn(step)))
        };
        let layers = || self.layers(id, table).at(&self.handle.path);
        self.handle.shielded(|| layers()?.iter().map(source).collect())
    }
}
