//! Runs a query: finds or explains.

use super::place::{PageCursor, Place};
use super::plan::{Plan, Planner};
use super::request::{Explanation, Query};
use super::sort::Sorter;
use super::source::{Found, Matches, View, Walk};
use super::tally::QueryTally;
use crate::document::index::schema::{self, Index, Schema};
use crate::document::json::projection::Projection;
use crate::document::record::{self, Document};
use crate::observe::{Operation, Search};
use crate::{Family, Result, Snapshot};

/// A query in progress. It holds no view, so it serves snapshots and transactions alike.
pub(crate) struct Cursor {
    /// Its limit counts down as documents are handed out.
    query: Query,
    order: Order,
    projection: Option<Projection>,
    /// The last document that it has handed out.
    last: Option<Found>,
    /// `None` while nothing observes calls, and once the query has ended.
    tally: Option<Box<QueryTally>>,
}

#[expect(clippy::large_enum_variant, reason = "the simplest queries are spared an allocation")]
enum Order {
    /// The matches come in the query's order. The first few may lie up to this place.
    Given(Matches, Option<Place>),
    Sorted(Box<Sorter>),
}

impl Cursor {
    pub(crate) fn open(view: &mut View, query: &Query) -> Result<Cursor> {
        let (mut tally, after) = (QueryTally::begin(view, query), query.start()?);
        let projection = query.fields.as_deref().map(Projection::of).transpose()?;
        let schema = &Schema::decode(view.get(schema::KEY)?)?;
        let order =
            match (Planner { view, schema }).plan(&query.filter, &query.sorts, query.limit)? {
                Plan::ById(lookup) if query.sorts.is_empty() => {
                    let after = after.map(|place| place.key());
                    Order::Given(Matches::new(view, lookup, after.as_deref())?, None)
                }
                Plan::ByIndex(ordering) if let Some(walk) = ordering.plain_walk(after.as_ref()) => {
                    Order::Given(Matches::along(walk, ordering.lookup.exact), after)
                }
                plan => Order::Sorted(Box::new(Sorter::new(plan, after))),
            };
        tally.iter_mut().for_each(|it| it.leave(Operation::Query(order.search()), 0, Some(schema)));
        Ok(Cursor { query: query.clone(), order, projection, last: None, tally })
    }

    /// The next document. An error ends the cursor.
    pub(crate) fn next(&mut self, view: &mut View) -> Option<Result<Document>> {
        self.next_with(view, Document::new)
    }

    /// What `take` makes of the next document's id and row.
    #[inline]
    pub(super) fn next_with<T>(
        &mut self,
        view: &mut View,
        take: impl FnOnce(&[u8], &[u8]) -> Result<T>,
    ) -> Option<Result<T>> {
        let left = self.query.limit.checked_sub(1)?;
        self.tally.iter_mut().for_each(|tally| tally.enter());
        let taken = self.order.next(view, &self.query).transpose().map(|found| {
            let Found { key, row } = self.last.insert(found?);
            match &self.projection {
                Some(projection) => take(record::id_in(key), &record::projected(row, projection)),
                None => take(record::id_in(key), row),
            }
        });
        self.query.limit = if let Some(Ok(_)) = taken { left } else { 0 };
        if let Some(tally) = &mut self.tally {
            let found = usize::from(matches!(taken, Some(Ok(_))));
            tally.leave(Operation::Query(self.order.search()), found, None);
        }
        self.tally.take_if(|_| self.query.limit == 0);
        taken
    }

    /// Where it would go on.
    pub(super) fn page_cursor(&self) -> PageCursor {
        let Query { sorts, after, .. } = &self.query;
        let reached =
            self.last.as_ref().map(|last| PageCursor::new(sorts, Some(&last.place(sorts))));
        reached.or_else(|| after.clone()).unwrap_or_else(|| PageCursor::new(sorts, None))
    }
}

impl Order {
    #[inline]
    fn next(&mut self, view: &mut View, query: &Query) -> Result<Option<Found>> {
        match self {
            Order::Given(matches, None) => matches.next(view, query),
            Order::Given(matches, after) => loop {
                let found = matches.next(view, query)?;
                if found.as_ref().is_none_or(|it| Some(it.place(&query.sorts)) > *after) {
                    *after = None;
                    return Ok(found);
                }
            },
            Order::Sorted(sorter) => sorter.next(view, query),
        }
    }

    fn search(&self) -> Search {
        match self {
            Order::Given(matches, _) => matches.search(),
            Order::Sorted(sorter) => sorter.search,
        }
    }
}

pub(crate) fn explain(view: &mut View, query: &Query) -> Result<Explanation> {
    query.start()?;
    let schema = &Schema::decode(view.get(schema::KEY)?)?;
    let (lookup, is_in_order, has_ties) =
        match (Planner { view, schema }).plan(&query.filter, &query.sorts, query.limit)? {
            Plan::ByIndex(ordering) => (Some(ordering.lookup), true, !ordering.lead.is_whole),
            Plan::ById(lookup) => {
                let uses_index = Matches::new(view, lookup.clone(), None)?.uses_index();
                (lookup.filter(|_| uses_index), false, false)
            }
        };
    let mut explanation = Explanation {
        indexes: Vec::new(),
        sorts_in_memory: !is_in_order && !query.sorts.is_empty(),
        expected_entries: 0,
    };
    if let Some(lookup) = lookup {
        let used = schema.indexes.iter().filter(|index| lookup.index_ids.contains(&index.id));
        explanation.indexes = used.map(Index::name).collect();
        let stops =
            lookup.exact && (is_in_order || query.sorts.is_empty() && lookup.is_in_id_order());
        let most = if stops && !has_ties { query.limit } else { usize::MAX };
        let set_aside =
            Walk::glancing(lookup.set_aside.into_iter().collect()).count(view, usize::MAX)?;
        explanation.expected_entries = Walk::glancing(lookup.spans).count(view, most)? + set_aside;
    }
    Ok(explanation)
}

/// The documents that a query finds, read as they are asked for.
///
/// It shows the collection as it was when the query began, holds no lock, and ends after an error.
#[derive(derive_more::Debug)]
#[debug("Documents({:?})", family.name())]
#[must_use = "the documents are read by iterating"]
pub struct Documents {
    snapshot: Snapshot,
    family: Family,
    cursor: Cursor,
}

impl Documents {
    pub(crate) fn open(snapshot: Snapshot, family: &Family, query: &Query) -> Result<Documents> {
        let cursor = Cursor::open(&mut View::Snapshot(&snapshot, family), query)?;
        Ok(Documents { snapshot, family: family.clone(), cursor })
    }
}

impl Iterator for Documents {
    type Item = Result<Document>;

    fn next(&mut self) -> Option<Result<Document>> {
        self.cursor.next(&mut View::Snapshot(&self.snapshot, &self.family))
    }
}

impl std::iter::FusedIterator for Documents {}
