//! Closing a volume, and the store. When either returns, no thread will touch its files again.

use super::checkpoint::Scope;
use super::volume::{OpenVolume, Volume};
use super::{Engine, TenantState};
use crate::base::Effort;
use crate::model::{Bounds, Direction, Error, Result};
use std::sync::Arc;
use std::sync::atomic::Ordering;

impl Engine {
    /// Closes a volume that nobody has pinned. `false` if it cannot be checkpointed: that one stays
    /// open, so that its reads keep working and its error is not forgotten.
    pub(super) fn close_idle(&self, open: &Arc<OpenVolume>) -> bool {
        let checkpoint = || self.checkpoint(open, Scope::Writes, Effort::Full);
        if !open.is_detached() && (open.setback().is_some() || checkpoint().is_err()) {
            return false;
        }
        if let Err(error) = self.close_files(open, Error::closed(), true) {
            tracing::warn!(tenant = open.name, %error, "a tenant did not close cleanly");
        }
        true
    }

    /// Refuses further writes with `reason`; if it should `keep` the data, checkpoints; and closes.
    fn close_files(&self, open: &OpenVolume, reason: Error, keep: bool) -> Result<()> {
        open.log.lock().refusal = Some(reason);
        self.budget.close_account(open.account);
        *open.files.write() = false;
        let mut slot = open.base.lock();
        drop(open.installing.write());
        open.close_retired(|_| true);
        let Some(mut base) = slot.take() else { return Ok(()) };
        let mut outcome = open.check_not_failed();
        if keep && outcome.is_ok() && !open.is_detached() {
            outcome = self.run_checkpoint(open, &mut base, Scope::Writes, Effort::Full);
        }
        // Whatever went wrong, this ends every wait for a sync, and keeps what the log holds.
        let sealed = self.guarded(open, || open.log.seal().map_err(Error::log));
        open.log.close_segments();
        self.forget_dirty(open);
        open.totals.lock().add_syncs(open.log.sync_counts());
        // A base that a failed read has poisoned cannot be marked as closed, and is whole anyway.
        // So is one on a full disk, where the mark needs a commit.
        let is_harmless = |error: &Error| error.is_stale() || error.is_disk_full();
        let closed =
            base.close().or_else(|error| if is_harmless(&error) { Ok(()) } else { Err(error) });
        outcome.and(sealed).and(closed)
    }

    /// Frees what a closed volume could not checkpoint, or had no need to.
    fn forget_dirty(&self, open: &OpenVolume) {
        let mut order = open.log.lock();
        let deltas = [Some(std::mem::take(&mut order.active)), order.frozen.take()];
        order.gaps = Default::default();
        drop(order);
        // Closing the store frees the shards whole.
        for delta in deltas.into_iter().flatten().filter(|_| self.check_open().is_ok()) {
            for (cache_id, table) in delta.tables() {
                for key in table.keys.range(Bounds::ALL, Direction::Ascending) {
                    let address = self.shards.address(cache_id, &key);
                    self.shards.get(address.shard()).write().remove(&address);
                }
            }
            delta.lose();
        }
    }

    fn close_volume(&self, volume: &Arc<Volume>, reason: Error, keep: bool) -> Result<()> {
        let _gate = volume.gate.lock();
        let Some(open) = volume.open.swap(None) else { return Ok(()) };
        let outcome = self.close_files(&open, reason, keep);
        self.leave_pool(volume);
        outcome
    }

    /// Closes a dropped tenant's own volume, whoever has it pinned.
    pub(super) fn discard_volume(&self, tenant: &TenantState) {
        // Its files are about to go, so how they closed is of no interest.
        let _ = self.close_volume(&tenant.volume, Error::dropped("tenant", &tenant.name), false);
    }

    pub fn close(&self) -> Result<()> {
        // A failure of the root volume is reported below.
        let _ = self.save_clock_at_close();
        let mut lock = self.lock.lock();
        if self.closed.swap(true, Ordering::AcqRel) {
            return Err(Error::closed());
        }
        // A tenant that is being made or dropped has files that no open volume accounts for.
        drop(self.root.volume.changing.lock());
        let tenants = std::mem::take(&mut *self.tenants.write());
        let (mut outcome, mut awaited) = (Ok(()), Vec::new());
        for tenant in tenants.values().chain([&self.root]) {
            let keep = self.directory.is_some();
            awaited.extend(tenant.volume.open.load_full());
            outcome = outcome.and(self.close_volume(&tenant.volume, Error::closed(), keep));
        }
        self.observer.close();
        self.shards.clear();
        self.directory.iter().for_each(|directory| self.space.close(directory));
        *lock = None;
        // A job's waker may be closing the store too, and must not wait for the thread that joins it.
        drop(lock);
        awaited.iter().for_each(|open| open.wake());
        self.jobs.stop();
        outcome
    }
}
