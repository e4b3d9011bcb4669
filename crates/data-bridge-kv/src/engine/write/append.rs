//! The part of every write that runs under the log's mutex: the last checks, the append, and the
//! payment from the budget.

use super::held::{Held, Missing};
use super::request::WriteCallback;
use super::staged::Staged;
use crate::engine::memory::feed::Feed;
use crate::engine::volume::health::REOPEN;
use crate::engine::{Amount, Call, Env, LogState, OpenVolume, TenantState};
use crate::model::kept::{Kept, Outgoing};
use crate::model::{CacheId, Error, Expiry, Kind, Layout, Result, Seq};
use kv_wal::{Payload, Tail};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// How an attempt to write has ended.
pub enum Attempt {
    Written(Seq),
    /// The callback did not admit it, or what it was derived from may have been deleted.
    Refused,
    Missing(Missing),
}

/// A record that is about to be appended.
pub struct Append<'a> {
    pub call: Call<'a>,
    pub tenant: &'a TenantState,
    pub open: &'a OpenVolume,
    pub record: &'a [u8],
    pub payload: Payload<'a>,
    /// Its rows, or for a long write a sample: a value and a deletion for each table, where it has them.
    pub rows: &'a [Staged<'a>],
    /// How much more memory will await a checkpoint.
    pub memory_bytes: u64,
}

impl Append<'_> {
    #[inline]
    pub fn log_bytes(&self) -> u64 {
        if self.tenant.env.directory.is_some() { self.payload.stored_bytes() as u64 } else { 0 }
    }

    /// `most_bytes` gives the most that `memory_bytes` could be in a later attempt.
    #[inline]
    pub fn attempt(
        &self,
        log: &mut Tail<'_, LogState>,
        held: Option<&mut Held<'_>>,
        most_bytes: impl FnOnce() -> u64,
        callback: &mut impl WriteCallback,
    ) -> Result<Attempt> {
        self.call.check_not_cancelled()?;
        if let Some(refusal) = &log.refusal {
            return Err(refusal.clone());
        }
        self.tenant.check_alive()?;
        let is_suspended = log.setback.is_some() || self.tenant.env.reserve.is_spent();
        if is_suspended && !self.is_loggable_removal(callback) {
            return Ok(Attempt::Missing(Missing::Health));
        }
        let is_users = |row: &Staged<'_>| row.family.kind != Kind::Internal;
        if self.tenant.usage.is_on() && !self.call.is_weighed && self.rows.iter().any(is_users) {
            return Err(Error::unweighed());
        }
        for row in self.rows {
            match row.family.cache_id() {
                CacheId::NONE => return Err(row.family.dropped()),
                now if (now, row.family.table_id()) != (row.address.cache_id, row.table) => {
                    return Ok(Attempt::Missing(Missing::Table));
                }
                _ if row
                    .derived_after
                    .is_some_and(|seq| seq != row.family.last_range_deletion()) =>
                {
                    return Ok(Attempt::Refused);
                }
                _ => {}
            }
        }
        let watched = self.tenant.feed().and_then(|feed| self.kept_by(feed, log.last_seq().next()));
        let kept_bytes = watched.as_ref().map_or(0, |(feed, kept)| feed.price_bytes(kept, log.cut));
        let outgoing_bytes =
            if self.tenant.env.remote.is_watchful() { self.outgoing_bytes()? } else { 0 };
        let need = Amount {
            memory_bytes: self.memory_bytes + kept_bytes + outgoing_bytes,
            log_bytes: self.log_bytes(),
        };
        let reserved = held.as_ref().map_or(Amount::default(), |held| held.reserved);
        if !(log.credit + reserved).covers(need) {
            let kept_bytes = watched.as_ref().map_or(0, |(_, kept)| kept.most_bytes() as u64);
            let most = Amount { memory_bytes: most_bytes() + kept_bytes + outgoing_bytes, ..need };
            return Ok(Attempt::Missing(Missing::Budget(most)));
        }
        if !callback.admit() {
            return Ok(Attempt::Refused);
        }
        let spare = held.as_ref().and_then(|held| held.spare.as_ref());
        let appended = log.append(&self.payload, spare);
        let appended = appended.map_err(|error| Error::log(error).advising(REOPEN));
        // After an error the record may be in the file all the same, so no other may follow it.
        let Some(seq) = appended.inspect_err(|error| log.refusal = Some(error.clone()))? else {
            return Ok(Attempt::Missing(Missing::Segment(self.payload.stored_bytes())));
        };
        if let Some(held) = held.filter(|_| reserved != Amount::default()) {
            held.hand_over(log, need);
        }
        log.credit -= need;
        if let [Staged { file: Some(file), .. }] = self.rows {
            log.active.hold(self.open.values.hold(*file), seq);
        }
        log.dropped.extend(callback.dropped_tables());
        let (syncs, store_syncs) = (self.call.syncs(&self.tenant.env), self.tenant.env.syncs);
        self.open.sync_mark.note(seq, syncs, store_syncs);
        self.rows.iter().for_each(|row| row.family.sync_mark.note(seq, syncs, store_syncs));
        if let Some((feed, kept)) = watched {
            self.add_to_feed(log, feed, &kept);
        }
        if outgoing_bytes > 0 {
            log.credit.memory_bytes += outgoing_bytes - self.add_to_outbox(log.cut, seq);
        }
        callback.appended(seq);
        Ok(Attempt::Written(seq))
    }

    /// The record as `feed` would keep it. A feed keeps none that holds no change.
    #[inline(never)]
    fn kept_by(&self, feed: Arc<Feed>, seq: Seq) -> Option<(Arc<Feed>, Kept<'_>)> {
        Some((feed, self.kept(seq))).filter(|(_, kept)| kept.has_change())
    }

    fn kept(&self, seq: Seq) -> Kept<'_> {
        let tables = self.rows.iter().map(|row| (row.table, row.family.kind, &*row.family.name));
        Kept::new(seq, tables, self.record)
    }

    /// The most that the outbox needs for the record, or 0 if that does not keep it. It fails if
    /// the store's link allows no such record.
    #[inline(never)]
    fn outgoing_bytes(&self) -> Result<u64> {
        let (tenant, kept) = (self.tenant, self.kept(Seq(0)));
        // The root's own records make and drop tenants, which the shipper learns from their list.
        if tenant.name.is_empty() || !kept.is_tenants_data() {
            return Ok(0);
        }
        self.call.check_not_refused(&tenant.env)?;
        let is_kept = tenant.env.remote.keeps_changes() && !tenant.is_loading.load(Relaxed);
        Ok(if is_kept { (kept.most_bytes() + Outgoing::EXTRA_BYTES) as u64 } else { 0 })
    }

    /// Returns the memory that the record has taken.
    #[inline(never)]
    fn add_to_outbox(&self, cut: Seq, seq: Seq) -> u64 {
        let (env, volume) = (&self.tenant.env, &self.open.identity);
        let tenant = if env.layout == Layout::SingleFile { self.tenant.id } else { 0 };
        let record = Outgoing { tenant, time_us: env.clock.now_us(), kept: self.kept(seq) };
        self.tenant.last_outgoing.store(seq.0, Relaxed);
        let (bytes, is_news) = volume.outbox.add(&record, cut);
        if is_news {
            env.remote.announce(Some(&volume.name), record.time_us);
        }
        bytes
    }

    #[inline(never)]
    fn add_to_feed(&self, log: &LogState, feed: Arc<Feed>, kept: &Kept<'_>) {
        let added = feed.add(kept, log.cut, self.tenant.env.feed_share_bytes.load(Relaxed));
        if added.is_first {
            log.active.feeds.lock().push(feed.clone());
        }
        if added.wakes_tasks {
            self.tenant.wake_watchers(feed);
        }
    }

    /// Whether it only removes things, and the volume has a log to take it.
    #[cold]
    fn is_loggable_removal(&self, callback: &impl WriteCallback) -> bool {
        (callback.is_removal() || self.rows.iter().all(|row| row.expiry == Expiry::DELETED))
            && !self.open.is_detached()
    }
}

/// A store in memory logs nothing.
#[inline]
pub fn payload<'r>(env: &Env, record: &'r [u8]) -> Result<Payload<'r>> {
    Payload::new(if env.directory.is_some() { record } else { &[] }).map_err(Error::log)
}

/// Splits the gaps that scans jump over at the keys that now have values.
#[inline]
pub fn split_gaps(env: &Env, log: &mut Tail<'_, LogState>, rows: &[Staged<'_>]) {
    if !log.gaps.is_idle() {
        let (last, limit_bytes) = (log.last_seq(), env.memory.shares.gap_bytes());
        for row in rows.iter().filter(|row| row.expiry != Expiry::DELETED) {
            log.gaps.note_write(last, &row.address, limit_bytes);
        }
    }
}
