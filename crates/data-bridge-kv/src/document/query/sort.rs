//! Puts matches in the query's order, in bounded memory.
//!
//! A pass keeps the places of the first matches that fit, and hands each out as soon as no candidate
//! that is still to come can lie before it. Through an index on the whole sort that is at once, and
//! without one it is at the end. If some did not fit, another pass finds those that follow. A query
//! therefore needs no temporary files.

use std::collections::BTreeSet;

use super::ordered::{Candidate, Ordered};
use super::place::Place;
use super::plan::Plan;
use super::request::Query;
use super::source::{Found, Matches, View};
use crate::Result;
use crate::document::record;
use crate::observe::Search;

const PASS_BYTES: usize = 32 << 20;

pub(super) struct Sorter {
    plan: Plan,
    pass_bytes: usize,
    /// The rest of this pass, if it goes by an index.
    ordered: Option<Ordered>,
    /// The matches that this pass has found and not handed out, and the memory that they take.
    pending: BTreeSet<Place>,
    pending_bytes: usize,
    /// Where this pass ends, if some match did not fit.
    first_left_out: Option<Place>,
    has_begun: bool,
    /// The place of the last document that it has handed out, or after which it is to start.
    reached: Option<Place>,
    /// What its passes have done.
    pub(super) search: Search,
}

impl Sorter {
    pub(super) fn new(plan: Plan, after: Option<Place>) -> Sorter {
        let uses_index = matches!(plan, Plan::ByIndex(_));
        Sorter {
            plan,
            pass_bytes: PASS_BYTES,
            ordered: None,
            pending: BTreeSet::new(),
            pending_bytes: 0,
            first_left_out: None,
            has_begun: false,
            reached: after,
            search: Search { uses_index, sorts_in_memory: !uses_index, examined: 0 },
        }
    }

    /// The next document; the query's limit is how many more may be asked for.
    pub(super) fn next(&mut self, view: &mut View, query: &Query) -> Result<Option<Found>> {
        loop {
            let bound =
                self.ordered.as_mut().map(|it| it.bound(view, query.limit)).transpose()?.flatten();
            let is_before = |place: &Place| bound.is_none_or(|bound| place.bytes < bound.bytes);
            if self.pending.first().is_some_and(is_before)
                && let Some(place) = self.pending.pop_first()
            {
                self.pending_bytes -= place.held_bytes();
                return view.listed(self.reached.insert(place).key()).map(Some);
            }
            if bound.is_none() || self.first_left_out.as_ref().is_some_and(is_before) {
                if self.has_begun && self.first_left_out.is_none() {
                    return Ok(None);
                }
                self.begin_pass(view, query)?;
            } else if let Some(candidate) = self.ordered.as_mut().and_then(Ordered::take)
                && let Some(found) = self.examine(view, query, candidate)?
            {
                return Ok(Some(found));
            }
        }
    }

    /// Reads all candidates that come in no useful order.
    fn begin_pass(&mut self, view: &mut View, query: &Query) -> Result<()> {
        (self.has_begun, self.first_left_out) = (true, None);
        let mut matches = match &self.plan {
            Plan::ById(lookup) => Matches::new(view, lookup.clone(), None)?,
            Plan::ByIndex(ordering) => {
                self.ordered = Some(Ordered::open(view, ordering, self.reached.as_ref())?);
                let Some(list) = ordering.lookup.set_aside.clone() else { return Ok(()) };
                Matches::set_aside(list)
            }
        };
        while let Some(found) = matches.next(view, query)? {
            self.keep(found.place(&query.sorts), query.limit);
        }
        self.search.examined += matches.examined;
        self.search.uses_index = matches.uses_index();
        Ok(())
    }

    /// Gives the candidate's document if that is the next one. Nothing that is pending lies before its bound.
    fn examine(
        &mut self,
        view: &mut View,
        query: &Query,
        candidate: Candidate,
    ) -> Result<Option<Found>> {
        let Candidate { bound, is_at_bound, key, .. } = candidate;
        if is_at_bound && self.is_past(&bound) {
            return Ok(None);
        }
        let found = view.listed(key)?;
        self.search.examined += 1;
        let is_exact = matches!(&self.plan, Plan::ByIndex(ordering) if ordering.lookup.exact);
        if !is_exact && !query.filter.matches(record::json_in(&found.row)) {
            return Ok(None);
        }
        if !is_at_bound {
            let place = found.place(&query.sorts);
            if place != bound || self.is_past(&place) || self.pending.contains(&place) {
                self.keep(place, query.limit);
                return Ok(None);
            }
        }
        self.reached = Some(bound);
        Ok(Some(found))
    }

    fn is_past(&self, place: &Place) -> bool {
        self.reached.as_ref().is_some_and(|reached| place <= reached)
    }

    fn keep(&mut self, place: Place, wanted: usize) {
        if self.is_past(&place) || self.first_left_out.as_ref().is_some_and(|cut| place >= *cut) {
            return;
        }
        let bytes = place.held_bytes();
        self.pending_bytes += if self.pending.insert(place) { bytes } else { 0 };
        while self.pending.len() > wanted
            || (self.pending_bytes > self.pass_bytes && self.pending.len() > 1)
        {
            self.first_left_out = self.pending.pop_last();
            self.pending_bytes -= self.first_left_out.as_ref().map_or(0, Place::held_bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Store;
    use crate::document::index::schema::{self, Schema};
    use crate::document::query::plan::Planner;

    #[test]
    fn a_sort_that_takes_many_passes_gives_each_document_once_and_in_order() -> Result<()> {
        let collection = Store::in_memory()?.collection("numbers")?;
        let mut expected: Vec<(usize, String)> =
            (0..200).map(|n| (n * 37 % 50, n.to_string())).collect();
        for (value, id) in &expected {
            collection.put(id, &json!({"text": "x".repeat(*value * 20)}))?;
        }
        expected.sort();
        // The values are long, so an index holds many of them out of order.
        for is_indexed in [false, true] {
            if is_indexed {
                collection.create_index("text")?;
            }
            let snapshot = collection.tenant().snapshot()?;
            let view = &mut View::Snapshot(&snapshot, &collection.family);
            let schema = &Schema::decode(view.get(schema::KEY)?)?;
            for query in [Query::all().sort("text"), Query::all().sort_descending("text")] {
                let plan =
                    Planner { view, schema }.plan(&query.filter, &query.sorts, usize::MAX)?;
                let mut sorter = Sorter { pass_bytes: 2000, ..Sorter::new(plan, None) };
                for (_, id) in &expected {
                    let found = sorter.next(view, &query)?;
                    assert_eq!(found.map(|found| found.key), Some(record::key(id.as_bytes())));
                }
                assert!(sorter.next(view, &query)?.is_none());
                assert!(sorter.search.examined > 400 && sorter.search.uses_index == is_indexed);
                expected.reverse();
            }
        }
        Ok(())
    }
}
