//! Keeps the floor: a number that every new lease token and version is above. It is raised when the
//! store takes the place of another, which may have given numbers that this one has never seen.

use super::change::with_catalog_lock;
use super::families;
use crate::engine::read::point;
use crate::engine::write::write_unweighed;
use crate::engine::{Call, TenantState, Write};
use crate::model::catalog::internal::FLOOR;
use crate::model::{Kind, Result, Row};
use kv_wal::envelope::Fields;
use std::sync::atomic::Ordering::SeqCst;

pub fn load(root: &TenantState) -> Result<()> {
    if let Some(family) = root.internal_family(FLOOR) {
        let saved = point::get(Call::BLOCKING, root, &family, &[])?;
        root.env
            .remote
            .floor
            .store(saved.and_then(|value| Fields(&value).u64()).unwrap_or(0), SeqCst);
    }
    Ok(())
}

/// It is durable when this returns. The caller holds no catalog lock.
pub fn raise(root: &TenantState, to: u64) -> Result<()> {
    let floor = &root.env.remote.floor;
    if floor.load(SeqCst) >= to {
        return Ok(());
    }
    let family = families::find_or_create(Call::BLOCKING, root, FLOOR, Kind::Internal)?;
    with_catalog_lock(Call::BLOCKING, root, |call, _| {
        let raised = floor.load(SeqCst).max(to);
        let value = raised.to_le_bytes();
        drop(write_unweighed(
            call,
            root,
            &[Write::new(&family, Row::lasting(&[], &value))],
            &mut (),
        )?);
        root.sync(call).map(|()| floor.store(raised, SeqCst))
    })
}
