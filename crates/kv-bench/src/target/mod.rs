//! What a workload runs against. The runner knows a target only through these two traits.

mod collections;
mod families;

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use data_bridge_kv::{Options, Store, Tenant};

pub(crate) use collections::describe_row;

use crate::{Error, Result, Workload, interrupt};

/// The tenants and families of a run. A request names a table by its index here.
#[derive(Clone, Debug)]
pub(crate) struct Schema {
    pub tenants: Vec<String>,
    pub tables: Vec<Table>,
}

#[derive(Clone, Debug)]
pub(crate) struct Table {
    /// An index into [`Schema::tenants`].
    pub tenant: usize,
    pub family: String,
}

impl Schema {
    /// Opens each table in `store`, given its tenant and its name.
    fn open<T>(
        &self,
        store: &Store,
        open: impl Fn(&Tenant, &str) -> data_bridge_kv::Result<T>,
    ) -> Result<Vec<T>> {
        let open = |table: &Table| {
            interrupt::check()?;
            Ok(open(&store.tenant(&self.tenants[table.tenant])?, &table.family)?)
        };
        self.tables.iter().map(open).collect()
    }
}

/// Judges a key and the value that was found for it. A client returns its error unchanged.
pub(crate) type Check<'a> = &'a mut dyn FnMut(&[u8], Option<&[u8]>) -> Result<()>;

pub(crate) trait Target: Sync {
    /// One for the loader and one for each worker, made before the clock starts.
    fn client(&self) -> Result<Box<dyn Client + '_>>;

    /// The store, if it is in this process.
    fn store(&self) -> Option<&Store>;

    /// What each tenant has appended to the log so far, by name.
    fn log_bytes(&self) -> Result<HashMap<String, u64>> {
        let stats = self.store().map(Store::stats).transpose()?;
        let tenants = stats.into_iter().flat_map(|stats| stats.tenants);
        Ok(tenants.map(|tenant| (tenant.name, tenant.log_bytes)).collect())
    }

    fn shard_of(&self, _table: usize, _key: &[u8]) -> Result<u8> {
        Err(Error::new("one-shard keys need families in a store in this process"))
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
}

/// A new store in `dir`, with the workload's settings and the schema's tables.
pub(crate) fn create(workload: &Workload, schema: &Schema, dir: &Path) -> Result<Box<dyn Target>> {
    let store = Options::new()
        .layout(workload.layout)
        .durability(workload.durability)
        .memory_budget(workload.memory_budget)
        .max_open_tenants(workload.max_open_tenants)
        .open(dir)?;
    if workload.documents {
        return Ok(Box::new(collections::Collections::new(store, schema, workload.scans())?));
    }
    Ok(Box::new(families::Families::new(store, schema)?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use data_bridge_kv::Ttl;

    #[test]
    fn keys_and_documents_gain_keep_and_lose_a_time_to_live() {
        let tables = vec![Table { tenant: 0, family: "f".to_owned() }];
        let schema = Schema { tenants: vec!["t".to_owned()], tables };
        for documents in [false, true] {
            let dir = tempfile::tempdir().unwrap();
            let workload = Workload { documents, ..Workload::load("crud").unwrap() };
            let target = create(&workload, &schema, dir.path()).unwrap();
            let tenant = target.store().unwrap().tenant("t").unwrap();
            let hours_left = || {
                let ttl = match documents {
                    true => tenant.collection("f").unwrap().ttl("k"),
                    false => tenant.family("f").unwrap().ttl("k"),
                };
                let Ttl::In(left) = ttl.unwrap().unwrap() else { return None };
                Some(left.as_secs().div_ceil(3600))
            };
            let mut client = target.client().unwrap();
            client.expire(0, b"k", None).unwrap();
            client.set_keeping_ttl(0, b"k", b"1").unwrap();
            assert_eq!(hours_left(), None);
            client.expire(0, b"k", Some(Duration::from_secs(7200))).unwrap();
            client.set_keeping_ttl(0, b"k", b"2").unwrap();
            let mut is_new = |_: &[u8], value: Option<&[u8]>| {
                assert_eq!(value.unwrap(), b"2");
                Ok(())
            };
            client.get(0, b"k", &mut is_new).unwrap();
            assert_eq!(hours_left(), Some(2));
            client.expire(0, b"k", None).unwrap();
            assert_eq!(hours_left(), None);
        }
    }
}
