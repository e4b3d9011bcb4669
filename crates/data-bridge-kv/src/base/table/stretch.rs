//! A stretch of a table's keys: its stored rows, and the new entries that fall among them.
//!
//! Where the new ones are dense, removing the stretch and appending the merged rows is faster than
//! inserting each, and leaves its pages full instead of split.

use super::rows::{self, Writer};
use crate::base::error::{Raw, raw};
use crate::model::{Entry, Result};
use redb::ReadableTable;
use std::iter::Peekable;

const MAX_BYTES: usize = 256 << 10;
/// A stretch is dense if it has at least this many new entries and few stored bytes for each.
const MIN_NEW_ROWS: usize = 32;
const STORED_BYTES_PER_NEW_ROW: usize = 2048;
/// A row with a pointer counts as this many bytes. Copying it takes as long as copying a larger row,
/// and a full page of such rows saves little of the space that their values take.
const POINTER_ROW_BYTES: usize = 300;
/// A stretch may lack this many new entries for its stored bytes before it counts as sparse.
const SLACK_ROWS: usize = 6;

#[derive(Default)]
pub(crate) struct Stretch {
    /// In key order.
    pub new: Vec<Entry>,
    /// The stored keys and values, back to back, and for each row their two lengths.
    stored: Vec<u8>,
    lengths: Vec<(usize, usize)>,
}

impl Stretch {
    /// Takes the next entries, at least one if there is any. `true` if they are dense; the stored
    /// rows are then all that the table has from the first of them to the last.
    pub fn read(
        &mut self,
        table: &Writer<'_>,
        entries: &mut Peekable<impl Iterator<Item = Result<Entry>>>,
    ) -> Raw<bool> {
        self.new.clear();
        self.stored.clear();
        self.lengths.clear();
        let Some(first) = entries.next().transpose().map_err(raw)? else { return Ok(false) };
        let (mut stored_rows, mut new_bytes) = (table.range(first.key()..)?, first.bytes.len());
        let mut cost_bytes = 0;
        self.new.push(first);
        loop {
            let row = stored_rows.next().transpose()?;
            let row = row.as_ref().map(|(key, value)| (key.value(), value.value()));
            let precedes = |next: &Result<Entry>| {
                next.as_ref().ok().zip(row).is_none_or(|(next, (key, _))| next.key() <= key)
            };
            while new_bytes + self.stored.len() < MAX_BYTES
                && let Some(next) = entries.next_if(precedes).transpose().map_err(raw)?
            {
                new_bytes += next.bytes.len();
                self.new.push(next);
            }
            let Some((key, value)) = row else { break };
            let stored_bytes = self.stored.len() + key.len() + value.len();
            cost_bytes += if rows::is_pointer(value) {
                POINTER_ROW_BYTES.max(key.len())
            } else {
                key.len() + value.len()
            };
            let sparse = cost_bytes > (self.new.len() + SLACK_ROWS) * STORED_BYTES_PER_NEW_ROW;
            if self.new.last().is_some_and(|last| last.key() == key) {
                if sparse {
                    return Ok(false);
                }
            } else if sparse || new_bytes + stored_bytes >= MAX_BYTES || entries.peek().is_none() {
                break;
            }
            self.stored.extend_from_slice(key);
            self.stored.extend_from_slice(value);
            self.lengths.push((key.len(), value.len()));
        }
        Ok(self.new.len() >= MIN_NEW_ROWS)
    }

    /// Keys and values as they are stored, in order. The last few may be past the last new entry.
    pub fn stored(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut rest = &self.stored[..];
        self.lengths.iter().map(move |(key_bytes, value_bytes)| {
            let row;
            (row, rest) = rest.split_at(key_bytes + value_bytes);
            row.split_at(*key_bytes)
        })
    }
}
