//! A tenant's handle.

use crate::engine::{Engine, FamilyState, TenantState};
use crate::model::Kind;
use crate::observe::{Operation, Use};
use crate::{Batch, Error, Family, Result, Snapshot, Store};
use std::fmt;
use std::sync::Arc;

/// One tenant of a store. Batches, snapshots and transactions span its families, and no further.
///
/// ```
/// let tenant = data_bridge_kv::Store::in_memory()?.tenant("acme")?;
/// tenant.family("users")?.set("ada", "admin")?;
/// assert_eq!(tenant.families()?, ["users"]);
/// # Ok::<(), data_bridge_kv::Error>(())
/// ```
#[derive(Clone)]
pub struct Tenant {
    pub(crate) store: Store,
    pub(crate) state: Arc<TenantState>,
}

impl Tenant {
    #[inline]
    pub(crate) fn engine(&self) -> &Arc<Engine> {
        self.store.engine()
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.state.name
    }

    /// The family `name`, made on first use. A name is 1 to 255 bytes of any UTF-8.
    pub fn family(&self, name: &str) -> Result<Family> {
        self.engine().family(&self.state, name, Kind::Bytes).map(|state| self.handle(state))
    }

    /// The family `name`, if there is one.
    pub fn existing_family(&self, name: &str) -> Result<Option<Family>> {
        self.open_family(name, Kind::Bytes, false)
    }

    /// The families' names, sorted.
    pub fn families(&self) -> Result<Vec<String>> {
        self.names_of(Kind::Bytes)
    }

    /// Removes a family and its keys; its handles then get `Dropped`. `false` if there was none.
    pub fn drop_family(&self, name: &str) -> Result<bool> {
        self.drop_kind(name, Kind::Bytes)
    }

    /// An empty batch.
    pub fn batch(&self) -> Batch {
        Batch::new(self.clone())
    }

    /// The tenant as it is now.
    pub fn snapshot(&self) -> Result<Snapshot> {
        Ok(Snapshot { view: Arc::new(self.engine().view(&self.state)?) })
    }

    pub(crate) fn open_family(
        &self,
        name: &str,
        kind: Kind,
        create: bool,
    ) -> Result<Option<Family>> {
        let state = match create {
            true => Some(self.engine().family(&self.state, name, kind)?),
            false => self.engine().find_family(&self.state, name, kind)?,
        };
        Ok(state.map(|state| self.handle(state)))
    }

    pub(crate) fn names_of(&self, kind: Kind) -> Result<Vec<String>> {
        self.engine().family_names(&self.state, kind)
    }

    pub(crate) fn drop_kind(&self, name: &str, kind: Kind) -> Result<bool> {
        self.engine().drop_family(&self.state, name, kind)
    }

    pub(crate) fn handle(&self, state: Arc<FamilyState>) -> Family {
        Family { tenant: self.clone(), state }
    }
}

impl fmt::Debug for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tenant").field(&self.name()).finish()
    }
}

/// Refuses a family of another tenant.
pub(crate) fn check_member(tenant: &Arc<TenantState>, family: &Family) -> Result<()> {
    if Arc::ptr_eq(tenant, &family.tenant.state) {
        return Ok(());
    }
    tenant.check_alive()?;
    family.tenant.state.check_alive()?;
    Err(Error::invalid(format!(
        "{:?} belongs to another tenant or store; a batch, snapshot or transaction of tenant {:?} \
         covers only that tenant",
        family.name(),
        tenant.name
    )))
}

/// Tells the profile and the recorder of a call on one key, if either is on.
#[inline]
pub(crate) fn observe(
    engine: &Engine,
    owner: (&TenantState, &FamilyState),
    operation: Operation,
    key: &[u8],
    size: usize,
) {
    observe_part(engine, owner, (operation, false), key, size);
}

/// The same for any key of a call; `further` if the call has just done the same to another.
#[inline]
pub(crate) fn observe_part(
    engine: &Engine,
    (tenant, family): (&TenantState, &FamilyState),
    (operation, further): (Operation, bool),
    key: &[u8],
    size: usize,
) {
    engine.observer.operation(move || {
        let shard = engine.shards.address(family.cache_id(), key).shard();
        let (tenant, family) = (&*tenant.name, &*family.name);
        (Use { operation, tenant, family, key, size, further }, Some(shard))
    });
}
