//! What a caller gives to the write path.

use crate::engine::FamilyState;
use crate::model::{Row, Seq, TableId};

/// One row to write. Its key and value are within their limits.
#[derive(Clone, Copy, Debug)]
pub struct Write<'a> {
    pub family: &'a FamilyState,
    pub row: Row<'a>,
    /// Whether it changes only the expiry of the key's value.
    pub is_renewal: bool,
}

impl<'a> Write<'a> {
    #[inline]
    pub fn new(family: &'a FamilyState, row: Row<'a>) -> Write<'a> {
        Write { family, row, is_renewal: false }
    }
}

/// What a transaction or a change of the catalog adds to a write.
pub trait WriteCallback {
    /// Whether it adds nothing.
    const IS_NONE: bool = false;

    /// The tables that the record drops.
    fn dropped_tables(&self) -> &[TableId] {
        &[]
    }
    /// Whether the write drops a table or a tenant, and so may use the last of the disk's space.
    fn is_removal(&self) -> bool {
        false
    }
    /// Runs under the log's mutex, just before the append. `false` refuses the write.
    fn admit(&mut self) -> bool {
        true
    }
    /// Runs under the log's mutex, just after the append.
    fn appended(&mut self, _seq: Seq) {}
}

impl WriteCallback for () {
    const IS_NONE: bool = true;
}
