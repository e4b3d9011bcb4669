//! What an attempt to write may be missing, and how a writer gets it so that every write ends.
//!
//! Five things have an order: the catalog lock, a reservation from the budget, the next segment, the
//! tenant's long-write lock, and the lock of a long append. A writer keeps each that it has waited
//! for, until it must wait for an earlier one. So no two writers wait for each other, and the
//! number of attempts has a bound. Health cannot be held, so a writer asks for it only three times.

use crate::engine::memory::budget::{Asker, DueCheckpoint};
use crate::engine::volume::checkpoint::no_space;
use crate::engine::volume::health;
use crate::engine::{Amount, Call, LogState, OpenVolume, TenantState};
use crate::model::{Error, ErrorKind, Result};
use crate::observe::Stage;
use kv_wal::SpareClaim;
use parking_lot::{MutexGuard, RwLockReadGuard};
use std::mem;
use std::sync::atomic::Ordering;
use std::time::Instant;

/// A write fails if a setback or a full disk is still there after this many tries to end it.
const MAX_RESUMES: u32 = 3;
/// What a full disk's last segments leave free.
const SPARED_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy, Debug)]
pub enum Missing {
    /// A family was cleared meanwhile, so the record names its old table.
    Table,
    /// The volume has had a setback, or the disk is full.
    Health,
    /// The most that the write could need, whatever is dirty by its next attempt.
    Budget(Amount),
    /// The log has no segment with space for a record of this many bytes.
    Segment(usize),
    /// A long write has the tenant to itself.
    Tenant,
    /// A long record is being copied into the log.
    Log,
}

/// What one writer has waited for. Dropping it gives all of that back.
pub struct Held<'a> {
    call: Call<'a>,
    tenant: &'a TenantState,
    open: &'a OpenVolume,
    is_removal: bool,
    /// Keeps families from being cleared.
    catalog: Option<MutexGuard<'a, ()>>,
    /// It is the writer's own until it appends, so no checkpoint takes it away.
    pub reserved: Amount,
    pub spare: Option<SpareClaim<'a, LogState>>,
    long_write: Option<RwLockReadGuard<'a, ()>>,
    long_append: Option<RwLockReadGuard<'a, ()>>,
    due: Option<DueCheckpoint>,
    was_cleared: bool,
    resumes: u32,
    attempts: u64,
}

impl<'a> Held<'a> {
    pub fn new(
        call: Call<'a>,
        tenant: &'a TenantState,
        open: &'a OpenVolume,
        is_removal: bool,
    ) -> Held<'a> {
        Held {
            call,
            tenant,
            open,
            is_removal,
            catalog: None,
            reserved: Amount::default(),
            spare: None,
            long_write: None,
            long_append: None,
            due: None,
            was_cleared: false,
            resumes: 0,
            attempts: 0,
        }
    }

    /// Waits for what an attempt was missing. The caller holds no shard lock.
    pub fn acquire(&mut self, missing: Missing) -> Result<()> {
        let Held { call, tenant, open, .. } = *self;
        self.attempts += 1;
        open.env.most_retries.fetch_max(self.attempts, Ordering::Relaxed);
        match missing {
            // One clear is common, and needs no more than another attempt.
            Missing::Table if !mem::replace(&mut self.was_cleared, true) => {}
            Missing::Table => {
                call.check_may_block()?;
                self.release_after_catalog();
                self.catalog.get_or_insert_with(|| tenant.listings.lock.lock());
            }
            Missing::Health => {
                self.release_after_catalog();
                make_writable(call, tenant, open)?;
                self.count_resume(None)?;
            }
            Missing::Budget(need) => self.reserve(need)?,
            Missing::Segment(bytes) => self.make_segment(bytes)?,
            Missing::Tenant => {
                self.release_after_segment();
                self.long_write = Some(tenant.await_long_write(call)?);
            }
            Missing::Log => {
                call.check_may_block()?;
                let wait = || tenant.time(Stage::LogLock, || open.long_append.read());
                self.long_append.get_or_insert_with(wait);
            }
        }
        Ok(())
    }

    pub fn release_after_segment(&mut self) {
        (self.long_append, self.long_write) = (None, None);
    }

    /// Returns the reservation that it gave up.
    fn release_after_catalog(&mut self) -> Amount {
        self.release_after_segment();
        self.spare = None;
        let (reserved, nothing) = (mem::take(&mut self.reserved), Amount::default());
        if reserved != nothing {
            // No checkpoint becomes due when nothing is spent.
            let _ =
                self.open.env.memory.budget.end_reservation(self.open.account, reserved, nothing);
        }
        reserved
    }

    fn make_segment(&mut self, record_bytes: usize) -> Result<()> {
        let Held { call, tenant, open, .. } = *self;
        call.check_may_block()?;
        self.release_after_segment();
        let made = tenant.time(Stage::LogSegment, || {
            self.spare.get_or_insert_with(|| open.log.claim_spare());
            // The log must not use up the space in which its deletions are to be committed.
            if health::is_suspended(open) {
                tenant.pool.resume_with_others(open);
                if !self.is_removal && open.env.free_bytes() < record_bytes as u64 + SPARED_BYTES {
                    let advice =
                        "free some space, or end the scans and snapshots that keep deleted rows";
                    return Err(no_space(open).advising(advice));
                }
            }
            open.make_segment(|log| log.make_room(record_bytes))
        });
        open.env.fit_to_disk();
        match made {
            Err(error) if open.log.failure().is_some() => Err(health::stop_writes(open, &error)),
            Err(error) if error.is_disk_full() => {
                open.env.note_if_full(&error);
                self.count_resume(Some(error))
            }
            made => made,
        }
    }

    fn count_resume(&mut self, cause: Option<Error>) -> Result<()> {
        self.resumes += 1;
        if self.resumes <= MAX_RESUMES {
            return Ok(());
        }
        let again =
            || Error::new(ErrorKind::Io, "the disk keeps failing and recovering; try again");
        Err(cause.unwrap_or_else(again))
    }

    fn reserve(&mut self, need: Amount) -> Result<()> {
        let Held { call, tenant, open, .. } = *self;
        let (env, mut since) = (&open.env, None);
        let will_wait = || {
            let is_willing = call.may_block && call.check_not_cancelled().is_ok();
            if is_willing {
                since.get_or_insert_with(Instant::now);
                while env.settings.is_simulated() && env.threads.run_one() {}
            }
            is_willing
        };
        // A modified value can grow between attempts, as others write its key. Asking for twice the
        // last reservation bounds how often that can happen.
        let before = self.release_after_catalog();
        let need = need.max(before + before);
        let asker = match self.is_removal {
            true => Asker::Removal,
            false if tenant.is_quiet(open) => Asker::Quiet,
            false => Asker::Ordinary,
        };
        let reserved = env.memory.budget.reserve(open.account, need, asker, will_wait);
        if let Some(stalled) = since.map(|since| since.elapsed()) {
            let mut totals = open.totals.lock();
            totals.stalls += 1;
            totals.stalled_us += stalled.as_micros() as u64;
            drop(totals);
            env.observer.waited(Stage::BackPressure, tenant.meter.place(), stalled);
        }
        let Some(reserved) = reserved else {
            open.check_writable()?;
            call.check_not_cancelled()?;
            call.check_may_block()?;
            // Its volume cannot checkpoint, and holds as many deletions as it may.
            return self.acquire(Missing::Health);
        };
        self.reserved = reserved;
        Ok(())
    }

    /// Ends the reservation. The volume gets each kind of bytes of which it has less than `need`,
    /// and the budget gets the rest back.
    #[cold]
    pub fn hand_over(&mut self, log: &mut LogState, need: Amount) {
        let (reserved, credit) = (mem::take(&mut self.reserved), log.credit);
        let spent = Amount {
            memory_bytes: if credit.memory_bytes < need.memory_bytes {
                reserved.memory_bytes
            } else {
                0
            },
            log_bytes: if credit.log_bytes < need.log_bytes { reserved.log_bytes } else { 0 },
        };
        log.granted += spent;
        log.credit += spent;
        self.due = self.open.env.memory.budget.end_reservation(self.open.account, reserved, spent);
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.release_after_catalog();
        self.due.take().into_iter().for_each(DueCheckpoint::start);
    }
}

/// Tries to end a setback or a lack of space. It fails unless the volume then takes writes.
pub fn make_writable(call: Call<'_>, tenant: &TenantState, open: &OpenVolume) -> Result<()> {
    open.check_writable()?;
    if health::is_suspended(open) {
        call.check_may_block()?;
        tenant.pool.resume_with_others(open);
    }
    health::obstacle(open).map_or(Ok(()), Err)
}
