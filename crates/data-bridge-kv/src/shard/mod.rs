//! The 256 shards: one map that is the whole store's write buffer and its only cache. They do no I/O.
//!
//! A shard holds the newest version of a key. A dirty one stays until a checkpoint has put it in a
//! published header; a clean one may be evicted at any time. Shards are locked in ascending order.

mod blocks;
mod hint;
mod map;
mod set;

pub(crate) use blocks::OnMiss;
pub(crate) use map::{Address, BlockId, Shard, Slot, Stamp, Version, cached_bytes, footprint};
pub(crate) use set::{PREFETCHED_KEYS, SHARD_COUNT, Shards};
