//! LMDB through heed: a transaction per call. Buffered mode is `NO_SYNC` with `WRITE_MAP`, its fastest setting.

use std::ops::Bound;

use anyhow::Result;
use heed::{CommitOrAbort, Database, Env, EnvFlags, EnvOpenOptions, RwTxn, types::Bytes};

use super::{Engine, Key, Mode, Setup};

pub struct Lmdb {
    env: &'static Env,
    tables: Vec<Database<'static, Bytes, Bytes>>,
}

impl Lmdb {
    fn write(&self, change: impl FnOnce(&mut RwTxn) -> heed::Result<()>) -> Result<()> {
        let mut transaction = self.env.write_txn()?;
        change(&mut transaction)?;
        Ok(transaction.commit()?)
    }
}

impl Engine for Lmdb {
    fn open(setup: &Setup) -> Result<Self> {
        let flags = if setup.mode == Mode::Sync {
            EnvFlags::empty()
        } else {
            EnvFlags::NO_SYNC | EnvFlags::WRITE_MAP
        };
        let mut options = EnvOpenOptions::new();
        options.map_size(64 << 30).max_readers(1024).max_dbs(u32::try_from(setup.tenants)?);
        // SAFETY: the directory is this process's own scratch space, opened once and never used after a crash.
        let env = unsafe { options.flags(flags).open(&setup.dir)? };
        let env: &Env = Box::leak(Box::new(env));
        let create = |name: String| {
            let outcome =
                env.create_databases_and_commit(env.write_txn()?, |opener, transaction| {
                    opener
                        .create_database(transaction, Some(&name))
                        .map(CommitOrAbort::<_, ()>::Commit)
                });
            outcome.map(CommitOrAbort::unwrap_commit)
        };
        let tables = setup.tenant_names().map(create).collect::<heed::Result<_>>()?;
        Ok(Self { env, tables })
    }

    fn get(&self, tenant: usize, key: &[u8], check: impl FnOnce(&[u8]) -> bool) -> Result<bool> {
        let transaction = self.env.read_txn()?;
        Ok(self.tables[tenant].get(&transaction, key)?.is_some_and(check))
    }

    fn set(&self, tenant: usize, key: &[u8], value: &[u8]) -> Result<()> {
        self.write(|transaction| self.tables[tenant].put(transaction, key, value))
    }

    fn delete(&self, tenant: usize, key: &[u8]) -> Result<()> {
        self.write(|transaction| self.tables[tenant].delete(transaction, key).map(drop))
    }

    fn scan(
        &self,
        tenant: usize,
        from: &[u8],
        limit: usize,
        mut visit: impl FnMut(&[u8], &[u8]),
    ) -> Result<()> {
        let transaction = self.env.read_txn()?;
        for row in self.tables[tenant]
            .range(&transaction, &(Bound::Included(from), Bound::Unbounded))?
            .take(limit)
        {
            let (key, value) = row?;
            visit(key, value);
        }
        Ok(())
    }

    fn load(&self, tenant: usize, rows: &[(Key, Vec<u8>)]) -> Result<()> {
        self.write(|transaction| {
            rows.iter()
                .try_for_each(|(key, value)| self.tables[tenant].put(transaction, key, value))
        })
    }

    /// The rows are in their tree already, and a sync would make each page's next write fault.
    fn settle(&self) -> Result<()> {
        Ok(())
    }

    fn close(self) -> Result<()> {
        Ok(self.env.force_sync()?)
    }
}
