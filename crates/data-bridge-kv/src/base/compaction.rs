//! Compaction's copy of a base, made a step at a time between that base's commits.
//!
//! A frontier moves through the tables in order. Behind it the copy equals the base, because every
//! commit is repeated there; ahead of it the copy is empty. A failure of the copy is kept for the
//! next step to report, and never fails the base.
//!
//! Pointers are copied as they are, so both bases share their value files. Large values that were
//! still in the trees move out. No value is collected and no file deleted while there is a copy.

use super::{BaseFile, Change, Header, Loader, Resources};
use crate::model::{Bounds, Entry, Key, Result, Seq, TableId};
use std::ops::Bound;

/// Removes the file when dropped, unless it was handed over.
#[derive(Debug)]
struct Unfinished(Option<BaseFile>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let Some(file) = &self.0 {
            // A file that cannot be removed now is removed at the next opening.
            let _ = file.fs.remove_file(&file.path);
        }
    }
}

#[derive(Debug)]
pub(super) struct Compaction {
    loader: Loader,
    file: Unfinished,
    /// The first table and key that are still to be copied.
    frontier: (TableId, Key),
    /// What commits have written since the last step. The next step copies twice that much more,
    /// so that no writer can outrun the compaction.
    backlog_bytes: u64,
}

impl Compaction {
    pub fn start(place: BaseFile, resources: &Resources) -> Result<Compaction> {
        let file = Unfinished(Some(place.clone()));
        let loader = Loader::create(place, resources)?;
        Ok(Compaction { loader, file, frontier: (TableId::CATALOG, Key::new()), backlog_bytes: 0 })
    }

    /// Applies the part of a commit that lies behind the frontier.
    pub fn follow(&mut self, changes: &[Change], dropped: &[TableId], now_us: u64) -> Result<()> {
        let (table, key) = &self.frontier;
        for change in changes {
            self.backlog_bytes += change.bytes().0;
            change
                .spans
                .iter()
                .try_for_each(|span| self.loader.remove_span(change.table, &span.bounds()))?;
            let copied = |entry: &Entry| (change.table, entry.key()) < (*table, &key[..]);
            self.loader.apply(
                change.table,
                change.entries.iter().cloned().take_while(copied),
                now_us,
            )?;
        }
        dropped.iter().try_for_each(|id| self.loader.drop_table(*id))
    }

    /// Copies the next rows. Returns `true` once the frontier is past the last table.
    pub fn advance(&mut self, header: &Header, step_bytes: u64, now_us: u64) -> Result<bool> {
        let mut quota_bytes = step_bytes + 2 * std::mem::take(&mut self.backlog_bytes);
        let (first, key) = self.frontier.clone();
        for &id in header.states.range(first..).map(|(id, _)| id) {
            let start = if id == first { Bound::Included(key.clone()) } else { Bound::Unbounded };
            let mut entries = header.rows(id, &Bounds { start, ..Bounds::ALL })?.into_entries();
            let share = std::iter::from_fn(|| {
                let entry = (quota_bytes > 0).then(|| entries.next())??;
                let bytes = entry.as_ref().map_or(0, |entry| entry.bytes.len() + 1);
                quota_bytes = quota_bytes.saturating_sub(bytes as u64);
                Some(entry)
            });
            self.loader.copy(id, share, now_us)?;
            if let Some(next) = entries.next().transpose()? {
                self.frontier = (id, next.key().into());
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Makes the copy durable. Its file is kept only if `open` then succeeds.
    pub fn finish<T>(mut self, position: Seq, open: impl FnOnce() -> Result<T>) -> Result<T> {
        self.loader.finish(position)?;
        open().inspect(|_| self.file.0 = None)
    }
}
