//! A volume's catalog is the ordinary rows of its table 0. Each row lists a tenant or a family.

use super::family::FamilyState;
use crate::base::Header;
use crate::engine::{Env, Volume};
use crate::model::catalog::Listing;
use crate::model::{Bounds, Error, Kind, Result, TableId};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// Shared by the tenants of one volume.
#[derive(Debug)]
pub struct Listings {
    /// The family through which the rows are written.
    pub rows: Arc<FamilyState>,
    /// The catalog lock. It is held through each change, until that is durable.
    pub lock: Mutex<()>,
    /// Whether the rows have been read into the tenants. That happens when the volume first opens.
    pub is_loaded: AtomicBool,
}

impl Listings {
    pub fn new(env: &Env) -> Arc<Listings> {
        let cache_id = env.memory.new_cache_id();
        let rows = FamilyState::stored("catalog", Kind::Internal, TableId::CATALOG, cache_id);
        Arc::new(Listings {
            rows: Arc::new(rows),
            lock: Mutex::default(),
            is_loaded: AtomicBool::new(false),
        })
    }
}

pub fn for_each_listing(
    volume: &Volume,
    header: &Header,
    mut visit: impl FnMut(Listing<'_>),
) -> Result<()> {
    for entry in header.rows(TableId::CATALOG, &Bounds::ALL)?.into_entries() {
        let entry = entry?;
        if entry.expiry.is_live(|| 0) {
            visit(Listing::decode(entry.row()).ok_or_else(|| malformed(volume))?);
        }
    }
    Ok(())
}

pub fn malformed(volume: &Volume) -> Error {
    let dir = volume.identity.dir.as_deref().unwrap_or("memory".as_ref());
    Error::corrupt(dir, "its catalog is malformed")
}
