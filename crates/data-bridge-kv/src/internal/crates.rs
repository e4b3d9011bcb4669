//! What `kv-server`, `kv-cli` and `kv-bench` need beyond the public API.

use crate::Family;
pub use crate::api::FamilyCall;
#[cfg(feature = "tokio")]
pub use crate::api::asynchronous::pipeline::Pipeline;
#[cfg(feature = "documents")]
pub use crate::document::{ids::ids_from, import};
pub use crate::engine::call::Call;

/// The shard that holds `key`, until the family is cleared or the store is closed.
pub fn shard_of(family: &Family, key: &[u8]) -> u8 {
    family.tenant.state.env.memory.shards.address(family.state.cache_id(), key).shard()
}
