//! Keeps the clock's skew in the root volume, as one row in an internal family of the root tenant.
//! A store whose wall clock has never stepped back has neither.

use super::change::with_catalog_lock;
use super::families;
use crate::engine::env::clock::Skew;
use crate::engine::read::point;
use crate::engine::write::write_unweighed;
use crate::engine::{Call, TenantState, Write};
use crate::model::{ErrorKind, Kind, Result, Row};
use kv_wal::envelope::Fields;

const FAMILY: &str = "clock";
const KEY: &[u8] = b"skew";

pub fn load(root: &TenantState) -> Result<()> {
    let Some(family) = families::find(Call::BLOCKING, root, FAMILY, Kind::Internal)? else {
        return Ok(());
    };
    let saved = point::get(Call::BLOCKING, root, &family, KEY)?.and_then(|value| {
        let mut fields = Fields(&value);
        let (skew_us, lag_us) = (fields.u64()?, fields.u64()?);
        Some(Skew { skew_us, lag_us, wall_us: fields.u64()?, open_until_us: fields.u64()? })
    });
    saved.into_iter().for_each(|saved| root.env.clock.restore(saved));
    Ok(())
}

/// The caller holds no catalog lock.
#[cold]
pub fn save_if_due(call: Call<'_>, root: &TenantState) -> Result<()> {
    if root.env.clock.is_due_for_saving() {
        call.check_may_block()?;
        save(root, false)?;
    }
    Ok(())
}

pub fn save_at_close(root: &TenantState) -> Result<()> {
    if root.env.clock.has_lag() { save(root, true) } else { save_if_due(Call::BLOCKING, root) }
}

fn save(root: &TenantState, is_closing: bool) -> Result<()> {
    let family = families::find_or_create(Call::BLOCKING, root, FAMILY, Kind::Internal);
    // Under the catalog lock, a later skew is never overwritten by an earlier one.
    let saved = family.and_then(|family| {
        with_catalog_lock(Call::BLOCKING, root, |call, _| {
            let skew = root.env.clock.skew(is_closing);
            let fields = [skew.skew_us, skew.lag_us, skew.wall_us, skew.open_until_us];
            let value = fields.map(u64::to_le_bytes).concat();
            let write = Write::new(&family, Row::lasting(KEY, &value));
            drop(write_unweighed(call, root, &[write], &mut ())?);
            root.sync(call).map(|()| root.env.clock.mark_saved(skew))
        })
    });
    match saved {
        // A root volume that takes no writes must not stop the other volumes, or deletions.
        Err(error) if matches!(error.kind(), ErrorKind::Io | ErrorKind::ReadOnly) => Ok(()),
        saved => saved,
    }
}
