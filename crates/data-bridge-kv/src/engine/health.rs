//! Whether a volume takes writes, and how one that has stopped starts again.
//!
//! - A failed write or sync of the log, damage, and a panic leave it unknown what the disk or the
//!   engine holds. The volume has then failed, until the store is opened again.
//! - Any other error of the file system is a setback. The log is whole, and the base opens at one
//!   of its commits, so the work is simply done again: by the ticker and by writers, with back-off.
//! - Meanwhile reads go on, and so do deletions, as they may be the cure.

use super::volume::{OpenVolume, Task};
use super::{Engine, call};
use crate::base::{Access, Base};
use crate::model::{Error, Result, Seq, VolumeState};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(super) const REOPEN: &str = "put that right, then open the store again";
const FIRST_DELAY: Duration = Duration::from_millis(10);
const LONGEST_DELAY: Duration = Duration::from_secs(1);
/// A try on a full disk fills what is left of it and ends the open snapshots. So it waits this
/// long, unless something was deleted or there is more room.
const FUTILE_DELAY: Duration = Duration::from_secs(60);
/// With this much free, what is full is a quota, whose raising would not show.
const AMPLE_BYTES: u64 = 1 << 30;
const MORE_ROOM_BYTES: u64 = 64 << 10;

/// Why a volume takes no new values for now.
#[derive(Clone, Debug)]
pub(super) struct Setback {
    pub error: Error,
    since: Instant,
    delay: Duration,
    /// The log's last record and the disk's free space, when the last try failed.
    last: Seq,
    available_bytes: Option<u64>,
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
        let available_bytes = self.available_bytes();
        let error = error.advising("writes go on by themselves once that is put right");
        let mut order = open.log.lock();
        let earlier = order.setback.as_ref().map(|earlier| earlier.delay);
        let delay = earlier.map_or(FIRST_DELAY, |delay| LONGEST_DELAY.min(delay * 2));
        let (since, last) = (Instant::now(), order.cut().seq());
        let setback = Setback { error: error.clone(), since, delay, last, available_bytes };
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
        let setback = open.setback();
        match &setback {
            Some(setback) if urgency == Urgency::IfDue && !self.is_due(open, setback) => {
                return Err(setback.error.clone());
            }
            None if !(is_short && self.may_free_space(open, base)) => return Ok(()),
            _ => {}
        }
        let is_full = is_short || setback.as_ref().is_some_and(|it| it.error.is_disk_full());
        // A checkpoint that fails again would end the snapshots that are open.
        let spare_readers = is_full
            && urgency == Urgency::IfDue
            && Arc::strong_count(&open.log.lock().active) > 1
            && setback.as_ref().is_none_or(|it| self.has_no_more_room(it) && !it.is_old());
        if spare_readers {
            return setback.map_or(Ok(()), |setback| Err(setback.error));
        }
        self.guarded_base(open, base, |base| self.retry(open, base, is_full))?;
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

    fn retry(&self, open: &OpenVolume, base: &mut Base, is_full: bool) -> Result<()> {
        if open.is_detached() {
            return self.attach(open, base);
        }
        self.open_for_writing(open, base)?;
        if is_full {
            base.punch()?;
        }
        // Until this succeeds the manifest may name a compaction's copy, and the base must not change.
        open.log.restore_manifest().map_err(Error::log)?;
        self.catch_up(open, base, is_full)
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

    fn is_due(&self, open: &OpenVolume, setback: &Setback) -> bool {
        if self.settings.simulation_seed.is_some() {
            return true;
        }
        if setback.error.is_disk_full() {
            let has_expired = !open.header.load().first_expiry.is_live(|| self.clock.now_us());
            let is_scarce = setback.available_bytes.is_some_and(|bytes| bytes < AMPLE_BYTES);
            if open.log.cut().seq() > setback.last || (is_scarce && !self.has_no_more_room(setback))
            {
                return true;
            }
            if is_scarce && !has_expired {
                return setback.is_old();
            }
        }
        setback.since.elapsed() >= setback.delay
    }

    fn has_no_more_room(&self, setback: &Setback) -> bool {
        let both = self.available_bytes().zip(setback.available_bytes);
        both.is_some_and(|(now, then)| now < AMPLE_BYTES.min(then + MORE_ROOM_BYTES))
    }

    /// Whether a checkpoint of a sound volume could leave the disk more room.
    fn may_free_space(&self, open: &OpenVolume, base: &Base) -> bool {
        let header = open.header.load();
        header.position < open.log.cut().seq()
            || base.holds_free_pages()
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

    pub(super) fn available_bytes(&self) -> Option<u64> {
        self.directory.as_ref()?.available_bytes()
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
            self.budget.allow(self.sizes.fit_to_disk(self.available_bytes().unwrap_or(u64::MAX)));
        }
    }
}

impl Setback {
    fn is_old(&self) -> bool {
        self.since.elapsed() >= FUTILE_DELAY
    }
}
