//! This store, with its defaults.

use crate::peer::{Peer, Site, TENANTS};
use anyhow::Result;
use data_bridge_kv::{Family, Options, Store};
use kv_ship::{Follower, Restore, Shipper};
use std::time::Duration;

pub const URL: &str = "s3://copies/ours";
pub const PATIENCE: Duration = Duration::from_secs(600);

pub struct Ours {
    store: Store,
    families: Vec<Family>,
    shipper: Option<Shipper>,
    _follower: Option<Follower>,
}

impl Ours {
    fn of(store: Store) -> Result<Ours> {
        let family = |tenant: usize| store.tenant(&tenant.to_string())?.family("f");
        let families = (0..TENANTS).map(family).collect::<Result<_, _>>()?;
        Ok(Ours { store, families, shipper: None, _follower: None })
    }
}

impl Peer for Ours {
    const NAME: &str = "data-bridge-kv";

    fn open(site: &Site, ships: bool) -> Result<Ours> {
        if !ships {
            return Ours::of(Store::open(site.path("store"))?);
        }
        let shipper = site.minio.remote(URL).ship(Options::new(), site.path("store"))?;
        let ours = Ours::of(shipper.store().clone())?;
        shipper.wait(PATIENCE)?;
        Ok(Ours { shipper: Some(shipper), ..ours })
    }

    fn follow(site: &Site) -> Result<Ours> {
        let follower = site.minio.remote(URL).follow(Options::new(), site.path("follower"))?;
        let ours = Ours::of(follower.store().clone())?;
        Ok(Ours { _follower: Some(follower), ..ours })
    }

    fn restore(site: &Site) -> Result<Ours> {
        site.minio.remote(URL).restore(&Restore::new(), Options::new(), site.path("restored"))?;
        Ours::of(Store::open(site.path("restored"))?)
    }

    fn get(&self, tenant: usize, key: u64) -> Result<Option<Vec<u8>>> {
        Ok(self.families[tenant].get(key.to_be_bytes())?.map(|value| value.to_vec()))
    }

    fn write(&self, tenant: usize, rows: &[(u64, Option<&[u8]>)]) -> Result<()> {
        let family = &self.families[tenant];
        Ok(match rows {
            [(key, None)] => family.delete(key.to_be_bytes()),
            [(key, Some(value))] => family.set(key.to_be_bytes(), value),
            _ => family.set_many(rows.iter().filter_map(|it| Some((it.0.to_be_bytes(), it.1?)))),
        }?)
    }

    fn close(self) -> Result<()> {
        Ok(self.shipper.map_or_else(|| self.store.close(), |shipper| shipper.close(PATIENCE))?)
    }

    fn requests(&self) -> Option<u64> {
        data_bridge_kv::internal::remote_stats(&self.store).map(|stats| stats.requests)
    }
}
