//! The families and collections of a recorded program, with its batches and transactions across them.

use std::slice;
use std::time::Duration;

use data_bridge_kv::{Family, Tenant, Transaction};

use super::documents::{self, Documents, judge, judge_row, text};
use super::interface::{Body, Check, Client, Lookup, Write};
use crate::{Error, Result};

pub(super) enum Handle {
    Bytes(Family),
    Documents(Documents),
}

impl Handle {
    fn tenant(&self) -> Tenant {
        match self {
            Handle::Bytes(family) => family.tenant(),
            Handle::Documents(documents) => documents.collection.tenant(),
        }
    }

    /// Gives `call` a client whose table 0 is this one.
    #[inline]
    fn with<T>(&self, call: impl FnOnce(&mut dyn Client) -> T) -> T {
        match self {
            Handle::Bytes(family) => call(&mut slice::from_ref(family)),
            Handle::Documents(documents) => call(&mut slice::from_ref(documents)),
        }
    }
}

impl Client for &[Handle] {
    fn get(&mut self, table: usize, key: &[u8], check: Check<'_>) -> Result<()> {
        self[table].with(|it| it.get(0, key, check))
    }

    fn set(&mut self, table: usize, key: &[u8], value: &[u8], ttl: Option<Duration>) -> Result<()> {
        self[table].with(|it| it.set(0, key, value, ttl))
    }

    fn set_keeping_ttl(&mut self, table: usize, key: &[u8], value: &[u8]) -> Result<()> {
        self[table].with(|it| it.set_keeping_ttl(0, key, value))
    }

    fn expire(&mut self, table: usize, key: &[u8], ttl: Option<Duration>) -> Result<()> {
        self[table].with(|it| it.expire(0, key, ttl))
    }

    fn delete(&mut self, table: usize, key: &[u8]) -> Result<()> {
        self[table].with(|it| it.delete(0, key))
    }

    fn incr(&mut self, table: usize, key: &[u8]) -> Result<i64> {
        self[table].with(|it| it.incr(0, key))
    }

    fn scan(&mut self, table: usize, from: &[u8], rows: usize, check: Check<'_>) -> Result<()> {
        self[table].with(|it| it.scan(0, from, rows, check))
    }

    fn read_modify_write(
        &mut self,
        table: usize,
        key: &[u8],
        value: &[u8],
        check: Check<'_>,
    ) -> Result<()> {
        self[table].with(|it| it.read_modify_write(0, key, value, check))
    }

    fn get_many(&mut self, table: usize, keys: &[&[u8]], check: Check<'_>) -> Result<()> {
        self[table].with(|it| it.get_many(0, keys, check))
    }

    fn set_many(&mut self, table: usize, rows: &[(&[u8], &[u8])]) -> Result<()> {
        self[table].with(|it| it.set_many(0, rows))
    }

    fn delete_many(&mut self, table: usize, keys: &[&[u8]]) -> Result<()> {
        self[table].with(|it| it.delete_many(0, keys))
    }

    fn query(&mut self, table: usize, lookup: Lookup) -> Result<usize> {
        self[table].with(|it| it.query(0, lookup))
    }

    fn batch(&mut self, writes: &[Write<'_>]) -> Result<()> {
        let mut batch = self[writes[0].table].tenant().batch();
        for Write { table, key, value, ttl } in writes {
            // A batch takes no documents.
            let Handle::Bytes(family) = &self[*table] else {
                return self.transaction(*table, &mut |txn| txn.batch(writes));
            };
            match (value, ttl) {
                (Some(value), Some(ttl)) => batch.set_with_ttl(family, key, value, *ttl),
                (Some(value), None) => batch.set(family, key, value),
                (None, _) => batch.delete(family, key),
            };
        }
        Ok(batch.commit()?)
    }

    fn transaction(&mut self, table: usize, body: Body<'_>) -> Result<()> {
        self[table].tenant().try_transaction(|txn| body(&mut Within { tables: self, txn }))
    }
}

/// The same tables, inside a transaction.
struct Within<'a> {
    tables: &'a [Handle],
    txn: &'a mut Transaction,
}

impl Client for Within<'_> {
    fn get(&mut self, table: usize, key: &[u8], check: Check<'_>) -> Result<()> {
        match &self.tables[table] {
            Handle::Bytes(family) => check(key, self.txn.get(family, key)?.as_deref()),
            Handle::Documents(it) => judge(
                key,
                self.txn.collection(&it.collection).document(&text(key))?.as_ref(),
                check,
            ),
        }
    }

    fn set(&mut self, table: usize, key: &[u8], value: &[u8], ttl: Option<Duration>) -> Result<()> {
        Ok(match (&self.tables[table], ttl) {
            (Handle::Bytes(family), Some(ttl)) => self.txn.set_with_ttl(family, key, value, ttl),
            (Handle::Bytes(family), None) => self.txn.set(family, key, value),
            (Handle::Documents(it), _) => {
                let (mut txn, record) =
                    (self.txn.collection(&it.collection), it.record(key, value));
                match ttl {
                    Some(ttl) => txn.put_with_ttl(&record.key, &record, ttl).map(drop),
                    None => txn.put(&record.key, &record).map(drop),
                }
            }
        }?)
    }

    fn set_keeping_ttl(&mut self, table: usize, key: &[u8], value: &[u8]) -> Result<()> {
        match &self.tables[table] {
            Handle::Bytes(_) => self.set(table, key, value, None),
            Handle::Documents(it) => {
                it.put_keeping_ttl(&mut self.txn.collection(&it.collection), key, value)
            }
        }
    }

    fn read_modify_write(
        &mut self,
        table: usize,
        key: &[u8],
        value: &[u8],
        check: Check<'_>,
    ) -> Result<()> {
        self.get(table, key, check)?;
        self.set_keeping_ttl(table, key, value)
    }

    fn expire(&mut self, table: usize, key: &[u8], ttl: Option<Duration>) -> Result<()> {
        match (&self.tables[table], ttl) {
            (Handle::Bytes(family), Some(ttl)) => self.txn.expire(family, key, ttl),
            (Handle::Bytes(family), None) => self.txn.persist(family, key),
            (Handle::Documents(it), Some(ttl)) => {
                self.txn.collection(&it.collection).expire(&text(key), ttl)
            }
            (Handle::Documents(it), None) => {
                self.txn.collection(&it.collection).persist(&text(key))
            }
        }?;
        Ok(())
    }

    fn delete(&mut self, table: usize, key: &[u8]) -> Result<()> {
        Ok(match &self.tables[table] {
            Handle::Bytes(family) => self.txn.delete(family, key),
            Handle::Documents(it) => {
                self.txn.collection(&it.collection).delete(&text(key)).map(drop)
            }
        }?)
    }

    fn incr(&mut self, table: usize, key: &[u8]) -> Result<i64> {
        match &self.tables[table] {
            Handle::Bytes(family) => Ok(self.txn.incr(family, key, 1)?),
            Handle::Documents(it) => it.incr(&mut self.txn.collection(&it.collection), key),
        }
    }

    fn scan(&mut self, table: usize, from: &[u8], rows: usize, check: Check<'_>) -> Result<()> {
        match &self.tables[table] {
            Handle::Bytes(family) => {
                self.txn.range(family, from..).take(rows).try_for_each(|row| {
                    let (key, value) = row?;
                    check(&key, Some(&value))
                })
            }
            Handle::Documents(it) => {
                let found = self
                    .txn
                    .collection(&it.collection)
                    .find(&documents::scan_query(from, rows)?)?;
                found.iter().try_for_each(|found| judge_row(found, check))
            }
        }
    }

    fn query(&mut self, table: usize, lookup: Lookup) -> Result<usize> {
        let Handle::Documents(it) = &self.tables[table] else {
            return Err(Error::new("a query needs a collection"));
        };
        let (mut txn, query) = (self.txn.collection(&it.collection), documents::query(lookup)?);
        Ok(if lookup.search.only_counts { txn.count(&query)? } else { txn.find(&query)?.len() })
    }
}
