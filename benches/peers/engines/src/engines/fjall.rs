//! fjall with its default bloom filters, a block cache and no compression.

use anyhow::Result;
use fjall::{
    Database, Keyspace, KeyspaceCreateOptions, KvSeparationOptions, PersistMode,
    config::HashRatioPolicy,
};

use super::{Engine, EngineName, Key, Mode, SEPARATED_FROM_BYTES, Setup};

pub struct Fjall {
    keyspaces: Vec<Keyspace>,
    database: Database,
    mode: Mode,
}

impl Fjall {
    /// A write has already reached the operating system, which is all that buffered mode asks.
    fn commit(&self) -> Result<()> {
        if self.mode == Mode::Sync {
            self.database.persist(PersistMode::SyncData)?;
        }
        Ok(())
    }
}

impl Engine for Fjall {
    fn open(setup: &Setup) -> Result<Self> {
        let database =
            Database::builder(&setup.dir).cache_size(setup.cache_bytes() as u64).open()?;
        let separation = (setup.engine == EngineName::FjallSeparated)
            .then(|| KvSeparationOptions::default().separation_threshold(SEPARATED_FROM_BYTES));
        let options = || {
            KeyspaceCreateOptions::default()
                .data_block_hash_ratio_policy(HashRatioPolicy::all(1.33))
                .max_memtable_size(setup.memtable_bytes() as u64)
                .with_kv_separation(separation.clone())
        };
        let keyspaces = setup
            .tenant_names()
            .map(|name| database.keyspace(&name, options))
            .collect::<Result<_, _>>()?;
        Ok(Self { keyspaces, database, mode: setup.mode })
    }

    fn get(&self, tenant: usize, key: &[u8], check: impl FnOnce(&[u8]) -> bool) -> Result<bool> {
        Ok(self.keyspaces[tenant].get(key)?.is_some_and(|value| check(&value)))
    }

    fn set(&self, tenant: usize, key: &[u8], value: &[u8]) -> Result<()> {
        self.keyspaces[tenant].insert(key, value)?;
        self.commit()
    }

    fn delete(&self, tenant: usize, key: &[u8]) -> Result<()> {
        self.keyspaces[tenant].remove(key)?;
        self.commit()
    }

    fn scan(
        &self,
        tenant: usize,
        from: &[u8],
        limit: usize,
        mut visit: impl FnMut(&[u8], &[u8]),
    ) -> Result<()> {
        for row in self.keyspaces[tenant].range(from..).take(limit) {
            let (key, value) = row.into_inner()?;
            visit(&key, &value);
        }
        Ok(())
    }

    fn load(&self, tenant: usize, rows: &[(Key, Vec<u8>)]) -> Result<()> {
        let mut batch = self.database.batch();
        for (key, value) in rows {
            batch.insert(&self.keyspaces[tenant], &key[..], &value[..]);
        }
        Ok(batch.commit()?)
    }

    fn settle(&self) -> Result<()> {
        for keyspace in &self.keyspaces {
            keyspace.rotate_memtable_and_wait()?;
            keyspace.major_compact()?;
        }
        Ok(self.database.persist(PersistMode::SyncAll)?)
    }

    fn close(self) -> Result<()> {
        Ok(self.database.persist(PersistMode::SyncAll)?)
    }
}
