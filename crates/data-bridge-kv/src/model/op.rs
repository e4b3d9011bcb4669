//! The operations in a log record. They hold results and absolute times, so replay is idempotent.
//!
//! Each is a tag byte and a table id. A row goes on with the lengths of its key and value, its
//! expiry if the tag says so, then the key and the value. Numbers are LEB128.

use super::{Expiry, Row, TableId, limits};
use leb128::read::unsigned as read_number;

const LASTING: u8 = 1;
const EXPIRING: u8 = 2;
const DROP_TABLE: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op<'a> {
    Put(TableId, Row<'a>),
    DropTable(TableId),
}

impl<'a> Op<'a> {
    /// Appends the operation. A row's key and value are its last bytes.
    #[inline]
    pub fn encode(self, out: &mut Vec<u8>) {
        match self {
            Op::Put(table, row) => {
                out.push(if row.expiry == Expiry::NEVER { LASTING } else { EXPIRING });
                put_number(out, table.0);
                put_number(out, row.key.len() as u64);
                put_number(out, row.value.len() as u64);
                if row.expiry != Expiry::NEVER {
                    put_number(out, row.expiry.0);
                }
                out.extend_from_slice(row.key);
                out.extend_from_slice(row.value);
            }
            Op::DropTable(table) => {
                out.push(DROP_TABLE);
                put_number(out, table.0);
            }
        }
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
            LASTING => Expiry::NEVER,
            EXPIRING => Expiry(read_number(input).ok()?),
            _ => return None,
        };
        let (key, value) = (input.split_off(..key_bytes)?, input.split_off(..value_bytes)?);
        limits::check_row(key, value).ok()?;
        Some(Op::Put(table, Row { key, value, expiry }))
    }
}

#[inline]
fn put_number(out: &mut Vec<u8>, number: u64) {
    // A write to a `Vec` cannot fail.
    let _ = leb128::write::unsigned(out, number);
}
