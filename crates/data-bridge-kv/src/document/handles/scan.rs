//! Documents in the order of their ids.

use std::iter::FusedIterator;

use crate::document::record::{self, Document};
use crate::model::Bounds;
use crate::{Family, Result, Scan, Value};

/// The documents of [`Collection::prefix`](crate::Collection::prefix), in id order from either end.
///
/// It shows the collection as it was when the scan began, and holds no lock.
#[derive(Debug)]
#[must_use = "a scan reads nothing until it is iterated"]
pub struct DocumentScan(Scan);

impl DocumentScan {
    pub(crate) fn new(family: &Family, prefix: &str) -> DocumentScan {
        let bounds = Bounds::prefix(&record::key(prefix.as_bytes()));
        DocumentScan(Scan::observed_in(None, (family, bounds), |bounds| family.scan(bounds)))
    }
}

fn document(found: Result<(Value, Value)>) -> Result<Document> {
    let (key, row) = found?;
    Document::new(record::id_in(&key), &row)
}

impl Iterator for DocumentScan {
    type Item = Result<Document>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(document)
    }
}

impl DoubleEndedIterator for DocumentScan {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.0.next_back().map(document)
    }
}

impl FusedIterator for DocumentScan {}
