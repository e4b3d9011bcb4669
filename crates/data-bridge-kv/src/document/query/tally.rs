//! Counts a query's work and its time in the store, and reports them as one step when it ends.

use super::request::Query;
use super::source::View;
use crate::document::index::schema::Schema;
use crate::engine::{FamilyState, TenantState};
use crate::observe::{Action, Effect, Observed, Operation, Search, Trail};
use std::sync::Arc;
use std::time::Instant;

pub(super) struct QueryTally {
    tenant: Arc<TenantState>,
    family: Arc<FamilyState>,
    /// It is the same for the same query, and the recorder writes only its hash.
    name: String,
    effect: Effect,
    trail: Trail,
    /// `None` if it is part of a transaction, or if only the profile is on.
    call: Option<Observed>,
}

impl QueryTally {
    /// `None` while nothing observes calls.
    pub fn begin(view: &View<'_>, query: &Query) -> Option<Box<QueryTally>> {
        let (View::Snapshot(_, family) | View::Transaction(_, family)) = view;
        let tenant = Some(&family.tenant.state).filter(|it| it.env.observer.wants_calls())?.clone();
        let (trail, call) = match view {
            View::Transaction(txn, _) => (txn.trail.clone(), None),
            View::Snapshot(..) => {
                let call = tenant.env.observer.begin(Action::Query);
                (call.as_ref().map(|call| call.trail.clone()).unwrap_or_default(), call)
            }
        };
        let name = if trail.is_recorded() { format!("{query:?}") } else { String::new() };
        let effect = Effect::new(Operation::Query(Search::default()), 0);
        Some(Box::new(QueryTally {
            tenant,
            family: family.state.clone(),
            name,
            effect,
            trail,
            call,
        }))
    }

    pub fn enter(&mut self) {
        self.call.iter_mut().for_each(|call| call.enter(Instant::now()));
    }

    /// Notes what the query has done so far, and that it has `found` more documents.
    pub fn leave(&mut self, operation: Operation, found: usize, schema: Option<&Schema>) {
        let indexes = schema.map_or(self.effect.indexes, |schema| schema.live().count());
        self.effect = Effect { operation, size: self.effect.size + found, ttl: None, indexes };
        self.call.iter_mut().for_each(Observed::leave);
    }
}

impl Drop for QueryTally {
    fn drop(&mut self) {
        self.tenant.note(&self.trail, (&self.family, self.name.as_bytes()), || self.effect);
        self.call.iter().for_each(|call| self.tenant.finish_call(call));
    }
}
