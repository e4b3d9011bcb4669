//! Where a query's candidates come from: the documents themselves, or stretches of an index.
//! Here they come in the order of their ids, or in that of one walk.

use std::cell::Cell;

use super::lookup::{Lookup, Span, Spans, Width, joined};
use super::place::{Place, Sort};
use super::request::Query;
use crate::document::index::entry::{self, ONLY};
use crate::document::json::order::Key;
use crate::document::record::{self, DOCUMENTS, Document};
use crate::engine::read::stored::Need;
use crate::engine::{Call, Generation};
use crate::model::{Bounds, Direction};
use crate::observe::Search;
use crate::shard::PREFETCHED_KEYS;
use crate::{Error, ErrorKind, Family, Result, Scan, Snapshot, Transaction, Value};

/// A lookup whose ids outgrow this is so wide that scanning the collection takes its place.
const MAX_GATHERED_BYTES: usize = 16 << 20;

thread_local! {
    static ROWS_READ: Cell<u64> = const { Cell::new(0) };
}

#[inline]
fn count_row() {
    ROWS_READ.set(ROWS_READ.get() + 1);
}

/// Internal: how many index entries and documents the queries of this thread have read.
pub fn rows_read_by_queries() -> u64 {
    ROWS_READ.get()
}

/// One consistent view of a collection's family.
pub(crate) enum View<'a> {
    Snapshot(&'a Snapshot, &'a Family),
    Transaction(&'a mut Transaction, &'a Family),
}

impl View<'_> {
    pub(super) fn get(&mut self, key: &[u8]) -> Result<Option<Value>> {
        Ok(match self {
            View::Snapshot(snapshot, family) => {
                snapshot.read(Call::BLOCKING, family, (key, Need::Value))?.map(|it| it.to_value())
            }
            View::Transaction(txn, family) => txn.get_row(family, key)?.map(|(row, _)| row),
        })
    }

    pub(super) fn range(&mut self, start: &[u8], end: &[u8]) -> Scan {
        match self {
            View::Snapshot(snapshot, family) => snapshot.range(family, start..end),
            View::Transaction(txn, family) => txn.range(family, start..end),
        }
    }

    /// A scan on which no answer depends, and which so is no cause of a conflict.
    fn glance(&mut self, start: &[u8], end: &[u8]) -> Scan {
        match self {
            View::Transaction(txn, family) => txn.unwatched_scan(family, Bounds::of(start..end)),
            View::Snapshot(..) => self.range(start, end),
        }
    }

    /// About how many rows the collection has, with those of its indexes.
    pub(super) fn rough_rows(&self) -> usize {
        match self {
            View::Snapshot(snapshot, family) => snapshot.view.rough_rows(&family.state),
            View::Transaction(txn, family) => txn.view().rough_rows(&family.state),
        }
    }

    /// How many candidates to read ahead. A transaction would conflict over all of those.
    pub(super) fn read_ahead_count(&self, wanted: usize) -> usize {
        if let View::Snapshot(..) = self { wanted.clamp(1, PREFETCHED_KEYS) } else { 1 }
    }

    pub(super) fn prefetch(&self, keys: &[impl AsRef<[u8]>]) {
        if let View::Snapshot(snapshot, family) = self {
            snapshot.view.prefetch(&family.state, keys);
        }
    }

    pub(crate) fn document(&mut self, id: &str) -> Result<Option<Document>> {
        Document::read(id, |key| match self {
            View::Snapshot(snapshot, family) => snapshot.get(family, key),
            View::Transaction(txn, family) => txn.get(family, key),
        })
    }

    /// The table that [`View::listed_in`] may read, unless this is a transaction's view.
    fn table(&self) -> Result<Option<Generation>> {
        match self {
            View::Snapshot(snapshot, family) => snapshot.view.table(Call::BLOCKING, &family.state),
            View::Transaction(..) => Ok(None),
        }
    }

    /// The row of a document that this view is known to hold.
    pub(super) fn listed(&mut self, key: Key) -> Result<Found> {
        self.listed_in(None, key)
    }

    #[inline]
    fn listed_in(&mut self, table: Option<Generation>, key: Key) -> Result<Found> {
        count_row();
        let row = match (&*self, table) {
            (View::Snapshot(Snapshot { view }, family), Some(table)) => {
                let address = view.tenant.env.memory.shards.address(table.cache_id, &key);
                let entry =
                    view.get_at(Call::BLOCKING, &family.state, (table, &address), Need::Value)?;
                entry.map(|entry| entry.to_value())
            }
            _ => self.get(&key)?,
        };
        let Some(row) = row else {
            let id = String::from_utf8_lossy(record::id_in(&key));
            let message = format!("an index lists the absent document {id:?}; repair the store");
            return Err(Error::new(ErrorKind::Corrupt, message));
        };
        Ok(Found { key, row })
    }
}

/// A document's key and row.
pub(super) struct Found {
    pub(super) key: Key,
    pub(super) row: Value,
}

impl Found {
    pub(super) fn place(&self, sorts: &[Sort]) -> Place {
        Place::of(sorts, record::id_in(&self.key), record::json_in(&self.row))
    }
}

/// Walks the entries of some spans.
pub(super) struct Walk {
    spans: smallvec::IntoIter<[Span; 1]>,
    current: Option<Scan>,
    direction: Direction,
    /// Entries without these flags are passed over.
    required_flags: u8,
    is_glance: bool,
}

/// An entry of an index.
pub(super) struct Met<'a> {
    pub(super) key: &'a [u8],
    pub(super) flags: u8,
    pub(super) id: &'a [u8],
}

impl Walk {
    pub(super) fn new(spans: Spans, direction: Direction, required_flags: u8) -> Walk {
        Walk {
            spans: spans.into_iter(),
            current: None,
            direction,
            required_flags,
            is_glance: false,
        }
    }

    /// Meets the entries of a lookup's spans that count.
    pub(super) fn of(lookup: Lookup) -> Walk {
        let required_flags = if lookup.set_aside.is_some() { ONLY } else { 0 };
        Walk::new(lookup.spans, Direction::Ascending, required_flags)
    }

    /// Meets every entry, only to learn how many there are.
    pub(super) fn glancing(spans: Spans) -> Walk {
        Walk { is_glance: true, ..Walk::new(spans, Direction::Ascending, 0) }
    }

    /// What `take` makes of the next entry.
    #[inline]
    pub(super) fn next<T>(
        &mut self,
        view: &mut View,
        take: impl Fn(Met<'_>) -> T,
    ) -> Result<Option<T>> {
        let required_flags = self.required_flags;
        let meet = |key: &[u8], row: &[u8]| {
            count_row();
            let (flags, id) = entry::decode(key, row)?;
            Ok((flags & required_flags == required_flags).then(|| take(Met { key, flags, id })))
        };
        loop {
            let met: Result<_> =
                match self.current.as_mut().and_then(|scan| scan.lend(self.direction, meet)) {
                    Some(met) => met?,
                    None => {
                        self.current = None;
                        let is_ascending = self.direction == Direction::Ascending;
                        let span =
                            if is_ascending { self.spans.next() } else { self.spans.next_back() };
                        let Some(Span { start, end, width }) = span else { return Ok(None) };
                        if width != Width::Claim {
                            self.current = Some(if self.is_glance {
                                view.glance(&start, &end)
                            } else {
                                view.range(&start, &end)
                            });
                            continue;
                        }
                        view.get(&start)?.map_or(Ok(None), |row| meet(&start, &row))
                    }
                };
            if let Some(met) = met? {
                return Ok(Some(met));
            }
        }
    }

    /// The key of the next entry's document.
    pub(super) fn next_key(&mut self, view: &mut View) -> Result<Option<Key>> {
        self.next(view, |met| record::key(met.id))
    }

    /// How many entries are left, up to `most`.
    pub(super) fn count(mut self, view: &mut View, most: usize) -> Result<usize> {
        let mut count = 0;
        while count < most && self.next(view, |_| ())?.is_some() {
            count += 1;
        }
        Ok(count)
    }
}

/// The documents that match a filter, one at a time.
pub(super) struct Matches {
    candidates: Candidates,
    exact: bool,
    /// The next candidates, whose documents have been prefetched. The first comes last.
    ahead: Vec<Key>,
    table: Option<Generation>,
    /// The error that ended those, which is reported after them.
    error: Option<Error>,
    /// How many candidates it has read.
    pub(super) examined: usize,
}

enum Candidates {
    Everything(Scan),
    Walked(Walk),
    Gathered(std::vec::IntoIter<Key>),
}

impl Matches {
    fn of(candidates: Candidates, exact: bool) -> Matches {
        Matches { candidates, exact, ahead: Vec::new(), table: None, error: None, examined: 0 }
    }

    /// Those in the lookup, or in the whole collection, whose keys come after `after`.
    pub(super) fn new(
        view: &mut View,
        lookup: Option<Lookup>,
        after: Option<&[u8]>,
    ) -> Result<Matches> {
        let first = after.map_or_else(|| DOCUMENTS[0].into(), |key| joined(key, &[0]));
        if let Some(mut lookup) = lookup {
            let exact = lookup.exact && lookup.set_aside.is_none();
            let has_claim = matches!(*lookup.spans, [Span { width: Width::Claim, .. }]);
            // A claim has no id in its key, so a walk cannot start after one.
            if lookup.is_in_id_order() && !(has_claim && after.is_some()) {
                lookup
                    .spans
                    .iter_mut()
                    .for_each(|span| span.start.extend_from_slice(record::id_in(&first)));
                return Ok(Matches::along(Walk::of(lookup), exact));
            }
            if let Some(keys) = gather(view, lookup.all_spans(), &first)? {
                return Ok(Matches::of(Candidates::Gathered(keys.into_iter()), exact));
            }
        }
        Ok(Matches::of(Candidates::Everything(view.range(&first, DOCUMENTS[1])), false))
    }

    /// Those that a walk meets, in its order. If it is `exact`, they all match.
    pub(super) fn along(walk: Walk, exact: bool) -> Matches {
        Matches::of(Candidates::Walked(walk), exact)
    }

    /// Those among the documents that a lookup has set aside.
    pub(super) fn set_aside(list: Span) -> Matches {
        Matches::along(Walk::new([list].into(), Direction::Ascending, 0), false)
    }

    pub(super) fn search(&self) -> Search {
        Search { uses_index: self.uses_index(), sorts_in_memory: false, examined: self.examined }
    }

    pub(super) fn uses_index(&self) -> bool {
        !matches!(self.candidates, Candidates::Everything(_))
    }

    pub(super) fn next(&mut self, view: &mut View, query: &Query) -> Result<Option<Found>> {
        while let Some(found) = self.next_candidate(view, query.limit)? {
            self.examined += 1;
            if self.exact || query.filter.matches(record::json_in(&found.row)) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    fn next_candidate(&mut self, view: &mut View, wanted: usize) -> Result<Option<Found>> {
        if let Candidates::Everything(scan) = &mut self.candidates {
            count_row();
            let found = scan.next().transpose()?;
            return Ok(found.map(|(key, row)| Found { key: Key::from_slice(&key), row }));
        }
        if self.ahead.is_empty() && self.error.is_none() {
            self.error = self.read_ahead(view, wanted).err();
            self.ahead.reverse();
        }
        match self.ahead.pop() {
            Some(key) => view.listed_in(self.table, key).map(Some),
            None => self.error.take().map_or(Ok(None), Err),
        }
    }

    fn read_ahead(&mut self, view: &mut View, wanted: usize) -> Result<()> {
        let most = view.read_ahead_count(wanted);
        self.table = view.table()?;
        self.ahead.reserve_exact(most);
        while self.ahead.len() < most {
            let key = match &mut self.candidates {
                Candidates::Everything(_) => None,
                Candidates::Walked(walk) => walk.next_key(view)?,
                Candidates::Gathered(keys) => keys.next(),
            };
            let Some(key) = key else { break };
            self.ahead.push(key);
        }
        view.prefetch(&self.ahead);
        Ok(())
    }
}

/// The distinct document keys in `spans` from `first` on, in order, unless there are too many to hold.
fn gather(view: &mut View, spans: Spans, first: &[u8]) -> Result<Option<Vec<Key>>> {
    let (mut walk, mut keys, mut bytes) =
        (Walk::new(spans, Direction::Ascending, 0), Vec::new(), 0);
    while let Some(key) = walk.next_key(view)? {
        bytes += size_of::<Key>() + if key.spilled() { key.len() } else { 0 };
        if bytes > MAX_GATHERED_BYTES {
            return Ok(None);
        }
        keys.push(key);
    }
    keys.retain(|key| key[..] >= *first);
    keys.sort_unstable();
    keys.dedup();
    Ok(Some(keys))
}
