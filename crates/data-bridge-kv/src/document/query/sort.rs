//! Sorts matches that no index puts in order, in bounded memory.
//!
//! A pass reads all matches and keeps the sort keys of the first ones that fit. When those have been
//! handed out, another pass finds the ones that follow. A query therefore needs no temporary files.

use std::collections::BTreeSet;

use super::plan::Lookup;
use super::request::{Query, Sort};
use super::source::{Found, Matches, View};
use crate::Result;
use crate::document::json::order::Key;
use crate::document::json::path::{self, Keys, Reading};
use crate::document::record;
use crate::observe::Search;

const PASS_BYTES: usize = 32 << 20;
const PLACE_OVERHEAD_BYTES: usize = 64;

/// A document's place in ascending order: the key of its value, then its own key.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    bytes: Box<[u8]>,
    value_bytes: usize,
}

impl Place {
    fn held_bytes(&self) -> usize {
        self.bytes.len() + PLACE_OVERHEAD_BYTES
    }
}

pub(super) struct Sorter {
    sort: Sort,
    lookup: Option<Lookup>,
    pass_bytes: usize,
    pending: BTreeSet<Place>,
    handed_out: Option<Place>,
    needs_pass: bool,
    /// What its passes have done.
    pub(super) search: Search,
}

impl Sorter {
    pub(super) fn new(sort: Sort, lookup: Option<Lookup>) -> Sorter {
        let pending = BTreeSet::new();
        let search = Search { sorts_in_memory: true, ..Search::default() };
        Sorter {
            sort,
            lookup,
            pass_bytes: PASS_BYTES,
            pending,
            handed_out: None,
            needs_pass: true,
            search,
        }
    }

    /// The next document; the query's limit is how many more may be asked for.
    pub(super) fn next(&mut self, view: &mut View, query: &Query) -> Result<Option<Found>> {
        if self.pending.is_empty() && self.needs_pass {
            self.pass(view, query)?;
        }
        let Some(place) = self.pop(self.sort.descending) else { return Ok(None) };
        let key = Key::from_slice(&place.bytes[place.value_bytes..]);
        self.handed_out = Some(place);
        view.listed(key).map(Some)
    }

    fn pass(&mut self, view: &mut View, query: &Query) -> Result<()> {
        let mut matches = Matches::by_id(view, self.lookup.clone())?;
        let (mut held_bytes, mut first_left_out) = (0, None::<Place>);
        while let Some(found) = matches.next(view, query)? {
            let place = self.place_of(&found);
            if self.handed_out.as_ref().is_some_and(|done| !self.precedes(done, &place))
                || first_left_out.as_ref().is_some_and(|cut| !self.precedes(&place, cut))
            {
                continue;
            }
            held_bytes += place.held_bytes();
            self.pending.insert(place);
            while self.pending.len() > query.limit
                || (held_bytes > self.pass_bytes && self.pending.len() > 1)
            {
                first_left_out = self.pop(!self.sort.descending);
                held_bytes -= first_left_out.as_ref().map_or(0, Place::held_bytes);
            }
        }
        self.search.examined += matches.examined;
        self.search.uses_index = matches.uses_index();
        self.needs_pass = first_left_out.is_some();
        Ok(())
    }

    fn place_of(&self, found: &Found) -> Place {
        let Keys { values, .. } =
            path::keys(record::json_in(&found.row), &self.sort.field, Reading::Both);
        let (value, _) = &values[if self.sort.descending { values.len() - 1 } else { 0 }];
        Place { bytes: [&value[..], &found.key[..]].concat().into(), value_bytes: value.len() }
    }

    fn precedes(&self, one: &Place, other: &Place) -> bool {
        if self.sort.descending { one > other } else { one < other }
    }

    fn pop(&mut self, greatest: bool) -> Option<Place> {
        if greatest { self.pending.pop_last() } else { self.pending.pop_first() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Store;

    #[test]
    fn a_sort_that_takes_many_passes_gives_each_document_once_and_in_order() -> Result<()> {
        let collection = Store::in_memory()?.collection("numbers")?;
        let mut expected: Vec<(usize, String)> =
            (0..200).map(|n| (n * 37 % 50, n.to_string())).collect();
        for (value, id) in &expected {
            collection.put(id, &json!({"text": "x".repeat(*value * 20)}))?;
        }
        expected.sort();
        let snapshot = collection.tenant().snapshot()?;
        let mut view = View::Snapshot(&snapshot, &collection.family);
        for descending in [false, true] {
            let sort = Sort { field: "text".to_owned(), descending };
            let mut sorter = Sorter { pass_bytes: 900, ..Sorter::new(sort, None) };
            for (_, id) in &expected {
                let found = sorter.next(&mut view, &Query::all())?;
                assert_eq!(found.map(|found| found.key), Some(record::key(id.as_bytes())));
            }
            assert!(sorter.next(&mut view, &Query::all())?.is_none());
            expected.reverse();
        }
        Ok(())
    }
}
