//! One interface over every engine. Calls are dispatched statically, and values are checked where they lie.

mod dashmap;
mod fjall;
mod lmdb;
mod ours;
mod redb;
mod rocksdb;

use std::{fmt, path::PathBuf};

use anyhow::Result;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub use self::{
    dashmap::Dashmap, fjall::Fjall, lmdb::Lmdb, ours::Ours, redb::Redb, rocksdb::Rocksdb,
};
use crate::{data::Key, machine::MIB};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EngineName {
    /// data-bridge-kv in its default layout.
    Ours,
    /// data-bridge-kv with a file per tenant.
    OursPerTenant,
    /// data-bridge-kv with compression switched off.
    OursUncompressed,
    Redb,
    Fjall,
    /// fjall with key-value separation.
    FjallSeparated,
    Rocksdb,
    /// RocksDB with blob files.
    RocksdbSeparated,
    Lmdb,
    Dashmap,
}

impl EngineName {
    pub fn is_ours(self) -> bool {
        matches!(self, Self::Ours | Self::OursPerTenant | Self::OursUncompressed)
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Ours => "data-bridge-kv",
            Self::OursPerTenant => "with a file per tenant",
            Self::OursUncompressed => "without compression",
            Self::Redb => "redb",
            Self::Fjall => "fjall",
            Self::Rocksdb => "RocksDB",
            Self::FjallSeparated => "fjall, separated",
            Self::RocksdbSeparated => "RocksDB, separated",
            Self::Lmdb => "LMDB",
            Self::Dashmap => "dashmap",
        }
    }
}

impl fmt::Display for EngineName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Each write is on the disk when it returns.
    Sync,
    /// Each write is with the operating system when it returns.
    Buffered,
    /// No files.
    Memory,
}

/// Peers separate values from this size. fjall's default of 1 KiB would leave values of 1,000 B in its tree.
const SEPARATED_FROM_BYTES: u32 = 512;

pub struct Setup {
    pub engine: EngineName,
    pub dir: PathBuf,
    pub mode: Mode,
    pub budget_bytes: usize,
    /// A peer gives each tenant a table or column family of one database.
    pub tenants: usize,
    /// The size of a value, where a row states it for the peers that are tuned by it.
    pub value_bytes: Option<usize>,
}

impl Setup {
    /// An LSM tree's share of the budget for its block cache.
    fn cache_bytes(&self) -> usize {
        self.budget_bytes / 8 * 5
    }

    /// The rest is for memtables: one a tenant, and at least two.
    fn memtable_bytes(&self) -> usize {
        ((self.budget_bytes - self.cache_bytes()) / self.tenants.max(2)).min(64 * MIB)
    }

    fn tenant_names(&self) -> impl Iterator<Item = String> {
        (0..self.tenants).map(|tenant| format!("tenant-{tenant}"))
    }
}

pub trait Engine: Sized + Sync + 'static {
    fn open(setup: &Setup) -> Result<Self>;
    /// Whether the key is there and `check` accepts its value.
    fn get(&self, tenant: usize, key: &[u8], check: impl FnOnce(&[u8]) -> bool) -> Result<bool>;
    fn set(&self, tenant: usize, key: &[u8], value: &[u8]) -> Result<()>;
    fn delete(&self, tenant: usize, key: &[u8]) -> Result<()>;
    /// Shows `visit` at most `limit` rows, in order, starting at `from`.
    fn scan(
        &self,
        tenant: usize,
        from: &[u8],
        limit: usize,
        visit: impl FnMut(&[u8], &[u8]),
    ) -> Result<()>;
    /// Writes the rows as one batch.
    fn load(&self, tenant: usize, rows: &[(Key, Vec<u8>)]) -> Result<()>;
    /// Moves what was loaded into the engine's lasting structure on the disk.
    fn settle(&self) -> Result<()>;
    /// Makes every write durable and closes.
    fn close(self) -> Result<()> {
        self.settle()
    }
}
