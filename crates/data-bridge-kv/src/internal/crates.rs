//! What `kv-ship`, `kv-server`, `kv-cli` and `kv-bench` need beyond the public API.

pub use crate::api::FamilyCall;
#[cfg(feature = "tokio")]
pub use crate::api::asynchronous::pipeline::Pipeline;
#[cfg(feature = "documents")]
pub use crate::document::{ids::ids_from, import};
pub use crate::engine::call::Call;
#[cfg(feature = "live")]
pub use crate::live::{request, session::Session};
pub use crate::monitor::{advice, census, diagnosis, evidence, rules, text, window};
pub use crate::replica::{
    Census, ChangeWriter, Fetched, History, Link, Record, Replica, Role, Source,
};
use crate::{Family, Tenant};

/// The shard that holds `key`, until the family is cleared or the store is closed.
pub fn shard_of(family: &Family, key: &[u8]) -> u8 {
    family.tenant.state.env.memory.shards.address(family.state.cache_id(), key).shard()
}

/// A count that rises each time that the tenant has made a collection.
#[inline]
pub fn new_collections(tenant: &Tenant) -> u64 {
    tenant.state.new_collections.load(std::sync::atomic::Ordering::Acquire)
}
