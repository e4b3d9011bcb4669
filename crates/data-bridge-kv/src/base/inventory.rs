//! The value files that one commit names, how much of each is garbage, and which to collect.

use super::table::state::Tables;
use crate::model::FileId;
use crate::values::{ValueFile, ValueFiles};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Files under this size are merged once there are many.
const SMALL_FILE_BYTES: u64 = 1 << 20;
const MOST_SMALL_FILES: u64 = 16;
/// Merging reads the trees, so one more small file is allowed for this much of them.
const TREE_BYTES_PER_SMALL_FILE: u64 = 256 << 10;
const LEAST_MOVED_BYTES: u64 = 8 << 20;

/// How little garbage is worth collecting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Zeal {
    /// Writers are busy, so it only keeps the files within their bound.
    Lazy,
    /// The volume is idle.
    Eager,
    /// The caller has asked for it.
    Thorough,
    /// The disk is nearly full. Steps are then small and make small files, so it merges none.
    ForSpace,
    /// No garbage may stay in this file or an earlier one.
    Erasing(FileId),
}

#[derive(Debug)]
pub(super) struct Stock {
    pub file: Arc<ValueFile>,
    pub file_bytes: u64,
    live_bytes: u64,
    /// A run's rows are not moved, so collecting would not free the file yet.
    is_in_a_run: bool,
}

impl Stock {
    pub fn garbage_bytes(&self) -> u64 {
        self.file_bytes.saturating_sub(self.live_bytes)
    }

    /// Whether only the list of files and this commit hold the file. Anyone else may read any of it.
    pub fn is_unshared(&self) -> bool {
        Arc::strong_count(&self.file) == 2
    }

    fn is_movable(&self, room_bytes: u64) -> bool {
        let is_stuck = self.file.stuck.lock().is_some_and(|stuck| {
            let has_space_to_give =
                stuck.punched_bytes < self.garbage_bytes() && self.is_unshared();
            stuck.value_bytes > room_bytes && !has_space_to_give
        });
        self.file_bytes > 0 && !self.is_in_a_run && !self.file.is_damaged.load(Relaxed) && !is_stuck
    }
}

/// It holds its files, so they stay for as long as a header of its commit does.
#[derive(Debug, Default)]
pub(crate) struct Inventory {
    pub(super) files: BTreeMap<FileId, Stock>,
    pub tree_bytes: u64,
    pub file_bytes: u64,
    /// What no row points to. It is exact when there are no runs, which may hide more.
    pub garbage_bytes: u64,
}

/// The files for one round of collection to empty.
#[derive(Debug, Default)]
pub(super) struct Plan<'a> {
    pub victims: Vec<&'a Stock>,
    pub moved_bytes: u64,
    pub freed_bytes: u64,
}

impl Inventory {
    pub(super) fn of(tables: &Tables, values: &ValueFiles) -> Inventory {
        let mut files = BTreeMap::<FileId, Stock>::new();
        for table in tables.values() {
            let runs = table.runs.iter().map(|run| (&run.usage, true));
            for (usage, is_run) in runs.chain([(&table.usage, false)]) {
                for (&id, &bytes) in &usage.0 {
                    let new = || Stock {
                        file: values.hold(id),
                        file_bytes: 0,
                        live_bytes: 0,
                        is_in_a_run: false,
                    };
                    let stock = files.entry(id).or_insert_with(new);
                    stock.live_bytes = stock.live_bytes.saturating_add(bytes);
                    stock.is_in_a_run |= is_run;
                }
            }
        }
        // A file that cannot be measured counts as empty. Reading it gives the error.
        files.values_mut().for_each(|it| it.file_bytes = values.file_bytes(&it.file).unwrap_or(0));
        Inventory {
            tree_bytes: tables
                .values()
                .fold(0, |sum, table| sum.saturating_add(table.tree_bytes())),
            file_bytes: files.values().map(|stock| stock.file_bytes).sum(),
            garbage_bytes: files.values().map(Stock::garbage_bytes).sum(),
            files,
        }
    }

    /// Whether a round would find work. Finding the room takes a call, so that is asked last.
    pub fn has_work(&self, zeal: Zeal, room_bytes: impl FnOnce() -> u64) -> bool {
        self.plan(zeal, u64::MAX).is_some() && self.plan(zeal, room_bytes()).is_some()
    }

    pub fn last_file(&self) -> FileId {
        self.files.last_key_value().map(|(id, _)| *id).unwrap_or_default()
    }

    /// Whether a run keeps collection from garbage in `last` or an earlier file.
    pub fn has_garbage_under_runs(&self, last: FileId) -> bool {
        self.files.range(..=last).any(|(_, stock)| stock.is_in_a_run && stock.garbage_bytes() > 0)
    }

    /// A round reads the trees too. They count as live bytes, so what it frees pays for that.
    fn live_bytes(&self) -> u64 {
        (self.file_bytes - self.garbage_bytes).saturating_add(self.tree_bytes)
    }

    /// How much garbage may stay.
    pub(super) fn allowed_bytes(&self, zeal: Zeal) -> u64 {
        match zeal {
            Zeal::Lazy => self.live_bytes() / 20 * 9 + (1 << 20),
            Zeal::Eager => self.live_bytes() / 8 + (64 << 10),
            Zeal::Thorough | Zeal::ForSpace | Zeal::Erasing(_) => 0,
        }
    }

    /// The emptiest files, if there is enough garbage, and the small ones, if there are many.
    pub(super) fn plan(&self, zeal: Zeal, room_bytes: u64) -> Option<Plan<'_>> {
        // One part in this many of a file must be garbage.
        let least_part = match zeal {
            Zeal::Lazy => 4,
            Zeal::Eager => 10,
            Zeal::Thorough | Zeal::ForSpace => 32,
            Zeal::Erasing(_) => u64::MAX,
        };
        let mut stocks = Vec::from_iter(self.files.values().filter(|it| it.is_movable(room_bytes)));
        let is_small = |stock: &Stock| stock.file_bytes < SMALL_FILE_BYTES;
        let small_files = stocks.iter().filter(|stock| is_small(stock)).count() as u64;
        let merges = zeal != Zeal::ForSpace
            && small_files > MOST_SMALL_FILES + self.tree_bytes / TREE_BYTES_PER_SMALL_FILE;
        let collects = stocks.iter().map(|stock| stock.garbage_bytes()).sum::<u64>()
            > self.allowed_bytes(zeal);
        stocks.retain(|stock| {
            let has_enough = stock.garbage_bytes().saturating_mul(least_part) >= stock.file_bytes;
            let is_wanted = !matches!(zeal, Zeal::Erasing(last) if stock.file.id > last);
            is_wanted && ((merges && is_small(stock)) || (collects && has_enough))
        });
        stocks.sort_by_key(|stock| {
            std::cmp::Reverse(stock.garbage_bytes() * 1024 / stock.file_bytes)
        });
        // Until a round ends, the values that it has moved take twice their space.
        let (mut plan, most_bytes) =
            (Plan::default(), (self.live_bytes() / 12).max(LEAST_MOVED_BYTES));
        for stock in stocks {
            if plan.moved_bytes < most_bytes {
                plan.victims.push(stock);
                plan.moved_bytes += stock.file_bytes - stock.garbage_bytes();
                plan.freed_bytes += stock.garbage_bytes();
            }
        }
        (!plan.victims.is_empty()).then_some(plan)
    }
}
