//! Collections for tokio. Short calls run inline unless they would wait; queries and index builds,
//! which can be long, always run on the blocking pool.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::stream::AsyncDocuments;
use crate::api::FamilyCall;
use crate::document::handles::Collection;
use crate::document::index::schema::{self, IndexInfo, Schema};
use crate::document::index_build;
use crate::document::json::Patch;
use crate::document::query::{Explanation, Page, Query, ValueCount};
use crate::document::record::{self, Document, Draft};
use crate::document::version::Version;
use crate::document::write::Writer;
use crate::engine::Call;
use crate::model::Kind;
use crate::observe::Action;
use crate::{AsyncStore, AsyncTenant, AsyncWatch, Durability, Position, Result, Ttl};

/// A [`Collection`] whose methods never block the thread that polls them.
#[derive(Clone, Debug)]
pub struct AsyncCollection {
    collection: Collection,
}

impl Collection {
    /// The same collection with `async` methods.
    pub fn to_async(&self) -> AsyncCollection {
        AsyncCollection { collection: self.clone() }
    }
}

impl AsyncStore {
    /// See [`Store::collection`](crate::Store::collection).
    pub async fn collection(&self, name: &str) -> Result<AsyncCollection> {
        self.tenant("default").await?.collection(name).await
    }
}

impl AsyncTenant {
    /// See [`Tenant::collection`](crate::Tenant::collection).
    pub async fn collection(&self, name: &str) -> Result<AsyncCollection> {
        let name = name.to_owned();
        let family = self
            .0
            .run(move |call, tenant| tenant.open_family(call, &name, Kind::Collection))
            .await?;
        Ok(AsyncCollection { collection: Collection { family } })
    }

    /// See [`Tenant::existing_collection`](crate::Tenant::existing_collection).
    pub async fn existing_collection(&self, name: &str) -> Result<Option<AsyncCollection>> {
        let name = name.to_owned();
        let found = self
            .0
            .run(move |call, tenant| tenant.find_family(call, &name, Kind::Collection))
            .await?;
        Ok(found.map(|family| AsyncCollection { collection: Collection { family } }))
    }

    /// See [`Tenant::collections`](crate::Tenant::collections).
    pub async fn collections(&self) -> Result<Vec<String>> {
        self.0.run(|call, tenant| tenant.names_of(call, Kind::Collection)).await
    }

    /// See [`Tenant::drop_collection`](crate::Tenant::drop_collection).
    pub async fn drop_collection(&self, name: &str) -> Result<bool> {
        let name = name.to_owned();
        self.0.offload(move |call, tenant| tenant.drop_kind(call, &name, Kind::Collection)).await
    }
}

impl AsyncCollection {
    /// The plain handle, for transactions and snapshots.
    pub fn blocking(&self) -> &Collection {
        &self.collection
    }

    /// See [`Collection::with_durability`].
    #[must_use]
    pub fn with_durability(&self, durability: Durability) -> AsyncCollection {
        self.collection.with_durability(durability).to_async()
    }

    /// See [`Collection::watch`].
    pub async fn watch(&self, after: Option<Position>) -> Result<AsyncWatch> {
        self.collection.family.to_async().watch([], after).await
    }

    /// See [`Collection::get`].
    pub async fn get<T: DeserializeOwned>(&self, id: &str) -> Result<Option<T>> {
        self.document(id).await?.map(|document| document.parse()).transpose()
    }

    /// See [`Collection::document`].
    pub async fn document(&self, id: &str) -> Result<Option<Document>> {
        self.short(id, |on, id| Document::read(id, |key| on.get(key))).await
    }

    /// See [`Collection::insert`].
    pub async fn insert<T: Serialize + ?Sized>(&self, id: &str, document: &T) -> Result<Version> {
        self.store(id, Draft::of(document)?, |writer, id, draft| writer.insert(id, draft, None))
            .await
    }

    /// See [`Collection::insert_with_ttl`].
    pub async fn insert_with_ttl<T: Serialize + ?Sized>(
        &self,
        id: &str,
        document: &T,
        ttl: Duration,
    ) -> Result<Version> {
        self.store(id, Draft::of(document)?, move |writer, id, draft| {
            writer.insert(id, draft, Some(ttl))
        })
        .await
    }

    /// See [`Collection::add`].
    pub async fn add<T: Serialize + ?Sized>(&self, document: &T) -> Result<String> {
        self.store("", Draft::of(document)?, |writer, _, draft| writer.add(draft, None)).await
    }

    /// See [`Collection::add_with_ttl`].
    pub async fn add_with_ttl<T: Serialize + ?Sized>(
        &self,
        document: &T,
        ttl: Duration,
    ) -> Result<String> {
        self.store("", Draft::of(document)?, move |writer, _, draft| writer.add(draft, Some(ttl)))
            .await
    }

    /// See [`Collection::put`].
    pub async fn put<T: Serialize + ?Sized>(&self, id: &str, document: &T) -> Result<Version> {
        self.store(id, Draft::of(document)?, |writer, id, draft| writer.put(id, draft, None)).await
    }

    /// See [`Collection::put_with_ttl`].
    pub async fn put_with_ttl<T: Serialize + ?Sized>(
        &self,
        id: &str,
        document: &T,
        ttl: Duration,
    ) -> Result<Version> {
        self.store(id, Draft::of(document)?, move |writer, id, draft| {
            writer.put(id, draft, Some(ttl))
        })
        .await
    }

    /// See [`Collection::replace`].
    pub async fn replace<T: Serialize + ?Sized>(
        &self,
        id: &str,
        expected: Version,
        document: &T,
    ) -> Result<Option<Version>> {
        self.store(id, Draft::of(document)?, move |writer, id, draft| {
            writer.replace(id, expected, draft)
        })
        .await
    }

    /// See [`Collection::patch`].
    pub async fn patch(&self, id: &str, patch: &Patch) -> Result<Document> {
        let patch = patch.clone();
        self.write((Action::Modify, id), move |writer, id| writer.patch(id, &patch)).await
    }

    /// See [`Collection::delete`].
    pub async fn delete(&self, id: &str) -> Result<bool> {
        self.write((Action::Delete, id), |writer, id| writer.delete(id)).await
    }

    /// See [`Collection::expire`].
    pub async fn expire(&self, id: &str, ttl: Duration) -> Result<bool> {
        self.write((Action::Modify, id), move |writer, id| writer.expire(id, Some(ttl))).await
    }

    /// See [`Collection::persist`].
    pub async fn persist(&self, id: &str) -> Result<bool> {
        self.write((Action::Modify, id), |writer, id| writer.expire(id, None)).await
    }

    /// See [`Collection::ttl`].
    pub async fn ttl(&self, id: &str) -> Result<Option<Ttl>> {
        self.short(id, |on, id| on.ttl(&record::checked_key(id)?)).await
    }

    /// See [`Collection::find`].
    pub async fn find(&self, query: &Query) -> Result<AsyncDocuments> {
        let query = query.clone();
        AsyncDocuments::open(&self.collection, move |collection| collection.find(&query)).await
    }

    /// See [`Collection::prefix`]. The ids ascend.
    pub async fn prefix(&self, prefix: &str) -> Result<AsyncDocuments> {
        let prefix = prefix.to_owned();
        AsyncDocuments::open(&self.collection, move |collection| {
            collection.family.tenant.snapshot().map(|_| collection.prefix(&prefix))
        })
        .await
    }

    /// See [`Collection::page`].
    pub async fn page(&self, query: &Query) -> Result<Page> {
        let query = query.clone();
        self.long(move |_, collection| collection.page(&query)).await
    }

    /// See [`Collection::count_by`].
    pub async fn count_by(&self, field: &str, query: &Query) -> Result<Vec<ValueCount>> {
        let (field, query) = (field.to_owned(), query.clone());
        self.long(move |_, collection| collection.count_by(&field, &query)).await
    }

    /// See [`Collection::count`].
    pub async fn count(&self, query: &Query) -> Result<usize> {
        let query = query.clone();
        self.long(move |_, collection| collection.count(&query)).await
    }

    /// See [`Collection::explain`].
    pub async fn explain(&self, query: &Query) -> Result<Explanation> {
        let query = query.clone();
        self.long(move |_, collection| collection.explain(&query)).await
    }

    /// See [`Collection::create_index`].
    pub async fn create_index(&self, field: &str) -> Result<()> {
        self.create_compound_index(&[field]).await
    }

    /// See [`Collection::create_unique_index`].
    pub async fn create_unique_index(&self, field: &str) -> Result<()> {
        self.create_unique_compound_index(&[field]).await
    }

    /// See [`Collection::create_compound_index`].
    pub async fn create_compound_index(&self, fields: &[&str]) -> Result<()> {
        let fields = index_build::checked(fields)?;
        self.long(move |call, it| index_build::create(call.on(&it.family), &fields, false)).await
    }

    /// See [`Collection::create_unique_compound_index`].
    pub async fn create_unique_compound_index(&self, fields: &[&str]) -> Result<()> {
        let fields = index_build::checked(fields)?;
        self.long(move |call, it| index_build::create(call.on(&it.family), &fields, true)).await
    }

    /// See [`Collection::drop_index`].
    pub async fn drop_index(&self, field: &str) -> Result<bool> {
        self.drop_compound_index(&[field]).await
    }

    /// See [`Collection::drop_compound_index`].
    pub async fn drop_compound_index(&self, fields: &[&str]) -> Result<bool> {
        let fields = Vec::from_iter(fields.iter().map(ToString::to_string));
        self.long(move |call, it| index_build::remove(call.on(&it.family), &fields)).await
    }

    /// See [`Collection::indexes`].
    pub async fn indexes(&self) -> Result<Vec<IndexInfo>> {
        self.short("", |on, _| Ok(Schema::decode(on.get(schema::KEY)?)?.describe())).await
    }

    async fn store<T: Send + 'static>(
        &self,
        id: &str,
        mut draft: Draft,
        change: impl Fn(&mut Writer, &str, &mut Draft) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.write((Action::Set, id), move |writer, id| change(writer, id, &mut draft)).await
    }

    async fn write<T: Send + 'static>(
        &self,
        (action, id): (Action, &str),
        mut change: impl FnMut(&mut Writer, &str) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.short(id, move |FamilyCall { call, family }, id| {
            call.transaction_as(action, &family.tenant, |txn| {
                change(&mut Writer::new(txn, family)?, id)
            })
        })
        .await
    }

    /// Runs `work` on this thread unless it would wait.
    pub(super) async fn short<T: Send + 'static>(
        &self,
        id: &str,
        mut work: impl FnMut(FamilyCall<'_>, &str) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (family, id) = (self.collection.family.clone(), id.to_owned());
        self.collection.family.tenant.run(move |call, _| work(call.on(&family), &id)).await
    }

    /// Runs `work` on the blocking pool.
    pub(super) async fn long<T: Send + 'static>(
        &self,
        work: impl FnOnce(Call<'_>, &Collection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let collection = self.collection.clone();
        self.collection.family.tenant.offload(move |call, _| work(call, &collection)).await
    }
}
