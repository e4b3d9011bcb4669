//! Writes a family's main tree, and keeps its counts and its index of expiries in step.

use super::rows::{self, Writer};
use super::state::TableState;
use super::stretch::Stretch;
use crate::base::error::{Raw, raw};
use crate::model::{Bounds, Entry, Expiry, Result, Row, TableId};
use redb::{ReadableTable, WriteTransaction};
use std::ops::Bound;

/// After a stretch that is not dense, up to this many rows are inserted before the next try.
const MAX_UNTRIED_ROWS: usize = 512;

pub(crate) struct MainTable<'a> {
    rows: Writer<'a>,
    derived: Derived<'a>,
    now_us: u64,
    buffer: Vec<u8>,
}

/// The counts and the index of expiries, which follow from the rows.
struct Derived<'a> {
    transaction: &'a WriteTransaction,
    id: TableId,
    state: &'a mut TableState,
    expiries: Option<Writer<'a>>,
}

impl<'a> Derived<'a> {
    fn expiries(&mut self) -> Raw<&mut Writer<'a>> {
        let opened = match self.expiries.take() {
            Some(opened) => opened,
            None => self.transaction.open_table(rows::table(&rows::expiry_name(self.id)))?,
        };
        Ok(self.expiries.insert(opened))
    }

    fn added(&mut self, row: Row<'_>) -> Raw<()> {
        self.state.add(row);
        if row.expiry != Expiry::NEVER {
            self.expiries()?.insert(&*rows::expiry_key(row.expiry, row.key), &[][..])?;
        }
        Ok(())
    }

    fn removed(&mut self, row: Row<'_>) -> Raw<()> {
        self.state.remove(row);
        if row.expiry != Expiry::NEVER {
            self.expiries()?.remove(&*rows::expiry_key(row.expiry, row.key))?;
        }
        Ok(())
    }
}

impl<'a> MainTable<'a> {
    pub fn open(
        transaction: &'a WriteTransaction,
        id: TableId,
        state: &'a mut TableState,
        now_us: u64,
    ) -> Raw<MainTable<'a>> {
        let rows = transaction.open_table(rows::table(&rows::main_name(id)))?;
        let derived = Derived { transaction, id, state, expiries: None };
        Ok(MainTable { rows, derived, now_us, buffer: Vec::new() })
    }

    /// Applies entries that come in key order. An entry that is not live removes its key.
    pub fn apply(&mut self, entries: impl Iterator<Item = Result<Entry>>) -> Raw<()> {
        let mut entries = entries.peekable();
        let (mut stretch, mut untried_rows) = (Stretch::default(), 0);
        while entries.peek().is_some() {
            if stretch.read(&self.rows, &mut entries)? {
                self.rewrite(&stretch)?;
                untried_rows = 0;
                continue;
            }
            stretch.new.iter().try_for_each(|entry| self.put(entry.row()))?;
            for entry in entries.by_ref().take(untried_rows) {
                self.put(entry.map_err(raw)?.row())?;
            }
            untried_rows = (2 * untried_rows + 8).min(MAX_UNTRIED_ROWS);
        }
        Ok(())
    }

    fn rewrite(&mut self, stretch: &Stretch) -> Raw<()> {
        let (Some(first), Some(last)) = (stretch.new.first(), stretch.new.last()) else {
            return Ok(());
        };
        let mut stored = stretch.stored().peekable();
        if stored.peek().is_some() {
            self.rows.retain_in(first.key()..=last.key(), |_, _| false)?;
        }
        let mut cursor = self.rows.upper_bound_mut(Bound::Excluded(first.key()))?;
        for row in stretch.new.iter().map(Entry::row) {
            while let Some((key, value)) = stored.next_if(|(key, _)| *key <= row.key) {
                match key == row.key {
                    true => self.derived.removed(rows::row(key, value)?)?,
                    false => cursor.insert_before(key, value)?,
                }
            }
            if row.expiry.is_live(|| self.now_us) {
                cursor.insert_before(row.key, rows::encode(row, &mut self.buffer))?;
                self.derived.added(row)?;
            }
        }
        Ok(cursor.close()?)
    }

    fn put(&mut self, row: Row<'_>) -> Raw<()> {
        let live = row.expiry.is_live(|| self.now_us);
        let old = match live {
            true => self.rows.insert(row.key, rows::encode(row, &mut self.buffer))?,
            false => self.rows.remove(row.key)?,
        };
        if let Some(old) = old {
            self.derived.removed(rows::row(row.key, old.value())?)?;
        }
        if live { self.derived.added(row) } else { Ok(()) }
    }

    pub fn remove_span(&mut self, bounds: &Bounds) -> Raw<()> {
        rows::remove_span(&mut self.rows, bounds.as_slices(), |row| self.derived.removed(row))
    }

    /// Removes expired rows, at most `quota`, and reads no others.
    pub fn sweep(&mut self, quota: &mut usize) -> Raw<()> {
        while *quota > 0 {
            let Some((first, _)) = self.derived.expiries()?.first()? else { break };
            let stored = first.value().to_vec();
            drop(first);
            let (expiry, key) = rows::split_expiry_key(&stored)?;
            if expiry.is_live(|| self.now_us) {
                break;
            }
            self.put(Row::deleted(key))?;
            *quota -= 1;
        }
        Ok(())
    }

    pub fn finish(self) -> Raw<()> {
        if let Some(expiries) = &self.derived.expiries {
            self.derived.state.first_expiry = match expiries.first()? {
                Some((first, _)) => rows::split_expiry_key(first.value())?.0,
                None => Expiry::NEVER,
            };
        }
        Ok(())
    }
}
