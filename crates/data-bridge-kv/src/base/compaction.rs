//! Compaction's copy of a base, made a step at a time between that base's commits.
//!
//! A frontier moves through the tables in order. Behind it the successor equals the base, because
//! every commit is forwarded there; ahead of it the successor is empty. A failure of the successor
//! is kept for the next step to report, and never fails the base.

use super::{Access, Base, BaseFile, Change, Loader};
use crate::model::{Bounds, Direction, Entry, Error, Key, Merge, Result, TableId};
use std::ops::Bound;

/// Removes the file when dropped, unless it was handed over.
#[derive(Debug)]
struct Draft(Option<BaseFile>);

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(file) = &self.0 {
            // One that stays behind is removed at the next opening.
            let _ = file.fs.remove_file(&file.path);
        }
    }
}

#[derive(Debug)]
pub(super) struct Successor {
    loader: Loader,
    draft: Draft,
    /// The first table and key that are still to be copied.
    frontier: (TableId, Key),
    /// What commits have written since the last step. The next copies that much more, so that no
    /// writer can outrun it.
    arrears_bytes: u64,
}

impl Successor {
    fn create(file: BaseFile, cache_bytes: usize) -> Result<Successor> {
        let draft = Draft(Some(file.clone()));
        let loader = Loader::create(file, cache_bytes)?;
        Ok(Successor { loader, draft, frontier: (TableId::CATALOG, Key::new()), arrears_bytes: 0 })
    }

    fn follow(&mut self, changes: Vec<Change<'_>>, dropped: &[TableId], now_us: u64) -> Result<()> {
        let (table, key) = &self.frontier;
        for change in changes {
            self.arrears_bytes += change.bytes;
            let copied = |entry: &Entry| (change.table, entry.key()) < (*table, &key[..]);
            let behind = change.entries.take_while(|entry| entry.as_ref().map_or(true, copied));
            self.loader.copy(change.table, behind, now_us)?;
        }
        dropped.iter().try_for_each(|id| self.loader.drop_table(*id))
    }

    /// `true` once the frontier is past the last table.
    fn advance(&mut self, base: &Base, step_bytes: u64, now_us: u64) -> Result<bool> {
        let header = base.header()?;
        let mut quota_bytes = step_bytes + 2 * std::mem::take(&mut self.arrears_bytes);
        let (first, key) = self.frontier.clone();
        for &id in header.states.range(first..).map(|(id, _)| id) {
            let start = if id == first { Bound::Included(key.clone()) } else { Bound::Unbounded };
            let layers = header.scan(id, &Bounds { start, ..Bounds::ALL }, Direction::Ascending)?;
            let mut entries = Merge::new(layers, Direction::Ascending);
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
}

impl Base {
    /// Copies about `step_bytes` more into the successor, starting one at `file` if there is none.
    /// Once that is whole, it gives it, durable and open. Closing or reopening discards it.
    pub fn compact_step(
        &mut self,
        file: BaseFile,
        step_bytes: u64,
        now_us: u64,
    ) -> Result<Option<Base>> {
        let start = || Successor::create(file.clone(), self.cache_bytes / 4).map(Box::new);
        let mut successor = self.successor.take().unwrap_or_else(start)?;
        if !successor.advance(self, step_bytes, now_us)? {
            self.successor = Some(Ok(successor));
            return Ok(None);
        }
        let Successor { loader, mut draft, .. } = *successor;
        loader.finish(self.position)?;
        let next = Base::open(file, self.cache_bytes, Access::ReadWrite)?;
        draft.0 = None;
        Ok(Some(next))
    }

    pub fn is_compacting(&self) -> bool {
        matches!(self.successor, Some(Ok(_)))
    }

    /// Deletes the copy, if there is one. The compaction's next step reports `cause`.
    pub fn stop_compacting(&mut self, cause: Error) {
        if self.is_compacting() {
            self.successor = Some(Err(cause));
        }
    }

    /// Repeats the commit that was just made in the successor, if there is one.
    pub fn forward<'a>(
        &mut self,
        changes: impl FnOnce() -> Vec<Change<'a>>,
        dropped: &[TableId],
        now_us: u64,
    ) {
        self.successor = self.successor.take().map(|successor| {
            let mut successor = successor?;
            successor.follow(changes(), dropped, now_us).map(|()| successor)
        });
    }
}
