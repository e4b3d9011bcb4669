//! How a key and its value stand in a collection, and the calls on it that are the same inside a
//! transaction and outside one.
//!
//! They are the document `{"key": …, "value": …}`. A recorded program's collection also has as many
//! indexes as that had: the first is on `n`, and the others are on the elements of `f`. The documents
//! that are loaded for its queries to find have their number in `n`, and again in `m`, which has no index.

use std::borrow::Cow;

use data_bridge_kv::{Collection, CollectionTransaction, Document, Query, Tenant, Ttl};
use serde::{Deserialize, Serialize};
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::interface::{Check, Lookup, SEARCHED_PREFIX};
use crate::{Error, Result};

pub(super) struct Documents {
    pub collection: Collection,
    /// `None` unless it stands for a recorded collection.
    pub indexes: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Record<'a> {
    #[serde(borrow)]
    pub key: Cow<'a, str>,
    #[serde(borrow)]
    value: Cow<'a, str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    n: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    m: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    f: Vec<u16>,
}

/// Maps each byte to one character, so that any key is an id and keys keep their order.
pub(super) fn text(bytes: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(bytes) {
        Ok(text) if text.is_ascii() => text.into(),
        _ => bytes.iter().copied().map(char::from).collect(),
    }
}

pub(super) fn judge(key: &[u8], found: Option<&Document>, check: Check<'_>) -> Result<()> {
    let record = found.map(Document::parse::<Record<'_>>).transpose()?;
    check(key, record.as_ref().map(|record| record.value.as_bytes()))
}

pub(super) fn judge_row(found: &Document, check: Check<'_>) -> Result<()> {
    judge(&Vec::from_iter(found.id().chars().map(|byte| byte as u8)), Some(found), check)
}

/// A scan of a collection that was not recorded as one.
pub(super) fn scan_query(from: &[u8], rows: usize) -> Result<Query> {
    Ok(Query::new(&json!({"key": {"$gte": text(from)}}))?.sort("key").limit(rows))
}

/// A query that reads and finds as many documents as the recorded one, in the same way.
pub(super) fn query(Lookup { search, first, found }: Lookup) -> Result<Query> {
    let end = first + found.max(search.examined);
    let is_cut_by_sort = search.sorts_in_memory && found > 0;
    let mut filter = json!({});
    if search.uses_index {
        filter["n"] = json!({"$gte": first, "$lt": end});
    }
    if !search.uses_index || search.examined > found || (search.only_counts && search.examined > 0)
    {
        filter["m"] = json!({"$gte": if is_cut_by_sort { first } else { end - found }, "$lt": end});
    }
    let query = match Query::new(&filter)? {
        query if search.sorts_in_memory => query.sort("m"),
        query if search.uses_index && !search.only_counts => query.sort("n"),
        query => query,
    };
    Ok(query.limit(found.max(1) as usize))
}

impl Documents {
    /// If the workload `scans`, and is not a recording of this collection, `key` has an index.
    pub fn open(
        tenant: &Tenant,
        name: &str,
        indexes: Option<u32>,
        scans: bool,
    ) -> Result<Documents> {
        let collection = tenant.collection(name)?;
        if scans && indexes.is_none() {
            collection.create_index("key")?;
        }
        for index in 0..indexes.unwrap_or(0) {
            collection.create_index(
                &index.checked_sub(1).map_or("n".to_owned(), |at| format!("f.{at}")),
            )?;
        }
        Ok(Documents { collection, indexes })
    }

    pub fn record<'a>(&self, key: &'a [u8], value: &'a [u8]) -> Record<'a> {
        let (id, others) = (text(key), 1..self.indexes.unwrap_or(0));
        let number = id.strip_prefix(SEARCHED_PREFIX).and_then(|digits| digits.parse().ok());
        let f = others.map(|index| xxh3_64_with_seed(key, index.into()) as u16).collect();
        Record { key: id, value: text(value), n: number, m: number, f }
    }

    pub fn put_keeping_ttl(
        &self,
        txn: &mut CollectionTransaction<'_>,
        key: &[u8],
        value: &[u8],
    ) -> Result<()> {
        let record = self.record(key, value);
        match txn.ttl(&record.key)? {
            Some(Ttl::In(left)) => txn.put_with_ttl(&record.key, &record, left)?,
            _ => txn.put(&record.key, &record)?,
        };
        Ok(())
    }

    pub fn incr(&self, txn: &mut CollectionTransaction<'_>, key: &[u8]) -> Result<i64> {
        let old = txn.document(&text(key))?;
        let old = old.as_ref().map(Document::parse::<Record<'_>>).transpose()?;
        let count = old.map_or(Ok(0), |old| old.value.parse::<i64>());
        let sum = count.map_err(|_| Error::new("a counter holds no number"))? + 1;
        txn.put(&text(key), &self.record(key, sum.to_string().as_bytes()))?;
        Ok(sum)
    }
}
