//! The two traits through which the runner knows a target.

use std::collections::HashMap;
use std::time::Duration;

use data_bridge_kv::Store;

use crate::workload::Search;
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
    /// If it stands for a collection of a recorded program, how many indexes that had.
    pub indexes: Option<u32>,
}

/// One write of a batch. Without a value it is a deletion.
pub(crate) struct Write<'a> {
    pub table: usize,
    pub key: &'a [u8],
    pub value: Option<Vec<u8>>,
    pub ttl: Option<Duration>,
}

/// A recorded query, to be made on the documents that were loaded for queries to find.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lookup {
    pub search: Search,
    /// The number of the first document that it reads.
    pub first: u32,
    /// How many it is to find.
    pub found: u32,
}

/// The keys of those documents start with this, and so come before all others.
pub(crate) const SEARCHED_PREFIX: &str = "\u{1}";

/// Judges a key and the value that was found for it. A client returns its error unchanged.
pub(crate) type Check<'a> = &'a mut dyn FnMut(&[u8], Option<&[u8]>) -> Result<()>;

/// The requests of a transaction, which are made on the client that it is given.
pub(crate) type Body<'a> = &'a mut dyn FnMut(&mut dyn Client) -> Result<()>;

impl Write<'_> {
    pub(super) fn make(&self, client: &mut (impl Client + ?Sized)) -> Result<()> {
        match &self.value {
            Some(value) => client.set(self.table, self.key, value, self.ttl),
            None => client.delete(self.table, self.key),
        }
    }
}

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

    /// Makes the writes at once, where the target can.
    fn batch(&mut self, writes: &[Write<'_>]) -> Result<()> {
        writes.iter().try_for_each(|write| write.make(self))
    }

    /// Runs `body` as one transaction in the tenant of `table`. It may run more than once.
    fn transaction(&mut self, _table: usize, _body: Body<'_>) -> Result<()> {
        Err(Error::new("transactions need a store in this process"))
    }

    /// Returns how many documents it found.
    fn query(&mut self, _table: usize, _lookup: Lookup) -> Result<usize> {
        Err(Error::new("queries need a store in this process"))
    }

    fn shard_of(&self, _table: usize, _key: &[u8]) -> Result<u8> {
        Err(Error::new("one-shard keys need families in a store in this process"))
    }
}
