//! dashmap from bytes to bytes, with ahash in place of its slower default hasher.

use anyhow::{Result, bail};
use dashmap::DashMap;

use super::{Engine, Key, Setup};

pub struct Dashmap(Vec<DashMap<Vec<u8>, Vec<u8>, ahash::RandomState>>);

impl Engine for Dashmap {
    fn open(setup: &Setup) -> Result<Self> {
        Ok(Self((0..setup.tenants).map(|_| DashMap::default()).collect()))
    }

    #[inline]
    fn get(&self, tenant: usize, key: &[u8], check: impl FnOnce(&[u8]) -> bool) -> Result<bool> {
        Ok(self.0[tenant].get(key).is_some_and(|value| check(&value)))
    }

    #[inline]
    fn set(&self, tenant: usize, key: &[u8], value: &[u8]) -> Result<()> {
        self.0[tenant].insert(key.to_vec(), value.to_vec());
        Ok(())
    }

    fn delete(&self, tenant: usize, key: &[u8]) -> Result<()> {
        self.0[tenant].remove(key);
        Ok(())
    }

    fn scan(&self, _: usize, _: &[u8], _: usize, _: impl FnMut(&[u8], &[u8])) -> Result<()> {
        bail!("dashmap keeps no order")
    }

    fn load(&self, tenant: usize, rows: &[(Key, Vec<u8>)]) -> Result<()> {
        rows.iter().try_for_each(|(key, value)| self.set(tenant, key, value))
    }

    fn settle(&self) -> Result<()> {
        Ok(())
    }
}
