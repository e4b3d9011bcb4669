//! One shard: a hash table with CLOCK eviction.

use super::hint::TableHint;
use crate::model::{CacheId, Entry, Expiry, Row, Seq, Value};
use hashbrown::HashTable;
use kv_wal::hints::prefetch_start;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU16, Ordering::Relaxed};

/// The clock's hand passes over a block of buckets, which share cache lines, and then jumps. An odd
/// stride visits every block, and spreads the holes that eviction leaves.
const HAND_STRIDE: usize = 0x9E37_79B1;
const HAND_BLOCK: usize = 8;
const MOST_USES: u8 = 3;
const MOST_SPARE_BYTES: usize = 16 << 10;
const MISSES: usize = 256;

/// The heap that an entry of `bytes` takes, with its reference counts and the allocator's share.
#[inline]
pub(crate) fn footprint(bytes: usize) -> usize {
    (bytes + 24).next_multiple_of(16)
}

/// All that an entry of `bytes` takes of a shard, whose table is about two thirds full.
pub(crate) fn cached_bytes(bytes: usize) -> usize {
    footprint(bytes) + size_of::<Slot>() * 3 / 2
}

/// A key, with all that is needed to find it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Address<'a> {
    pub cache_id: CacheId,
    pub key: &'a [u8],
    pub hash: u64,
}

impl Address<'_> {
    #[inline]
    pub fn shard(&self) -> u8 {
        (self.hash >> 40) as u8
    }
}

/// Names a page or a block in the cache. Of those at one place, only the last that was read is kept.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BlockId {
    pub owner: CacheId,
    pub place: u64,
    pub checksum: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Clean,
    /// It is not yet in a published header, and so cannot be evicted.
    Dirty,
    /// It is dirty, and holds a pointer. It goes when it becomes clean, as its value may then move.
    DirtyPointer,
}

/// An entry, and the log record that wrote it.
#[derive(Clone, Debug)]
pub(crate) struct Version {
    pub entry: Entry,
    pub seq: Seq,
}

/// An [`Entry`] and its bookkeeping, flattened to 48 bytes. A block has no key, and keeps its
/// place in `seq` and its checksum in `expiry`.
#[derive(Debug)]
pub(crate) struct Slot {
    bytes: Arc<[u8]>,
    table: CacheId,
    /// The record that wrote it or, if it came from the base, that header's position.
    pub seq: Seq,
    pub expiry: Expiry,
    hash: u32,
    key_bytes: u16,
    state: State,
    /// How many more passes of the clock it outlives.
    uses: AtomicU8,
}

impl Slot {
    #[inline]
    pub fn is_dirty(&self) -> bool {
        self.state != State::Clean
    }

    #[inline]
    pub fn is_pointer(&self) -> bool {
        self.state == State::DirtyPointer
    }

    #[inline]
    pub fn row(&self) -> Row<'_> {
        let (key, value) = self.bytes.split_at(self.key_bytes.into());
        Row { key, value, expiry: self.expiry, is_pointer: self.is_pointer() }
    }

    #[inline]
    pub fn to_value(&self) -> Value {
        Value::part_of(&self.bytes, self.key_bytes.into()..self.bytes.len())
    }

    pub fn to_version(&self) -> Version {
        let (bytes, key_bytes, is_pointer) =
            (self.bytes.clone(), self.key_bytes, self.is_pointer());
        Version {
            entry: Entry { bytes, key_bytes, is_pointer, expiry: self.expiry },
            seq: self.seq,
        }
    }

    #[inline]
    pub fn footprint(&self) -> usize {
        footprint(self.bytes.len())
    }

    /// Spares it from the next eviction. It soon stops writing, so that hits share the cache line.
    #[inline]
    pub fn touch(&self) {
        let uses = self.uses.load(Relaxed);
        if uses < MOST_USES {
            self.uses.store(uses + 1, Relaxed);
        }
    }

    #[inline]
    fn holds(&self, block: BlockId) -> bool {
        self.table == block.owner && self.seq.0 == block.place
    }

    #[inline]
    fn is_at(&self, address: &Address<'_>) -> bool {
        self.table == address.cache_id && self.bytes[..self.key_bytes.into()] == *address.key
    }
}

/// What a write gives a slot besides its bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stamp {
    pub seq: Seq,
    pub expiry: Expiry,
    pub is_pointer: bool,
}

impl Stamp {
    #[inline]
    fn state(self) -> State {
        if self.is_pointer { State::DirtyPointer } else { State::Dirty }
    }
}

/// Slots keep half of the hash, so the table can grow without reading keys.
#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

/// The slots come first, where they share the lock's cache line.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Shard {
    slots: HashTable<Slot>,
    entry_bytes: usize,
    clean_count: usize,
    hand: usize,
    pub(super) evicted_bytes: u64,
    /// The memory of the last entry that was evicted. Reusing it is cheaper than the allocator, and
    /// keeps one thread's heap from growing while another's empties.
    spare: Option<Arc<[u8]>>,
    /// Parts of the hashes of some keys that were read from the disk and not cached. It is empty
    /// until the shard has been full.
    misses: Box<[AtomicU16]>,
    /// It is noted again whenever the table may have moved.
    pub(super) hint: Arc<TableHint<Slot>>,
}

impl Shard {
    #[inline]
    pub fn get(&self, address: &Address<'_>) -> Option<&Slot> {
        self.slots.find(spread(address.hash as u32), |slot| slot.is_at(address))
    }

    /// Asks the processor for the entry that has this hash, if there is one. It compares no key, as
    /// that would wait for the entry.
    #[inline]
    pub(super) fn prefetch(&self, address: &Address<'_>) -> bool {
        let hash = address.hash as u32;
        let slot = self.slots.find(spread(hash), |slot| slot.hash == hash);
        slot.inspect(|slot| prefetch_start(&slot.bytes)).is_some()
    }

    #[inline]
    fn get_mut(&mut self, address: &Address<'_>) -> Option<&mut Slot> {
        self.slots.find_mut(spread(address.hash as u32), |slot| slot.is_at(address))
    }

    /// Installs a write. `bytes` are the key and then the value.
    #[inline]
    pub fn put(&mut self, address: &Address<'_>, bytes: &[u8], stamp: Stamp) {
        let (Stamp { expiry, seq, .. }, state) = (stamp, stamp.state());
        let Some(slot) = self.get_mut(address) else {
            let bytes = self.copy_of(bytes);
            return self.insert(address, bytes, expiry, seq, state);
        };
        let (was_clean, old_bytes) = (!slot.is_dirty(), slot.footprint());
        match Arc::get_mut(&mut slot.bytes) {
            Some(unshared) if unshared.len() == bytes.len() => unshared.copy_from_slice(bytes),
            _ => slot.bytes = bytes.into(),
        }
        (slot.seq, slot.expiry, slot.state) = (seq, expiry, state);
        self.clean_count -= usize::from(was_clean);
        self.entry_bytes = self.entry_bytes - old_bytes + footprint(bytes.len());
    }

    #[inline]
    fn copy_of(&mut self, bytes: &[u8]) -> Arc<[u8]> {
        let spare = self.spare.take_if(|spare| spare.len() == bytes.len());
        let reused = spare.and_then(|mut spare| {
            Arc::get_mut(&mut spare).map(|it| it.copy_from_slice(bytes)).map(|()| spare)
        });
        reused.unwrap_or_else(|| bytes.into())
    }

    /// Whether a key that was just read from the disk is worth an entry of `bytes`. In a full shard
    /// it is only if it has been missed lately, so keys that are read once push nothing out.
    pub fn admits(&self, address: &Address<'_>, bytes: usize, share_bytes: usize) -> bool {
        let (mark, place) = ((address.hash >> 48) as u16, address.hash as usize % MISSES);
        self.used_bytes() + bytes < share_bytes - share_bytes / 16
            || self.misses.get(place).is_none_or(|last| last.swap(mark, Relaxed) == mark)
    }

    /// As [`Shard::put`], with bytes that are already copied. Gives those that they replace.
    pub fn swap(
        &mut self,
        address: &Address<'_>,
        bytes: Arc<[u8]>,
        stamp: Stamp,
    ) -> Option<Arc<[u8]>> {
        let (Stamp { expiry, seq, .. }, state) = (stamp, stamp.state());
        let Some(slot) = self.get_mut(address) else {
            self.insert(address, bytes, expiry, seq, state);
            return None;
        };
        let (was_clean, new_bytes) = (!slot.is_dirty(), footprint(bytes.len()));
        (slot.seq, slot.expiry, slot.state) = (seq, expiry, state);
        let old = std::mem::replace(&mut slot.bytes, bytes);
        self.clean_count -= usize::from(was_clean);
        self.entry_bytes = self.entry_bytes - footprint(old.len()) + new_bytes;
        Some(old)
    }

    /// Forgets a key whose table is gone.
    pub fn remove(&mut self, address: &Address<'_>) {
        self.remove_where(address.hash, |slot| slot.is_at(address));
    }

    fn remove_where(&mut self, hash: u64, is_it: impl Fn(&Slot) -> bool) {
        if let Ok(found) = self.slots.find_entry(spread(hash as u32), is_it) {
            let slot = found.remove().0;
            self.entry_bytes -= slot.footprint();
            self.clean_count -= usize::from(!slot.is_dirty());
            self.shrink();
        }
    }

    /// For tests: the bytes of the dirty entries. `None` if the running totals are wrong.
    pub fn recount(&self) -> Option<usize> {
        let bytes = |dirty| {
            self.slots
                .iter()
                .filter(|slot| slot.is_dirty() == dirty)
                .map(Slot::footprint)
                .sum::<usize>()
        };
        let clean_count = self.slots.iter().filter(|slot| !slot.is_dirty()).count();
        let counted = (bytes(true) + bytes(false), clean_count);
        (counted == (self.entry_bytes, self.clean_count)).then(|| bytes(true))
    }

    /// Caches what a header at `position` holds, unless the shard knows the key already.
    pub fn fill(&mut self, address: &Address<'_>, entry: Entry, position: Seq) {
        if self.get(address).is_none() {
            self.insert(address, entry.bytes, entry.expiry, position, State::Clean);
        }
    }

    #[inline]
    pub(super) fn block(&self, hash: u64, id: BlockId, is_a_use: bool) -> Option<&Arc<[u8]>> {
        let slot = self.slots.find(spread(hash as u32), |slot| slot.holds(id));
        let slot = slot.filter(|slot| slot.expiry.0 == id.checksum)?;
        if is_a_use {
            slot.touch();
        }
        Some(&slot.bytes)
    }

    pub(super) fn fill_block(&mut self, address: &Address<'_>, id: BlockId, bytes: Arc<[u8]>) {
        self.remove_where(address.hash, |slot| slot.holds(id));
        self.insert(address, bytes, Expiry(id.checksum), Seq(id.place), State::Clean);
    }

    fn insert(&mut self, at: &Address, bytes: Arc<[u8]>, expiry: Expiry, seq: Seq, state: State) {
        self.entry_bytes += footprint(bytes.len());
        self.clean_count += usize::from(state == State::Clean);
        let (hash, key_bytes, uses) = (at.hash as u32, at.key.len() as u16, 0.into());
        let slot = Slot { bytes, table: at.cache_id, seq, expiry, hash, key_bytes, state, uses };
        let buckets = self.slots.num_buckets();
        self.slots.insert_unique(spread(hash), slot, |slot| spread(slot.hash));
        if self.slots.num_buckets() != buckets {
            self.hint.note(&self.slots);
        }
    }

    /// Lets the key be evicted, if its version is one that a checkpoint up to `cut` wrote. `marked`
    /// sees it first.
    pub fn mark_clean(&mut self, address: &Address<'_>, cut: Seq, marked: impl FnOnce(&Slot)) {
        let Some(slot) = self.get_mut(address).filter(|slot| slot.is_dirty() && slot.seq <= cut)
        else {
            return;
        };
        marked(slot);
        if slot.is_pointer() {
            return self.remove(address);
        }
        slot.state = State::Clean;
        self.clean_count += 1;
    }

    /// [`Shard::mark_clean`] for every key of the tables that are `covered`. It then forgets the
    /// clean entries that `is_deleted`.
    pub fn mark_all_clean(
        &mut self,
        (covered, cut): (impl Fn(CacheId) -> bool, Seq),
        mut marked: impl FnMut(CacheId, &Slot),
        is_deleted: impl Fn(CacheId, &Slot) -> bool,
    ) {
        self.slots.retain(|slot| {
            let was_pointer = slot.is_pointer();
            if slot.is_dirty() && slot.seq <= cut && covered(slot.table) {
                marked(slot.table, slot);
                slot.state = State::Clean;
                self.clean_count += 1;
            }
            let goes = !slot.is_dirty() && (was_pointer || is_deleted(slot.table, slot));
            if goes {
                self.entry_bytes -= slot.footprint();
                self.clean_count -= 1;
            }
            !goes
        });
        self.shrink();
    }

    pub fn key_count(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    pub fn used_bytes(&self) -> usize {
        self.entry_bytes + self.slots.allocation_size()
    }

    /// Evicts clean entries until the shard is within `share_bytes`, or has none left.
    #[inline]
    pub fn trim(&mut self, share_bytes: usize) {
        while self.clean_count > 0 && self.used_bytes() > share_bytes {
            self.evict_one();
        }
        if self.slots.len() == self.slots.capacity() {
            self.avoid_growth(share_bytes);
        }
    }

    /// The next insert may double the table, even if evictions' tombstones are all that fills it.
    /// Where the larger table would leave room for fewer entries, this one is rebuilt instead.
    #[cold]
    fn avoid_growth(&mut self, share_bytes: usize) {
        let kept = self.slots.num_buckets() / 16 * 13;
        let excess = self.slots.len().saturating_sub(kept);
        let doubled_bytes = self.used_bytes() + self.slots.allocation_size();
        if kept == 0 || doubled_bytes <= share_bytes || excess > self.clean_count {
            return;
        }
        (0..excess).for_each(|_| self.evict_one());
        for slot in std::mem::replace(&mut self.slots, HashTable::with_capacity(kept)) {
            self.slots.insert_unique(spread(slot.hash), slot, |slot| spread(slot.hash));
        }
        self.hint.note(&self.slots);
    }

    fn evict_one(&mut self) {
        if self.misses.is_empty() {
            self.misses = (0..MISSES).map(|_| AtomicU16::new(0)).collect();
        }
        loop {
            self.hand = self.hand.wrapping_add(1);
            if self.hand.is_multiple_of(HAND_BLOCK) {
                self.hand = self.hand.wrapping_add((HAND_STRIDE - 1).wrapping_mul(HAND_BLOCK));
            }
            let bucket = self.hand & (self.slots.num_buckets() - 1);
            let Ok(mut found) = self.slots.get_bucket_entry(bucket) else { continue };
            let slot = found.get_mut();
            match (slot.state, slot.uses.get_mut()) {
                (State::Clean, 0) => {
                    let slot = found.remove().0;
                    self.entry_bytes -= slot.footprint();
                    self.clean_count -= 1;
                    self.evicted_bytes += slot.footprint() as u64;
                    self.spare = Some(slot.bytes).filter(|bytes| bytes.len() <= MOST_SPARE_BYTES);
                    break;
                }
                (State::Clean, uses) => *uses -= 1,
                _ => {}
            }
        }
        self.shrink();
    }

    fn shrink(&mut self) {
        if self.slots.len() < self.slots.num_buckets() / 4 {
            self.slots.shrink_to(self.slots.len() * 3 / 2, |slot| spread(slot.hash));
            self.hint.note(&self.slots);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_eviction_does_not_grow_the_table_at_the_cost_of_entries() {
        const SHARE_BYTES: usize = 350_000;
        let mut random = fastrand::Rng::with_seed(1);
        for value in [&[0; 90][..], &[0; 110]] {
            let mut shard = Shard::default();
            for _ in 0..100_000 {
                let hash = random.u64(..);
                let at = Address { cache_id: CacheId(1), key: &hash.to_le_bytes(), hash };
                shard.fill(&at, Entry::new(Row::lasting(at.key, value)), Seq(0));
                shard.trim(SHARE_BYTES);
            }
            assert!(shard.slots.len() > 1600, "{} entries", shard.slots.len());
        }
    }
}
