//! Where a query's candidates come from: the documents themselves, or stretches of an index.

use super::plan::{Lookup, Span, Spans, Width};
use super::request::Query;
use crate::document::index::entry::{self, GREATEST, LEAST};
use crate::document::json::order::Key;
use crate::document::record::{self, DOCUMENTS, Document};
use crate::engine::Call;
use crate::engine::read::stored::Need;
use crate::shard::PREFETCHED_KEYS;
use crate::{Error, ErrorKind, Family, Result, Scan, Snapshot, Transaction, Value};

/// A lookup whose ids outgrow this is so wide that scanning the collection takes its place.
const MAX_GATHERED_BYTES: usize = 16 << 20;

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

    pub(crate) fn document(&mut self, id: &str) -> Result<Option<Document>> {
        Document::read(id, |key| match self {
            View::Snapshot(snapshot, family) => snapshot.get(family, key),
            View::Transaction(txn, family) => txn.get(family, key),
        })
    }

    /// The row of a document that this view is known to hold.
    pub(super) fn listed(&mut self, key: Key) -> Result<Found> {
        let Some(row) = self.get(&key)? else {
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

/// Walks the entries of some spans, and gives the keys of their documents.
pub(super) struct Walk {
    spans: smallvec::IntoIter<[Span; 1]>,
    current: Option<Scan>,
    backwards: bool,
    /// Entries without these flags are passed over.
    required_flags: u8,
}

impl Walk {
    pub(super) fn new(spans: Spans) -> Walk {
        Walk { spans: spans.into_iter(), current: None, backwards: false, required_flags: 0 }
    }

    /// Meets each document once, at the value that it sorts by.
    fn sorted(spans: Spans, descending: bool) -> Walk {
        let required_flags = if descending { GREATEST } else { LEAST };
        Walk { backwards: descending, required_flags, ..Walk::new(spans) }
    }

    pub(super) fn next(&mut self, view: &mut View) -> Result<Option<Key>> {
        loop {
            let scanned = self.current.as_mut().and_then(|scan| step(scan, self.backwards));
            let (flags, key) = if let Some(found) = scanned {
                let (key, row) = found?;
                entry::decode(&key, &row).map(|(flags, id)| (flags, record::key(id)))?
            } else {
                self.current = None;
                let Some(span) = step(&mut self.spans, self.backwards) else { return Ok(None) };
                if span.width != Width::Claim {
                    self.current = Some(view.range(&span.start, &span.end));
                    continue;
                }
                let Some(row) = view.get(&span.start)? else { continue };
                entry::decode(&span.start, &row).map(|(flags, id)| (flags, record::key(id)))?
            };
            if flags & self.required_flags == self.required_flags {
                return Ok(Some(key));
            }
        }
    }
}

fn step<I: DoubleEndedIterator>(items: &mut I, backwards: bool) -> Option<I::Item> {
    if backwards { items.next_back() } else { items.next() }
}

/// The documents that match a filter, one at a time.
pub(super) struct Matches {
    candidates: Candidates,
    exact: bool,
    /// The next candidates, whose documents have been prefetched. The first comes last.
    ahead: Vec<Key>,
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
    fn new(candidates: Candidates, exact: bool) -> Matches {
        Matches { candidates, exact, ahead: Vec::new(), error: None, examined: 0 }
    }

    pub(super) fn by_id(view: &mut View, lookup: Option<Lookup>) -> Result<Matches> {
        if let Some(Lookup { spans, exact, .. }) = lookup {
            if let [Span { width: Width::Claim | Width::Value, .. }] = *spans {
                return Ok(Matches::new(Candidates::Walked(Walk::new(spans)), exact));
            }
            if let Some(keys) = gather(view, spans)? {
                return Ok(Matches::new(Candidates::Gathered(keys.into_iter()), exact));
            }
        }
        let everything = view.range(DOCUMENTS[0], DOCUMENTS[1]);
        Ok(Matches::new(Candidates::Everything(everything), false))
    }

    pub(super) fn by_index(lookup: Lookup, descending: bool) -> Matches {
        Matches::new(Candidates::Walked(Walk::sorted(lookup.spans, descending)), lookup.exact)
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
            let found = scan.next().transpose()?;
            return Ok(found.map(|(key, row)| Found { key: Key::from_slice(&key), row }));
        }
        if self.ahead.is_empty() && self.error.is_none() {
            self.error = self.read_ahead(view, wanted).err();
            self.ahead.reverse();
        }
        match self.ahead.pop() {
            Some(key) => view.listed(key).map(Some),
            None => self.error.take().map_or(Ok(None), Err),
        }
    }

    fn read_ahead(&mut self, view: &mut View, wanted: usize) -> Result<()> {
        // A transaction would conflict over all that it had read ahead.
        let is_snapshot = matches!(view, View::Snapshot(..));
        let most = if is_snapshot { wanted.clamp(1, PREFETCHED_KEYS) } else { 1 };
        while self.ahead.len() < most {
            let key = match &mut self.candidates {
                Candidates::Everything(_) => None,
                Candidates::Walked(walk) => walk.next(view)?,
                Candidates::Gathered(keys) => keys.next(),
            };
            let Some(key) = key else { break };
            self.ahead.push(key);
        }
        if let View::Snapshot(snapshot, family) = view {
            snapshot.view.prefetch(&family.state, &self.ahead);
        }
        Ok(())
    }
}

/// The distinct document keys in `spans`, in order, unless there are too many to hold.
fn gather(view: &mut View, spans: Spans) -> Result<Option<Vec<Key>>> {
    let (mut walk, mut keys, mut bytes) = (Walk::new(spans), Vec::new(), 0);
    while let Some(key) = walk.next(view)? {
        bytes += size_of::<Key>() + if key.spilled() { key.len() } else { 0 };
        if bytes > MAX_GATHERED_BYTES {
            return Ok(None);
        }
        keys.push(key);
    }
    keys.sort_unstable();
    keys.dedup();
    Ok(Some(keys))
}
