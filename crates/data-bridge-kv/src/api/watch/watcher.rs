//! The iterator over a tenant's changes.

use super::change::Commit;
use super::position::Position;
use super::selection::Selection;
use crate::api::family::Family;
use crate::api::snapshot::Snapshot;
use crate::api::tenant::Tenant;
use crate::engine::Call;
use crate::engine::watch::reader::{Reader, Records};
use crate::model::kept::Kept;
use crate::model::{Error, ErrorKind, Result};
use std::time::{Duration, Instant};

impl Tenant {
    /// The changes to all of its families and collections, after a position or else from now on.
    ///
    /// The first watcher makes the tenant keep its changes, within [`Options::keep_changes`](crate::Options::keep_changes).
    /// A position that is no longer kept is `FellBehind`, here or from the watcher.
    pub fn watch(&self, after: Option<Position>) -> Result<Watch> {
        Watch::open(Call::BLOCKING, self, Selection::default(), after)
    }

    /// A snapshot, and the position of its moment. A watcher that starts there is given every
    /// change that the snapshot lacks, and no other.
    pub fn snapshot_with_position(&self) -> Result<(Snapshot, Position)> {
        self.snapshot_with_position_in(Call::BLOCKING)
    }

    pub(crate) fn snapshot_with_position_in(&self, call: Call<'_>) -> Result<(Snapshot, Position)> {
        let reader = Reader::open(call, &self.state, None)?;
        let snapshot = self.snapshot_in(call)?;
        let position = Position::after(reader.history(), snapshot.view.seq);
        self.state.sync(call).map(|()| (snapshot, position))
    }
}

impl Family {
    /// As [`Tenant::watch`], for the keys of this family that start with `prefix`.
    pub fn watch(&self, prefix: impl AsRef<[u8]>, after: Option<Position>) -> Result<Watch> {
        Watch::open(Call::BLOCKING, &self.tenant, self.selection(prefix.as_ref()), after)
    }

    pub(crate) fn selection(&self, prefix: &[u8]) -> Selection {
        Selection { name: Some(self.name().to_owned()), prefix: prefix.to_vec() }
    }
}

/// A tenant's changes in the order of their commits, each once it survives power loss.
///
/// `next` waits for the next commit. The iterator ends only after an error, such as `Closed`,
/// `Dropped` for the tenant, or `FellBehind`. It holds no writer back, and keeps no store open.
///
/// ```
/// let jobs = data_bridge_kv::Store::in_memory()?.family("jobs")?;
/// let mut changes = jobs.watch("mail/", None)?;
/// jobs.set_many([("mail/1", "to ada"), ("print/1", "a map")])?;
///
/// let commit = changes.next().unwrap()?;
/// assert_eq!(commit.changes.len(), 1);
/// assert_eq!(commit.changes[0].value(), Some(&b"to ada"[..]));
/// # Ok::<(), data_bridge_kv::Error>(())
/// ```
#[derive(derive_more::Debug)]
#[debug("Watch({selection:?}, {position})")]
#[must_use = "the changes are read by iterating"]
pub struct Watch {
    /// An error ends the watcher, and takes its place.
    reader: Result<Reader>,
    selection: Selection,
    position: Position,
    /// What it has fetched and not looked at.
    records: Option<Records>,
}

impl Watch {
    pub(crate) fn open(
        call: Call<'_>,
        tenant: &Tenant,
        selection: Selection,
        after: Option<Position>,
    ) -> Result<Watch> {
        let reader =
            Reader::open(call, &tenant.state, after.map(|it| (it.history, it.last_whole())))?;
        let position = after.unwrap_or_else(|| Position::after(reader.history(), reader.reached()));
        Ok(Watch { reader: Ok(reader), selection, position, records: None })
    }

    /// How far it has got, which may be past the last change that it has given. Save this now and
    /// then if it watches a quiet part of a busy tenant.
    pub fn reached(&self) -> Position {
        self.position
    }

    /// The next commit, or `None` if there is none within `timeout`. It first looks at every
    /// commit that has been made, even if that means waiting longer for a sync.
    pub fn next_timeout(&mut self, timeout: Duration) -> Result<Option<Commit>> {
        if let Some(commit) = self.take()? {
            return Ok(Some(commit));
        }
        let (deadline, newest) = (Instant::now().checked_add(timeout), self.reader()?.newest());
        loop {
            let has_more = self.fetch()?;
            if let Some(commit) = self.take()? {
                return Ok(Some(commit));
            }
            // The changes that it passes over must not keep it from returning.
            let is_late = self.reader()?.has_passed(newest)
                && deadline.is_some_and(|it| it <= Instant::now());
            if is_late || !(has_more || self.reader()?.wait(deadline)) {
                return Ok(None);
            }
        }
    }

    pub(crate) fn reader(&self) -> Result<&Reader> {
        self.reader.as_ref().map_err(Error::clone)
    }

    /// Gets more records, and may wait for the disk. `false` if there are none yet.
    pub(crate) fn fetch(&mut self) -> Result<bool> {
        let fetched = self.reader.as_mut().map_err(|error| error.clone())?.fetch();
        self.records = fetched.inspect_err(|error| self.reader = Err(error.clone()))?;
        Ok(self.records.is_some())
    }

    /// The next commit among the records that it has fetched.
    pub(crate) fn take(&mut self) -> Result<Option<Commit>> {
        let skew_us = self.reader()?.tenant.env.clock.skew_us();
        while let Some(Records { bytes, start }) =
            self.records.as_mut().filter(|it| it.start < it.bytes.len())
        {
            let mut rest = &bytes[*start..];
            let Some(kept) = Kept::decode(&mut rest) else {
                self.reader = Err(Error::new(
                    ErrorKind::Corrupt,
                    "the kept changes are malformed; start again from a snapshot",
                ));
                return self.reader().map(|_| None);
            };
            *start = bytes.len() - rest.len();
            let commit = self.selection.commit((bytes, &kept), self.position, skew_us);
            self.position = self.position.max(Position::after(self.position.history, kept.seq));
            if commit.is_some() {
                return Ok(commit);
            }
        }
        self.records = None;
        Ok(None)
    }
}

impl Iterator for Watch {
    type Item = Result<Commit>;

    fn next(&mut self) -> Option<Result<Commit>> {
        self.reader.as_ref().ok()?;
        self.next_timeout(Duration::MAX).transpose()
    }
}

impl std::iter::FusedIterator for Watch {}
