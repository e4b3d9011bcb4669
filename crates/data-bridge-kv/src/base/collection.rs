//! A round of collection empties some value files, by moving their live values into new ones.
//!
//! It walks the main trees in key order, a step at a time, so the values that it moves come out in
//! key order. Only the holder of the base takes a step, and it commits the new pointers before
//! anything else can commit. So no write or deletion comes between finding a value live and moving it.
//!
//! A file holds its values in key order too, so all of it that the walk has passed is dead. On a disk
//! with little space that part is given back at once. A value for which there is no room stays where
//! it is, between two such holes.

use super::commit::Change;
use super::header::Header;
use super::inventory::{Inventory, Plan, Stock, Zeal};
use super::pace::Pace;
use crate::model::{Bounds, Entry, ErrorKind, FileId, Key, Pointer, Result, Row, Seq, TableId};
use crate::values::{Stuck, ValueFile, ValueFiles, ValueWriter};
use std::collections::BTreeMap;
use std::ops::{Bound, Range};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

/// The values that it holds in memory at once.
const BATCH_BYTES: usize = 512 << 10;
/// Passing a row costs about as much as moving this many bytes.
const ROW_COST_BYTES: u64 = 32;

#[derive(Debug)]
struct Victim {
    file: Weak<ValueFile>,
    file_bytes: u64,
    /// The part that has been emptied since the last value that stays.
    hole: Range<u64>,
    /// Such parts before that value, which have not been given back yet.
    earlier_holes: Vec<Range<u64>>,
    /// The largest value that stays, or 0.
    kept_bytes: u64,
    /// The file's garbage when the round began.
    garbage_bytes: u64,
}

impl Victim {
    fn new(stock: &Stock) -> Victim {
        Victim {
            file: Arc::downgrade(&stock.file),
            file_bytes: stock.file_bytes,
            hole: 0..0,
            earlier_holes: Vec::new(),
            kept_bytes: 0,
            garbage_bytes: stock.garbage_bytes(),
        }
    }

    fn keep(&mut self, pointer: Pointer) {
        let (start, end) = (pointer.block.offset.into(), pointer.block.end().into());
        self.earlier_holes.push(self.hole.start..start);
        self.hole = end..end;
        self.kept_bytes = self.kept_bytes.max(pointer.value_bytes.into());
    }

    fn is_stuck(&self) -> bool {
        self.kept_bytes > 0
    }

    fn mark_stuck(&self, stock: &Stock, punched_bytes: u64) {
        *stock.file.stuck.lock() = Some(Stuck { value_bytes: self.kept_bytes, punched_bytes });
    }

    /// Whether no pointer in the log can have brought one of its values back behind the walk.
    fn is_only_in_trees(&self, began_at: Seq) -> bool {
        self.file.upgrade().is_some_and(|file| file.last_logged.load(Relaxed) <= began_at.0)
    }
}

/// What limits a step.
#[derive(Clone, Copy, Debug)]
pub(super) struct Allowance {
    pub work_bytes: u64,
    /// A value that is larger than this is not moved.
    pub room_bytes: u64,
}

#[derive(Debug)]
pub(super) struct Collection {
    victims: BTreeMap<FileId, Victim>,
    /// The first table and key that it has not passed. `None` at the end.
    next: Option<(TableId, Key)>,
    began_at: Seq,
    pace: Pace,
    /// What it takes twice, if no part of a victim is given back before the end.
    moved_bytes: u64,
}

impl Collection {
    pub fn new(plan: Plan<'_>, header: &Header) -> Collection {
        let victim = |stock: &&Stock| (stock.file.id, Victim::new(stock));
        let victims: BTreeMap<_, _> = plan.victims.iter().map(victim).collect();
        let tables = header
            .states
            .values()
            .filter(|table| table.usage.0.keys().any(|id| victims.contains_key(id)));
        let walks = tables.map(|table| table.rows.saturating_mul(ROW_COST_BYTES));
        let work_bytes = walks.fold(plan.moved_bytes, u64::saturating_add);
        // Merging small files frees nothing, and must go on all the same.
        let pace = Pace::new(work_bytes, plan.freed_bytes.max(plan.moved_bytes / 4));
        let next = Some((TableId::CATALOG, Key::new()));
        Collection { victims, next, began_at: header.position, pace, moved_bytes: plan.moved_bytes }
    }

    /// The work that is due after a checkpoint of `written_bytes`.
    pub fn due_bytes(&self, inventory: &Inventory, zeal: Zeal, written_bytes: u64) -> u64 {
        let others = inventory.files.iter().filter(|(id, _)| !self.victims.contains_key(id));
        let garbage_bytes = others.map(|(_, stock)| stock.garbage_bytes()).sum();
        let room_bytes = inventory.allowed_bytes(zeal).saturating_sub(garbage_bytes);
        self.pace.due_bytes(room_bytes, written_bytes)
    }

    pub fn is_over(&self) -> bool {
        self.next.is_none()
    }

    /// Whether it must give space back as it goes.
    pub fn is_cramped(&self, room_bytes: u64) -> bool {
        self.moved_bytes > room_bytes || self.victims.values().any(Victim::is_stuck)
    }

    /// Does about the work that is `allowed`, and returns the rows with their new pointers. After an
    /// error, here or in their commit, the round must be given up.
    pub fn step(
        &mut self,
        header: &Header,
        writer: &mut ValueWriter,
        mut allowed: Allowance,
        now_us: u64,
    ) -> Result<Vec<Change>> {
        let (mut changes, Some((first, key))) = (Vec::new(), self.next.take()) else {
            return Ok(Vec::new());
        };
        self.pace.advance(allowed.work_bytes);
        for (&table, state) in header.states.range(first..) {
            if self.next.is_none() && state.usage.0.keys().any(|id| self.victims.contains_key(id)) {
                let start =
                    if table == first { Bound::Included(key.clone()) } else { Bound::Unbounded };
                let rest = (table, Bounds { start, ..Bounds::ALL });
                match self.walk(header, rest, writer, &mut allowed, now_us) {
                    Ok(entries) if entries.is_empty() => {}
                    Ok(entries) => changes.push(Change::of(table, entries)),
                    // A damaged page may point into any of the table's files.
                    Err(error) if error.kind() == ErrorKind::Corrupt => {
                        tracing::error!(%error, "the values of a table cannot be collected");
                        state.usage.0.keys().for_each(|id| self.leave_alone(*id));
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(changes)
    }

    fn walk(
        &mut self,
        header: &Header,
        (table, bounds): (TableId, Bounds),
        writer: &mut ValueWriter,
        allowed: &mut Allowance,
        now_us: u64,
    ) -> Result<Vec<Entry>> {
        let mut rows = header.main_rows(table, &bounds)?;
        let (mut entries, mut batch_start, mut batch_bytes) = (Vec::new(), 0, 0);
        while rows.step()? {
            if allowed.work_bytes == 0 {
                self.next = Some((table, rows.key().into()));
                break;
            }
            allowed.work_bytes = allowed.work_bytes.saturating_sub(ROW_COST_BYTES);
            let Some(pointer) = Pointer::of(rows.row()) else { continue };
            let Some(victim) = self.victims.get_mut(&pointer.block.file) else { continue };
            if !rows.expiry().is_live(|| now_us) {
                entries.push(Entry::new(Row::deleted(rows.key())));
                continue;
            }
            if u64::from(pointer.value_bytes) > allowed.room_bytes {
                victim.keep(pointer);
                continue;
            }
            match rows.lend() {
                Ok(lent) => entries.push(Entry::new(lent.row())),
                Err(error) if error.kind() == ErrorKind::Corrupt => {
                    tracing::error!(%error, "a value file cannot be collected");
                    self.leave_alone(pointer.block.file);
                    continue;
                }
                Err(error) => return Err(error),
            }
            victim.hole.end = pointer.block.offset.into();
            allowed.work_bytes = allowed.work_bytes.saturating_sub(pointer.disk_bytes());
            batch_bytes += pointer.value_bytes as usize;
            if batch_bytes >= BATCH_BYTES {
                writer.separate(table, &mut entries[batch_start..])?;
                (batch_start, batch_bytes) = (entries.len(), 0);
            }
        }
        writer.separate(table, &mut entries[batch_start..])?;
        Ok(entries)
    }

    /// Keeps a victim as it is from now on, for a repair to find.
    fn leave_alone(&mut self, id: FileId) {
        let file = self.victims.remove(&id).and_then(|victim| victim.file.upgrade());
        file.inspect(|file| file.is_damaged.store(true, Relaxed));
    }

    /// Gives back the space that it has emptied so far, in the files that nobody else may read.
    pub fn punch(&mut self, inventory: &Inventory, values: &ValueFiles) -> Result<()> {
        let is_over = self.is_over();
        for (id, victim) in &mut self.victims {
            let stock = inventory.files.get(id).filter(|stock| stock.is_unshared());
            let Some(stock) = stock.filter(|_| victim.is_only_in_trees(self.began_at)) else {
                continue;
            };
            let is_done = is_over && victim.is_stuck();
            let last = victim.hole.start..if is_done { victim.file_bytes } else { victim.hole.end };
            let mut holes = victim.earlier_holes.iter().cloned().chain([last]);
            holes.try_for_each(|hole| values.punch(*id, hole))?;
            victim.earlier_holes.clear();
            if is_done {
                victim.mark_stuck(stock, victim.garbage_bytes);
            }
        }
        Ok(())
    }

    /// At the end, marks each victim that the commit still names, so that no round takes it in vain.
    /// Unless a value had to stay, its counts are wrong, and no later round would empty it either.
    pub fn mark_survivors(&self, inventory: &Inventory) {
        for (id, victim) in self.victims.iter().filter(|_| self.is_over()) {
            let Some(stock) = inventory.files.get(id) else { continue };
            if victim.is_stuck() {
                victim.mark_stuck(stock, 0);
            } else if victim.is_only_in_trees(self.began_at) {
                stock.file.is_damaged.store(true, Relaxed);
            }
        }
    }
}
