//! The operations in a log record. They hold results and absolute times, so replay is idempotent.
//!
//! Each is a tag byte and a table id. A row goes on with the lengths of its key and value, its
//! expiry if the tag says so, then the key and the value. A range has its two ends in their place.
//! Numbers are LEB128.

use super::{Expiry, Pointer, Row, TableId, limits};
use leb128::read::unsigned as read_number;

const LASTING: u8 = 1;
const EXPIRING: u8 = 2;
const DROP_TABLE: u8 = 3;
const DELETE_RANGE: u8 = 4;
/// A row whose expiry has changed, with a pointer to its value.
const POINTER: u8 = 5;
/// The same, with the value itself.
const RENEWED: u8 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op<'a> {
    Put(TableId, Row<'a>),
    DropTable(TableId),
    /// From the first key up to, and without, the second.
    DeleteRange(TableId, &'a [u8], Option<&'a [u8]>),
}

impl<'a> Op<'a> {
    /// Appends the operation. A row's key and value are its last bytes.
    #[inline]
    pub fn encode(self, out: &mut Vec<u8>) {
        match self {
            Op::Put(table, row) => Op::encode_put(table, row, false, out),
            Op::DropTable(table) => {
                out.push(DROP_TABLE);
                put_number(out, table.0);
            }
            Op::DeleteRange(table, start, end) => {
                out.push(DELETE_RANGE);
                put_number(out, table.0);
                put_number(out, start.len() as u64);
                // An end comes after the start, so an empty one can stand for none.
                put_number(out, end.unwrap_or_default().len() as u64);
                out.extend_from_slice(start);
                out.extend_from_slice(end.unwrap_or_default());
            }
        }
    }

    /// Appends a put. A renewal changes only the row's expiry, and nothing but a watcher tells it from another.
    #[inline]
    pub fn encode_put(table: TableId, row: Row<'_>, is_renewal: bool, out: &mut Vec<u8>) {
        let tag = match row {
            Row { is_pointer: true, .. } => POINTER,
            _ if is_renewal => RENEWED,
            Row { expiry: Expiry::NEVER, .. } => LASTING,
            _ => EXPIRING,
        };
        out.push(tag);
        put_number(out, table.0);
        put_number(out, row.key.len() as u64);
        put_number(out, row.value.len() as u64);
        if tag != LASTING {
            put_number(out, row.expiry.0);
        }
        out.extend_from_slice(row.key);
        out.extend_from_slice(row.value);
    }

    /// Whether the first operation in `input` is a renewal.
    pub fn is_renewal(input: &[u8]) -> bool {
        matches!(input, [POINTER | RENEWED, ..])
    }

    pub fn table(self) -> TableId {
        let (Op::Put(table, _) | Op::DropTable(table) | Op::DeleteRange(table, ..)) = self;
        table
    }

    /// Takes one operation off the front. `None` if the bytes are not one.
    pub fn decode(input: &mut &'a [u8]) -> Option<Op<'a>> {
        let tag = *input.split_off_first()?;
        let table = TableId(read_number(input).ok()?);
        if tag == DROP_TABLE {
            return Some(Op::DropTable(table));
        }
        let key_bytes = usize::try_from(read_number(input).ok()?).ok()?;
        let value_bytes = usize::try_from(read_number(input).ok()?).ok()?;
        let expiry = match tag {
            LASTING | DELETE_RANGE => Expiry::NEVER,
            EXPIRING | POINTER | RENEWED => Expiry(read_number(input).ok()?),
            _ => return None,
        };
        let (key, value) = (input.split_off(..key_bytes)?, input.split_off(..value_bytes)?);
        if tag == DELETE_RANGE {
            let end = Some(value).filter(|end| !end.is_empty());
            return end.is_none_or(|end| key < end).then_some(Op::DeleteRange(table, key, end));
        }
        limits::check_row(key, value).ok()?;
        let row = Row { key, value, expiry, is_pointer: tag == POINTER };
        (!row.is_pointer || Pointer::decode(value).is_some()).then_some(Op::Put(table, row))
    }
}

#[inline]
pub(crate) fn put_number(out: &mut Vec<u8>, number: u64) {
    // A write to a `Vec` cannot fail.
    let _ = leb128::write::unsigned(out, number);
}

/// Their length, and then the bytes.
#[inline]
pub(crate) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_number(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

#[inline]
pub(crate) fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let count = usize::try_from(read_number(input).ok()?).ok()?;
    input.split_off(..count)
}
