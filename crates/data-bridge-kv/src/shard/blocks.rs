//! The base's pages and the blocks of value files are cached in the shards too, beside the entries.
//! All of them age by one clock, so each kind gets as much of the budget as it is used.

use super::map::BlockId;
use super::set::Shards;
use crate::model::{Error, Result};
use std::sync::Arc;

/// What a read does about a block that is not cached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnMiss {
    Cache,
    /// It caches the block only where that evicts nothing. A long scan does this, and so leaves
    /// the hot set alone.
    CacheIfFree,
    /// It caches nothing.
    Bypass,
    /// It fails with `Error::would_block`.
    GiveUp,
}

impl Shards {
    /// `None` if the caller is to read the block. `look` runs under the shard's lock.
    #[inline]
    pub fn with_block<T>(
        &self,
        id: BlockId,
        on_miss: OnMiss,
        look: impl FnOnce(&Arc<[u8]>) -> T,
    ) -> Result<Option<T>> {
        let address = self.block_address(id);
        let is_a_use = matches!(on_miss, OnMiss::Cache | OnMiss::GiveUp);
        match self.get(address.shard()).read().block(address.hash, id, is_a_use) {
            None if on_miss == OnMiss::GiveUp => Err(Error::would_block()),
            found => Ok(found.map(look)),
        }
    }

    /// Asks the processor for the block's slot.
    #[inline]
    pub fn prefetch_slot(&self, id: BlockId) {
        self.block_address(id);
    }

    pub fn keep_block(&self, id: BlockId, bytes: &Arc<[u8]>, on_miss: OnMiss) {
        let (address, share_bytes) = (self.block_address(id), self.share_bytes());
        let Some(rest_bytes) = share_bytes.checked_sub(bytes.len()) else { return };
        let lock = self.get(address.shard());
        if on_miss == OnMiss::Cache
            || (on_miss == OnMiss::CacheIfFree && lock.read().used_bytes() < rest_bytes / 8 * 7)
        {
            let mut shard = lock.write();
            shard.fill_block(&address, id, bytes.clone());
            shard.trim(share_bytes);
        }
    }
}
