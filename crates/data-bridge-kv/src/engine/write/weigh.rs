//! Weighs a tenant's writes while its usage is followed, and holds them to its quota.
//!
//! Such writes take turns, so that what one replaces cannot change before it is installed.

use super::request::Write;
use crate::engine::read::stored::Need;
use crate::engine::read::{point, sizes};
use crate::engine::tenant::usage::Growth;
use crate::engine::{Call, TenantState, Unsynced};
use crate::model::catalog::internal;
use crate::model::{Error, ErrorKind, Expiry, Kind, Pointer, Result, Row};
use crate::observe::Stage;
use std::collections::HashSet;
use std::sync::Arc;

/// The key of the quota in its family. The value is a number of bytes, in decimal.
pub const QUOTA_KEY: &[u8] = b"bytes";

/// Runs a write, which has to weigh itself if its call [`is_weighed`](Call::is_weighed). One that
/// is refused for that has changed nothing, and runs again.
#[inline]
pub fn in_turn<T>(
    call: Call<'_>,
    tenant: &Arc<TenantState>,
    mut write: impl FnMut(Call<'_>) -> Result<T>,
) -> Result<T> {
    if !tenant.usage.is_on() {
        match write(call) {
            Err(error) if error.is_unweighed() => {}
            outcome => return outcome,
        }
    }
    weighed(call, tenant, &mut write)
}

/// Runs a write that weighs itself, in its turn.
#[cold]
pub fn weighed<T>(
    call: Call<'_>,
    tenant: &Arc<TenantState>,
    write: &mut dyn FnMut(Call<'_>) -> Result<T>,
) -> Result<T> {
    let mut attempt = || {
        let _turn = match tenant.usage.turn.try_lock() {
            Some(turn) => turn,
            None => call
                .check_may_block()
                .map(|()| tenant.time(Stage::LogLock, || tenant.usage.turn.lock()))?,
        };
        tenant.usage.refresh_quota(|| {
            Ok(quota(call, tenant)?.0.filter(|_| tenant.env.settings.enforces_quotas))
        })?;
        write(Call { is_weighed: true, ..call })
    };
    match attempt() {
        // The usage may be unknown, or hold rows that are gone.
        Err(error) if error.kind() == ErrorKind::QuotaExceeded => {
            if tenant.usage.current_bytes(tenant.env.clock.now_us()).is_none() {
                sizes::count(call, tenant)?;
            }
            attempt()
        }
        outcome => outcome,
    }
}

/// The quota, and the sync that it still waits for. The tenant's catalog has been read.
pub fn quota(call: Call<'_>, tenant: &TenantState) -> Result<(Option<u64>, Unsynced)> {
    let Some(family) = tenant.internal_family(internal::QUOTA) else {
        return Ok(Default::default());
    };
    let (found, unsynced) = point::look_up(call, tenant, &family, (QUOTA_KEY, Need::Value))?;
    let malformed =
        || Error::new(ErrorKind::Corrupt, "the tenant's quota is malformed; set it again");
    let parse = |text: &[u8]| str::from_utf8(text).ok()?.parse().ok();
    Ok((found.map(|entry| parse(entry.row().value).ok_or_else(malformed)).transpose()?, unsynced))
}

/// What `row` adds in place of one that has `replaced_bytes`.
pub fn growth(row: Row<'_>, replaced_bytes: u64) -> Growth {
    match row.expiry {
        Expiry::DELETED => Growth { bytes: -(replaced_bytes as i64), first_expiry: Expiry::NEVER },
        first_expiry => {
            Growth { bytes: Pointer::row_bytes(row) as i64 - replaced_bytes as i64, first_expiry }
        }
    }
}

pub fn growth_of_all(call: Call<'_>, tenant: &TenantState, writes: &[Write<'_>]) -> Result<Growth> {
    let (open, mut seen) = (tenant.pin(call)?, HashSet::with_hasher(ahash::RandomState::new()));
    let mut sum = Growth { bytes: 0, first_expiry: Expiry::NEVER };
    // Of two rows for one key, the later wins.
    for &Write { family, row, .. } in
        writes.iter().rev().filter(|it| it.family.kind != Kind::Internal)
    {
        if writes.len() == 1 || seen.insert((std::ptr::from_ref(family), row.key)) {
            let Growth { bytes, first_expiry } =
                growth(row, sizes::row_bytes(call, tenant, &open, (family, row.key))?);
            sum = Growth {
                bytes: sum.bytes + bytes,
                first_expiry: sum.first_expiry.min(first_expiry),
            };
        }
    }
    Ok(sum)
}
