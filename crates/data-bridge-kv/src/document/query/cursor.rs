//! Runs a query: finds or explains.

use super::place::{PageCursor, Place};
use super::plan::{Plan, Planner};
use super::request::{Explanation, Query};
use super::sort::Sorter;
use super::source::{Found, Matches, View, Walk};
use super::tally::QueryTally;
use crate::document::index::schema::{self, Index, Schema};
use crate::document::json::order::Key;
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
    /// `None` while nothing observes calls, and once the query has ended.
    tally: Option<Box<QueryTally>>,
}

#[expect(clippy::large_enum_variant, reason = "the simplest queries are spared an allocation")]
enum Order {
    /// With the key of the last document that it has handed out, or after which it is to start.
    ById(Matches, Option<Key>),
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
                    Order::ById(Matches::new(view, lookup, after.as_deref())?, after)
                }
                plan => Order::Sorted(Box::new(Sorter::new(plan, after))),
            };
        tally.iter_mut().for_each(|it| it.leave(Operation::Query(order.search()), 0, Some(schema)));
        Ok(Cursor { query: query.clone(), order, projection, tally })
    }

    /// The next document. An error ends the cursor.
    pub(crate) fn next(&mut self, view: &mut View) -> Option<Result<Document>> {
        let left = self.query.limit.checked_sub(1)?;
        self.tally.iter_mut().for_each(|tally| tally.enter());
        let found = match &mut self.order {
            Order::ById(matches, _) => matches.next(view, &self.query),
            Order::Sorted(sorter) => sorter.next(view, &self.query),
        };
        let document = found.transpose().map(|found| self.hand_out(found?));
        self.query.limit = if let Some(Ok(_)) = document { left } else { 0 };
        if let Some(tally) = &mut self.tally {
            let found = usize::from(matches!(document, Some(Ok(_))));
            tally.leave(Operation::Query(self.order.search()), found, None);
        }
        self.tally.take_if(|_| self.query.limit == 0);
        document
    }

    fn hand_out(&mut self, Found { key, row }: Found) -> Result<Document> {
        let document = match &self.projection {
            Some(projection) => {
                Document::new(record::id_in(&key), &record::projected(&row, projection))
            }
            None => Document::new(record::id_in(&key), &row),
        };
        if let Order::ById(_, reached) = &mut self.order {
            *reached = Some(key);
        }
        document
    }

    /// Where it would go on.
    pub(super) fn page_cursor(&self) -> PageCursor {
        let place = match &self.order {
            Order::ById(_, key) => {
                key.as_ref().map(|key| Place::new(Key::new(), record::id_in(key), false))
            }
            Order::Sorted(sorter) => sorter.reached.clone(),
        };
        PageCursor::new(&self.query.sorts, place.as_ref())
    }
}

impl Order {
    fn search(&self) -> Search {
        match self {
            Order::ById(matches, _) => matches.search(),
            Order::Sorted(sorter) => sorter.search,
        }
    }
}

pub(crate) fn explain(view: &mut View, query: &Query) -> Result<Explanation> {
    query.start()?;
    let schema = &Schema::decode(view.get(schema::KEY)?)?;
    let (lookup, is_in_order) =
        match (Planner { view, schema }).plan(&query.filter, &query.sorts, query.limit)? {
            Plan::ByIndex(ordering) => (Some(ordering.lookup), true),
            Plan::ById(lookup) => {
                let uses_index = Matches::new(view, lookup.clone(), None)?.uses_index();
                (lookup.filter(|_| uses_index), false)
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
        let most = if stops { query.limit } else { usize::MAX };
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
