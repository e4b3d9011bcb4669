//! What to look for, and the account of how it is looked for.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::filter::Filter;
use crate::Result;
use crate::document::json::{self, Json, names};

/// A filter in MongoDB's query JSON, with an optional sort and limit. Cheap to clone.
///
/// ```
/// use data_bridge_kv::Query;
/// use serde_json::json;
///
/// let strongest = Query::new(&json!({"mag": {"$gte": 4.5}}))?.sort_descending("mag").limit(10);
/// # Ok::<(), data_bridge_kv::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Query {
    pub(super) filter: Arc<Filter>,
    pub(super) sort: Option<Sort>,
    pub(super) limit: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Sort {
    pub(super) field: String,
    pub(super) descending: bool,
}

impl Sort {
    /// A bad path is kept as it is, to be refused when the query runs.
    fn new(field: &str, descending: bool) -> Sort {
        Sort { field: names::canonical(field).unwrap_or(field.into()).into_owned(), descending }
    }
}

impl Query {
    /// Matches every document.
    pub fn all() -> Query {
        Query::of(Filter::All(Vec::new()))
    }

    /// Takes the filter from any value that serializes to a JSON object. An unknown operator is
    /// `InvalidInput`.
    pub fn new<T: Serialize + ?Sized>(filter: &T) -> Result<Query> {
        let mut text = Vec::with_capacity(128);
        json::serialize("filter", filter, &mut text)?;
        Filter::parse(Json::new(&text)).map(Query::of)
    }

    /// Takes the filter from JSON text.
    pub fn parse(filter: &str) -> Result<Query> {
        Filter::parse(json::parse("filter", filter)?).map(Query::of)
    }

    /// Sorts by the dotted path `field`, least first, and equal values by id. Replaces any earlier
    /// sort.
    #[must_use]
    pub fn sort(self, field: &str) -> Query {
        Query { sort: Some(Sort::new(field, false)), ..self }
    }

    /// Sorts by `field`, greatest first, and equal values by descending id.
    #[must_use]
    pub fn sort_descending(self, field: &str) -> Query {
        Query { sort: Some(Sort::new(field, true)), ..self }
    }

    /// Stops after `count` documents.
    #[must_use]
    pub fn limit(self, count: usize) -> Query {
        Query { limit: count, ..self }
    }

    fn of(filter: Filter) -> Query {
        Query { filter: Arc::new(filter), sort: None, limit: usize::MAX }
    }
}

/// How a query is answered. `Display` gives it as a sentence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The fields whose indexes are read. Empty if the whole collection is scanned.
    pub indexes: Vec<String>,
    /// Whether the matches must all be read and sorted before the first is returned.
    pub sorts_in_memory: bool,
}

impl fmt::Display for Explanation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields: Vec<String> = self.indexes.iter().map(|field| format!("{field:?}")).collect();
        match fields.as_slice() {
            [] => out.write_str("scan the whole collection")?,
            [field] => write!(out, "use the index on {field}")?,
            several => write!(out, "use the indexes on {}", several.join(", "))?,
        }
        out.write_str(if self.sorts_in_memory { ", then sort in memory" } else { "" })
    }
}
