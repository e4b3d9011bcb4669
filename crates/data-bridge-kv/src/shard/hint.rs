//! Where a shard's hash table lies in memory, for threads that do not hold its lock yet.
//!
//! A lookup would wait for three cache lines in turn: the lock, the table's control bytes, and the
//! slot. With this hint it asks for all three at once. Nothing is read through the hint, so one that
//! is stale or wrong costs only time.

use hashbrown::HashTable;
use kv_wal::hints::prefetch_at;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The bits below this hold an address, and those above it the logarithm of the number of buckets.
const ADDRESS_BITS: u32 = 58;
/// Most items lie in their first bucket or the next few, which these cache lines hold.
const SLOT_LINES: usize = 3;

#[derive(Debug)]
pub(super) struct TableHint<T>(AtomicU64, PhantomData<T>);

impl<T> Default for TableHint<T> {
    fn default() -> TableHint<T> {
        TableHint(AtomicU64::new(0), PhantomData)
    }
}

impl<T> TableHint<T> {
    /// hashbrown puts its buckets, in reverse order, just before its control bytes.
    #[cold]
    pub fn note(&self, table: &HashTable<T>) {
        let Some(bucket) = table.iter_buckets().next() else { return };
        let item = table.get_bucket(bucket).map_or(0, |item| std::ptr::from_ref(item).addr());
        let control = (item + (bucket + 1) * size_of::<T>()) as u64 % (1 << ADDRESS_BITS);
        self.0.store(u64::from(table.num_buckets().ilog2()) << ADDRESS_BITS | control, Relaxed);
    }

    /// The addresses of the control byte for `hash`, and of the last byte of its first bucket.
    #[inline]
    fn places(&self, hash: u64) -> (usize, usize) {
        let noted = self.0.load(Relaxed);
        let control = (noted % (1 << ADDRESS_BITS)) as usize;
        let bucket = (hash % (1 << (noted >> ADDRESS_BITS))) as usize;
        (control + bucket, control.wrapping_sub(bucket * size_of::<T>() + 1))
    }

    #[inline]
    pub fn prefetch(&self, hash: u64) {
        let (control, item) = self.places(hash);
        prefetch_at(control);
        (0..SLOT_LINES).for_each(|line| prefetch_at(item.wrapping_sub(64 * line)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hint_leads_to_where_hashbrown_puts_an_item() {
        let (mut table, hint) = (HashTable::<[u64; 6]>::with_capacity(800), TableHint::default());
        for hash in [700, 3, 1 << 40 | 200] {
            let item = table.insert_unique(hash, [hash; 6], |item| item[0]).get().as_ptr_range();
            hint.note(&table);
            assert_eq!(hint.places(hash).1, item.end.addr() - 1);
        }
    }
}
