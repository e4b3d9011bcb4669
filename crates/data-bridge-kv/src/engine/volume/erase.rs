//! Takes the bytes of dropped tables out of a volume's files, a step at a time.
//!
//! They may be in segments of the log, in the garbage of value files, and in the base's free pages.
//! Nothing says where, so it replaces every file that could hold any.

use super::checkpoint::{Scope, checkpoint};
use super::open::OpenVolume;
use super::{health, upkeep};
use crate::base::{Effort, Zeal};
use crate::model::{FileId, Result};
use upkeep::STEP_BYTES;

#[derive(Debug)]
pub enum Erasure {
    /// It empties the value files up to this one.
    Collecting(FileId),
    /// It copies the base that the manifest has this note for.
    Copying(Vec<u8>),
    Done,
}

impl Erasure {
    /// Whether the volume is sound, and has room for a copy of its base.
    pub fn is_possible(open: &OpenVolume) -> bool {
        upkeep::is_untroubled(open)
            && open.env.room_bytes() >= STEP_BYTES
            && open.env.free_bytes() / 2 > open.header.load().inventory.tree_bytes
    }

    /// The tables have been dropped. `write` appends any record.
    pub fn begin(open: &OpenVolume, write: impl FnOnce() -> Result<()>) -> Result<Erasure> {
        health::guarded(open, || open.make_segment(kv_wal::Log::retire_segments))?;
        write()?;
        checkpoint(open, Scope::Writes, Effort::Full)?;
        Ok(Erasure::Collecting(open.header.load().inventory.last_file()))
    }

    pub fn step(self, open: &OpenVolume) -> Result<Erasure> {
        match self {
            Erasure::Collecting(last) => {
                let zeal = Zeal::Erasing(last);
                // A copy that is under way may hold the tables, so collection finishes that first.
                let has_work = || {
                    open.base.lock().as_ref().is_some_and(|base| {
                        base.is_compacting() || base.can_collect(zeal, open.env.room_bytes())
                    })
                };
                if upkeep::collect_step(open, zeal, 4 * STEP_BYTES)? || has_work() {
                    return Ok(self);
                }
                // A change of expiry that awaits it may point into a file that has been emptied.
                checkpoint(open, Scope::Writes, Effort::Full)?;
                let is_left =
                    has_work() || open.header.load().inventory.has_garbage_under_runs(last);
                Ok(if is_left { self } else { Erasure::Copying(open.log.note()) })
            }
            Erasure::Copying(note)
                if open.log.note() == note && !upkeep::compact_step(open, STEP_BYTES)? =>
            {
                Ok(Erasure::Copying(note))
            }
            _ => Ok(Erasure::Done),
        }
    }
}
