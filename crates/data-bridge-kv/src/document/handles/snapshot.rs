//! A collection as a snapshot sees it.

use serde::de::DeserializeOwned;

use super::collection::Collection;
use crate::document::query::cursor::{self, Documents};
use crate::document::query::source::View;
use crate::document::query::{Explanation, Page, Query, ValueCount, counts, page};
use crate::document::record::Document;
use crate::{Family, Result, Snapshot};

/// The reading methods of a [`Collection`], answered from a [`Snapshot`].
#[derive(Clone, Copy, Debug)]
pub struct CollectionSnapshot<'a> {
    snapshot: &'a Snapshot,
    family: &'a Family,
}

impl Snapshot {
    /// `collection` as it was when the snapshot was made.
    pub fn collection<'a>(&'a self, collection: &'a Collection) -> CollectionSnapshot<'a> {
        CollectionSnapshot { snapshot: self, family: &collection.family }
    }
}

impl CollectionSnapshot<'_> {
    /// See [`Collection::get`].
    pub fn get<T: DeserializeOwned>(&self, id: &str) -> Result<Option<T>> {
        self.document(id)?.map(|document| document.parse()).transpose()
    }

    /// See [`Collection::document`].
    pub fn document(&self, id: &str) -> Result<Option<Document>> {
        self.view().document(id)
    }

    /// See [`Collection::find`].
    pub fn find(&self, query: &Query) -> Result<Documents> {
        Documents::open(self.snapshot.clone(), self.family, query)
    }

    /// See [`Collection::page`].
    pub fn page(&self, query: &Query) -> Result<Page> {
        page::read(&mut self.view(), query)
    }

    /// As [`CollectionSnapshot::page`], for a page that may be too large to hold.
    #[cfg(feature = "live")]
    pub(crate) fn stream_page(
        &self,
        query: &Query,
        mut each: impl FnMut(Document) -> Result<()>,
    ) -> Result<Option<crate::PageCursor>> {
        page::stream(&mut self.view(), query, |id, row| each(Document::new(id, row)?))
    }

    /// See [`Collection::count_by`].
    pub fn count_by(&self, field: &str, query: &Query) -> Result<Vec<ValueCount>> {
        counts::count_by(&mut self.view(), field, query)
    }

    /// See [`Collection::count`].
    pub fn count(&self, query: &Query) -> Result<usize> {
        counts::count(&mut self.view(), query)
    }

    /// See [`Collection::explain`].
    pub fn explain(&self, query: &Query) -> Result<Explanation> {
        cursor::explain(&mut self.view(), query)
    }

    fn view(&self) -> View<'_> {
        View::Snapshot(self.snapshot, self.family)
    }
}
