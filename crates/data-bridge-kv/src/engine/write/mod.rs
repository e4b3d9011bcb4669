//! The one write path: lock the shards, append one record to the log, and install its rows.
//!
//! - The record is appended under the shard locks or, for a long write, under its tenant's
//!   long-write lock. So the log's order is the order in which writes become visible.
//! - Nothing waits under those locks. If something is missing, the writer unlocks, gets it, and
//!   makes another attempt. [`held`] says why that ends.
//! - Nothing has changed until the append succeeds, and nothing can fail after it.
//! - The caller waits for the sync, when it holds no lock.
//!
//! To follow a write, read the loop here, one attempt in [`writer`], and the part of it that is
//! under the log's mutex in [`append`].

mod append;
mod held;
mod long;
pub mod modify;
pub mod range;
pub mod request;
mod staged;
mod writer;

use crate::engine::{Call, TenantState, Unsynced};
use crate::model::Result;
use append::Attempt;
pub use held::make_writable;
use request::{Write, WriteCallback};
use writer::Writer;

/// Writes the rows atomically. Of two for one key, the later wins.
#[inline]
pub fn write(call: Call<'_>, tenant: &TenantState, writes: &[Write<'_>]) -> Result<Unsynced> {
    tenant.give_way(call)?;
    Ok(write_with(call, tenant, writes, &mut ())?.unwrap_or_default())
}

/// `None` if the callback refused the write.
#[inline]
pub fn write_with(
    call: Call<'_>,
    tenant: &TenantState,
    writes: &[Write<'_>],
    callback: &mut impl WriteCallback,
) -> Result<Option<Unsynced>> {
    let open = tenant.pin(call)?;
    let mut writer = Writer::new(call, tenant, &open, callback.is_removal());
    loop {
        let attempt = match writes {
            _ if long::is_long(call, writes) => long::write(&mut writer, writes, callback)?,
            [write] => writer.write_one(*write, callback)?,
            _ => writer.write_many(writes, callback)?,
        };
        match attempt {
            Attempt::Written(seq) => return Ok(Some(Unsynced::of(&open, seq))),
            Attempt::Refused => return Ok(None),
            Attempt::Missing(missing) => writer.acquire(missing)?,
        }
    }
}
