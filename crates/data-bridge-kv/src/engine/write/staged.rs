//! A row on its way into its shard: the memory that it will take, and the version that it replaces.

use crate::engine::TenantState;
use crate::engine::memory::delta::INDEX_BYTES;
use crate::engine::{Delta, FamilyState, LogState};
use crate::model::{Expiry, FileId, INLINE_KEY_BYTES, Seq, TableId};
use crate::observe::Access;
use crate::shard::{Address, Shard, Slot, Stamp, footprint};
use std::ops::Range;
use std::sync::Arc;

/// A slot in a hash table that is about half full.
const SLOT_BYTES: usize = 2 * size_of::<Slot>();

/// A row that has been encoded into the record.
#[derive(Clone)]
pub struct Staged<'a> {
    pub family: &'a FamilyState,
    pub table: TableId,
    pub address: Address<'a>,
    /// Where its key and value are in the record.
    pub bytes: Range<usize>,
    pub expiry: Expiry,
    /// The value file that it points into, if it is a pointer.
    pub file: Option<FileId>,
    /// If it was derived from the key's value: the family's last deletion of a range at that time.
    pub derived_after: Option<Seq>,
    /// The sequence and footprint of the dirty version that it replaces.
    pub replaces: Option<(Seq, usize)>,
    /// Whether that version is a deletion.
    pub replaces_deletion: bool,
}

impl Staged<'_> {
    #[inline]
    pub fn count(&self, tenant: &TenantState) {
        let value_bytes = || self.bytes.len() - self.address.key.len();
        tenant.count((self.family, &self.address), Access::Write, value_bytes);
    }

    #[inline]
    pub fn stamp(&self, seq: Seq) -> Stamp {
        Stamp { seq, expiry: self.expiry, is_pointer: self.file.is_some() }
    }

    /// Notes what it replaces. The caller holds the lock of its shard.
    #[inline]
    pub fn look_in(&mut self, shard: &Shard) {
        let old = shard.get(&self.address).filter(|old| old.is_dirty());
        self.replaces_deletion = old.is_some_and(|old| old.expiry == Expiry::DELETED);
        self.replaces = old.map(|old| (old.seq, old.footprint()));
    }

    /// How much more memory awaits a checkpoint once this row is installed. `is_read` tells
    /// whether a snapshot may read a version that is after `cut`.
    #[inline]
    pub fn memory_bytes(&self, cut: Seq, is_read: impl FnOnce(Seq) -> bool) -> u64 {
        let bytes = footprint(self.bytes.len());
        match self.replaces.filter(|(old, _)| *old > cut) {
            Some((old, old_bytes)) => match is_read(old) {
                true => (bytes + INDEX_BYTES) as u64,
                false => bytes.saturating_sub(old_bytes) as u64,
            },
            None => self.most_memory_bytes(),
        }
    }

    /// What it takes if its key is not dirty yet.
    #[inline]
    pub fn most_memory_bytes(&self) -> u64 {
        let long_key_bytes = self.address.key.len().saturating_sub(INLINE_KEY_BYTES);
        (footprint(self.bytes.len()) + SLOT_BYTES + INDEX_BYTES + long_key_bytes) as u64
    }
}

/// The deltas that must keep the versions which a record replaces, because a checkpoint or a
/// snapshot may still read them. They are chosen under the log's mutex.
#[derive(Default)]
pub struct Histories {
    pub cut: Seq,
    /// For the versions up to `cut`.
    pub frozen: Option<Arc<Delta>>,
    /// For later versions, up to the newest that a snapshot may read.
    pub active: Option<(Arc<Delta>, Seq)>,
}

impl Histories {
    /// Takes the delta that `row` needs, and enters its key in the index if that is newly dirty.
    #[inline]
    pub fn prepare(&mut self, log: &LogState, row: &Staged<'_>) {
        match row.replaces {
            Some((old, _)) if old > log.cut => {
                if self.active.is_none() && log.is_read_by_snapshot(old) {
                    self.active = Some((log.active.clone(), log.newest_snapshot));
                }
            }
            replaces => {
                log.active.mark_dirty(row.table, &row.address);
                if replaces.is_some() && self.frozen.is_none() {
                    self.frozen.clone_from(&log.frozen);
                }
            }
        }
    }

    #[inline]
    pub fn delta_for(&self, old: Seq) -> Option<&Delta> {
        if old <= self.cut {
            return self.frozen.as_deref();
        }
        self.active.as_ref().filter(|(_, newest)| old <= *newest).map(|(delta, _)| &**delta)
    }

    /// Moves the version that `row` of the record `seq` replaces to where readers will look.
    #[inline]
    pub fn keep_replaced(&self, shard: &Shard, row: &Staged<'_>, seq: Seq) {
        if let Some(delta) = row.replaces.and_then(|(old, _)| self.delta_for(old))
            && let Some(old) = shard.get(&row.address).filter(|old| old.seq < seq)
        {
            delta.keep(&row.address, old.to_version());
        }
    }
}
