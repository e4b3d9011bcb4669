//! A tenant's handle.

use super::store::Store;
use crate::engine::catalog::{families, saved_clock};
use crate::engine::write::write;
use crate::engine::{Call, TenantState, Write};
use crate::model::{Durability, Expiry, Kind, Result, Row, Ttl};
use crate::observe::{Action, Effect, Operation, Trail};
use std::sync::Arc;

impl Store {
    /// The tenant `name`, made on first use. A name is 1 to 255 bytes of any UTF-8.
    pub fn tenant(&self, name: &str) -> Result<Tenant> {
        self.tenant_in(Call::BLOCKING, name)
    }

    pub(crate) fn tenant_in(&self, call: Call<'_>, name: &str) -> Result<Tenant> {
        self.engine.tenants.find_or_create(call, name).map(|state| self.handle(state))
    }

    /// The tenant `name`, if there is one.
    pub fn existing_tenant(&self, name: &str) -> Result<Option<Tenant>> {
        Ok(self.engine.tenants.find(name)?.map(|state| self.handle(state)))
    }

    pub(crate) fn handle(&self, state: Arc<TenantState>) -> Tenant {
        Tenant { store: self.clone(), state, durability: None }
    }
}

/// One tenant of a store. Batches, snapshots and transactions span its families, and no further.
///
/// ```
/// let tenant = data_bridge_kv::Store::in_memory()?.tenant("acme")?;
/// tenant.family("users")?.set("ada", "admin")?;
/// assert_eq!(tenant.families()?, ["users"]);
/// # Ok::<(), data_bridge_kv::Error>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Tenant({:?})", self.name())]
pub struct Tenant {
    pub(crate) store: Store,
    pub(crate) state: Arc<TenantState>,
    /// `None` for that of the store.
    pub(crate) durability: Option<Durability>,
}

impl Tenant {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.state.name
    }

    /// The same tenant, through which writes have this durability in place of the store's. So have
    /// the families, collections, batches and transactions that come from it.
    #[must_use]
    pub fn with_durability(&self, durability: Durability) -> Tenant {
        Tenant { durability: Some(durability), ..self.clone() }
    }

    /// The families' names, sorted.
    pub fn families(&self) -> Result<Vec<String>> {
        self.names_of(Call::BLOCKING, Kind::Bytes)
    }

    /// Removes a family and its keys; its handles then get `Dropped`. `false` if there was none.
    pub fn drop_family(&self, name: &str) -> Result<bool> {
        self.drop_kind(Call::BLOCKING, name, Kind::Bytes)
    }

    pub(crate) fn names_of(&self, call: Call<'_>, kind: Kind) -> Result<Vec<String>> {
        families::names(call, &self.state, kind)
    }

    pub(crate) fn drop_kind(&self, call: Call<'_>, name: &str, kind: Kind) -> Result<bool> {
        families::remove(Call { durability: self.durability, ..call }, &self.state, name, kind)
    }

    /// Writes rows that are within the limits, atomically, and waits as the durability requires.
    #[inline]
    pub(super) fn write(
        &self,
        (call, action): (Call<'_>, Action),
        writes: &[Write<'_>],
    ) -> Result<()> {
        self.state.observe((call, action), |trail| {
            self.save_clock_if(call, || writes.iter().any(expires))?;
            let unsynced = write(call, &self.state, writes)?;
            if self.state.env.observer.wants_steps() {
                self.note_writes(trail, writes);
            }
            unsynced.wait(call, &self.state.meter)
        })
    }

    /// If the clock's skew has changed, it must be durable before a write that `sets_expiry`.
    #[inline]
    pub(crate) fn save_clock_if(
        &self,
        call: Call<'_>,
        sets_expiry: impl FnOnce() -> bool,
    ) -> Result<()> {
        if self.state.env.clock.is_unsaved() && sets_expiry() {
            saved_clock::save_if_due(call, &self.store.engine.tenants.root)?;
        }
        Ok(())
    }

    fn note_writes(&self, trail: &Trail, writes: &[Write<'_>]) {
        // A collection's rows are written here only while an index is built.
        for Write { family, row, .. } in writes.iter().filter(|it| it.family.kind == Kind::Bytes) {
            self.state.note(trail, (family, row.key), || self.effect_of(*row));
        }
    }

    fn effect_of(&self, row: Row<'_>) -> Effect {
        let set = Effect::new(Operation::Set, row.value.len());
        match row.expiry.ttl(self.state.env.clock.now_us()) {
            _ if row.expiry == Expiry::DELETED => Effect::new(Operation::Delete, 0),
            Ttl::In(ttl) => set.until(Some(ttl)),
            _ => set,
        }
    }
}

pub(super) fn expires(write: &Write<'_>) -> bool {
    ![Expiry::NEVER, Expiry::DELETED].contains(&write.row.expiry)
}
