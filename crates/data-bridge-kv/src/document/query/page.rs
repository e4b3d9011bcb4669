//! A query's answer, a page at a time.

use super::cursor::Cursor;
use super::place::PageCursor;
use super::request::Query;
use super::source::View;
use crate::Result;
use crate::document::record::{Document, DocumentList};

/// What [`Collection::page`](crate::Collection::page) gives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// As many as the query's limit, unless this is the last page. Neighbours share up to 64 KiB of memory.
    pub documents: Vec<Document>,
    /// Where the next page starts. `None` if no further document matches.
    pub next: Option<PageCursor>,
}

pub(crate) fn read(view: &mut View, query: &Query) -> Result<Page> {
    let mut documents = DocumentList::expecting(query.limit);
    let next = stream(view, query, |id, row| documents.push(id, row))?;
    Ok(Page { documents: documents.finish(), next })
}

/// Gives `each` the id and row of each document of a page, and returns where the next starts.
pub(crate) fn stream(
    view: &mut View,
    query: &Query,
    mut each: impl FnMut(&[u8], &[u8]) -> Result<()>,
) -> Result<Option<PageCursor>> {
    // One more document shows whether there is a next page.
    let mut cursor = Cursor::open(view, &query.clone().limit(query.limit.saturating_add(1)))?;
    for _ in 0..query.limit {
        if cursor.next_with(view, &mut each).transpose()?.is_none() {
            return Ok(None);
        }
    }
    let next = cursor.page_cursor();
    cursor.next_with(view, |_, _| Ok(next)).transpose()
}
