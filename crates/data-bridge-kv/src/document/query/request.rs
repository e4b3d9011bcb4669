//! What to look for, and the account of how it is looked for.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::filter::Filter;
use super::operators;
use super::place::{PageCursor, Place, Sort};
use crate::Result;
use crate::document::index::schema::MAX_FIELDS;
use crate::document::json::{self, Json, invalid, names};

/// A filter in MongoDB's query JSON, with an optional sort, limit and choice of fields. Cheap to clone.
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
    pub(super) sorts: Vec<Sort>,
    pub(super) limit: usize,
    pub(super) after: Option<PageCursor>,
    pub(super) fields: Option<Arc<[String]>>,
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
        operators::parse(Json::new(&text)).map(Query::of)
    }

    /// Takes the filter from JSON text.
    pub fn parse(filter: &str) -> Result<Query> {
        operators::parse(json::parse("filter", filter)?).map(Query::of)
    }

    /// Sorts by the dotted path `field`, least first, and equal values by id. Replaces any earlier
    /// sort.
    #[must_use]
    pub fn sort(self, field: &str) -> Query {
        Query { sorts: Vec::new(), ..self }.then_sort(field)
    }

    /// Sorts by `field`, greatest first, and equal values by descending id.
    #[must_use]
    pub fn sort_descending(self, field: &str) -> Query {
        Query { sorts: Vec::new(), ..self }.then_sort_descending(field)
    }

    /// Sorts by `field` where the earlier sorts find documents equal. A query sorts by at most 8
    /// fields, and those that are equal in all of them go by id, in the direction of the last.
    #[must_use]
    pub fn then_sort(self, field: &str) -> Query {
        self.with_sort(field, false)
    }

    /// As [`Query::then_sort`], greatest first.
    #[must_use]
    pub fn then_sort_descending(self, field: &str) -> Query {
        self.with_sort(field, true)
    }

    /// Starts after the page that gave `cursor`, whose query must have had the same sort. With
    /// `None` it starts at the beginning.
    #[must_use]
    pub fn after(self, cursor: impl Into<Option<PageCursor>>) -> Query {
        Query { after: cursor.into(), ..self }
    }

    /// Gives only these dotted paths of each document. The filter and the sort still see the whole.
    #[must_use]
    pub fn fields(self, fields: impl IntoIterator<Item = impl AsRef<str>>) -> Query {
        Query {
            fields: Some(fields.into_iter().map(|field| field.as_ref().to_owned()).collect()),
            ..self
        }
    }

    /// Stops after `count` documents.
    #[must_use]
    pub fn limit(self, count: usize) -> Query {
        Query { limit: count, ..self }
    }

    fn of(filter: Filter) -> Query {
        Query {
            filter: Arc::new(filter),
            sorts: Vec::new(),
            limit: usize::MAX,
            after: None,
            fields: None,
        }
    }

    /// A bad path is kept as it is, to be refused when the query runs.
    fn with_sort(mut self, field: &str, descending: bool) -> Query {
        let field = names::canonical(field).unwrap_or(field.into()).into_owned();
        self.sorts.push(Sort { field, descending });
        self
    }

    /// Checks the sort, and gives the place after which the answer starts.
    pub(super) fn start(&self) -> Result<Option<Place>> {
        if self.sorts.len() > MAX_FIELDS {
            return Err(invalid(format!(
                "a sort has at most {MAX_FIELDS} fields, and this has {}",
                self.sorts.len()
            )));
        }
        self.sorts.iter().try_for_each(|sort| names::canonical(&sort.field).map(drop))?;
        self.after.as_ref().map_or(Ok(None), |cursor| cursor.place(&self.sorts))
    }
}

/// How a query is answered. `Display` gives it as a sentence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The indexes that are read, each as its [`field`](crate::IndexInfo::field). Empty if the whole collection is scanned.
    pub indexes: Vec<String>,
    /// Whether the matches must all be read and sorted before the first is returned.
    pub sorts_in_memory: bool,
    /// The most entries of those indexes that it expects to read.
    pub expected_entries: usize,
}

impl fmt::Display for Explanation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields: Vec<String> = self.indexes.iter().map(|field| format!("{field:?}")).collect();
        match fields.as_slice() {
            [] => out.write_str("scan the whole collection")?,
            [field] => write!(out, "use the index on {field}")?,
            several => write!(out, "use the indexes on {}", several.join(", "))?,
        }
        out.write_str(if self.sorts_in_memory { ", then sort in memory" } else { "" })?;
        match self.expected_entries {
            0 => Ok(()),
            1 => out.write_str("; it expects 1 entry"),
            entries => write!(out, "; it expects up to {entries} entries"),
        }
    }
}
