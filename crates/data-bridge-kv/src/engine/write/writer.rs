//! One call's attempts to append its record and install its rows. See [`super::write`].

use super::budget::Room;
use super::delta::{Delta, INDEX_BYTES};
use super::health::REOPEN;
use super::read::place;
use super::supply::{Held, Lack};
use super::volume::{OpenVolume, Order, Task};
use super::write::Rider;
use super::{Engine, FamilyState, TenantState, Write, call};
use crate::model::op::Op;
use crate::model::{CacheId, Error, Expiry, Result, Row, Seq, TableId};
use crate::observe::{Counter, Place, Stage};
use crate::shard::{Address, SHARD_COUNT, Shard, Slot, footprint};
use kv_wal::{Payload, Tail};
use parking_lot::RwLockWriteGuard;
use smallvec::SmallVec;
use std::cell::Cell;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

/// A slot in a hash table that is about half full.
const SLOT_BYTES: usize = 2 * size_of::<Slot>();
const KEPT_BUFFER_BYTES: usize = 128 << 10;

thread_local!(static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });

/// A row that is encoded, with what its shard holds for the key now.
#[derive(Clone)]
pub(super) struct Staged<'a> {
    pub family: &'a FamilyState,
    pub table: TableId,
    pub address: Address<'a>,
    /// Its key and value in the record.
    pub bytes: Range<usize>,
    pub expiry: Expiry,
    /// The sequence and footprint of the dirty version that it replaces.
    pub replaces: Option<(Seq, usize)>,
    /// Whether that version is a deletion.
    revives: bool,
}

pub(super) enum Attempt {
    Written(Seq),
    Abandoned,
    Lacks(Lack),
}

/// The state of one call across its attempts.
pub(super) struct Writer<'a> {
    pub engine: &'a Engine,
    pub tenant: &'a TenantState,
    pub open: &'a Arc<OpenVolume>,
    pub record: Vec<u8>,
    /// `None` until an attempt lacks something.
    pub held: Option<Box<Held<'a>>>,
    pub wants_preparing: bool,
    /// Whether it drops a table or a tenant, and so may use the last of the disk's room.
    pub is_urgent: bool,
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(
        engine: &'a Engine,
        tenant: &'a TenantState,
        open: &'a Arc<OpenVolume>,
    ) -> Writer<'a> {
        let record = BUFFER.try_with(Cell::take).unwrap_or_default();
        Writer {
            engine,
            tenant,
            open,
            record,
            held: None,
            wants_preparing: false,
            is_urgent: false,
        }
    }

    #[inline]
    pub fn address<'k>(&self, family: &FamilyState, key: &'k [u8]) -> Address<'k> {
        self.engine.shards.address(family.cache_id(), key)
    }

    /// Adds a row to the record.
    #[inline]
    pub fn stage<'k>(
        &mut self,
        family: &'k FamilyState,
        address: Address<'k>,
        row: Row<'_>,
    ) -> Staged<'k> {
        let table = family.table_id();
        Op::Put(table, row).encode(&mut self.record);
        let bytes = self.record.len() - row.key.len() - row.value.len()..self.record.len();
        Staged { family, table, address, bytes, expiry: row.expiry, replaces: None, revives: false }
    }

    /// Makes the whole record.
    pub fn stage_all<'k>(
        &mut self,
        writes: &[Write<'k>],
        rider: &impl Rider,
    ) -> SmallVec<[Staged<'k>; 8]> {
        self.record.clear();
        self.record.reserve(writes.iter().map(|write| write.row.bytes() + 8).sum());
        let stage = |&Write { family, row }: &Write<'k>| {
            self.stage(family, self.address(family, row.key), row)
        };
        let staged = writes.iter().map(stage).collect();
        self.stage_dropped(rider);
        staged
    }

    #[inline]
    pub fn lock(&self, row: &Staged<'_>) -> RwLockWriteGuard<'a, Shard> {
        self.engine
            .write_shard(row.address.shard(), || place(self.tenant, row.family, &row.address))
    }

    #[inline]
    fn stage_dropped(&mut self, rider: &impl Rider) {
        rider.dropped_tables().iter().for_each(|id| Op::DropTable(*id).encode(&mut self.record));
    }

    #[inline]
    pub fn append_one(&mut self, write: Write<'_>, rider: &mut impl Rider) -> Result<Attempt> {
        self.record.clear();
        let address = self.address(write.family, write.row.key);
        let staged = self.stage(write.family, address, write.row);
        self.stage_dropped(rider);
        let shard = self.lock(&staged);
        self.append(&mut [staged], &mut [shard], |_| 0, rider)
    }

    pub fn append_many(&mut self, writes: &[Write<'_>], rider: &mut impl Rider) -> Result<Attempt> {
        let mut staged = self.stage_all(writes, rider);
        // One row of each shard, in the shards' order.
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
        self.append(&mut staged, &mut shards, |shard| places[usize::from(shard)].into(), rider)
    }

    /// The step that every short write takes. `locked` gives a shard's place in `shards`.
    #[inline]
    pub fn append<R: Rider>(
        &mut self,
        rows: &mut [Staged<'_>],
        shards: &mut [RwLockWriteGuard<'_, Shard>],
        locked: impl Fn(u8) -> usize,
        rider: &mut R,
    ) -> Result<Attempt> {
        for row in rows.iter_mut() {
            row.look_in(&shards[locked(row.address.shard())]);
        }
        let amended = if R::ABSENT { self.amendable(rows) } else { None };
        let sequenced = match amended {
            Some(seq) => Ok((seq, Keeper::default())),
            None => self.sequence(rows, rider)?,
        };
        let (seq, keeper) = match sequenced {
            Ok(appended) => appended,
            Err(unwritten) => return Ok(unwritten),
        };
        let share_bytes = self.engine.shards.share_bytes();
        for row in rows.iter() {
            let shard = &mut *shards[locked(row.address.shard())];
            keeper.keep_replaced(shard, row, seq);
            shard.put(&row.address, &self.record[row.bytes.clone()], row.expiry, seq);
            shard.trim(share_bytes);
            row.family.counters.add(Counter::Writes, 1);
        }
        Ok(Attempt::Written(seq))
    }

    /// With no log to append to, a lone row may take over the record of the version that it
    /// replaces, if nothing reads as of that record: open transactions know the key as written,
    /// it is in the dirty index and in no gap, and its room is paid for. That spares it the log's
    /// mutex.
    #[inline]
    fn amendable(&self, rows: &[Staged<'_>]) -> Option<Seq> {
        let ([row], None) = (rows, &self.engine.directory) else { return None };
        let (seq, old_bytes) = row.replaces.filter(|_| !row.revives)?;
        let unseen = self.open.is_unwatched(seq) && footprint(row.bytes.len()) <= old_bytes;
        let allowed = || {
            let checks =
                [self.engine.check_open(), self.tenant.check_alive(), call::check_wanted()];
            checks.iter().all(Result::is_ok)
                && self.open.failure.get().is_none()
                && !self.tenant.lock.is_held()
        };
        (unseen && allowed()).then_some(seq)
    }

    /// The part of a short write that is under the log's mutex.
    #[inline]
    fn sequence(
        &mut self,
        rows: &[Staged<'_>],
        rider: &mut impl Rider,
    ) -> Result<Result<(Seq, Keeper), Attempt>> {
        let (engine, tenant, open) = (self.engine, self.tenant, self.open);
        let payload = payload(engine, &self.record)?;
        let mut tail = match open.log.try_lock() {
            Some(tail) => tail,
            // Readers of these shards would wait for the long record too.
            None if open.long_append.is_running() => return Ok(Err(Attempt::Lacks(Lack::Log))),
            None => engine
                .observer
                .time(Stage::LogLock, Place::tenant(&tenant.name), || open.log.lock()),
        };
        if tenant.lock.is_held() {
            return Ok(Err(Attempt::Lacks(Lack::Tenant)));
        }
        let is_read = |old| tail.is_read_by_snapshot(old);
        let memory_bytes = rows.iter().map(|row| row.memory_bytes(tail.cut, is_read)).sum();
        let append = Append { engine, tenant, open, payload, rows, memory_bytes };
        let most_bytes = || rows.iter().map(Staged::most_memory_bytes).sum();
        let seq = match append.make(&mut tail, self.held.as_deref_mut(), most_bytes, rider)? {
            Attempt::Written(seq) => seq,
            unwritten => return Ok(Err(unwritten)),
        };
        self.wants_preparing |= tail.wants_preparing();
        let mut keeper = Keeper { cut: tail.cut, ..Keeper::default() };
        for row in rows {
            keeper.prepare(&tail, row);
        }
        note_values(engine, &mut tail, rows);
        tenant.watch.note(seq, rows.iter().map(|row| row.address), engine.sizes.watch_bytes());
        drop(tail);
        tenant.counters.add(Counter::LogBytes, append.log_bytes());
        Ok(Ok((seq, keeper)))
    }
}

impl Drop for Writer<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.held.is_some() {
            self.release();
        }
        if self.wants_preparing {
            self.engine.schedule(self.open, Task::PrepareSegment);
        }
        if self.record.capacity() <= KEPT_BUFFER_BYTES {
            let _ = BUFFER.try_with(|buffer| buffer.set(mem::take(&mut self.record)));
        }
    }
}

/// Cuts the keys that now have values out of the gaps that scans jump over.
#[inline]
pub(super) fn note_values(engine: &Engine, tail: &mut Tail<'_, Order>, rows: &[Staged<'_>]) {
    if !tail.gaps.is_idle() {
        let (last, limit_bytes) = (tail.cut().seq(), engine.sizes.gap_bytes());
        for row in rows.iter().filter(|row| row.expiry != Expiry::DELETED) {
            tail.gaps.note_write(last, &row.address, limit_bytes);
        }
    }
}

/// A store in memory logs nothing.
#[inline]
pub(super) fn payload<'r>(engine: &Engine, record: &'r [u8]) -> Result<Payload<'r>> {
    Payload::new(if engine.directory.is_some() { record } else { &[] }).map_err(Error::log)
}

/// A record that is about to be appended, by a short write or a long one.
pub(super) struct Append<'a> {
    pub engine: &'a Engine,
    pub tenant: &'a TenantState,
    pub open: &'a OpenVolume,
    pub payload: Payload<'a>,
    /// Its rows, or a sample with one of each table that it writes. The sample has a value if the
    /// record has any, so that it is not taken for one that only deletes.
    pub rows: &'a [Staged<'a>],
    /// How much more memory will await a checkpoint.
    pub memory_bytes: u64,
}

impl Append<'_> {
    #[inline]
    pub fn log_bytes(&self) -> u64 {
        if self.engine.directory.is_some() { self.payload.stored_bytes() as u64 } else { 0 }
    }

    /// Appends it if it may, and pays for it. `most_bytes` gives the most that `memory_bytes`
    /// could be in a later attempt.
    #[inline]
    pub fn make(
        &self,
        tail: &mut Tail<'_, Order>,
        held: Option<&mut Held<'_>>,
        most_bytes: impl FnOnce() -> u64,
        rider: &mut impl Rider,
    ) -> Result<Attempt> {
        call::check_wanted()?;
        if let Some(refusal) = &tail.refusal {
            return Err(refusal.clone());
        }
        self.tenant.check_alive()?;
        if (tail.setback.is_some() || self.engine.space.is_short()) && !self.may_cure(rider) {
            return Ok(Attempt::Lacks(Lack::Health));
        }
        for row in self.rows {
            match row.family.cache_id() {
                CacheId::NONE => return Err(row.family.dropped()),
                now if (now, row.family.table_id()) != (row.address.table, row.table) => {
                    return Ok(Attempt::Lacks(Lack::Table));
                }
                _ => {}
            }
        }
        let need = Room { memory: self.memory_bytes, log: self.log_bytes() };
        let reserved = held.as_ref().map_or(Room::default(), |held| held.reserved);
        if !(tail.credit + reserved).covers(need) {
            return Ok(Attempt::Lacks(Lack::Room(Room { memory: most_bytes(), ..need })));
        }
        if !rider.admit() {
            return Ok(Attempt::Abandoned);
        }
        let spare = held.as_ref().and_then(|held| held.spare.as_ref());
        let appended = tail.append(&self.payload, spare);
        let appended = appended.map_err(|error| Error::log(error).advising(REOPEN));
        // The record may have reached the file all the same, and callers tell so by the refusal.
        let Some(seq) = appended.inspect_err(|error| tail.refusal = Some(error.clone()))? else {
            return Ok(Attempt::Lacks(Lack::Segment(self.payload.stored_bytes())));
        };
        if let Some(held) = held.filter(|_| reserved != Room::default()) {
            self.hand_over(tail, held, need);
        }
        tail.credit -= need;
        tail.dropped.extend(rider.dropped_tables());
        rider.appended(seq);
        Ok(Attempt::Written(seq))
    }

    /// Whether it only removes things, and has a log to go to.
    #[cold]
    fn may_cure(&self, rider: &impl Rider) -> bool {
        (rider.removes() || self.rows.iter().all(|row| row.expiry == Expiry::DELETED))
            && !self.open.is_detached()
    }

    /// Gives the volume each kind of room of which it has too little.
    #[cold]
    fn hand_over(&self, order: &mut Order, held: &mut Held<'_>, need: Room) {
        let (reserved, credit) = (mem::take(&mut held.reserved), order.credit);
        let spent = Room {
            memory: if credit.memory < need.memory { reserved.memory } else { 0 },
            log: if credit.log < need.log { reserved.log } else { 0 },
        };
        order.granted += spent;
        order.credit += spent;
        held.due = self.engine.budget.settle(self.open.account, reserved, spent);
    }
}

impl Staged<'_> {
    /// Notes what it replaces. The caller holds the lock of its shard.
    #[inline]
    pub fn look_in(&mut self, shard: &Shard) {
        let old = shard.get(&self.address).filter(|old| old.dirty);
        self.revives = old.is_some_and(|old| old.expiry == Expiry::DELETED);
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
        let long_key_bytes = self.address.key.len().saturating_sub(24);
        (footprint(self.bytes.len()) + SLOT_BYTES + INDEX_BYTES + long_key_bytes) as u64
    }
}

/// Where the versions that a record replaces must be kept, as decided under the log's mutex.
#[derive(Default)]
pub(super) struct Keeper {
    pub cut: Seq,
    pub frozen: Option<Arc<Delta>>,
    /// With the newest version that a snapshot may read.
    pub active: Option<(Arc<Delta>, Seq)>,
}

impl Keeper {
    /// Also enters a key that is newly dirty in the index.
    #[inline]
    fn prepare(&mut self, order: &Order, row: &Staged<'_>) {
        match row.replaces {
            Some((old, _)) if old > order.cut => {
                if self.active.is_none() && order.is_read_by_snapshot(old) {
                    self.active = Some((order.active.clone(), order.newest_snapshot));
                }
            }
            replaces => {
                order.active.mark_dirty(row.table, &row.address, row.bytes.len());
                if replaces.is_some() && self.frozen.is_none() {
                    self.frozen.clone_from(&order.frozen);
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
