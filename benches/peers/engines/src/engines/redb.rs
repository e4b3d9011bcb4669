//! Plain redb: a transaction per call, and the whole budget as its cache.

use anyhow::Result;
use redb::{Database, Durability, ReadableDatabase, ReadableTable, Table, TableDefinition};

use super::{Engine, Key, Mode, Setup};

type Bytes = &'static [u8];

pub struct Redb {
    database: Database,
    names: Vec<String>,
    durability: Durability,
}

impl Redb {
    fn table(&self, tenant: usize) -> TableDefinition<'_, Bytes, Bytes> {
        TableDefinition::new(&self.names[tenant])
    }

    fn write(
        &self,
        tenant: usize,
        change: impl FnOnce(&mut Table<Bytes, Bytes>) -> redb::Result,
    ) -> Result<()> {
        let mut transaction = self.database.begin_write()?;
        transaction.set_durability(self.durability)?;
        change(&mut transaction.open_table(self.table(tenant))?)?;
        Ok(transaction.commit()?)
    }
}

impl Engine for Redb {
    fn open(setup: &Setup) -> Result<Self> {
        Ok(Self {
            database: Database::builder()
                .set_cache_size(setup.budget_bytes)
                .create(setup.dir.join("redb"))?,
            names: setup.tenant_names().collect(),
            durability: if setup.mode == Mode::Sync {
                Durability::Immediate
            } else {
                Durability::None
            },
        })
    }

    fn get(&self, tenant: usize, key: &[u8], check: impl FnOnce(&[u8]) -> bool) -> Result<bool> {
        let table = self.database.begin_read()?.open_table(self.table(tenant))?;
        Ok(table.get(key)?.is_some_and(|value| check(value.value())))
    }

    fn set(&self, tenant: usize, key: &[u8], value: &[u8]) -> Result<()> {
        self.write(tenant, |table| table.insert(key, value).map(drop))
    }

    fn delete(&self, tenant: usize, key: &[u8]) -> Result<()> {
        self.write(tenant, |table| table.remove(key).map(drop))
    }

    fn scan(
        &self,
        tenant: usize,
        from: &[u8],
        limit: usize,
        mut visit: impl FnMut(&[u8], &[u8]),
    ) -> Result<()> {
        let table = self.database.begin_read()?.open_table(self.table(tenant))?;
        for row in table.range(from..)?.take(limit) {
            let (key, value) = row?;
            visit(key.value(), value.value());
        }
        Ok(())
    }

    fn load(&self, tenant: usize, rows: &[(Key, Vec<u8>)]) -> Result<()> {
        self.write(tenant, |table| {
            rows.iter().try_for_each(|(key, value)| table.insert(&key[..], &value[..]).map(drop))
        })
    }

    fn settle(&self) -> Result<()> {
        Ok(self.database.begin_write()?.commit()?)
    }
}
