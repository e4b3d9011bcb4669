//! The two traits through which the runner knows a target.

use std::collections::HashMap;
use std::time::Duration;

use data_bridge_kv::Store;

use crate::{Error, Result};

/// The tenants and families of a run. A request names a table by its index here.
#[derive(Clone, Debug)]
pub(crate) struct Schema {
    pub tenants: Vec<String>,
    pub tables: Vec<Table>,
}

/// One family or collection of one tenant. The word is YCSB's.
#[derive(Clone, Debug)]
pub(crate) struct Table {
    /// An index into [`Schema::tenants`].
    pub tenant: usize,
    pub family: String,
}

/// Judges a key and the value that was found for it. A client returns its error unchanged.
pub(crate) type Check<'a> = &'a mut dyn FnMut(&[u8], Option<&[u8]>) -> Result<()>;

pub(crate) trait Target: Sync {
    /// The loader and each worker get a client of their own, before the clock starts.
    fn client(&self) -> Result<Box<dyn Client + '_>>;

    /// The store, if it is in this process.
    fn store(&self) -> Option<&Store>;

    /// What each tenant has appended to the log so far, by name.
    fn log_bytes(&self) -> Result<HashMap<String, u64>> {
        let stats = self.store().map(Store::stats).transpose()?;
        let tenants = stats.into_iter().flat_map(|stats| stats.tenants);
        Ok(tenants.map(|tenant| (tenant.name, tenant.log_bytes)).collect())
    }
}

/// Makes one request at a time, and returns once it is answered.
pub(crate) trait Client {
    fn get(&mut self, table: usize, key: &[u8], check: Check<'_>) -> Result<()>;

    fn set(&mut self, table: usize, key: &[u8], value: &[u8], ttl: Option<Duration>) -> Result<()>;

    fn set_keeping_ttl(&mut self, table: usize, key: &[u8], value: &[u8]) -> Result<()>;

    /// Gives the key a time to live, or takes it away. An absent key is no error.
    fn expire(&mut self, table: usize, key: &[u8], ttl: Option<Duration>) -> Result<()>;

    fn delete(&mut self, table: usize, key: &[u8]) -> Result<()>;

    /// Adds 1, and returns the sum.
    fn incr(&mut self, table: usize, key: &[u8]) -> Result<i64>;

    /// Checks up to `rows` rows in key order, starting at `from`.
    fn scan(&mut self, table: usize, from: &[u8], rows: usize, check: Check<'_>) -> Result<()>;

    /// Checks the old value, and replaces it.
    fn read_modify_write(
        &mut self,
        table: usize,
        key: &[u8],
        value: &[u8],
        check: Check<'_>,
    ) -> Result<()> {
        self.get(table, key, check)?;
        self.set(table, key, value, None)
    }

    fn get_many(&mut self, table: usize, keys: &[&[u8]], check: Check<'_>) -> Result<()> {
        keys.iter().try_for_each(|key| self.get(table, key, check))
    }

    fn set_many(&mut self, table: usize, rows: &[(&[u8], &[u8])]) -> Result<()> {
        rows.iter().try_for_each(|(key, value)| self.set(table, key, value, None))
    }

    fn delete_many(&mut self, table: usize, keys: &[&[u8]]) -> Result<()> {
        keys.iter().try_for_each(|key| self.delete(table, key))
    }

    fn shard_of(&self, _table: usize, _key: &[u8]) -> Result<u8> {
        Err(Error::new("one-shard keys need families in a store in this process"))
    }
}
