//! A write of many rows or bytes. It appends its record first and then installs a few rows at a
//! time, so it never holds a shard lock for long. Its tenant's lock makes it atomic, and its
//! volume's `installing` lock keeps a checkpoint from cutting until it is whole.

use super::budget::Room;
use super::delta::Delta;
use super::exclusive::Exclusive;
use super::supply::Lack;
use super::write::Rider;
use super::writer::{Append, Attempt, Keeper, Staged, Writer, note_values, payload};
use super::{Write, call};
use crate::model::{Expiry, Result, Seq};
use crate::observe::Counter;
use parking_lot::RwLock;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The most that any write installs, or copies, while it holds a shard lock.
pub(super) const SHORT_ROWS: usize = 256;
pub(super) const SHORT_BYTES: usize = 256 << 10;

#[inline]
pub(super) fn is_long(writes: &[Write<'_>]) -> bool {
    writes.len() > SHORT_ROWS
        || writes.iter().map(|write| write.row.bytes()).sum::<usize>() > SHORT_BYTES
}

/// Held while a long record is copied into the log. Short writers wait here, with no shard lock.
#[derive(Debug, Default)]
pub(super) struct LongAppend {
    pub lock: RwLock<()>,
    running: AtomicBool,
}

impl LongAppend {
    #[inline]
    pub fn is_running(&self) -> bool {
        self.running.load(Relaxed)
    }

    fn run<T>(&self, append: impl FnOnce() -> T) -> T {
        let _alone = self.lock.write();
        self.running.store(true, Relaxed);
        let outcome = append();
        self.running.store(false, Relaxed);
        outcome
    }
}

impl<'a> Writer<'a> {
    /// Gives `Written`, `Abandoned`, or that a family was cleared.
    #[inline(never)]
    pub fn write_long(&mut self, writes: &[Write<'_>], rider: &mut impl Rider) -> Result<Attempt> {
        call::may_block()?;
        let mut rows = self.stage_all(writes, rider);
        // The sort is stable, so of two rows for one key the later is installed later.
        rows.sort_by_cached_key(|row| row.address.shard());
        loop {
            let exclusive = self.engine.exclude(self.tenant, self.open);
            match self.append_long(exclusive, &mut rows, rider)? {
                Attempt::Lacks(lack) if !matches!(lack, Lack::Table) => self.supply(lack)?,
                ended => return Ok(ended),
            }
        }
    }

    /// One attempt. The rows are in the order of their shards.
    pub fn append_long(
        &mut self,
        _exclusive: Exclusive<'_>,
        rows: &mut [Staged<'_>],
        rider: &mut impl Rider,
    ) -> Result<Attempt> {
        let (engine, tenant, open) = (self.engine, self.tenant, self.open);
        let mut tables = BTreeMap::new();
        for row in &*rows {
            tables
                .entry((
                    row.address.table,
                    row.table,
                    std::ptr::from_ref(row.family),
                    row.expiry == Expiry::DELETED,
                ))
                .or_insert(row);
        }
        let tables = Vec::from_iter(tables.into_values().cloned());
        // What the rows replace is not known yet, so they pay the most and get the rest back.
        let paid_bytes = rows.iter().map(Staged::most_memory_bytes).sum();
        let payload = payload(engine, &self.record)?;
        let append =
            Append { engine, tenant, open, payload, rows: &tables, memory_bytes: paid_bytes };

        let _installing = open.installing.read();
        let (attempt, keeper, active) = open.long_append.run(|| {
            let mut tail = engine.lock_log(open, tenant);
            let attempt = append.make(&mut tail, self.held.as_deref_mut(), || paid_bytes, rider);
            self.wants_preparing |= tail.wants_preparing();
            let is_read = tail.is_read_by_snapshot(tail.newest_snapshot);
            let active = is_read.then(|| (tail.active.clone(), tail.newest_snapshot));
            let keeper = Keeper { cut: tail.cut, frozen: tail.frozen.clone(), active };
            (attempt, keeper, tail.active.clone())
        });
        let Ok(Attempt::Written(seq)) = attempt else { return attempt };
        tenant.counters.add(Counter::LogBytes, append.log_bytes());
        if let Some(held) = &mut self.held {
            held.spare = None;
        }
        tenant.watch.note(seq, rows.iter().map(|row| row.address), engine.sizes.watch_bytes());
        rows.chunks(SHORT_ROWS).for_each(|rows| note_values(engine, &mut open.log.lock(), rows));
        let shards = rows.chunk_by_mut(|a, b| a.address.shard() == b.address.shard());
        let steps = shards.flat_map(|rows| rows.chunks_mut(SHORT_ROWS));
        let used_bytes: u64 = steps.map(|rows| self.install(rows, seq, &keeper, &active)).sum();
        open.log.lock().credit += Room { memory: paid_bytes - used_bytes, log: 0 };
        Ok(Attempt::Written(seq))
    }

    /// Installs rows of one shard, and gives the memory that they have added.
    fn install(&self, rows: &mut [Staged<'_>], seq: Seq, keeper: &Keeper, active: &Delta) -> u64 {
        // The new bytes are copied before the lock is taken, and the old ones freed after.
        let copy = |row: &Staged<'_>| Some(Arc::from(&self.record[row.bytes.clone()]));
        let mut swapped: Vec<Option<Arc<[u8]>>> = rows.iter().map(copy).collect();
        let (mut shard, mut used_bytes) = (self.lock(&rows[0]), 0);
        for (row, bytes) in rows.iter_mut().zip(&mut swapped) {
            row.look_in(&shard);
            used_bytes += row.memory_bytes(keeper.cut, |old| keeper.delta_for(old).is_some());
            if row.replaces.is_none_or(|(old, _)| old <= keeper.cut) {
                active.mark_dirty(row.table, &row.address, row.bytes.len());
            }
            keeper.keep_replaced(&shard, row, seq);
            *bytes = bytes.take().and_then(|new| shard.swap(&row.address, new, row.expiry, seq));
            shard.trim(self.engine.shards.share_bytes());
            row.family.counters.add(Counter::Writes, 1);
        }
        drop(shard);
        used_bytes
    }
}
