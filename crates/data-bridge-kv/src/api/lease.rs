//! Leases. A tenant keeps them in an internal family: the last token under the empty key, and
//! under each lease's name its token (`u64`) and owner, expiring with the lease.

use crate::model::{Kind, limits};
use crate::{Error, ErrorKind, Family, Result, Tenant, Transaction, Value};
use std::time::Duration;

const FAMILY: &str = "leases";
const LAST_TOKEN: &str = "";

/// The right to a name for a time, as [`Tenant::acquire_lease`] grants it.
///
/// A holder can be paused past its time without knowing. So pass the token along with its work,
/// and have the receiver refuse any token lower than one that it has seen.
///
/// ```
/// use std::time::Duration;
///
/// let tenant = data_bridge_kv::Store::in_memory()?.tenant("acme")?;
/// let minute = Duration::from_secs(60);
/// let lease = tenant.acquire_lease("billing", "worker-1", minute)?.unwrap();
/// assert!(tenant.acquire_lease("billing", "worker-2", minute)?.is_none());
/// assert!(tenant.release_lease("billing", lease.token)?);
/// # Ok::<(), data_bridge_kv::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lease {
    /// Who holds it.
    pub owner: String,
    /// Higher than any that this tenant has given before, whatever has expired or crashed since.
    pub token: u64,
}

impl Lease {
    fn decode(value: Value) -> Result<Lease> {
        let lease = value.split_first_chunk().and_then(|(token, owner)| {
            Some(Lease {
                owner: str::from_utf8(owner).ok()?.to_owned(),
                token: u64::from_le_bytes(*token),
            })
        });
        lease.ok_or_else(|| Error::new(ErrorKind::Corrupt, "a lease is malformed; open a backup"))
    }
}

impl Tenant {
    /// Takes the lease `name` for `ttl`. `None` if it is held, even by the same owner. It syncs,
    /// whatever the durability, so that no token is ever given twice.
    pub fn acquire_lease(&self, name: &str, owner: &str, ttl: Duration) -> Result<Option<Lease>> {
        limits::check_name("lease", name)?;
        let leases = self.handle(self.engine().family(&self.state, FAMILY, Kind::Internal)?);
        let lease = self.transaction(|txn| {
            if txn.get(&leases, name)?.is_some() {
                return Ok(None);
            }
            let token = txn.incr(&leases, LAST_TOKEN, 1)?.unsigned_abs();
            txn.set_with_ttl(
                &leases,
                name,
                [&token.to_le_bytes(), owner.as_bytes()].concat(),
                ttl,
            )?;
            Ok(Some(Lease { owner: owner.to_owned(), token }))
        })?;
        self.synced(lease)
    }

    /// Extends a lease to `ttl` from now, and syncs. `false` if `token` no longer holds it.
    pub fn renew_lease(&self, name: &str, token: u64, ttl: Duration) -> Result<bool> {
        let renewed =
            self.if_held(name, token, |txn, leases| txn.expire(leases, name, ttl).map(drop))?;
        Ok(self.synced(renewed.then_some(()))?.is_some())
    }

    /// Gives a lease up. `false` if `token` no longer holds it.
    pub fn release_lease(&self, name: &str, token: u64) -> Result<bool> {
        self.if_held(name, token, |txn, leases| txn.delete(leases, name))
    }

    /// The lease `name`, if it is held.
    pub fn lease(&self, name: &str) -> Result<Option<Lease>> {
        let Some(leases) = self.leases(name)? else { return Ok(None) };
        self.synced(leases.get(name)?.map(Lease::decode).transpose()?)
    }

    /// For when a repair cannot tell which tokens were given: the next is above the time in
    /// microseconds, which tokens that go up by one for each sync never reach.
    pub(crate) fn raise_lease_tokens(&self) -> Result<()> {
        let leases = self.handle(self.engine().family(&self.state, FAMILY, Kind::Internal)?);
        let now_us = i64::try_from(self.engine().clock.now_us()).unwrap_or(i64::MAX);
        let last = leases.incr(LAST_TOKEN, 0)?;
        leases.set(LAST_TOKEN, last.max(now_us).to_string())
    }

    fn leases(&self, name: &str) -> Result<Option<Family>> {
        limits::check_name("lease", name)?;
        self.open_family(FAMILY, Kind::Internal, false)
    }

    fn if_held(
        &self,
        name: &str,
        token: u64,
        change: impl Fn(&mut Transaction, &Family) -> Result<()>,
    ) -> Result<bool> {
        let Some(leases) = self.leases(name)? else { return Ok(false) };
        self.transaction(|txn| match txn.get(&leases, name)?.map(Lease::decode).transpose()? {
            Some(lease) if lease.token == token => change(txn, &leases).map(|()| true),
            _ => Ok(false),
        })
    }

    fn synced<T>(&self, answer: Option<T>) -> Result<Option<T>> {
        if answer.is_some() {
            self.engine().sync_tenant(&self.state)?;
        }
        Ok(answer)
    }
}
