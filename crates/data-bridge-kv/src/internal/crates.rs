//! What `kv-ship`, `kv-server`, `kv-cli` and `kv-bench` need beyond the public API.

pub use crate::api::FamilyCall;
#[cfg(feature = "tokio")]
pub use crate::api::asynchronous::{
    pipeline::{Pipeline, spawn},
    unclaimed::{Unclaimed, in_turn, turns},
};
#[cfg(feature = "documents")]
pub use crate::document::{
    ids::{count_keys, ids_from},
    import,
};
pub use crate::engine::call::Call;
#[cfg(feature = "live")]
pub use crate::live::{request, session::Session};
use crate::model::Kind;
use crate::model::catalog::internal;
pub use crate::monitor::{advice, census, diagnosis, evidence, rules, text, window};
pub use crate::replica::{
    Census, ChangeWriter, Fetched, History, Link, Record, Replica, Role, Source,
};
use crate::{Family, RemoteStats, Result, Store, Tenant, Transaction};

/// The part of the store's stats that tells of its copy. It reads nothing from the disk.
pub fn remote_stats(store: &Store) -> Option<RemoteStats> {
    store.remote_stats()
}

/// Whether the store takes its changes from a copy.
pub fn is_follower(store: &Store) -> bool {
    store.engine.env.remote.link().is_some_and(|link| link.role == Role::Following)
}

/// The shard that holds `key`, until the family is cleared or the store is closed.
pub fn shard_of(family: &Family, key: &[u8]) -> u8 {
    family.tenant.state.env.memory.shards.address(family.state.cache_id(), key).shard()
}

/// A count that rises each time that the tenant has made a collection.
#[inline]
pub fn new_collections(tenant: &Tenant) -> u64 {
    tenant.state.new_collections.load(std::sync::atomic::Ordering::Acquire)
}

/// How often a follower has made or dropped a family of the tenant. `None` once it has dropped the tenant.
pub fn applied_listings(tenant: &Tenant) -> Option<u64> {
    let count = tenant.state.applied_listings.load(std::sync::atomic::Ordering::Acquire);
    tenant.state.check_alive().ok().map(|()| count)
}

/// For reading a follower: the family `name`, or else one that is always empty. It must not be written to.
pub fn family_or_empty(tenant: &Tenant, name: &str) -> Result<Family> {
    let empty = || tenant.open_family(Call::BLOCKING, internal::EMPTY, Kind::Internal);
    tenant.existing_family(name)?.map_or_else(empty, Ok)
}

/// Makes time stand still in `txn`. Returns that moment, in microseconds since 1970.
#[inline]
pub fn freeze_time(txn: &mut Transaction) -> u64 {
    txn.freeze_time()
}

/// How many keys are worth asking for at once.
pub const PREFETCHED_KEYS: usize = crate::shard::PREFETCHED_KEYS;

/// Asks the processor for the keys' entries, so that their reads wait for memory side by side. It never waits.
pub fn prefetch<'a>(family: &Family, keys: impl Iterator<Item = &'a [u8]>) {
    let (shards, cache_id) = (&family.tenant.state.env.memory.shards, family.state.cache_id());
    let addresses = keys.map(|key| shards.address(cache_id, key));
    let addresses = smallvec::SmallVec::<[_; PREFETCHED_KEYS]>::from_iter(addresses);
    addresses.iter().for_each(|address| _ = shards.prefetch_entry(address));
}
