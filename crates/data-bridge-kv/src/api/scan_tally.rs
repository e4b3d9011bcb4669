//! Counts a scan's rows and its time in the store, and reports them when the scan ends.

use super::family::Family;
use crate::engine::{FamilyState, TenantState};
use crate::model::{Bounds, Key, Result};
use crate::observe::{Action, Effect, Observed, Operation, Trail};
use std::sync::Arc;
use std::time::Instant;

/// Reading the clock takes longer than most rows do. So after the first row, which does the seeking,
/// one in this many is timed. A prime does not fall in step with the rows of a page.
const TIMED_EVERY: u32 = 13;

pub(super) struct ScanTally {
    tenant: Arc<TenantState>,
    family: Arc<FamilyState>,
    first_key: Key,
    rows: usize,
    trail: Trail,
    /// `None` if it is part of a transaction, or if only the profile is on.
    call: Option<Observed>,
}

impl ScanTally {
    /// A scan in a transaction is given that transaction's `trail`.
    pub fn begin(family: &Family, bounds: &Bounds, trail: Option<&Trail>) -> ScanTally {
        let tenant = family.tenant.state.clone();
        let call = trail.is_none().then(|| tenant.env.observer.begin(Action::Scan)).flatten();
        let trail = trail.or(call.as_ref().map(|call| &call.trail)).cloned().unwrap_or_default();
        let (family, first_key) = (family.state.clone(), bounds.first_key().into());
        ScanTally { tenant, family, first_key, rows: 0, trail, call }
    }

    pub fn opened(&mut self) {
        self.call.iter_mut().for_each(Observed::leave);
    }

    #[inline]
    pub fn count<T>(&mut self, next: impl FnOnce() -> Option<Result<T>>) -> Option<Result<T>> {
        let rows = self.rows;
        let mut timed = self.call.as_mut().filter(|_| rows.is_multiple_of(TIMED_EVERY as usize));
        timed.iter_mut().for_each(|call| call.enter(Instant::now()));
        let item = next();
        if let Some(call) = timed {
            call.leave_for(if rows == 0 { 1 } else { TIMED_EVERY });
        }
        self.rows += usize::from(matches!(item, Some(Ok(_))));
        item
    }
}

impl Drop for ScanTally {
    fn drop(&mut self) {
        let effect = || Effect::new(Operation::Scan, self.rows);
        self.tenant.note(&self.trail, (&self.family, &self.first_key), effect);
        self.call.iter().for_each(|call| self.tenant.finish_call(call));
    }
}
