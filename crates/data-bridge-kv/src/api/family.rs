//! A family's handle.

use super::store::Store;
use super::tenant::Tenant;
use crate::engine::catalog::families;
use crate::engine::{Call, FamilyState, TenantState};
use crate::model::catalog::DOCUMENT_PREFIX;
use crate::model::{Durability, Error, Expiry, Kind, Result, limits};
use crate::observe::{Action, Effect, Trail};
use std::sync::Arc;
use std::time::Duration;

impl Store {
    /// The family `name` of the tenant `"default"`, made on first use.
    pub fn family(&self, name: &str) -> Result<Family> {
        limits::check_name("family", name)?;
        self.tenant("default")?.family(name)
    }
}

impl Tenant {
    /// The family `name`, made on first use. A name is 1 to 255 bytes of any UTF-8.
    pub fn family(&self, name: &str) -> Result<Family> {
        self.open_family(Call::BLOCKING, name, Kind::Bytes)
    }

    /// The family `name`, if there is one.
    pub fn existing_family(&self, name: &str) -> Result<Option<Family>> {
        self.find_family(Call::BLOCKING, name, Kind::Bytes)
    }

    pub(crate) fn open_family(&self, call: Call<'_>, name: &str, kind: Kind) -> Result<Family> {
        let call = Call { durability: self.durability, ..call };
        let state = families::find_or_create(call, &self.state, name, kind)?;
        Ok(Family { tenant: self.clone(), state })
    }

    pub(crate) fn find_family(
        &self,
        call: Call<'_>,
        name: &str,
        kind: Kind,
    ) -> Result<Option<Family>> {
        let state = families::find(call, &self.state, name, kind)?;
        Ok(state.map(|state| Family { tenant: self.clone(), state }))
    }
}

/// A map from bytes to bytes, in key order. Keys have up to 65,535 bytes and values up to 64 MiB;
/// more is `TooLarge`. A key that has expired is absent, to every operation.
///
/// ```
/// let users = data_bridge_kv::Store::in_memory()?.family("users")?;
/// users.set("ada", "guest")?;
/// assert!(users.compare_and_swap("ada", Some(b"guest"), Some(b"admin"))?);
/// assert_eq!(users.get("ada")?.unwrap(), "admin");
/// # Ok::<(), data_bridge_kv::Error>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Family({:?}, {:?})", tenant.name(), self.name())]
pub struct Family {
    pub(crate) tenant: Tenant,
    pub(crate) state: Arc<FamilyState>,
}

impl Family {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.state.name
    }

    /// The tenant that it belongs to.
    pub fn tenant(&self) -> Tenant {
        self.tenant.clone()
    }

    /// The same family, through which writes have this durability in place of the store's. A batch
    /// or transaction that writes through a `Sync` one is `Sync`.
    ///
    /// ```
    /// use data_bridge_kv::{Durability, Store};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let visits = Store::open(&dir)?.family("visits")?.with_durability(Durability::Buffered);
    /// visits.incr("/", 1)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn with_durability(&self, durability: Durability) -> Family {
        Family { tenant: self.tenant.with_durability(durability), state: self.state.clone() }
    }

    /// The durability of a write that had `so_far`, once it also writes through this handle.
    #[inline]
    pub(super) fn strengthen(&self, so_far: Option<Durability>) -> Option<Durability> {
        self.tenant.durability.filter(|own| *own == Durability::Sync).or(so_far)
    }

    #[inline]
    pub(crate) fn blocking(&self) -> FamilyCall<'_> {
        Call::BLOCKING.on(self)
    }

    pub(crate) fn now_us(&self) -> u64 {
        self.tenant.state.env.clock.now_us()
    }

    pub(crate) fn expiry_in(&self, ttl: Duration) -> Expiry {
        Expiry::after(self.now_us(), ttl)
    }

    pub(super) fn check_usable(&self) -> Result<()> {
        self.tenant.state.check_usable()?;
        self.state.check_alive()
    }

    /// Whether its user names the row with this key. The store names a collection's other rows.
    #[inline]
    pub(super) fn is_named(&self, key: &[u8]) -> bool {
        match self.state.kind {
            Kind::Bytes => true,
            Kind::Collection => key.starts_with(DOCUMENT_PREFIX),
            Kind::Internal => false,
        }
    }

    /// Notes a step on `key`, if that is the user's.
    #[inline]
    pub(crate) fn note(&self, trail: &Trail, key: &[u8], effect: impl FnOnce() -> Effect) {
        if self.tenant.state.env.observer.wants_steps() && self.is_named(key) {
            self.tenant.state.note(trail, (&self.state, key), effect);
        }
    }

    /// Refuses a family of another tenant.
    pub(super) fn check_belongs_to(&self, tenant: &Arc<TenantState>) -> Result<()> {
        if Arc::ptr_eq(tenant, &self.tenant.state) {
            return Ok(());
        }
        tenant.check_alive()?;
        self.tenant.state.check_alive()?;
        Err(Error::invalid(format!(
            "{:?} belongs to another tenant or store; a batch, snapshot or transaction of tenant {:?} \
             covers only that tenant",
            self.name(),
            tenant.name
        )))
    }
}

/// Internal: a family and a [`Call`]. Each operation is written once, as a method of this, and the
/// plain and the async handles both use it.
#[derive(Clone, Copy, Debug)]
pub struct FamilyCall<'a> {
    pub(crate) call: Call<'a>,
    pub(crate) family: &'a Family,
}

impl<'a> Call<'a> {
    /// The operations of `family`, as this call.
    #[inline]
    pub fn on(self, family: &'a Family) -> FamilyCall<'a> {
        FamilyCall { call: Call { durability: family.tenant.durability, ..self }, family }
    }
}

impl FamilyCall<'_> {
    /// Runs `work` as a call with one step, on `key`. `effect` says what that did.
    #[inline]
    pub(super) fn observe<T>(
        &self,
        (action, key): (Action, &[u8]),
        work: impl FnOnce() -> Result<T>,
        effect: impl FnOnce(&T) -> Effect,
    ) -> Result<T> {
        let tenant = &self.family.tenant.state;
        // Looking at an answer before returning it costs a copy.
        if !tenant.env.observer.wants_calls() || !self.family.is_named(key) {
            return work();
        }
        tenant.observe((self.call, action), |trail| {
            work().inspect(|answer| self.family.note(trail, key, || effect(answer)))
        })
    }
}
