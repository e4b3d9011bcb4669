//! Whether a volume takes writes, and how one that has stopped starts again.
//!
//! - A failed write or sync of the log, damage, and a panic leave it unknown what the disk or the
//!   engine holds. The volume has then failed, until the store is opened again.
//! - Any other error of the file system is a setback. The log is whole, and the base opens at one
//!   of its commits, so the work is simply done again: by the ticker and by writers, with back-off.
//! - Meanwhile reads go on, and so do deletions, as they may be the cure.

use super::checkpoint::Removed;
use super::volume::{OpenVolume, Task};
use super::{Engine, call};
use crate::base::{Access, Base, Effort};
use crate::model::{Error, Result, Seq, VolumeState};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(super) const REOPEN: &str = "put that right, then open the store again";
const FIRST_DELAY: Duration = Duration::from_millis(10);
const LONGEST_DELAY: Duration = Duration::from_secs(1);
/// A full disk is tried again at once if this much more is free.
const MORE_ROOM_BYTES: u64 = 64 << 10;
/// A volume whose checkpoint filled the disk goes back to ordinary ones once the free space has
/// doubled, and grown by this much besides.
const THRIFT_MARGIN_BYTES: u64 = 64 << 20;

/// Why a volume takes no new values for now.
#[derive(Clone, Debug)]
pub(super) struct Setback {
    pub error: Error,
    since: Instant,
    delay: Duration,
    /// The log's last record and the disk's free space, when the last try failed.
    last: Seq,
    room_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Urgency {
    IfDue,
    /// The caller has asked for a checkpoint, or is closing.
    Now,
}

impl OpenVolume {
    pub fn setback(&self) -> Option<Setback> {
        self.log.lock().setback.as_deref().cloned()
    }

    pub fn check_not_failed(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }
}

impl Engine {
    /// Runs work whose error or panic must stop the volume's writes.
    pub(super) fn guarded(
        &self,
        open: &OpenVolume,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let outcome = catch_unwind(AssertUnwindSafe(work));
        let outcome = outcome.unwrap_or_else(|panic| Err(Error::panicked(&*panic)));
        outcome.map_err(|error| self.fail(open, &error))
    }

    /// Stops the volume's writes, for now or for good. Gives the error with the way out.
    pub(super) fn fail(&self, open: &OpenVolume, error: &Error) -> Error {
        self.budget.set_stuck(open.account, true);
        if error.io_kind().is_some() && open.log.failure().is_none() {
            return self.set_back(open, error);
        }
        let error = match error.io_kind() {
            Some(_) => error.advising(REOPEN),
            None => error.clone(),
        };
        if open.failure.set(error.clone()).is_ok() {
            tracing::error!(tenant = open.name, %error, "a volume takes no more writes");
        }
        open.log.lock().refusal.get_or_insert_with(|| error.clone());
        error
    }

    fn set_back(&self, open: &OpenVolume, error: &Error) -> Error {
        self.note_if_full(error);
        let room_bytes = self.room_bytes();
        if error.is_disk_full() && room_bytes < u64::MAX {
            open.thrift.lock().below_bytes = 2 * room_bytes + THRIFT_MARGIN_BYTES;
        }
        let error = error.advising("writes go on by themselves once that is put right");
        let mut order = open.log.lock();
        let earlier = order.setback.as_ref().map(|earlier| earlier.delay);
        let delay = match earlier {
            // The first retry on a full disk takes less room than what has failed.
            None if error.is_disk_full() => Duration::ZERO,
            None => FIRST_DELAY,
            Some(delay) => (delay * 2).clamp(FIRST_DELAY, LONGEST_DELAY),
        };
        let (since, last) = (Instant::now(), order.cut().seq());
        let setback = Setback { error: error.clone(), since, delay, last, room_bytes };
        order.setback = Some(Box::new(setback));
        drop(order);
        if earlier.is_none() {
            tracing::warn!(tenant = open.name, %error, "a volume takes no new values for now");
        }
        error
    }

    /// Its state, and why unless it is writable.
    pub(super) fn state_of(&self, open: &OpenVolume) -> (VolumeState, Option<Error>) {
        let failure = open.failure.get().cloned().or_else(|| open.log.failure().map(Error::log));
        match (failure, open.setback()) {
            (Some(error), _) => (VolumeState::Failed, Some(error)),
            (None, Some(Setback { error, .. })) if error.is_disk_full() => {
                (VolumeState::DiskFull, Some(error))
            }
            (None, Some(Setback { error, .. })) => (VolumeState::Retrying, Some(error)),
            (None, None) => self.state_of_store(),
        }
    }

    /// The state of a volume that has no trouble of its own.
    pub(super) fn state_of_store(&self) -> (VolumeState, Option<Error>) {
        match (&self.read_only, self.space.shortage()) {
            (Some(why), _) => (VolumeState::ReadOnly, Some(why.clone())),
            (None, Some(error)) => (VolumeState::DiskFull, Some(error)),
            (None, None) => (VolumeState::Writable, None),
        }
    }

    /// Whether ordinary checkpoints must give way to [`Engine::mend`].
    pub(super) fn is_ailing(&self, open: &OpenVolume) -> bool {
        self.space.is_short() || open.log.lock().setback.is_some()
    }

    /// For a write of new values: tries what is due, and fails unless the volume then takes it.
    pub(super) fn make_writable(&self, open: &OpenVolume) -> Result<()> {
        open.check_writable()?;
        if self.is_ailing(open) {
            call::may_block()?;
            self.make_space(open);
        }
        self.state_of(open).1.map_or(Ok(()), Err)
    }

    /// Mends `open`, and while the disk is full the other volumes too, as they may free space.
    pub(super) fn make_space(&self, open: &OpenVolume) {
        // Each volume keeps its own error.
        let _ = self.mend(open, Urgency::IfDue);
        for other in self.open_volumes(false).take_while(|_| self.space.is_short()) {
            let _ = self.mend(&other, Urgency::IfDue);
        }
        // What the others have freed may be what this one lacked.
        let _ = self.mend(open, Urgency::IfDue);
    }

    pub(super) fn mend(&self, open: &OpenVolume, urgency: Urgency) -> Result<()> {
        let mut base = open.base.lock();
        base.as_mut().map_or(Ok(()), |base| self.mend_base(open, base, urgency))
    }

    /// Ends a setback, and gives back what space it can. The caller holds the base's mutex.
    pub(super) fn mend_base(
        &self,
        open: &OpenVolume,
        base: &mut Base,
        urgency: Urgency,
    ) -> Result<()> {
        open.check_not_failed()?;
        let is_short = !self.restore_space();
        match open.setback() {
            Some(setback) if urgency == Urgency::IfDue && !self.is_due(open, &setback) => {
                Err(setback.error)
            }
            None if !(is_short && self.may_free_space(open, base)) => Ok(()),
            _ => self.retry(open, base, urgency),
        }
    }

    /// Checkpoints with little room, or after a setback, which it ends.
    pub(super) fn retry(&self, open: &OpenVolume, base: &mut Base, urgency: Urgency) -> Result<()> {
        self.guarded_base(open, base, |base| self.catch_up(open, base, urgency))?;
        if open.log.lock().setback.take().is_some() {
            tracing::info!(tenant = open.name, "a volume takes writes again");
            self.budget.set_stuck(open.account, false);
        }
        self.restore_space();
        Ok(())
    }

    /// [`Engine::guarded`] for work on the base. The pages of a commit that has filled the disk go
    /// back at once.
    pub(super) fn guarded_base(
        &self,
        open: &OpenVolume,
        base: &mut Base,
        work: impl FnOnce(&mut Base) -> Result<()>,
    ) -> Result<()> {
        self.guarded(open, || {
            work(base).inspect_err(|error| {
                if error.is_disk_full() && !open.is_detached() {
                    self.note_if_full(error);
                    let _ = self.open_for_writing(open, base).and_then(|()| base.punch());
                }
            })
        })
    }

    fn catch_up(&self, open: &OpenVolume, base: &mut Base, urgency: Urgency) -> Result<()> {
        if open.is_detached() {
            return self.attach(open, base);
        }
        self.open_for_writing(open, base)?;
        let is_thrifty = self.is_thrifty(open);
        if let Some(shortage) = self.space.shortage() {
            base.stop_compacting(shortage);
        }
        if is_thrifty {
            base.punch()?;
        }
        // Until this succeeds, the manifest may name a compaction's copy in place of the base.
        open.log.restore_manifest().map_err(Error::log)?;
        if !base.is_compacting() {
            self.remove_stray_bases(open)?;
        }
        if is_thrifty {
            return self.reclaim(open, base, urgency);
        }
        self.finish_frozen(open, base, &Removed::default())?;
        self.move_writes(open, base, &Removed::default(), Effort::Least)
    }

    /// Whether its checkpoints must work in small steps, as the disk is full or has lately been.
    pub(super) fn is_thrifty(&self, open: &OpenVolume) -> bool {
        let below_bytes = open.thrift.lock().below_bytes;
        self.space.is_short()
            || open.setback().is_some_and(|setback| setback.error.is_disk_full())
            || (below_bytes > 0 && self.room_bytes() < below_bytes)
    }

    /// Reopens a base that an error has poisoned, or that was reopened for reading only.
    pub(super) fn open_for_writing(&self, open: &OpenVolume, base: &mut Base) -> Result<()> {
        if base.is_writable() {
            return Ok(());
        }
        if !open.header.load().is_stale() {
            self.base_file(open)?.map_or(Ok(()), |file| file.probe())?;
        }
        base.reopen(Access::ReadWrite)?;
        open.publish(base.header()?);
        Ok(())
    }

    /// A retry is due after its delay. On a full disk it is due at once if anything has been
    /// deleted, or there is more room.
    fn is_due(&self, open: &OpenVolume, setback: &Setback) -> bool {
        let has_news = || {
            open.log.cut().seq() > setback.last
                || self.room_bytes() > setback.room_bytes.saturating_add(MORE_ROOM_BYTES)
        };
        self.settings.simulation_seed.is_some()
            || setback.since.elapsed() >= setback.delay
            || (setback.error.is_disk_full() && has_news())
    }

    /// Whether a checkpoint of a sound volume could leave the disk more room.
    fn may_free_space(&self, open: &OpenVolume, base: &Base) -> bool {
        let header = open.header.load();
        header.position < open.log.cut().seq()
            || (base.punched_bytes().is_none() && !base.has_old_readers())
            || open.thrift.lock().has_more_to_do
            || !header.first_expiry.is_live(|| self.clock.now_us())
    }

    /// The ticker's part. `false` if the volume needs none, and ordinary upkeep may go on.
    pub(super) fn schedule_mending(&self, open: &Arc<OpenVolume>) -> bool {
        let ailing = self.is_ailing(open);
        if ailing {
            self.schedule(open, Task::Mend);
        }
        ailing
    }

    pub(super) fn note_if_full(&self, error: &Error) {
        self.directory.iter().for_each(|directory| self.space.note(directory, error));
        self.fit_to_disk();
    }

    /// `false` if the disk is still full.
    fn restore_space(&self) -> bool {
        self.fit_to_disk();
        self.directory.as_ref().is_none_or(|directory| self.space.restore(directory))
    }

    /// Keeps what awaits a checkpoint to what the disk has room for.
    pub(super) fn fit_to_disk(&self) {
        if self.directory.is_some() {
            self.budget.allow(self.sizes.fit_to_disk(self.room_bytes()));
        }
    }
}
