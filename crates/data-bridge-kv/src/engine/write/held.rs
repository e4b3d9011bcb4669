//! What an attempt to write may lack, and how a writer gets it so that every write ends.
//!
//! A writer keeps each thing that it has had to wait for, and so cannot lack it again. The things
//! have an order: the catalog lock, room in the budget, the next segment, its tenant's lock, and
//! the lock of a long append. To wait for one, it gives up those that come later, so no two writers
//! wait for each other and the attempts have a bound.

use super::budget::{Requester, Room};
use super::call;
use super::reclaim::no_room;
use super::volume::{OpenVolume, Order};
use super::writer::Writer;
use crate::model::{Error, ErrorKind, Result};
use crate::observe::{Place, Stage};
use kv_wal::SpareClaim;
use parking_lot::{MutexGuard, RwLockReadGuard};
use std::mem;
use std::sync::Weak;
use std::sync::atomic::Ordering;
use std::time::Instant;

/// A write fails if a setback or a lack of space is still there after this many tries to end it.
const MAX_CURES: u32 = 3;
/// What a full disk's last segments leave free.
const SPARED_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy, Debug)]
pub(super) enum Lack {
    /// A family was cleared meanwhile.
    Table,
    /// The volume has had a setback, or the disk is full.
    Health,
    /// With the most that the write could need, whatever is dirty by its next attempt.
    Room(Room),
    /// With the record's size.
    Segment(usize),
    /// A long write has the tenant to itself.
    Tenant,
    /// A long record is being copied into the log.
    Log,
}

#[derive(Default)]
pub(super) struct Held<'a> {
    /// Keeps families from being cleared.
    catalog: Option<MutexGuard<'a, ()>>,
    /// It is the writer's own until it appends, so no checkpoint takes it away.
    pub reserved: Room,
    pub spare: Option<SpareClaim<'a, Order>>,
    pub tenant: Option<RwLockReadGuard<'a, ()>>,
    pub log: Option<RwLockReadGuard<'a, ()>>,
    /// The volume that the budget wants checkpointed.
    pub due: Option<Weak<OpenVolume>>,
    was_cleared: bool,
    /// How often it has tried to end a setback or a lack of space.
    cures: u32,
    attempts: u64,
}

impl<'a> Writer<'a> {
    fn held(&mut self) -> &mut Held<'a> {
        self.held.get_or_insert_default()
    }

    /// Gives up the locks that must not be held while waiting for the tenant's.
    pub fn unshare(&mut self) {
        if let Some(held) = &mut self.held {
            (held.log, held.tenant) = (None, None);
        }
    }

    /// Gives up all that comes after the catalog lock. Returns the room that it had reserved.
    fn give_back(&mut self) -> Room {
        self.unshare();
        self.held().spare = None;
        let reserved = mem::take(&mut self.held().reserved);
        if reserved != Room::default() {
            self.engine.budget.settle(self.open.account, reserved, Room::default());
        }
        reserved
    }

    /// Gets what an attempt lacked. The caller holds no shard lock.
    #[cold]
    pub fn supply(&mut self, lack: Lack) -> Result<()> {
        let (engine, tenant, open) = (self.engine, self.tenant, self.open);
        self.held().attempts += 1;
        engine.most_retries.fetch_max(self.held().attempts, Ordering::Relaxed);
        match lack {
            Lack::Table if !mem::replace(&mut self.held().was_cleared, true) => {}
            Lack::Table => {
                call::may_block()?;
                self.give_back();
                self.held().catalog.get_or_insert_with(|| tenant.volume.changing.lock());
            }
            Lack::Health => {
                self.give_back();
                engine.make_writable(open)?;
                self.count_cure(None)?;
            }
            Lack::Room(need) => self.reserve(need)?,
            Lack::Segment(bytes) => self.make_segment(bytes)?,
            Lack::Tenant => {
                self.unshare();
                self.held().tenant = Some(engine.share(tenant)?);
            }
            Lack::Log => {
                call::may_block()?;
                let (place, wait) = (Place::tenant(&tenant.name), || open.long_append.lock.read());
                self.held()
                    .log
                    .get_or_insert_with(|| engine.observer.time(Stage::LogLock, place, wait));
            }
        }
        Ok(())
    }

    fn make_segment(&mut self, record_bytes: usize) -> Result<()> {
        call::may_block()?;
        let (engine, open) = (self.engine, self.open);
        self.unshare();
        let made = engine.observer.time(Stage::Sync, Place::tenant(&self.tenant.name), || {
            self.held().spare.get_or_insert_with(|| open.log.claim_spare());
            // The log must not use up the room in which its deletions are to be committed.
            if engine.is_ailing(open) {
                engine.make_space(open);
                let needed_bytes = record_bytes as u64 + SPARED_BYTES;
                if !self.is_urgent && engine.room_bytes() < needed_bytes {
                    let advice =
                        "free some space, or end the scans and snapshots that keep deleted rows";
                    return Err(no_room(open).advising(advice));
                }
            }
            open.make_room(record_bytes)
        });
        engine.fit_to_disk();
        match made {
            Err(error) if open.log.failure().is_some() => Err(engine.fail(open, &error)),
            Err(error) if error.is_disk_full() => {
                engine.note_if_full(&error);
                self.count_cure(Some(error))
            }
            made => made,
        }
    }

    fn count_cure(&mut self, cause: Option<Error>) -> Result<()> {
        self.held().cures += 1;
        if self.held().cures <= MAX_CURES {
            return Ok(());
        }
        let again =
            || Error::new(ErrorKind::Io, "the disk keeps failing and recovering; try again");
        Err(cause.unwrap_or_else(again))
    }

    fn reserve(&mut self, need: Room) -> Result<()> {
        let (engine, open) = (self.engine, self.open);
        // A derived write can grow between attempts, as others write its key. Asking for twice the
        // last reservation bounds how often that can happen.
        let before = self.give_back();
        let mut waiting = Waiting { writer: self, since: None };
        let reserved = engine.budget.reserve(open.account, need.max(before + before), &mut waiting);
        if let Some(stalled) = waiting.since.map(|since| since.elapsed()) {
            let mut totals = open.totals.lock();
            totals.stalls += 1;
            totals.stalled_us += stalled.as_micros() as u64;
            drop(totals);
            if engine.observer.is_on() {
                let place = Place::tenant(&self.tenant.name);
                engine.observer.waited(Stage::BackPressure, place, stalled);
            }
        }
        let Some(reserved) = reserved else {
            open.check_writable()?;
            call::check_wanted()?;
            call::may_block()?;
            // Its volume is stuck, and holds as many deletions as it may.
            return self.supply(Lack::Health);
        };
        self.held().reserved = reserved;
        Ok(())
    }

    /// Ends the call: returns what is unspent, and starts the checkpoint that it made due.
    #[cold]
    pub fn release(&mut self) {
        self.give_back();
        if let Some(due) = self.held.take().and_then(|held| held.due) {
            self.engine.relieve(&due);
        }
    }
}

/// A writer in the budget's queue.
struct Waiting<'a, 'w> {
    writer: &'a Writer<'w>,
    since: Option<Instant>,
}

impl Requester<OpenVolume> for Waiting<'_, '_> {
    fn checkpoint(&self, volume: Weak<OpenVolume>) {
        self.writer.engine.relieve(&volume);
    }

    fn is_urgent(&self) -> bool {
        self.writer.is_urgent
    }

    fn will_wait(&mut self) -> bool {
        if call::is_inline() || call::check_wanted().is_err() {
            return false;
        }
        let engine = self.writer.engine;
        self.since.get_or_insert_with(Instant::now);
        while engine.settings.simulation_seed.is_some() && engine.run_job() {}
        true
    }
}
