//! Erases the tenants that have been dropped from a single file, and then takes their marks away.
//!
//! An erasure costs about what a compaction does. So one serves all tenants that were dropped before
//! it began, and the next waits until erasing has taken no more than a fifth of the time.

use super::change::{Change, with_catalog_lock};
use super::tenants::Tenants;
use crate::engine::volume::erase::Erasure;
use crate::engine::{Call, TenantState};
use crate::model::catalog::Listing;
use crate::model::{Error, ErrorKind, Result};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Drops often come in a series, so the first waits this long for the others.
const DELAY: Duration = Duration::from_secs(5);
const REST_FACTOR: u32 = 4;

#[derive(Debug, Default)]
pub struct Eraser {
    under_way: Option<(Erasure, Instant)>,
    /// The tenants that it is for.
    tenants: Vec<Arc<TenantState>>,
    due: Option<Instant>,
    rests_until: Option<Instant>,
}

impl Eraser {
    pub fn is_due(&mut self, tenants: &Tenants) -> bool {
        if tenants.unerased.lock().is_empty() || tenants.root.env.read_only.is_some() {
            return false;
        }
        let now = Instant::now();
        let due = *self.due.get_or_insert(self.rests_until.unwrap_or(now).max(now + DELAY));
        due <= now || tenants.root.env.settings.is_simulated()
    }

    /// `true` if there is more to do now. After a failure it starts again when it is next due.
    pub fn step(&mut self, tenants: &Tenants) -> bool {
        let began = self.under_way.as_ref().map_or_else(Instant::now, |(_, began)| *began);
        match self.try_step(tenants, began) {
            Ok(true) => return true,
            Err(error) if tenants.root.env.check_open().is_ok() => {
                tracing::warn!(%error, "could not erase the dropped tenants yet");
            }
            _ => {}
        }
        tenants.unerased.lock().append(&mut self.tenants);
        (self.due, self.rests_until) = (None, Some(Instant::now() + began.elapsed() * REST_FACTOR));
        false
    }

    fn try_step(&mut self, tenants: &Tenants, began: Instant) -> Result<bool> {
        let (erasure, root) = (self.under_way.take(), &tenants.root);
        let open = root.pin(Call::BLOCKING)?;
        if !Erasure::is_possible(&open) {
            return Err(Error::new(
                ErrorKind::Io,
                "the disk is failing, or has no room for a copy of the base",
            ));
        }
        let erasure = match erasure {
            Some((erasure, _)) => erasure.step(&open)?,
            None => {
                tenants.drop_unerased_tables()?;
                let has_no_tables = |it: &mut Arc<TenantState>| {
                    it.check_alive().is_err() || it.all_families().is_empty()
                };
                self.tenants.extend(tenants.unerased.lock().extract_if(.., has_no_tables));
                Erasure::begin(&open, || {
                    self.write(root, |listed| Change { listed, ..Change::default() })
                })?
            }
        };
        if let Erasure::Done = erasure {
            self.write(root, |unlisted| Change { unlisted, ..Change::default() })?;
            self.tenants.clear();
            return Ok(false);
        }
        self.under_way = Some((erasure, began));
        Ok(true)
    }

    fn write(
        &self,
        root: &TenantState,
        change: fn(Vec<Listing<'static>>) -> Change<'static>,
    ) -> Result<()> {
        let marks = self.tenants.iter().map(|tenant| Listing::Dropping { id: tenant.id }).collect();
        with_catalog_lock(Call::BLOCKING, root, |call, _| change(marks).write(call, root))
    }
}
