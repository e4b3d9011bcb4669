//! A collection inside a transaction.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::collection::Collection;
use crate::document::json::Patch;
use crate::document::query::cursor::Cursor;
use crate::document::query::source::View;
use crate::document::query::{Page, Query, ValueCount, counts, page};
use crate::document::record::{self, Document, Draft};
use crate::document::version::Version;
use crate::document::write::Writer;
use crate::{Family, Result, Transaction, Ttl};

/// The methods of a [`Collection`] as part of a [`Transaction`]. Reads see its own writes.
///
/// ```
/// use data_bridge_kv::Store;
/// use serde_json::json;
///
/// let shop = Store::in_memory()?.tenant("shop")?;
/// let (orders, counters) = (shop.collection("orders")?, shop.family("counters")?);
/// shop.transaction(|txn| {
///     let number = txn.incr(&counters, "orders", 1)?;
///     txn.collection(&orders).insert(&number.to_string(), &json!({"item": "tea"}))
/// })?;
/// # Ok::<(), data_bridge_kv::Error>(())
/// ```
#[derive(Debug)]
pub struct CollectionTransaction<'a> {
    txn: &'a mut Transaction,
    family: &'a Family,
}

impl Transaction {
    /// Reads and writes `collection` as part of this transaction.
    pub fn collection<'a>(&'a mut self, collection: &'a Collection) -> CollectionTransaction<'a> {
        CollectionTransaction { txn: self, family: &collection.family }
    }
}

impl CollectionTransaction<'_> {
    /// See [`Collection::get`].
    pub fn get<T: DeserializeOwned>(&mut self, id: &str) -> Result<Option<T>> {
        self.document(id)?.map(|document| document.parse()).transpose()
    }

    /// See [`Collection::document`].
    pub fn document(&mut self, id: &str) -> Result<Option<Document>> {
        self.view().document(id)
    }

    /// All documents that match. A rival write that would change the answer is a conflict.
    pub fn find(&mut self, query: &Query) -> Result<Vec<Document>> {
        let mut view = self.view();
        let mut cursor = Cursor::open(&mut view, query)?;
        std::iter::from_fn(|| cursor.next(&mut view)).collect()
    }

    /// See [`Collection::page`].
    pub fn page(&mut self, query: &Query) -> Result<Page> {
        page::read(&mut self.view(), query)
    }

    /// See [`Collection::count_by`].
    pub fn count_by(&mut self, field: &str, query: &Query) -> Result<Vec<ValueCount>> {
        counts::count_by(&mut self.view(), field, query)
    }

    /// See [`Collection::count`].
    pub fn count(&mut self, query: &Query) -> Result<usize> {
        counts::count(&mut self.view(), query)
    }

    /// See [`Collection::insert`].
    pub fn insert<T: Serialize + ?Sized>(&mut self, id: &str, document: &T) -> Result<Version> {
        self.writer()?.insert(id, &mut Draft::of(document)?, None)
    }

    /// See [`Collection::insert_with_ttl`].
    pub fn insert_with_ttl<T: Serialize + ?Sized>(
        &mut self,
        id: &str,
        document: &T,
        ttl: Duration,
    ) -> Result<Version> {
        self.writer()?.insert(id, &mut Draft::of(document)?, Some(ttl))
    }

    /// See [`Collection::add`].
    pub fn add<T: Serialize + ?Sized>(&mut self, document: &T) -> Result<String> {
        self.writer()?.add(&mut Draft::of(document)?, None)
    }

    /// See [`Collection::add_with_ttl`].
    pub fn add_with_ttl<T: Serialize + ?Sized>(
        &mut self,
        document: &T,
        ttl: Duration,
    ) -> Result<String> {
        self.writer()?.add(&mut Draft::of(document)?, Some(ttl))
    }

    /// See [`Collection::put`].
    pub fn put<T: Serialize + ?Sized>(&mut self, id: &str, document: &T) -> Result<Version> {
        self.writer()?.put(id, &mut Draft::of(document)?, None)
    }

    /// See [`Collection::put_with_ttl`].
    pub fn put_with_ttl<T: Serialize + ?Sized>(
        &mut self,
        id: &str,
        document: &T,
        ttl: Duration,
    ) -> Result<Version> {
        self.writer()?.put(id, &mut Draft::of(document)?, Some(ttl))
    }

    /// See [`Collection::replace`].
    pub fn replace<T: Serialize + ?Sized>(
        &mut self,
        id: &str,
        expected: Version,
        document: &T,
    ) -> Result<Option<Version>> {
        self.writer()?.replace(id, expected, &mut Draft::of(document)?)
    }

    /// See [`Collection::patch`].
    pub fn patch(&mut self, id: &str, patch: &Patch) -> Result<Document> {
        self.writer()?.patch(id, patch)
    }

    /// See [`Collection::delete`].
    pub fn delete(&mut self, id: &str) -> Result<bool> {
        self.writer()?.delete(id)
    }

    /// See [`Collection::expire`].
    pub fn expire(&mut self, id: &str, ttl: Duration) -> Result<bool> {
        self.writer()?.expire(id, Some(ttl))
    }

    /// See [`Collection::persist`].
    pub fn persist(&mut self, id: &str) -> Result<bool> {
        self.writer()?.expire(id, None)
    }

    /// See [`Collection::ttl`].
    pub fn ttl(&mut self, id: &str) -> Result<Option<Ttl>> {
        self.txn.ttl(self.family, record::checked_key(id)?)
    }

    fn view(&mut self) -> View<'_> {
        View::Transaction(self.txn, self.family)
    }

    fn writer(&mut self) -> Result<Writer<'_>> {
        Writer::new(self.txn, self.family)
    }
}
