//! One attempt of a short write: encode the record, lock its shards, append it, and install its rows.

use super::append::{Append, Attempt, payload, split_gaps};
use super::held::{Held, Missing};
use super::request::{Write, WriteCallback};
use super::staged::{Histories, Staged};
use crate::engine::volume::tasks::{Task, schedule};
use crate::engine::{Call, Env, FamilyState, OpenVolume, TenantState};
use crate::model::op::Op;
use crate::model::{Pointer, Result, Row, Seq};
use crate::observe::{Counter, Stage};
use crate::shard::{Address, SHARD_COUNT, Shard, footprint};
use parking_lot::RwLockWriteGuard;
use smallvec::SmallVec;
use std::cell::Cell;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

const KEPT_BUFFER_BYTES: usize = 128 << 10;

// Each thread reuses the memory of its last record, so that most writes allocate nothing for it.
thread_local!(static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });

/// The state of one write across its attempts.
pub struct Writer<'a> {
    pub call: Call<'a>,
    pub env: &'a Env,
    pub tenant: &'a TenantState,
    pub open: &'a Arc<OpenVolume>,
    pub record: Vec<u8>,
    /// `None` until an attempt is missing something.
    pub held: Option<Box<Held<'a>>>,
    /// Whether the log has asked for its next segment to be made in the background.
    pub wants_preparing: bool,
    is_removal: bool,
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(
        call: Call<'a>,
        tenant: &'a TenantState,
        open: &'a Arc<OpenVolume>,
        is_removal: bool,
    ) -> Writer<'a> {
        let (env, record) = (&*tenant.env, BUFFER.try_with(Cell::take).unwrap_or_default());
        Writer { call, env, tenant, open, record, held: None, wants_preparing: false, is_removal }
    }

    #[inline]
    pub fn write_one(
        &mut self,
        write: Write<'_>,
        callback: &mut impl WriteCallback,
    ) -> Result<Attempt> {
        self.record.clear();
        let address = self.address(write.family, write.row.key);
        let staged = self.stage(write.family, address, (write.row, write.is_renewal));
        self.stage_dropped(callback);
        let shard = self.lock(&staged);
        self.append_and_install(&mut [staged], &mut [shard], |_| 0, callback)
    }

    pub fn write_many(
        &mut self,
        writes: &[Write<'_>],
        callback: &mut impl WriteCallback,
    ) -> Result<Attempt> {
        let mut staged = self.stage_all(writes, callback);
        // Shards are locked in ascending order, each through the first row that falls into it.
        let (mut firsts, mut seen) = (SmallVec::<[&Staged<'_>; 8]>::new(), [false; SHARD_COUNT]);
        firsts.extend(
            staged
                .iter()
                .filter(|row| !mem::replace(&mut seen[usize::from(row.address.shard())], true)),
        );
        firsts.sort_unstable_by_key(|row| row.address.shard());
        let (mut shards, mut places) = (SmallVec::<[_; 8]>::new(), [0; SHARD_COUNT]);
        for row in firsts {
            places[usize::from(row.address.shard())] = shards.len() as u8;
            shards.push(self.lock(row));
        }
        let place_of = |shard| places[usize::from(shard)].into();
        self.append_and_install(&mut staged, &mut shards, place_of, callback)
    }

    /// The step that every short write takes. `place_of` gives a shard's index in `shards`.
    #[inline]
    pub fn append_and_install<C: WriteCallback>(
        &mut self,
        rows: &mut [Staged<'_>],
        shards: &mut [RwLockWriteGuard<'_, Shard>],
        place_of: impl Fn(u8) -> usize,
        callback: &mut C,
    ) -> Result<Attempt> {
        for row in rows.iter_mut() {
            row.look_in(&shards[place_of(row.address.shard())]);
        }
        let reused = if C::IS_NONE { self.reusable_seq(rows) } else { None };
        let mut histories = Histories::default();
        let seq = match reused {
            Some(seq) => seq,
            None => match self.append(rows, &mut histories, callback)? {
                Attempt::Written(seq) => seq,
                unwritten => return Ok(unwritten),
            },
        };
        let share_bytes = self.env.memory.shards.share_bytes();
        for row in rows.iter() {
            let shard = &mut *shards[place_of(row.address.shard())];
            histories.keep_replaced(shard, row, seq);
            shard.put(&row.address, &self.record[row.bytes.clone()], row.stamp(seq));
            shard.trim(share_bytes);
            row.count(self.tenant);
        }
        Ok(Attempt::Written(seq))
    }

    /// Takes the log's mutex, appends the record, and notes its keys wherever readers look for them.
    #[inline]
    fn append(
        &mut self,
        rows: &[Staged<'_>],
        histories: &mut Histories,
        callback: &mut impl WriteCallback,
    ) -> Result<Attempt> {
        let Writer { call, env, tenant, open, .. } = *self;
        let payload = payload(env, &self.record)?;
        let mut log = match open.log.try_lock() {
            Some(log) => log,
            // If it waited here, the readers of its shards would wait for the long record too.
            None if open.is_appending_long.load(Relaxed) => {
                return Ok(Attempt::Missing(Missing::Log));
            }
            None => tenant.time(Stage::LogLock, || open.log.lock()),
        };
        if tenant.long_write.is_held() {
            return Ok(Attempt::Missing(Missing::Tenant));
        }
        let is_read = |old| log.is_read_by_snapshot(old);
        let memory_bytes = rows.iter().map(|row| row.memory_bytes(log.cut, is_read)).sum();
        let append =
            Append { call, tenant, open, record: &self.record, payload, rows, memory_bytes };
        let most_bytes = || rows.iter().map(Staged::most_memory_bytes).sum();
        let attempt = append.attempt(&mut log, self.held.as_deref_mut(), most_bytes, callback)?;
        let Attempt::Written(seq) = attempt else { return Ok(attempt) };
        self.wants_preparing |= log.wants_preparing();
        histories.cut = log.cut;
        rows.iter().for_each(|row| histories.prepare(&log, row));
        split_gaps(env, &mut log, rows);
        let keys = rows.iter().map(|row| row.address);
        tenant.recent_writes.note(seq, keys, env.memory.shares.recent_write_bytes());
        drop(log);
        tenant.counters.add(Counter::LogBytes, append.log_bytes());
        Ok(attempt)
    }

    /// In a store without files, a lone row skips the log's mutex if it can take over the sequence
    /// of the dirty version that it replaces. It can if no snapshot or checkpoint reads that
    /// version. The key is then already known to open transactions, in the index of dirty keys, in
    /// no gap, and paid for. A feed, the outbox and the tenant's usage would miss such a write.
    #[inline]
    fn reusable_seq(&self, rows: &[Staged<'_>]) -> Option<Seq> {
        let ([row], None) = (rows, &self.env.directory) else { return None };
        let (seq, old_bytes) = row.replaces.filter(|_| !row.replaces_deletion)?;
        let is_reusable = self.open.is_after_all_readers(seq)
            && footprint(row.bytes.len()) <= old_bytes
            && self.tenant.check_usable().is_ok()
            && self.call.check_not_cancelled().is_ok()
            && self.open.failure.get().is_none()
            && !self.tenant.long_write.is_held()
            && !self.tenant.has_feed()
            && !self.env.remote.is_watchful()
            && !self.tenant.usage.is_on();
        is_reusable.then_some(seq)
    }

    /// Waits for what an attempt was missing. The caller holds no shard lock.
    #[cold]
    pub fn acquire(&mut self, missing: Missing) -> Result<()> {
        let new = || Box::new(Held::new(self.call, self.tenant, self.open, self.is_removal));
        self.held.get_or_insert_with(new).acquire(missing)
    }

    #[inline]
    pub fn address<'k>(&self, family: &FamilyState, key: &'k [u8]) -> Address<'k> {
        self.env.memory.shards.address(family.cache_id(), key)
    }

    #[inline]
    pub fn lock(&self, row: &Staged<'_>) -> RwLockWriteGuard<'a, Shard> {
        self.env.write_shard(row.address.shard(), || self.tenant.place(row.family, &row.address))
    }

    /// Adds a row to the record.
    #[inline]
    pub fn stage<'k>(
        &mut self,
        family: &'k FamilyState,
        address: Address<'k>,
        (row, is_renewal): (Row<'_>, bool),
    ) -> Staged<'k> {
        let (table, expiry) = (family.table_id(), row.expiry);
        Op::encode_put(table, row, is_renewal, &mut self.record);
        let bytes = self.record.len() - row.key.len() - row.value.len()..self.record.len();
        let (file, derived_after) = (Pointer::of(row).map(|pointer| pointer.block.file), None);
        Staged {
            family,
            table,
            address,
            bytes,
            expiry,
            file,
            derived_after,
            replaces: None,
            replaces_deletion: false,
        }
    }

    /// Makes the whole record.
    pub fn stage_all<'k>(
        &mut self,
        writes: &[Write<'k>],
        callback: &impl WriteCallback,
    ) -> SmallVec<[Staged<'k>; 8]> {
        self.record.clear();
        self.record.reserve(writes.iter().map(|write| write.row.bytes() + 8).sum());
        let stage = |&Write { family, row, is_renewal }: &Write<'k>| {
            self.stage(family, self.address(family, row.key), (row, is_renewal))
        };
        let staged = writes.iter().map(stage).collect();
        self.stage_dropped(callback);
        staged
    }

    #[inline]
    fn stage_dropped(&mut self, callback: &impl WriteCallback) {
        callback.dropped_tables().iter().for_each(|id| Op::DropTable(*id).encode(&mut self.record));
    }
}

impl Drop for Writer<'_> {
    #[inline]
    fn drop(&mut self) {
        self.held = None;
        if self.wants_preparing {
            schedule(self.open, Task::PrepareSegment);
        }
        if self.record.capacity() <= KEPT_BUFFER_BYTES {
            let _ = BUFFER.try_with(|buffer| buffer.set(mem::take(&mut self.record)));
        }
    }
}
