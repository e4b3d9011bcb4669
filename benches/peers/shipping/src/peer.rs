//! What is asked of each store and its shipper.

use crate::minio::Minio;
use anyhow::{Context, Result};
use std::path::PathBuf;
use tempfile::TempDir;

pub const TENANTS: usize = 3;

/// A server, and room for stores.
pub struct Site {
    pub minio: Minio,
    root: TempDir,
}

impl Site {
    pub fn new() -> Result<Site> {
        let minio = Minio::start().context("minio is not installed")?;
        Ok(Site { minio, root: crate::timing::scratch()? })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }
}

pub trait Peer: Sync + Sized {
    const NAME: &str;

    /// Every write is synced. It ships once a second, if at all.
    fn open(site: &Site, ships: bool) -> Result<Self>;
    /// A copy that keeps up.
    fn follow(site: &Site) -> Result<Self>;
    /// A copy, made once.
    fn restore(site: &Site) -> Result<Self>;
    fn get(&self, tenant: usize, key: u64) -> Result<Option<Vec<u8>>>;
    /// One commit. `None` deletes.
    fn write(&self, tenant: usize, rows: &[(u64, Option<&[u8]>)]) -> Result<()>;
    /// Ships what is left.
    fn close(self) -> Result<()>;

    /// How many requests it has made, if it says.
    fn requests(&self) -> Option<u64> {
        None
    }
}
