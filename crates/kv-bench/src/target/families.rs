//! Bytes in the families of a store in this process.

use std::time::Duration;

use data_bridge_kv::{Family, internal};

use super::interface::{Check, Client};
use crate::Result;

impl Client for &[Family] {
    fn get(&mut self, table: usize, key: &[u8], check: Check<'_>) -> Result<()> {
        check(key, self[table].get(key)?.as_deref())
    }

    fn set(&mut self, table: usize, key: &[u8], value: &[u8], ttl: Option<Duration>) -> Result<()> {
        match ttl {
            Some(ttl) => Ok(self[table].set_with_ttl(key, value, ttl)?),
            None => Ok(self[table].set(key, value)?),
        }
    }

    fn set_keeping_ttl(&mut self, table: usize, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self[table].update(key, |_| Some(value.to_vec())).map(drop)?)
    }

    fn expire(&mut self, table: usize, key: &[u8], ttl: Option<Duration>) -> Result<()> {
        match ttl {
            Some(ttl) => self[table].expire(key, ttl)?,
            None => self[table].persist(key)?,
        };
        Ok(())
    }

    fn delete(&mut self, table: usize, key: &[u8]) -> Result<()> {
        Ok(self[table].delete(key)?)
    }

    fn incr(&mut self, table: usize, key: &[u8]) -> Result<i64> {
        Ok(self[table].incr(key, 1)?)
    }

    fn scan(&mut self, table: usize, from: &[u8], rows: usize, check: Check<'_>) -> Result<()> {
        for row in self[table].range(from..).take(rows) {
            let (key, value) = row?;
            check(&key, Some(&value))?;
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
        let mut checked = Ok(());
        self[table].update(key, |old| {
            checked = check(key, old);
            Some(value.to_vec())
        })?;
        checked
    }

    fn get_many(&mut self, table: usize, keys: &[&[u8]], check: Check<'_>) -> Result<()> {
        let values = self[table].get_many(keys)?;
        keys.iter().zip(values).try_for_each(|(key, value)| check(key, value.as_deref()))
    }

    fn set_many(&mut self, table: usize, rows: &[(&[u8], &[u8])]) -> Result<()> {
        Ok(self[table].set_many(rows.iter().copied())?)
    }

    fn delete_many(&mut self, table: usize, keys: &[&[u8]]) -> Result<()> {
        Ok(self[table].delete_many(keys)?)
    }

    fn shard_of(&self, table: usize, key: &[u8]) -> Result<u8> {
        Ok(internal::shard_of(&self[table], key))
    }
}
