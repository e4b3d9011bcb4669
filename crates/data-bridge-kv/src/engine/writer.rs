//! One call's attempts to append its record and install its rows. See [`super::write`].

use super::budget::{Requester, Room};
use super::delta::{Delta, INDEX_BYTES};
use super::read::place;
use super::volume::{OpenVolume, Order, Task};
use super::write::Rider;
use super::{Engine, FamilyState, TenantState, Write, call};
use crate::model::op::Op;
use crate::model::{CacheId, Error, Expiry, Result, Row, Seq, TableId};
use crate::observe::{Counter, Place, Stage};
use crate::shard::{Address, SHARD_COUNT, Shard, Slot, footprint};
use kv_wal::Payload;
use parking_lot::RwLockWriteGuard;
use smallvec::SmallVec;
use std::cell::Cell;
use std::mem;
use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::Instant;

/// A slot in a hash table that is about half full.
const SLOT_BYTES: usize = 2 * size_of::<Slot>();
const KEPT_BUFFER_BYTES: usize = 128 << 10;

thread_local!(static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });

/// A row that is encoded, with what its shard holds for the key now.
pub(super) struct Staged<'a> {
    family: &'a FamilyState,
    table: TableId,
    address: Address<'a>,
    /// Its key and value in the record.
    bytes: Range<usize>,
    expiry: Expiry,
    /// The sequence and footprint of the dirty version that it replaces.
    replaces: Option<(Seq, usize)>,
}

pub(super) enum Attempt {
    Written(Seq),
    Abandoned,
    /// A family was cleared meanwhile.
    Stale,
    NeedsRoom(Room),
    NeedsSegment(usize),
}

/// The state of one call across its attempts.
pub(super) struct Writer<'a> {
    engine: &'a Engine,
    tenant: &'a TenantState,
    open: &'a Arc<OpenVolume>,
    pub record: Vec<u8>,
    /// Room that the budget has granted, and the volume has not been given yet.
    grant: Room,
    stalled: Option<Instant>,
    wants_preparing: bool,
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
            grant: Room::default(),
            stalled: None,
            wants_preparing: false,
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
        Staged { family, table, address, bytes, expiry: row.expiry, replaces: None }
    }

    #[inline]
    fn lock(&self, row: &Staged<'_>) -> RwLockWriteGuard<'a, Shard> {
        self.engine
            .write_shard(row.address.shard(), || place(self.tenant, row.family, &row.address))
    }

    #[inline]
    fn stage_dropped(&mut self, rider: &impl Rider) {
        rider.dropped_tables().iter().for_each(|id| Op::DropTable(*id).encode(&mut self.record));
    }

    #[inline]
    pub fn append_one(&mut self, write: Write<'_>, rider: &mut impl Rider) -> Result<Attempt> {
        let address = self.address(write.family, write.row.key);
        let staged = self.stage(write.family, address, write.row);
        self.stage_dropped(rider);
        let shard = self.lock(&staged);
        self.append(&mut [staged], &mut [shard], |_| 0, rider)
    }

    pub fn append_many(&mut self, writes: &[Write<'_>], rider: &mut impl Rider) -> Result<Attempt> {
        let mut staged = SmallVec::<[Staged<'_>; 8]>::with_capacity(writes.len());
        self.record.reserve(
            writes.iter().map(|write| write.row.key.len() + write.row.value.len() + 8).sum(),
        );
        for write in writes {
            staged.push(self.stage(
                write.family,
                self.address(write.family, write.row.key),
                write.row,
            ));
        }
        self.stage_dropped(rider);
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

    /// The step that every mutation takes. `locked` gives a shard's place in `shards`.
    #[inline]
    pub fn append<R: Rider>(
        &mut self,
        rows: &mut [Staged<'_>],
        shards: &mut [RwLockWriteGuard<'_, Shard>],
        locked: impl Fn(u8) -> usize,
        rider: &mut R,
    ) -> Result<Attempt> {
        for row in rows.iter_mut() {
            let old = shards[locked(row.address.shard())].get(&row.address);
            row.replaces = old.filter(|old| old.dirty).map(|old| (old.seq, old.footprint()));
        }
        let amended = if R::ABSENT { self.amendable(rows) } else { None };
        let sequenced = match amended {
            Some(seq) => Ok((seq, Keeper::default(), false)),
            None => self.sequence(rows, rider)?,
        };
        let (seq, keeper, wants_preparing) = match sequenced {
            Ok(appended) => appended,
            Err(lacking) => return Ok(lacking),
        };
        let share_bytes = self.engine.shards.share_bytes();
        for row in rows.iter() {
            let shard = &mut *shards[locked(row.address.shard())];
            if let Some(delta) = row.replaces.and_then(|(old, _)| keeper.delta_for(old))
                && let Some(old) = shard.get(&row.address).filter(|old| old.seq < seq)
            {
                delta.keep(&row.address, old.to_version());
            }
            shard.put(&row.address, &self.record[row.bytes.clone()], row.expiry, seq);
            shard.trim(share_bytes);
            row.family.counters.add(Counter::Writes, 1);
        }
        self.wants_preparing |= wants_preparing;
        Ok(Attempt::Written(seq))
    }

    /// With no log to append to, a lone row may take over the record of the version that it
    /// replaces, if nothing reads as of that record: open transactions know the key as written,
    /// it is in the dirty index, and its room is paid for. That spares it the log's mutex.
    #[inline]
    fn amendable(&self, rows: &[Staged<'_>]) -> Option<Seq> {
        let ([row], None) = (rows, &self.engine.directory) else { return None };
        let (seq, old_bytes) = row.replaces?;
        let unseen = self.open.is_unwatched(seq) && footprint(row.bytes.len()) <= old_bytes;
        let allowed = || {
            let checks =
                [self.engine.check_open(), self.tenant.check_alive(), call::check_wanted()];
            checks.iter().all(Result::is_ok) && self.open.failure.get().is_none()
        };
        (unseen && allowed()).then_some(seq)
    }

    /// The part under the log's mutex. It also tells whether the log wants preparing.
    #[inline]
    fn sequence(
        &mut self,
        rows: &[Staged<'_>],
        rider: &mut impl Rider,
    ) -> Result<Result<(Seq, Keeper, bool), Attempt>> {
        let on_disk = self.engine.directory.is_some();
        let payload = Payload::new(if on_disk { &self.record } else { &[] }).map_err(Error::log)?;
        let log_bytes = if on_disk { payload.stored_bytes() } else { 0 };
        let mut tail = self.engine.lock_log(self.open, self.tenant);
        call::check_wanted()?;
        let order = &mut *tail;
        if let Some(refusal) = &order.refusal {
            return Err(refusal.clone());
        }
        self.tenant.check_alive()?;
        if self.grant != Room::default() {
            order.granted += self.grant;
            order.credit += mem::take(&mut self.grant);
        }
        let mut need = Room { memory: 0, log: log_bytes as u64 };
        for row in rows {
            match row.family.cache_id() {
                CacheId::NONE => return Err(row.family.dropped()),
                now if (now, row.family.table_id()) != (row.address.table, row.table) => {
                    return Ok(Err(Attempt::Stale));
                }
                _ => need.memory += row.memory_bytes(order) as u64,
            }
        }
        if !order.credit.covers(need) {
            return Ok(Err(Attempt::NeedsRoom(self.engine.budget.chunk_for(need, order.credit))));
        }
        if !rider.admit() {
            return Ok(Err(Attempt::Abandoned));
        }
        let appended = tail.append(&payload).map_err(Error::log);
        // The record may have reached the file all the same, and callers tell so by the refusal.
        let Some(seq) = appended.inspect_err(|error| tail.refusal = Some(error.clone()))? else {
            return Ok(Err(Attempt::NeedsSegment(log_bytes)));
        };
        let wants_preparing = tail.wants_preparing();
        let order = &mut *tail;
        order.credit -= need;
        let mut keeper = Keeper { cut: order.cut, ..Keeper::default() };
        for row in rows {
            keeper.prepare(order, row);
        }
        order.dropped.extend(rider.dropped_tables());
        let limit_bytes = self.engine.sizes.watch_bytes();
        self.tenant.watch.note(seq, rows.iter().map(|row| row.address), limit_bytes);
        rider.appended(seq);
        drop(tail);
        self.tenant.counters.add(Counter::LogBytes, log_bytes as u64);
        Ok(Ok((seq, keeper, wants_preparing)))
    }

    /// Gets what an attempt lacked, with no lock held.
    #[cold]
    pub fn supply(&mut self, lacking: Attempt) -> Result<()> {
        let (engine, open, place) = (self.engine, self.open, Place::tenant(&self.tenant.name));
        match lacking {
            Attempt::NeedsRoom(want) => {
                if engine.budget.acquire(open.account, want, self) {
                    self.grant = want;
                } else {
                    open.check_writable()?;
                    call::may_block()?;
                }
                if let Some(stalled) = self.stalled.take().map(|began| began.elapsed()) {
                    let mut totals = open.totals.lock();
                    totals.stalls += 1;
                    totals.stalled_us += stalled.as_micros() as u64;
                    drop(totals);
                    if engine.observer.is_on() {
                        engine.observer.waited(Stage::BackPressure, place, stalled);
                    }
                }
                Ok(())
            }
            Attempt::NeedsSegment(bytes) => {
                call::may_block()?;
                engine.observer.time(Stage::Sync, place, || open.make_room(bytes))
            }
            Attempt::Written(_) | Attempt::Abandoned | Attempt::Stale => Ok(()),
        }
    }
}

impl Requester<OpenVolume> for Writer<'_> {
    fn checkpoint(&self, volume: Weak<OpenVolume>) {
        self.engine.relieve(&volume);
    }

    fn will_wait(&mut self) -> bool {
        if call::is_inline() {
            return false;
        }
        self.stalled.get_or_insert_with(Instant::now);
        while self.engine.settings.simulation_seed.is_some() && self.engine.run_job() {}
        true
    }
}

impl Drop for Writer<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.wants_preparing {
            self.engine.schedule(self.open, Task::PrepareSegment);
        }
        if self.grant != Room::default() {
            self.engine.budget.refund(self.open.account, self.grant);
        }
        if self.record.capacity() <= KEPT_BUFFER_BYTES {
            let _ = BUFFER.try_with(|buffer| buffer.set(mem::take(&mut self.record)));
        }
    }
}

impl Staged<'_> {
    /// How much more memory awaits a checkpoint once this row is installed.
    #[inline]
    fn memory_bytes(&self, order: &Order) -> usize {
        let bytes = footprint(self.bytes.len());
        match self.replaces {
            Some((old, _)) if old > order.cut && order.is_read_by_snapshot(old) => {
                bytes + INDEX_BYTES
            }
            Some((old, old_bytes)) if old > order.cut => bytes.saturating_sub(old_bytes),
            _ => bytes + SLOT_BYTES + INDEX_BYTES + self.address.key.len().saturating_sub(24),
        }
    }
}

/// Where the versions that a record replaces must be kept, as decided under the log's mutex.
#[derive(Default)]
struct Keeper {
    cut: Seq,
    frozen: Option<Arc<Delta>>,
    /// With the newest version that a snapshot may read.
    active: Option<(Arc<Delta>, Seq)>,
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
    fn delta_for(&self, old: Seq) -> Option<&Delta> {
        if old <= self.cut {
            return self.frozen.as_deref();
        }
        self.active.as_ref().filter(|(_, newest)| old <= *newest).map(|(delta, _)| &**delta)
    }
}
