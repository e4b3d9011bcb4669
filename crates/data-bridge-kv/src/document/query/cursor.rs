//! Runs a query: finds, counts or explains.

use super::plan::{self, Lookup, Plan};
use super::request::{Explanation, Query};
use super::sort::Sorter;
use super::source::{Matches, View, Walk};
use super::tally::QueryTally;
use crate::document::index::schema::{self, Schema};
use crate::document::json::names;
use crate::document::record::{self, Document};
use crate::observe::{Operation, Search};
use crate::{Family, Result, Snapshot};

/// A query in progress. It holds no view, so it serves snapshots and transactions alike.
pub(crate) struct Cursor {
    /// Its limit counts down as documents are handed out.
    query: Query,
    order: Order,
    /// `None` while nothing observes calls, and once the query has ended.
    tally: Option<Box<QueryTally>>,
}

enum Order {
    AsFound(Matches),
    Sorted(Sorter),
}

impl Cursor {
    pub(crate) fn open(view: &mut View, query: &Query) -> Result<Cursor> {
        let (mut tally, schema) = (QueryTally::begin(view, query), schema_for(view, query)?);
        let order = match (plan::plan(&schema, query), &query.sort) {
            (Plan::ByIndex(lookup), sort) => {
                let descending = sort.as_ref().is_some_and(|sort| sort.descending);
                Order::AsFound(Matches::by_index(lookup, descending))
            }
            (Plan::ById(lookup), None) => Order::AsFound(Matches::by_id(view, lookup)?),
            (Plan::ById(lookup), Some(sort)) => Order::Sorted(Sorter::new(sort.clone(), lookup)),
        };
        tally
            .iter_mut()
            .for_each(|it| it.leave(Operation::Query(order.search()), 0, Some(&schema)));
        Ok(Cursor { query: query.clone(), order, tally })
    }

    /// The next document. An error ends the cursor.
    pub(crate) fn next(&mut self, view: &mut View) -> Option<Result<Document>> {
        let left = self.query.limit.checked_sub(1)?;
        self.tally.iter_mut().for_each(|tally| tally.enter());
        let found = match &mut self.order {
            Order::AsFound(matches) => matches.next(view, &self.query),
            Order::Sorted(sorter) => sorter.next(view, &self.query),
        };
        let document = found.transpose().map(|found| {
            found.and_then(|found| Document::new(record::id_in(&found.key), &found.row))
        });
        self.query.limit = if let Some(Ok(_)) = document { left } else { 0 };
        if let Some(tally) = &mut self.tally {
            let found = usize::from(matches!(document, Some(Ok(_))));
            tally.leave(Operation::Query(self.order.search()), found, None);
        }
        self.tally.take_if(|_| self.query.limit == 0);
        document
    }
}

impl Order {
    fn search(&self) -> Search {
        match self {
            Order::AsFound(matches) => search_of(matches),
            Order::Sorted(sorter) => sorter.search,
        }
    }
}

fn search_of(matches: &Matches) -> Search {
    Search { uses_index: matches.uses_index(), sorts_in_memory: false, examined: matches.examined }
}

pub(crate) fn count(view: &mut View, query: &Query) -> Result<usize> {
    let (tally, schema, mut count) = (QueryTally::begin(view, query), schema_for(view, query)?, 0);
    let search = match plan::lookup(&schema, &query.filter) {
        Some(Lookup { spans, exact: true, distinct: true, .. }) => {
            let mut walk = Walk::new(spans);
            while count < query.limit && walk.next(view)?.is_some() {
                count += 1;
            }
            Search { uses_index: true, ..Search::default() }
        }
        lookup => {
            let mut matches = Matches::by_id(view, lookup)?;
            while count < query.limit && matches.next(view, query)?.is_some() {
                count += 1;
            }
            search_of(&matches)
        }
    };
    if let Some(mut tally) = tally {
        tally.leave(Operation::Count(search), count, Some(&schema));
    }
    Ok(count)
}

pub(crate) fn explain(view: &mut View, query: &Query) -> Result<Explanation> {
    let schema = schema_for(view, query)?;
    let (index_ids, sorts_in_memory) = match plan::plan(&schema, query) {
        Plan::ByIndex(lookup) => (lookup.index_ids, false),
        Plan::ById(lookup) => {
            let uses_index = Matches::by_id(view, lookup.clone())?.uses_index();
            let used = lookup.filter(|_| uses_index).map(|lookup| lookup.index_ids);
            (used.unwrap_or_default(), query.sort.is_some())
        }
    };
    let used = schema.indexes.into_iter().filter(|index| index_ids.contains(&index.id));
    Ok(Explanation { indexes: used.map(|index| index.field).collect(), sorts_in_memory })
}

fn schema_for(view: &mut View, query: &Query) -> Result<Schema> {
    query.sort.iter().try_for_each(|sort| names::canonical(&sort.field).map(drop))?;
    Schema::decode(view.get(schema::KEY)?)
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
