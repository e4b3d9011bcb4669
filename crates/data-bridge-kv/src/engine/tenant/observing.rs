//! How a tenant's calls, and the keys that they use, reach the observer.

use super::family::FamilyState;
use super::state::TenantState;
use crate::engine::Call;
use crate::model::Kind;
use crate::observe::{Access, Action, Counter, Effect, Observed, Step, Trail};
use crate::shard::{Address, cached_bytes};

impl TenantState {
    /// Runs `work` as one call of the user's. It notes its steps on the trail that it is given.
    #[inline]
    pub fn observe<T, E>(
        &self,
        (call, action): (Call<'_>, Action),
        work: impl FnOnce(&Trail) -> Result<T, E>,
    ) -> Result<T, E> {
        let Some(mut observed) = self.env.observer.begin(action) else {
            return work(&Trail::default());
        };
        if let Some(began) = call.deferred.and_then(|it| it.borrow_mut().queued_at.take()) {
            observed.enter(began);
        }
        let outcome = work(&observed.trail);
        self.end_call(call, observed, outcome.is_ok());
        outcome
    }

    #[inline(never)]
    fn end_call(&self, call: Call<'_>, mut observed: Observed, has_succeeded: bool) {
        observed.leave();
        if !has_succeeded {
            observed.trail.clear();
        }
        match call.deferred {
            Some(deferred) => deferred.borrow_mut().observed.push(observed),
            None => self.finish_call(&observed),
        }
    }

    pub fn finish_call(&self, observed: &Observed) {
        self.env.observer.finish(observed, &self.meter);
    }

    /// Notes a step on a row that the user has named.
    #[inline]
    pub fn note(
        &self,
        trail: &Trail,
        (family, key): (&FamilyState, &[u8]),
        effect: impl FnOnce() -> Effect,
    ) {
        if self.env.observer.wants_steps() && family.kind != Kind::Internal {
            self.env.observer.step(&self.name, trail, || {
                let shard = self.env.memory.shards.address(family.cache_id(), key).shard();
                let is_collection = family.kind == Kind::Collection;
                (Step { effect: effect(), family: &family.name, is_collection, key }, shard)
            });
        }
    }

    /// Counts a read or a write of an entry whose value has `value_bytes`.
    #[inline]
    pub fn count(
        &self,
        (family, address): (&FamilyState, &Address<'_>),
        access: Access,
        value_bytes: impl FnOnce() -> usize,
    ) {
        let counter = match access {
            Access::Hit => Counter::Hits,
            Access::Miss => Counter::Misses,
            Access::Write => Counter::Writes,
        };
        family.counters.add(counter, 1);
        let bytes = || cached_bytes(address.key.len() + value_bytes());
        self.env.observer.used(address.hash, bytes, access);
    }
}
