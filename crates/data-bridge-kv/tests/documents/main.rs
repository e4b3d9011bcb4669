//! Collections, through the public API.

#![cfg(feature = "documents")]

#[cfg(feature = "tokio")]
mod asynchronous;
mod basics;
mod filters;
mod index_changes_no_answer;
mod indexes;
mod pages;
mod patches;
mod planning;
mod transactions;

use data_bridge_kv::{Collection, Durability, ErrorKind, Layout, Options, Query, Result, Store};
use serde_json::value::RawValue;

fn collection() -> Collection {
    Store::in_memory().unwrap().collection("things").unwrap()
}

fn in_both_layouts(test: impl Fn(Collection)) {
    for layout in [Layout::SingleFile, Layout::FilePerTenant] {
        let dir = tempfile::tempdir().unwrap();
        let store = Options::new().layout(layout).durability(Durability::Buffered).open(&dir);
        test(store.unwrap().collection("things").unwrap());
    }
}

fn raw(text: &str) -> &RawValue {
    serde_json::from_str(text).unwrap()
}

fn query(filter: &str) -> Query {
    Query::parse(filter).unwrap()
}

/// The ids found, in order, with a space between them.
fn ids(collection: &Collection, query: &Query) -> String {
    let found = collection.find(query).unwrap().map(|found| found.unwrap().id().to_owned());
    found.collect::<Vec<_>>().join(" ")
}

fn text(collection: &Collection, id: &str) -> String {
    collection.document(id).unwrap().unwrap().json().to_owned()
}

fn kind<T: std::fmt::Debug>(refused: Result<T>) -> ErrorKind {
    refused.unwrap_err().kind()
}
