//! A collection as a snapshot sees it, for tokio.

use serde::de::DeserializeOwned;

use super::collection::AsyncCollection;
use super::stream::AsyncDocuments;
use crate::api::FamilyCall;
use crate::document::query::{Explanation, Page, Query, ValueCount};
use crate::document::record::Document;
use crate::{AsyncSnapshot, Result, Snapshot};

/// A [`CollectionSnapshot`](crate::CollectionSnapshot) whose methods never block the thread that
/// polls them.
#[derive(Clone, Copy, Debug)]
pub struct AsyncCollectionSnapshot<'a> {
    snapshot: &'a Snapshot,
    collection: &'a AsyncCollection,
}

impl AsyncSnapshot {
    /// See [`Snapshot::collection`].
    pub fn collection<'a>(
        &'a self,
        collection: &'a AsyncCollection,
    ) -> AsyncCollectionSnapshot<'a> {
        AsyncCollectionSnapshot { snapshot: &self.0, collection }
    }
}

impl AsyncCollectionSnapshot<'_> {
    /// See [`Collection::get`](crate::Collection::get).
    pub async fn get<T: DeserializeOwned>(&self, id: &str) -> Result<Option<T>> {
        self.document(id).await?.map(|document| document.parse()).transpose()
    }

    /// See [`Collection::document`](crate::Collection::document).
    pub async fn document(&self, id: &str) -> Result<Option<Document>> {
        let snapshot = self.snapshot.clone();
        let read = move |FamilyCall { call, family }: FamilyCall<'_>, id: &str| {
            Document::read(id, |key| snapshot.get_in(call, family, key))
        };
        self.collection.short(id, read).await
    }

    /// See [`Collection::find`](crate::Collection::find).
    pub async fn find(&self, query: &Query) -> Result<AsyncDocuments> {
        let (snapshot, query) = (self.snapshot.clone(), query.clone());
        AsyncDocuments::open(self.collection.blocking(), move |collection| {
            snapshot.collection(collection).find(&query)
        })
        .await
    }

    /// See [`Collection::page`](crate::Collection::page).
    pub async fn page(&self, query: &Query) -> Result<Page> {
        let (snapshot, query) = (self.snapshot.clone(), query.clone());
        self.collection
            .long(move |_, collection| snapshot.collection(collection).page(&query))
            .await
    }

    /// See [`Collection::count_by`](crate::Collection::count_by).
    pub async fn count_by(&self, field: &str, query: &Query) -> Result<Vec<ValueCount>> {
        let (snapshot, field, query) = (self.snapshot.clone(), field.to_owned(), query.clone());
        self.collection.long(move |_, it| snapshot.collection(it).count_by(&field, &query)).await
    }

    /// See [`Collection::count`](crate::Collection::count).
    pub async fn count(&self, query: &Query) -> Result<usize> {
        let (snapshot, query) = (self.snapshot.clone(), query.clone());
        self.collection
            .long(move |_, collection| snapshot.collection(collection).count(&query))
            .await
    }

    /// See [`Collection::explain`](crate::Collection::explain).
    pub async fn explain(&self, query: &Query) -> Result<Explanation> {
        let (snapshot, query) = (self.snapshot.clone(), query.clone());
        self.collection
            .long(move |_, collection| snapshot.collection(collection).explain(&query))
            .await
    }
}
