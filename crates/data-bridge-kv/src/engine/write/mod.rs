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
pub mod weigh;
mod writer;

use crate::engine::{Call, TenantState, Unsynced};
use crate::model::{Kind, Result};
use append::Attempt;
pub use held::make_writable;
use request::{Write, WriteCallback};
use std::sync::Arc;
use writer::Writer;

/// Writes the rows atomically. Of two for one key, the later wins.
#[inline]
pub fn write(call: Call<'_>, tenant: &Arc<TenantState>, writes: &[Write<'_>]) -> Result<Unsynced> {
    tenant.give_way(call)?;
    Ok(write_with(call, tenant, writes, &mut ())?.unwrap_or_default())
}

/// `None` if the callback refused the write.
#[inline]
pub fn write_with(
    call: Call<'_>,
    tenant: &Arc<TenantState>,
    writes: &[Write<'_>],
    callback: &mut impl WriteCallback,
) -> Result<Option<Unsynced>> {
    if !tenant.usage.is_on() || writes.first().is_some_and(|it| it.family.kind == Kind::Internal) {
        match attempt_until_done(call, tenant, writes, callback) {
            Err(error) if error.is_unweighed() => {}
            outcome => return outcome,
        }
    }
    write_weighed(call, tenant, writes, callback)
}

#[cold]
fn write_weighed(
    call: Call<'_>,
    tenant: &Arc<TenantState>,
    writes: &[Write<'_>],
    callback: &mut impl WriteCallback,
) -> Result<Option<Unsynced>> {
    weigh::weighed(call, tenant, &mut |call| {
        let growth = weigh::growth_of_all(call, tenant, writes)?;
        if !call.is_applied {
            tenant.usage.admit(&tenant.name, growth)?;
        }
        Ok(write_unweighed(call, tenant, writes, callback)?.inspect(|_| tenant.usage.add(growth)))
    })
}

/// As [`write_with`], for the engine's own families, which are no part of any usage.
#[inline(never)]
pub fn write_unweighed(
    call: Call<'_>,
    tenant: &TenantState,
    writes: &[Write<'_>],
    callback: &mut impl WriteCallback,
) -> Result<Option<Unsynced>> {
    attempt_until_done(call, tenant, writes, callback)
}

// The common caller has one row, and inlining lets the compiler use that.
#[inline(always)]
fn attempt_until_done(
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
            Attempt::Written(seq) => return Ok(Some(Unsynced::of_write(call, &open, seq))),
            Attempt::Refused => return Ok(None),
            Attempt::Missing(missing) => writer.acquire(missing)?,
        }
    }
}
