//! JSON documents in the collections of a store in this process.
//!
//! A key and its value are the document `{"key": …, "value": …}`. A scan is a query on `key`, which
//! has an index if the workload scans.

use std::borrow::Cow;
use std::time::Duration;

use data_bridge_kv::{Collection, CollectionTransaction, Document, Query, Tenant, Ttl};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::interface::{Check, Client};
use crate::{Error, Result};

#[derive(Serialize, Deserialize)]
struct Record<'a> {
    #[serde(borrow)]
    key: Cow<'a, str>,
    #[serde(borrow)]
    value: Cow<'a, str>,
}

impl<'a> Record<'a> {
    fn new(key: &'a [u8], value: &'a [u8]) -> Record<'a> {
        Record { key: text(key), value: text(value) }
    }
}

/// Maps each byte to one character, so that any key is an id and keys keep their order.
fn text(bytes: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(bytes) {
        Ok(text) if text.is_ascii() => text.into(),
        _ => bytes.iter().copied().map(char::from).collect(),
    }
}

fn judge(key: &[u8], found: Option<&Document>, check: Check<'_>) -> Result<()> {
    let record = found.map(Document::parse::<Record<'_>>).transpose()?;
    check(key, record.as_ref().map(|record| record.value.as_bytes()))
}

/// The profile reports a collection's rows, so this turns a row's key into its id or a description.
pub(crate) fn describe_row(key: &[u8]) -> &[u8] {
    match key {
        [b'd', id @ ..] => id,
        [b'i', ..] => b"(an index entry)",
        _ => b"(the collection's metadata)",
    }
}

pub(super) fn open((tenant, name): (Tenant, &str), indexed: bool) -> Result<Collection> {
    let collection = tenant.collection(name)?;
    if indexed {
        collection.create_index("key")?;
    }
    Ok(collection)
}

fn atomically<T>(
    collection: &Collection,
    mut body: impl FnMut(&mut CollectionTransaction<'_>) -> Result<T>,
) -> Result<T> {
    collection.tenant().try_transaction(|txn| body(&mut txn.collection(collection)))
}

fn put_keeping_ttl(documents: &mut CollectionTransaction<'_>, record: &Record<'_>) -> Result<()> {
    match documents.ttl(&record.key)? {
        Some(Ttl::In(left)) => documents.put_with_ttl(&record.key, record, left)?,
        _ => documents.put(&record.key, record)?,
    };
    Ok(())
}

impl Client for &[Collection] {
    fn get(&mut self, table: usize, key: &[u8], check: Check<'_>) -> Result<()> {
        judge(key, self[table].document(&text(key))?.as_ref(), check)
    }

    fn set(&mut self, table: usize, key: &[u8], value: &[u8], ttl: Option<Duration>) -> Result<()> {
        let record = Record::new(key, value);
        match ttl {
            Some(ttl) => self[table].put_with_ttl(&record.key, &record, ttl)?,
            None => self[table].put(&record.key, &record)?,
        };
        Ok(())
    }

    fn set_keeping_ttl(&mut self, table: usize, key: &[u8], value: &[u8]) -> Result<()> {
        let record = Record::new(key, value);
        atomically(&self[table], |documents| put_keeping_ttl(documents, &record))
    }

    fn expire(&mut self, table: usize, key: &[u8], ttl: Option<Duration>) -> Result<()> {
        match ttl {
            Some(ttl) => self[table].expire(&text(key), ttl)?,
            None => self[table].persist(&text(key))?,
        };
        Ok(())
    }

    fn delete(&mut self, table: usize, key: &[u8]) -> Result<()> {
        Ok(self[table].delete(&text(key)).map(drop)?)
    }

    fn incr(&mut self, table: usize, key: &[u8]) -> Result<i64> {
        let id = text(key);
        atomically(&self[table], |documents| {
            let old = documents.document(&id)?;
            let old = old.as_ref().map(Document::parse::<Record<'_>>).transpose()?;
            let count = old.map_or(Ok(0), |old| old.value.parse::<i64>());
            let sum = count.map_err(|_| Error::new("a counter holds no number"))? + 1;
            documents.put(&id, &Record::new(key, sum.to_string().as_bytes()))?;
            Ok(sum)
        })
    }

    fn scan(&mut self, table: usize, from: &[u8], rows: usize, check: Check<'_>) -> Result<()> {
        let query = Query::new(&json!({"key": {"$gte": text(from)}}))?.sort("key").limit(rows);
        for found in self[table].find(&query)? {
            let found = found?;
            let key: Vec<u8> = found.id().chars().map(|byte| byte as u8).collect();
            judge(&key, Some(&found), check)?;
        }
        Ok(())
    }

    fn read_modify_write(
        &mut self,
        table: usize,
        key: &[u8],
        value: &[u8],
        check: Check<'_>,
    ) -> Result<()> {
        let record = Record::new(key, value);
        let old = atomically(&self[table], |documents| {
            let old = documents.document(&record.key)?;
            documents.put(&record.key, &record)?;
            Ok(old)
        })?;
        judge(key, old.as_ref(), check)
    }

    fn set_many(&mut self, table: usize, rows: &[(&[u8], &[u8])]) -> Result<()> {
        atomically(&self[table], |documents| {
            let mut records = rows.iter().map(|(key, value)| Record::new(key, value));
            Ok(records.try_for_each(|record| documents.put(&record.key, &record).map(drop))?)
        })
    }

    fn delete_many(&mut self, table: usize, keys: &[&[u8]]) -> Result<()> {
        atomically(&self[table], |documents| {
            Ok(keys.iter().try_for_each(|key| documents.delete(&text(key)).map(drop))?)
        })
    }
}
