//! Requests on collections. Each document, filter and patch is JSON text.

use super::host::{Bytes, Host, Request, Target};
use crate::document::import;
use crate::{Collection, Document, Error, PageCursor, Patch, Query, Result};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::time::Duration;

fn raw(json: &str) -> Result<&RawValue> {
    serde_json::from_str(json).map_err(|cause| Error::invalid(format!("it is not JSON: {cause}")))
}

fn find_or_create(target: &Target, host: &Host<'_>) -> Result<Collection> {
    host.store.tenant(&target.tenant)?.collection(&target.name)
}

/// `true` if there was none before.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CreateCollection {
    pub target: Target,
}

impl Request for CreateCollection {
    const NAME: &str = "create_collection";
    type Answer = bool;

    fn run(self, host: Host<'_>) -> Result<bool> {
        let is_new = host
            .store
            .tenant(&self.target.tenant)?
            .existing_collection(&self.target.name)?
            .is_none();
        find_or_create(&self.target, &host).map(|_| is_new)
    }
}

/// Stores a document, and creates its tenant and collection if need be.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Put {
    pub target: Target,
    pub id: String,
    pub json: String,
    pub ttl: Option<Duration>,
}

impl Request for Put {
    const NAME: &str = "put";
    type Answer = ();

    fn run(self, host: Host<'_>) -> Result<()> {
        let (document, collection) = (raw(&self.json)?, find_or_create(&self.target, &host)?);
        match self.ttl {
            Some(ttl) => collection.put_with_ttl(&self.id, document, ttl),
            None => collection.put(&self.id, document),
        }
        .map(drop)
    }
}

/// Applies a patch of either kind, and gives the result.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    pub target: Target,
    pub id: String,
    pub patch: String,
}

impl Request for Edit {
    const NAME: &str = "edit";
    type Answer = String;

    fn run(self, host: Host<'_>) -> Result<String> {
        let patched = self.target.collection(host.store)?.patch(&self.id, &self.parse()?)?;
        Ok(patched.json().to_owned())
    }
}

impl Edit {
    /// An array is a list of operations, and anything else is merged.
    pub fn parse(&self) -> Result<Patch> {
        let json = raw(&self.patch)?;
        if json.get().starts_with('[') { Patch::operations(json) } else { Patch::merge(json) }
    }
}

/// Creates an index.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Index {
    pub target: Target,
    pub fields: Vec<String>,
    pub unique: bool,
}

impl Request for Index {
    const NAME: &str = "index";
    type Answer = ();

    fn run(self, host: Host<'_>) -> Result<()> {
        let fields = Vec::from_iter(self.fields.iter().map(String::as_str));
        match (self.target.collection(host.store)?, self.unique) {
            (collection, true) => collection.create_unique_compound_index(&fields),
            (collection, false) => collection.create_compound_index(&fields),
        }
    }
}

/// `false` if there was no such index.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DropIndex {
    pub target: Target,
    pub fields: Vec<String>,
}

impl Request for DropIndex {
    const NAME: &str = "drop_index";
    type Answer = bool;

    fn run(self, host: Host<'_>) -> Result<bool> {
        let fields = Vec::from_iter(self.fields.iter().map(String::as_str));
        self.target.collection(host.store)?.drop_compound_index(&fields)
    }
}

/// What a query is to give.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wanted {
    Documents,
    Count,
    Explanation,
}

/// Gives the documents as rows, and as its answer the cursor to any that are left. Otherwise its
/// answer is the count or the explanation.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Find {
    pub target: Target,
    pub filter: String,
    pub sorts: Vec<String>,
    pub fields: Option<Vec<String>>,
    pub after: Option<PageCursor>,
    pub limit: usize,
    pub wanted: Wanted,
}

impl Request for Find {
    const NAME: &str = "find";
    type Answer = Option<String>;

    fn run(self, host: Host<'_>) -> Result<Option<String>> {
        let (query, collection) = (self.parse()?, self.target.collection(host.store)?);
        match self.wanted {
            Wanted::Count => Ok(Some(collection.count(&query)?.to_string())),
            Wanted::Explanation => Ok(Some(collection.explain(&query)?.to_string())),
            Wanted::Documents => {
                let print = |it: Document| (host.rows)(it.id().as_bytes(), it.json().as_bytes());
                let next = collection
                    .tenant()
                    .snapshot()?
                    .collection(&collection)
                    .stream_page(&query, print)?;
                Ok(next.map(String::from))
            }
        }
    }
}

impl Find {
    /// Every document.
    pub fn all(target: Target) -> Find {
        let (filter, wanted) = ("{}".to_owned(), Wanted::Documents);
        Find {
            target,
            filter,
            sorts: Vec::new(),
            fields: None,
            after: None,
            limit: usize::MAX,
            wanted,
        }
    }

    /// A sort that starts with `-` puts the greatest first.
    pub fn parse(&self) -> Result<Query> {
        let query = Query::new(raw(&self.filter)?)?.limit(self.limit).after(self.after.clone());
        let query = self.fields.iter().fold(query, Query::fields);
        Ok(self.sorts.iter().fold(query, |query, sort| match sort.strip_prefix('-') {
            Some(field) => query.then_sort_descending(field),
            None => query.then_sort(sort),
        }))
    }
}

/// A document, and its id unless one is to be generated.
pub type Incoming = (Option<String>, String);

/// The unique values that a document would take, each with its description, or why it may not.
pub type Claimed = Result<Vec<(Bytes, String)>, String>;

/// Checks documents against a collection, and changes nothing.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Claims {
    pub target: Target,
    pub documents: Vec<Incoming>,
    pub replace: bool,
}

impl Request for Claims {
    const NAME: &str = "claims";
    type Answer = Vec<Claimed>;

    fn run(self, host: Host<'_>) -> Result<Vec<Claimed>> {
        let collection = self.target.collection(host.store)?;
        let claimed = |(id, json): &Incoming| -> Result<Claimed> {
            if let Some(id) = id
                && !self.replace
                && collection.ttl(id)?.is_some()
            {
                return Ok(Err(format!(
                    "the key {id:?} is already in the collection; pass --replace to overwrite it"
                )));
            }
            let claims = import::claims(&collection, id.as_deref(), checked(json, &host)?)?;
            Ok(Ok(claims.into_iter().map(|claim| (Bytes(claim.key), claim.description)).collect()))
        };
        Ok(self
            .documents
            .iter()
            .map(|it| claimed(it).unwrap_or_else(|error| Err(error.to_string())))
            .collect())
    }
}

/// Writes documents in one transaction.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Load {
    pub target: Target,
    pub documents: Vec<Incoming>,
    pub replace: bool,
}

impl Request for Load {
    const NAME: &str = "load";
    type Answer = ();

    fn run(self, host: Host<'_>) -> Result<()> {
        let mut load = import::Load::default();
        self.documents
            .into_iter()
            .try_for_each(|(id, json)| load.push(id, checked(&json, &host)?))?;
        let mode = match (host.is_shared, self.replace) {
            (false, _) => import::Mode::Alone,
            (true, true) => import::Mode::Replace,
            (true, false) => import::Mode::Insert,
        };
        load.commit(&self.target.collection(host.store)?, mode)
    }
}

/// An import has checked its JSON, but what has come through the socket could be anything.
fn checked<'a>(json: &'a str, host: &Host<'_>) -> Result<&'a str> {
    if host.is_shared { raw(json).map(RawValue::get) } else { Ok(json) }
}
