//! The handle on a collection, and the ways to get one.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::scan::DocumentScan;
use crate::document::index::schema::{self, IndexInfo, Schema};
use crate::document::index_build;
use crate::document::json::Patch;
use crate::document::query::cursor::Documents;
use crate::document::query::{Explanation, Page, Query, ValueCount};
use crate::document::record::{self, Document, Draft};
use crate::document::version::Version;
use crate::document::write::Writer;
use crate::engine::Call;
use crate::model::Kind;
use crate::observe::Action;
use crate::{Change, Durability, Family, Position, Result, Store, Tenant, Ttl, Watch};

/// JSON documents under string ids, with indexes and queries. A cheap handle that keeps the store
/// open.
///
/// Each write is atomic and changes the indexes with the document. A document is stored as the JSON
/// that it serializes to; pass a [`RawValue`](serde_json::value::RawValue) to store text verbatim.
///
/// ```
/// use data_bridge_kv::{Query, Store};
/// use serde_json::json;
///
/// let users = Store::in_memory()?.collection("users")?;
/// users.create_unique_index("email")?;
/// users.insert("ada", &json!({"email": "ada@example.com", "born": 1815}))?;
///
/// for found in users.find(&Query::new(&json!({"born": {"$lt": 1900}}))?)? {
///     assert_eq!(found?.id(), "ada");
/// }
/// # Ok::<(), data_bridge_kv::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Collection {
    pub(crate) family: Family,
}

impl Store {
    /// The collection `name` of the tenant "default", created on first use.
    pub fn collection(&self, name: &str) -> Result<Collection> {
        self.tenant("default")?.collection(name)
    }
}

impl Tenant {
    /// The collection `name`, created on first use. A family's name is `InvalidInput`.
    pub fn collection(&self, name: &str) -> Result<Collection> {
        self.open_family(Call::BLOCKING, name, Kind::Collection).map(|family| Collection { family })
    }

    /// The collection `name`, if it exists.
    pub fn existing_collection(&self, name: &str) -> Result<Option<Collection>> {
        Ok(self
            .find_family(Call::BLOCKING, name, Kind::Collection)?
            .map(|family| Collection { family }))
    }

    /// The names of the collections, sorted.
    pub fn collections(&self) -> Result<Vec<String>> {
        self.names_of(Call::BLOCKING, Kind::Collection)
    }

    /// Deletes a collection with its indexes; false if there was none. Old handles then get `Dropped`.
    pub fn drop_collection(&self, name: &str) -> Result<bool> {
        self.drop_kind(Call::BLOCKING, name, Kind::Collection)
    }
}

impl Change {
    /// The document that it has stored, with its version. `None` for any other change.
    pub fn document(&self) -> Option<Document> {
        Document::new(self.key(), self.row().filter(|_| self.is_collection())?).ok()
    }
}

impl Collection {
    /// The collection's name.
    pub fn name(&self) -> &str {
        self.family.name()
    }

    /// The tenant that holds it.
    pub fn tenant(&self) -> Tenant {
        self.family.tenant()
    }

    /// See [`Family::with_durability`].
    #[must_use]
    pub fn with_durability(&self, durability: Durability) -> Collection {
        Collection { family: self.family.with_durability(durability) }
    }

    /// As [`Tenant::watch`], for this collection's documents.
    pub fn watch(&self, after: Option<Position>) -> Result<Watch> {
        self.family.watch([], after)
    }

    /// The document `id` as a `T`. JSON of another shape is `InvalidInput`.
    pub fn get<T: DeserializeOwned>(&self, id: &str) -> Result<Option<T>> {
        let row = self.family.get(record::checked_key(id)?)?;
        row.map(|row| record::deserialize(id, record::text_in(id.as_bytes(), &row)?)).transpose()
    }

    /// The document `id` as it is stored, with its version.
    pub fn document(&self, id: &str) -> Result<Option<Document>> {
        Document::read(id, |key| self.family.get(key))
    }

    /// Stores a new document. An id that is in use is `AlreadyExists`.
    pub fn insert<T: Serialize + ?Sized>(&self, id: &str, document: &T) -> Result<Version> {
        self.store(document, |writer, draft| writer.insert(id, draft, None))
    }

    /// Like [`insert`](Self::insert), for a document that expires after `ttl`.
    pub fn insert_with_ttl<T: Serialize + ?Sized>(
        &self,
        id: &str,
        document: &T,
        ttl: Duration,
    ) -> Result<Version> {
        self.store(document, |writer, draft| writer.insert(id, draft, Some(ttl)))
    }

    /// Stores a new document under a generated id, which it returns. Later ids sort after earlier ones.
    pub fn add<T: Serialize + ?Sized>(&self, document: &T) -> Result<String> {
        self.store(document, |writer, draft| writer.add(draft, None))
    }

    /// Like [`add`](Self::add), for a document that expires after `ttl`.
    pub fn add_with_ttl<T: Serialize + ?Sized>(
        &self,
        document: &T,
        ttl: Duration,
    ) -> Result<String> {
        self.store(document, |writer, draft| writer.add(draft, Some(ttl)))
    }

    /// Stores a document in place of any other with this id, and clears any expiry.
    pub fn put<T: Serialize + ?Sized>(&self, id: &str, document: &T) -> Result<Version> {
        self.store(document, |writer, draft| writer.put(id, draft, None))
    }

    /// Like [`put`](Self::put), for a document that expires after `ttl`.
    pub fn put_with_ttl<T: Serialize + ?Sized>(
        &self,
        id: &str,
        document: &T,
        ttl: Duration,
    ) -> Result<Version> {
        self.store(document, |writer, draft| writer.put(id, draft, Some(ttl)))
    }

    /// Replaces the document if it still has the version `expected`, keeping any expiry. Returns the
    /// new version, or `None` if the document has changed or is gone.
    pub fn replace<T: Serialize + ?Sized>(
        &self,
        id: &str,
        expected: Version,
        document: &T,
    ) -> Result<Option<Version>> {
        self.store(document, |writer, draft| writer.replace(id, expected, draft))
    }

    /// Applies all of `patch` or none of it, keeping any expiry, and returns the result.
    ///
    /// An absent document is `NotFound`, a failed `test` is `Conflict`, and a path that the document
    /// lacks is `InvalidInput`.
    pub fn patch(&self, id: &str, patch: &Patch) -> Result<Document> {
        self.write(Action::Modify, |writer| writer.patch(id, patch))
    }

    /// Deletes a document; false if there was none.
    pub fn delete(&self, id: &str) -> Result<bool> {
        self.write(Action::Delete, |writer| writer.delete(id))
    }

    /// Makes a document expire after `ttl`; false if there is none. Its version stays.
    pub fn expire(&self, id: &str, ttl: Duration) -> Result<bool> {
        self.write(Action::Modify, |writer| writer.expire(id, Some(ttl)))
    }

    /// Removes a document's expiry; true if it had one. Its version stays.
    pub fn persist(&self, id: &str) -> Result<bool> {
        self.write(Action::Modify, |writer| writer.expire(id, None))
    }

    /// How long a document has left; `None` if it is absent.
    pub fn ttl(&self, id: &str) -> Result<Option<Ttl>> {
        self.family.ttl(record::checked_key(id)?)
    }

    /// Streams the documents that match, in id order unless the query sorts them.
    pub fn find(&self, query: &Query) -> Result<Documents> {
        Documents::open(self.family.tenant.snapshot()?, &self.family, query)
    }

    /// As many matches as the query's limit, and the cursor after which the next page starts.
    ///
    /// Each page reads the collection as it is then. No document is skipped or repeated, whatever is
    /// written in between, unless its own sorted values change.
    ///
    /// ```
    /// use data_bridge_kv::{Query, Store};
    /// use serde_json::json;
    ///
    /// let tickets = Store::in_memory()?.collection("tickets")?;
    /// for opened in [3, 1, 2] {
    ///     tickets.add(&json!({"opened": opened}))?;
    /// }
    /// let newest = Query::all().sort_descending("opened").limit(2);
    /// let first = tickets.page(&newest)?;
    /// let last = tickets.page(&newest.after(first.next))?;
    /// assert_eq!((last.documents[0].json(), last.next), (r#"{"opened":1}"#, None));
    /// # Ok::<(), data_bridge_kv::Error>(())
    /// ```
    pub fn page(&self, query: &Query) -> Result<Page> {
        self.family.tenant.snapshot()?.collection(self).page(query)
    }

    /// Streams the documents whose ids start with `prefix`, in id order from either end.
    pub fn prefix(&self, prefix: &str) -> DocumentScan {
        DocumentScan::new(&self.family, prefix)
    }

    /// How many documents match, up to the query's limit.
    pub fn count(&self, query: &Query) -> Result<usize> {
        self.family.tenant.snapshot()?.collection(self).count(query)
    }

    /// How many matches have each value of the dotted path `field`, least value first. A document
    /// counts for each element of an array there, and for `null` if it lacks the field. Only the
    /// query's filter applies.
    pub fn count_by(&self, field: &str, query: &Query) -> Result<Vec<ValueCount>> {
        self.family.tenant.snapshot()?.collection(self).count_by(field, query)
    }

    /// How [`find`](Self::find) would answer the query now.
    pub fn explain(&self, query: &Query) -> Result<Explanation> {
        self.family.tenant.snapshot()?.collection(self).explain(query)
    }

    /// Indexes the dotted path `field`, and each element where that is an array. Returns when the
    /// index is ready; other reads and writes carry on meanwhile. Does nothing if the field has one.
    ///
    /// After a leading dot, a path may put a name in brackets, as in `.flower.[petal.length]`.
    pub fn create_index(&self, field: &str) -> Result<()> {
        self.create_compound_index(&[field])
    }

    /// Like [`create_index`](Self::create_index), and from now on a write that gives two documents
    /// the same value is `AlreadyExists`. So is this call, if two have one now. Any number of
    /// documents may leave the field out or null.
    pub fn create_unique_index(&self, field: &str) -> Result<()> {
        self.create_unique_compound_index(&[field])
    }

    /// Indexes up to 8 fields together. That serves a query that has equality on the first few, and
    /// then a range or its sort on the next, in either direction. In any one document, only one of
    /// the fields may be an array; a write that breaks this is `InvalidInput`.
    pub fn create_compound_index(&self, fields: &[&str]) -> Result<()> {
        index_build::create(self.family.blocking(), fields, false)
    }

    /// Like [`create_compound_index`](Self::create_compound_index), and no two documents may be
    /// equal in all of the fields. Any number may leave one of them out or null.
    pub fn create_unique_compound_index(&self, fields: &[&str]) -> Result<()> {
        index_build::create(self.family.blocking(), fields, true)
    }

    /// Drops the index on `field`; false if there was none.
    pub fn drop_index(&self, field: &str) -> Result<bool> {
        self.drop_compound_index(&[field])
    }

    /// Drops the index on just these fields, in this order; false if there was none.
    pub fn drop_compound_index(&self, fields: &[&str]) -> Result<bool> {
        index_build::remove(self.family.blocking(), fields)
    }

    /// The indexes, sorted by field.
    pub fn indexes(&self) -> Result<Vec<IndexInfo>> {
        Ok(Schema::decode(self.family.get(schema::KEY)?)?.describe())
    }

    pub(crate) fn write<T>(
        &self,
        action: Action,
        mut change: impl FnMut(&mut Writer) -> Result<T>,
    ) -> Result<T> {
        let family = &self.family;
        Call::BLOCKING
            .transaction_as(action, &family.tenant, |txn| change(&mut Writer::new(txn, family)?))
    }

    /// Serializes `document` once, however often the transaction runs.
    fn store<D: Serialize + ?Sized, T>(
        &self,
        document: &D,
        change: impl Fn(&mut Writer, &mut Draft) -> Result<T>,
    ) -> Result<T> {
        let mut draft = Draft::of(document)?;
        self.write(Action::Set, |writer| change(writer, &mut draft))
    }
}
