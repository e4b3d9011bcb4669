//! data-bridge-kv, through its public API with default options unless its name says otherwise.

use anyhow::Result;
use data_bridge_kv::{Compression, Durability, Family, Layout, Options, Store};

use super::{Engine, EngineName, Key, Mode, Setup};

pub struct Ours {
    pub store: Store,
    pub families: Vec<Family>,
}

impl Engine for Ours {
    fn open(setup: &Setup) -> Result<Self> {
        let layout = if setup.engine == EngineName::OursPerTenant {
            Layout::FilePerTenant
        } else {
            Layout::SingleFile
        };
        let mut options = Options::new().layout(layout).memory_budget(setup.budget_bytes);
        if setup.engine == EngineName::OursUncompressed {
            options = options.compression(Compression::None);
        }
        let store = match setup.mode {
            Mode::Sync => options.durability(Durability::Sync).open(&setup.dir)?,
            Mode::Buffered => options.durability(Durability::Buffered).open(&setup.dir)?,
            Mode::Memory => Store::in_memory()?,
        };
        let families = setup
            .tenant_names()
            .map(|name| store.tenant(&name)?.family("rows"))
            .collect::<Result<_, _>>()?;
        Ok(Self { store, families })
    }

    #[inline]
    fn get(&self, tenant: usize, key: &[u8], check: impl FnOnce(&[u8]) -> bool) -> Result<bool> {
        Ok(self.families[tenant].get(key)?.is_some_and(|value| check(&value)))
    }

    #[inline]
    fn set(&self, tenant: usize, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.families[tenant].set(key, value)?)
    }

    fn delete(&self, tenant: usize, key: &[u8]) -> Result<()> {
        Ok(self.families[tenant].delete(key)?)
    }

    fn scan(
        &self,
        tenant: usize,
        from: &[u8],
        limit: usize,
        mut visit: impl FnMut(&[u8], &[u8]),
    ) -> Result<()> {
        for row in self.families[tenant].range(from..).take(limit) {
            let (key, value) = row?;
            visit(&key, &value);
        }
        Ok(())
    }

    fn load(&self, tenant: usize, rows: &[(Key, Vec<u8>)]) -> Result<()> {
        Ok(self.families[tenant].set_many(rows.iter().map(|(key, value)| (key, value)))?)
    }

    fn settle(&self) -> Result<()> {
        Ok(self.store.checkpoint()?)
    }

    fn close(self) -> Result<()> {
        Ok(self.store.close()?)
    }
}
