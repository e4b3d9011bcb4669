//! JSON documents in the collections of a store in this process.

use std::time::Duration;

use data_bridge_kv::CollectionTransaction;

use super::documents::{self, Documents, judge, judge_row, text};
use super::interface::{Check, Client, Lookup};
use crate::Result;

impl Documents {
    fn atomically<T>(
        &self,
        mut body: impl FnMut(&mut CollectionTransaction<'_>) -> Result<T>,
    ) -> Result<T> {
        self.collection.tenant().try_transaction(|txn| body(&mut txn.collection(&self.collection)))
    }
}

impl Client for &[Documents] {
    fn get(&mut self, table: usize, key: &[u8], check: Check<'_>) -> Result<()> {
        judge(key, self[table].collection.document(&text(key))?.as_ref(), check)
    }

    fn set(&mut self, table: usize, key: &[u8], value: &[u8], ttl: Option<Duration>) -> Result<()> {
        let (collection, record) = (&self[table].collection, self[table].record(key, value));
        match ttl {
            Some(ttl) => collection.put_with_ttl(&record.key, &record, ttl)?,
            None => collection.put(&record.key, &record)?,
        };
        Ok(())
    }

    fn set_keeping_ttl(&mut self, table: usize, key: &[u8], value: &[u8]) -> Result<()> {
        self[table].atomically(|txn| self[table].put_keeping_ttl(txn, key, value))
    }

    fn expire(&mut self, table: usize, key: &[u8], ttl: Option<Duration>) -> Result<()> {
        match ttl {
            Some(ttl) => self[table].collection.expire(&text(key), ttl)?,
            None => self[table].collection.persist(&text(key))?,
        };
        Ok(())
    }

    fn delete(&mut self, table: usize, key: &[u8]) -> Result<()> {
        Ok(self[table].collection.delete(&text(key)).map(drop)?)
    }

    fn incr(&mut self, table: usize, key: &[u8]) -> Result<i64> {
        self[table].atomically(|txn| self[table].incr(txn, key))
    }

    fn scan(&mut self, table: usize, from: &[u8], rows: usize, check: Check<'_>) -> Result<()> {
        let Documents { collection, indexes } = &self[table];
        let mut judge = |found: data_bridge_kv::Result<_>| judge_row(&found?, check);
        match indexes {
            Some(_) => collection.prefix(&text(from)).take(rows).try_for_each(&mut judge),
            None => collection.find(&documents::scan_query(from, rows)?)?.try_for_each(&mut judge),
        }
    }

    fn read_modify_write(
        &mut self,
        table: usize,
        key: &[u8],
        value: &[u8],
        check: Check<'_>,
    ) -> Result<()> {
        let old = self[table].atomically(|txn| {
            let old = txn.document(&text(key))?;
            self[table].put_keeping_ttl(txn, key, value).map(|()| old)
        })?;
        judge(key, old.as_ref(), check)
    }

    fn set_many(&mut self, table: usize, rows: &[(&[u8], &[u8])]) -> Result<()> {
        self[table].atomically(|txn| {
            let mut records = rows.iter().map(|(key, value)| self[table].record(key, value));
            Ok(records.try_for_each(|record| txn.put(&record.key, &record).map(drop))?)
        })
    }

    fn delete_many(&mut self, table: usize, keys: &[&[u8]]) -> Result<()> {
        self[table].atomically(|txn| {
            Ok(keys.iter().try_for_each(|key| txn.delete(&text(key)).map(drop))?)
        })
    }

    fn query(&mut self, table: usize, lookup: Lookup) -> Result<usize> {
        let (collection, query) = (&self[table].collection, documents::query(lookup)?);
        Ok(match lookup.search.only_counts {
            true => collection.count(&query),
            false => collection.find(&query)?.try_fold(0, |count, found| found.map(|_| count + 1)),
        }?)
    }
}
