//! What a contention profile shows.

use super::Stage;
use serde::{Serialize, Serializer};

/// Where calls have waited since [`Store::start_profile`](crate::Store::start_profile).
///
/// Every wait is timed. Operations are sampled, so their counts are estimates once there are more than a few hundred.
/// Times are summed over threads, and can exceed `elapsed_ns`.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// Whether the profile is still being gathered.
    pub running: bool,
    /// The time that it covers.
    pub elapsed_ns: u64,
    /// The operations, counting a call on many keys or documents once for each, and a scan or a
    /// query once.
    pub operations: u64,
    /// How many of them were looked at.
    pub samples: u64,
    /// The waits of the whole store.
    pub waits: Waits,
    /// The tenants that were used, by name.
    pub tenants: Vec<TenantProfile>,
    /// The 256 shards, in order.
    pub shards: Vec<ShardProfile>,
    /// Up to 32 keys, the most used first.
    pub hot_keys: Vec<HotKey>,
}

/// The time spent in each stage at which a call can wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Waits {
    /// For a shard's lock, while another call held it.
    pub shard_lock: Wait,
    /// For the log's mutex, while another call held it.
    pub log_lock: Wait,
    /// For the disk to make the log durable.
    pub sync: Wait,
    /// For a checkpoint to free memory or log.
    pub back_pressure: Wait,
    /// For a key that was not in memory to be read from the base.
    pub base_read: Wait,
    /// For a tenant's files to open.
    pub tenant_open: Wait,
    /// For the log's next segment to be made.
    pub log_segment: Wait,
    /// For a transaction that has kept conflicting, and that other writers now let go first.
    pub conflict: Wait,
}

/// How often calls waited for something, and for how long in all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Wait {
    /// The number of waits.
    pub count: u64,
    /// Their sum.
    pub total_ns: u64,
}

/// One tenant's part of a [`Profile`].
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct TenantProfile {
    /// The tenant.
    pub name: String,
    /// Its operations.
    pub operations: u64,
    /// Its calls' waits.
    pub waits: Waits,
}

/// One shard's part of a [`Profile`].
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ShardProfile {
    /// The operations on its keys.
    pub operations: u64,
    /// The waits for its lock.
    pub shard_lock: Wait,
}

/// A much used key.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct HotKey {
    /// Its tenant.
    pub tenant: String,
    /// Its family.
    pub family: String,
    /// Whether that family is a collection. The key is then `d` and the id of a document.
    pub collection: bool,
    /// Its first 256 bytes. They serialize as ASCII text, with other bytes escaped as in a Rust byte string.
    #[serde(serialize_with = "escaped")]
    pub key: Vec<u8>,
    /// Its shard, as an index into [`Profile::shards`].
    pub shard: usize,
    /// The operations on it, since it came to notice.
    pub operations: u64,
    /// The waits for its shard and for its row in the base, since it came to notice.
    pub waits: Waits,
}

fn escaped<S: Serializer>(key: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&key.escape_ascii())
}

impl Wait {
    pub(super) fn add(&mut self, other: Wait) {
        self.count += other.count;
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
    }
}

impl Waits {
    pub(super) fn of(&mut self, stage: Stage) -> &mut Wait {
        match stage {
            Stage::ShardLock => &mut self.shard_lock,
            Stage::LogLock => &mut self.log_lock,
            Stage::Sync => &mut self.sync,
            Stage::BackPressure => &mut self.back_pressure,
            Stage::BaseRead => &mut self.base_read,
            Stage::TenantOpen => &mut self.tenant_open,
            Stage::LogSegment => &mut self.log_segment,
            Stage::Conflict => &mut self.conflict,
        }
    }

    /// Each stage's name and wait, in the order of [`Stage::ALL`].
    pub(crate) fn each(mut self) -> [(&'static str, Wait); Stage::ALL.len()] {
        Stage::ALL.map(|(stage, name)| (name, *self.of(stage)))
    }

    pub(crate) fn total_ns(self) -> u64 {
        self.each().iter().fold(0, |sum, (_, wait)| sum.saturating_add(wait.total_ns))
    }

    pub(super) fn add(&mut self, mut other: Waits) {
        Stage::ALL.into_iter().for_each(|(stage, _)| self.of(stage).add(*other.of(stage)));
    }
}
