//! Writes that are gathered, and then made at once.

use super::family::Family;
use super::tenant::Tenant;
use crate::engine::{Call, FamilyState, Write};
use crate::model::{Durability, Error, Expiry, Result, Row, limits};
use crate::observe::Action;
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone)]
struct Queued {
    family: Arc<FamilyState>,
    key_bytes: usize,
    value_bytes: usize,
    /// Zero for a deletion.
    ttl: Option<Duration>,
}

#[derive(Clone, Default)]
pub(super) struct Gathered {
    queued: Vec<Queued>,
    /// Each write's key and value, end to end.
    bytes: Vec<u8>,
    counted_bytes: usize,
    /// Set if a family's handle asks for more than the tenant's does.
    durability: Option<Durability>,
    /// The first bad write. Once there is one, nothing more is gathered.
    error: Option<Error>,
}

/// Writes to the families of one tenant, which all happen or none. At most 256 MiB.
///
/// ```
/// let tenant = data_bridge_kv::Store::in_memory()?.tenant("acme")?;
/// let (users, emails) = (tenant.family("users")?, tenant.family("emails")?);
/// tenant.batch().set(&users, "7", "ada").set(&emails, "ada@example.com", "7").commit()?;
/// # Ok::<(), data_bridge_kv::Error>(())
/// ```
#[derive(derive_more::Debug)]
#[debug("Batch({tenant:?}, {} writes)", lent.as_deref().unwrap_or(gathered).queued.len())]
pub struct Batch {
    pub(super) tenant: Tenant,
    gathered: Gathered,
    /// Where the writes are while an async commit runs, and after one was cancelled.
    pub(super) lent: Option<Arc<Gathered>>,
}

impl Tenant {
    /// An empty batch.
    pub fn batch(&self) -> Batch {
        Batch { tenant: self.clone(), gathered: Gathered::default(), lent: None }
    }
}

impl Batch {
    #[inline]
    fn take_back(&mut self) {
        if let Some(lent) = self.lent.take() {
            self.gathered = Arc::unwrap_or_clone(lent);
        }
    }

    /// Sets a key, and clears any expiry.
    pub fn set(
        &mut self,
        family: &Family,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
    ) -> &mut Batch {
        self.push(family, key.as_ref(), value.as_ref(), None)
    }

    /// Sets a key until `ttl` after the commit.
    pub fn set_with_ttl(
        &mut self,
        family: &Family,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> &mut Batch {
        self.push(family, key.as_ref(), value.as_ref(), Some(ttl))
    }

    /// Removes a key.
    pub fn delete(&mut self, family: &Family, key: impl AsRef<[u8]>) -> &mut Batch {
        self.push(family, key.as_ref(), &[], Some(Duration::ZERO))
    }

    fn push(
        &mut self,
        family: &Family,
        key: &[u8],
        value: &[u8],
        ttl: Option<Duration>,
    ) -> &mut Batch {
        self.take_back();
        let Gathered { queued, bytes, counted_bytes, durability, error } = &mut self.gathered;
        *durability = family.strengthen(*durability);
        if error.is_some() {
            return self;
        }
        *counted_bytes += limits::batch_bytes(key, value);
        *error = family
            .check_belongs_to(&self.tenant.state)
            .and_then(|()| limits::check_row(key, value))
            .and_then(|()| limits::check_batch(*counted_bytes))
            .err();
        if error.is_none() {
            bytes.extend_from_slice(key);
            bytes.extend_from_slice(value);
            let (family, key_bytes, value_bytes) = (family.state.clone(), key.len(), value.len());
            queued.push(Queued { family, key_bytes, value_bytes, ttl });
        }
        self
    }

    /// Makes the writes, in order. If any was bad, it makes none and reports the first. Either
    /// way the batch is empty afterwards.
    pub fn commit(&mut self) -> Result<()> {
        self.take_back();
        let outcome = self.gathered.apply(Call::BLOCKING, &self.tenant);
        let Gathered { queued, bytes, counted_bytes, durability, error } = &mut self.gathered;
        queued.clear();
        bytes.clear();
        (*counted_bytes, *durability, *error) = (0, None, None);
        outcome
    }

    /// Shares its writes with an async commit. It keeps them until `lent` is cleared.
    #[cfg(feature = "tokio")]
    pub(super) fn lend(&mut self) -> Arc<Gathered> {
        self.lent.get_or_insert_with(|| Arc::new(std::mem::take(&mut self.gathered))).clone()
    }
}

impl Gathered {
    pub(super) fn apply(&self, call: Call<'_>, tenant: &Tenant) -> Result<()> {
        self.error.clone().map_or(Ok(()), Err)?;
        if self.queued.is_empty() {
            return tenant.state.check_usable();
        }
        let (mut rest, now_us) = (&self.bytes[..], tenant.state.env.clock.now_us());
        let writes = self.queued.iter().map(|queued| {
            let (key, value);
            (key, rest) = rest.split_at(queued.key_bytes);
            (value, rest) = rest.split_at(queued.value_bytes);
            let expiry = queued.ttl.map_or(Expiry::NEVER, |ttl| Expiry::after(now_us, ttl));
            Write::new(&queued.family, Row::new(key, value, expiry))
        });
        let call = Call { durability: self.durability.or(tenant.durability), ..call };
        tenant.write((call, Action::Batch), &Vec::from_iter(writes))
    }
}
