//! Writes a family's main table, and keeps its counts and its index of expiries in step.

use super::rows::{self, Writer};
use super::state::TableState;
use super::{Raw, raw};
use crate::model::{Entry, Expiry, Result, Row, TableId};
use redb::{ReadableTable, WriteTransaction};
use std::iter::Peekable;
use std::ops::Bound;

/// This many rows in a row that fall between two stored keys are worth a cursor, which appends
/// about ten times as fast as `insert` and packs pages full.
const CHUNK_ROWS: usize = 32;
const CHUNK_BYTES: usize = 1 << 20;

pub(super) struct MainTable<'a> {
    rows: Writer<'a>,
    ledger: Ledger<'a>,
    now_us: u64,
    buffer: Vec<u8>,
}

/// All that is derived from the rows.
struct Ledger<'a> {
    transaction: &'a WriteTransaction,
    id: TableId,
    state: &'a mut TableState,
    expiries: Option<Writer<'a>>,
}

impl<'a> Ledger<'a> {
    fn expiries(&mut self) -> Raw<&mut Writer<'a>> {
        let opened = match self.expiries.take() {
            Some(opened) => opened,
            None => self.transaction.open_table(rows::table(&rows::expiry_name(self.id)))?,
        };
        Ok(self.expiries.insert(opened))
    }

    fn added(&mut self, row: Row<'_>) -> Raw<()> {
        self.state.rows += 1;
        self.state.bytes += (row.key.len() + row.value.len()) as u64;
        if row.expiry != Expiry::NEVER {
            self.expiries()?.insert(&*rows::expiry_key(row.expiry, row.key), &[][..])?;
        }
        Ok(())
    }

    fn removed(&mut self, row: Row<'_>) -> Raw<()> {
        self.state.rows = self.state.rows.saturating_sub(1);
        self.state.bytes =
            self.state.bytes.saturating_sub((row.key.len() + row.value.len()) as u64);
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
        let ledger = Ledger { transaction, id, state, expiries: None };
        Ok(MainTable { rows, ledger, now_us, buffer: Vec::new() })
    }

    /// Applies entries that come in key order. One that is not live removes its key.
    pub fn apply(&mut self, entries: impl Iterator<Item = Result<Entry>>) -> Raw<()> {
        let mut entries = entries.peekable();
        let mut chunk = Vec::with_capacity(CHUNK_ROWS);
        loop {
            let mut bytes = 0;
            while chunk.len() < CHUNK_ROWS && bytes < CHUNK_BYTES {
                let Some(entry) = entries.next().transpose().map_err(raw)? else { break };
                bytes += entry.bytes.len();
                chunk.push(entry);
            }
            let (Some(first), Some(last)) = (chunk.first(), chunk.last()) else { return Ok(()) };
            let following = self.rows.range(first.key()..)?.next().transpose()?;
            let gap_end = following.map(|(key, _)| key.value().to_vec());
            if gap_end.as_ref().is_none_or(|end| last.key() < end.as_slice()) {
                self.fill_gap(&mut chunk, &mut entries, gap_end.as_deref())?;
            } else {
                chunk.drain(..).try_for_each(|entry| self.put(entry.row()))?;
            }
        }
    }

    /// Inserts `chunk`, and as many more entries as come before `gap_end`.
    fn fill_gap(
        &mut self,
        chunk: &mut Vec<Entry>,
        more: &mut Peekable<impl Iterator<Item = Result<Entry>>>,
        gap_end: Option<&[u8]>,
    ) -> Raw<()> {
        let mut cursor =
            self.rows.upper_bound_mut(gap_end.map_or(Bound::Unbounded, Bound::Excluded))?;
        let in_gap = |next: &Result<Entry>| {
            next.as_ref().is_ok_and(|entry| gap_end.is_none_or(|end| entry.key() < end))
        };
        for entry in chunk.drain(..).chain(std::iter::from_fn(|| more.next_if(in_gap)?.ok())) {
            let row = entry.row();
            if row.expiry.is_live(|| self.now_us) {
                cursor.insert_before(row.key, rows::encode(row, &mut self.buffer))?;
                self.ledger.added(row)?;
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
            self.ledger.removed(rows::decode(row.key, old.value())?)?;
        }
        if live { self.ledger.added(row) } else { Ok(()) }
    }

    /// Removes expired rows, at most `quota`, and reads no others.
    pub fn sweep(&mut self, quota: &mut usize) -> Raw<()> {
        while *quota > 0 {
            let Some((first, _)) = self.ledger.expiries()?.first()? else { break };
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
        if let Some(expiries) = &self.ledger.expiries {
            self.ledger.state.first_expiry = match expiries.first()? {
                Some((first, _)) => rows::split_expiry_key(first.value())?.0,
                None => Expiry::NEVER,
            };
        }
        Ok(())
    }
}
