//! Counts a query's matches, in all or by the value of a field.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::cursor::Cursor;
use super::lookup::Lookup;
use super::ordered::{Ordered, Ordering};
use super::plan::{Plan, Planner};
use super::request::Query;
use super::source::{Found, Matches, View, Walk};
use super::tally::QueryTally;
use crate::document::index::schema::{self, Schema};
use crate::document::json::order::{Key, key_len};
use crate::document::json::path::{self, Reading};
use crate::document::json::{Json, invalid};
use crate::document::record;
use crate::observe::{Operation, Search};
use crate::{Error, ErrorKind, Result};

const MAX_COUNTS_BYTES: usize = 64 << 20;
const COUNT_OVERHEAD_BYTES: usize = 128;

/// How many documents have one value, from [`Collection::count_by`](crate::Collection::count_by).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ValueCount {
    /// The value's JSON text, as the first of those documents spells it.
    pub json: String,
    /// How many they are.
    pub count: usize,
}

impl ValueCount {
    /// Reads the value as a `T`. JSON of another shape is `InvalidInput`.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_str(&self.json).map_err(|cause| {
            let (value, wanted) = (Json::new(self.json.as_bytes()), std::any::type_name::<T>());
            invalid(format!("the value {value} is not a {wanted}: {cause}"))
        })
    }
}

pub(crate) fn count(view: &mut View, query: &Query) -> Result<usize> {
    if query.start()?.is_some() {
        let mut cursor = Cursor::open(view, query)?;
        return std::iter::from_fn(|| cursor.next(view))
            .try_fold(0, |count, found| found.map(|_| count + 1));
    }
    let (tally, schema) =
        (QueryTally::begin(view, query), &Schema::decode(view.get(schema::KEY)?)?);
    let (mut count, matches) =
        match (Planner { view, schema }).lookup(&query.filter, query.limit)? {
            Some(lookup @ Lookup { exact: true, distinct: true, .. }) => {
                let set_aside = lookup.set_aside.clone().map(Matches::set_aside);
                (Walk::of(lookup).count(view, query.limit)?, set_aside)
            }
            lookup => (0, Some(Matches::new(view, lookup, None)?)),
        };
    let mut search = Search { uses_index: true, ..Search::default() };
    if let Some(mut matches) = matches {
        while count < query.limit && matches.next(view, query)?.is_some() {
            count += 1;
        }
        search = matches.search();
    }
    if let Some(mut tally) = tally {
        tally.leave(Operation::Count(search), count, Some(schema));
    }
    Ok(count)
}

pub(crate) fn count_by(view: &mut View, field: &str, query: &Query) -> Result<Vec<ValueCount>> {
    let query = &query.clone().after(None).sort(field).limit(usize::MAX);
    let (tally, _) = (QueryTally::begin(view, query), query.start()?);
    let schema = &Schema::decode(view.get(schema::KEY)?)?;
    let mut counts = Counts { field: &query.sorts[0].field, by_value: BTreeMap::new(), bytes: 0 };
    let search = match (Planner { view, schema }).plan(&query.filter, &query.sorts, usize::MAX)? {
        Plan::ByIndex(ordering) if ordering.lookup.exact && ordering.has_one_entry_each() => {
            counts.add_entries(view, &ordering)?;
            let mut set_aside = ordering.lookup.set_aside.map(Matches::set_aside);
            set_aside.iter_mut().try_for_each(|matches| counts.add_all(view, matches, query))?;
            Search { uses_index: true, ..Search::default() }
        }
        _ => {
            let lookup = Planner { view, schema }.lookup(&query.filter, usize::MAX)?;
            let mut matches = Matches::new(view, lookup, None)?;
            counts.add_all(view, &mut matches, query)?;
            matches.search()
        }
    };
    if let Some(mut tally) = tally {
        tally.leave(Operation::Count(search), counts.by_value.len(), Some(schema));
    }
    Ok(counts.by_value.into_values().map(|(_, counted)| counted).collect())
}

struct Counts<'a> {
    field: &'a str,
    /// Each with the key of the document whose spelling it has.
    by_value: BTreeMap<Key, (Key, ValueCount)>,
    bytes: usize,
}

impl Counts<'_> {
    /// Counts a document's values `times` over.
    fn add(&mut self, found: &Found, times: usize) -> Result<()> {
        for (key, value) in
            path::keys(record::json_in(&found.row), self.field, Reading::Both).values
        {
            let bytes = key.len() + found.key.len() + value.bytes().len() + COUNT_OVERHEAD_BYTES;
            let json = || String::from_utf8_lossy(value.bytes()).into_owned();
            let (first, counted) = self.by_value.entry(key).or_insert_with(|| {
                self.bytes += bytes;
                (found.key.clone(), ValueCount { json: json(), count: 0 })
            });
            if found.key < *first {
                (*first, counted.json) = (found.key.clone(), json());
            }
            counted.count += times;
        }
        if self.bytes > MAX_COUNTS_BYTES {
            let message = format!(
                "the values of {:?} take over 64 MiB; count fewer documents at a time",
                self.field
            );
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        Ok(())
    }

    fn add_all(&mut self, view: &mut View, matches: &mut Matches, query: &Query) -> Result<()> {
        while let Some(found) = matches.next(view, query)? {
            self.add(&found, 1)?;
        }
        Ok(())
    }

    /// Counts by the index. It reads only the first document of each value, for its spelling, and
    /// those whose values it has cut.
    fn add_entries(&mut self, view: &mut View, ordering: &Ordering) -> Result<()> {
        let mut entries = Ordered::open(view, ordering, None)?;
        let mut next = entries.next_entry(view)?;
        while let Some(first) = next {
            let (mut least_key, mut times) = (first.key, 1);
            next = entries.next_entry(view)?;
            let is_whole = key_len(first.bound.values()).is_some();
            while is_whole
                && let Some(same) = next.take_if(|it| it.bound.values() == first.bound.values())
            {
                (least_key, times, next) =
                    (least_key.min(same.key), times + 1, entries.next_entry(view)?);
            }
            self.add(&view.listed(least_key)?, times)?;
        }
        Ok(())
    }
}
