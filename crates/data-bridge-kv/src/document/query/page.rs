//! A query's answer, a page at a time.

use super::cursor::Cursor;
use super::place::PageCursor;
use super::request::Query;
use super::source::View;
use crate::Result;
use crate::document::record::Document;

/// What [`Collection::page`](crate::Collection::page) gives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// As many as the query's limit, unless this is the last page.
    pub documents: Vec<Document>,
    /// Where the next page starts. `None` if no further document matches.
    pub next: Option<PageCursor>,
}

pub(crate) fn read(view: &mut View, query: &Query) -> Result<Page> {
    let mut documents = Vec::with_capacity(query.limit.min(128));
    let next = stream(view, query, |document| {
        documents.push(document);
        Ok(())
    })?;
    Ok(Page { documents, next })
}

/// Gives `each` the documents of a page, and returns where the next starts.
pub(crate) fn stream(
    view: &mut View,
    query: &Query,
    mut each: impl FnMut(Document) -> Result<()>,
) -> Result<Option<PageCursor>> {
    // One more document shows whether there is a next page.
    let mut cursor = Cursor::open(view, &query.clone().limit(query.limit.saturating_add(1)))?;
    for _ in 0..query.limit {
        let Some(document) = cursor.next(view) else { return Ok(None) };
        each(document?)?;
    }
    let next = cursor.page_cursor();
    Ok(cursor.next(view).transpose()?.map(|_| next))
}
