//! Leases. A tenant keeps them in an internal family: the last token under the empty key, and
//! under each lease's name its token (`u64`) and owner, expiring with the lease.

use super::family::Family;
use super::tenant::Tenant;
use super::transaction::Transaction;
use crate::engine::Call;
use crate::model::catalog::internal::LEASES as FAMILY;
use crate::model::{Error, ErrorKind, Kind, Result, Value, limits};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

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
        self.acquire_lease_in(Call::BLOCKING, name, owner, ttl)
    }

    /// Extends a lease to `ttl` from now, and syncs. `false` if `token` no longer holds it.
    pub fn renew_lease(&self, name: &str, token: u64, ttl: Duration) -> Result<bool> {
        self.change_lease(Call::BLOCKING, name, token, Some(ttl))
    }

    /// Gives a lease up. `false` if `token` no longer holds it.
    pub fn release_lease(&self, name: &str, token: u64) -> Result<bool> {
        self.change_lease(Call::BLOCKING, name, token, None)
    }

    /// The lease `name`, if it is held.
    pub fn lease(&self, name: &str) -> Result<Option<Lease>> {
        self.lease_in(Call::BLOCKING, name)
    }

    pub(super) fn acquire_lease_in(
        &self,
        call: Call<'_>,
        name: &str,
        owner: &str,
        ttl: Duration,
    ) -> Result<Option<Lease>> {
        limits::check_name("lease", name)?;
        let leases = self.open_family(call, FAMILY, Kind::Internal)?;
        let acquire = |txn: &mut Transaction| -> Result<Option<Lease>> {
            if txn.get(&leases, name)?.is_some() {
                return Ok(None);
            }
            let last = txn.incr(&leases, LAST_TOKEN, 0)?.unsigned_abs();
            let token = last.max(self.state.env.remote.floor.load(SeqCst)) + 1;
            txn.set(&leases, LAST_TOKEN, token.to_string())?;
            let value = [&token.to_le_bytes(), owner.as_bytes()].concat();
            txn.set_with_ttl(&leases, name, value, ttl)?;
            Ok(Some(Lease { owner: owner.to_owned(), token }))
        };
        call.transaction(self, acquire)?
            .map(|lease| self.state.sync(call).map(|()| lease))
            .transpose()
    }

    /// If `token` holds the lease, this renews it for `ttl`, or without one releases it.
    pub(super) fn change_lease(
        &self,
        call: Call<'_>,
        name: &str,
        token: u64,
        ttl: Option<Duration>,
    ) -> Result<bool> {
        let Some(leases) = self.leases(call, name)? else { return Ok(false) };
        let was_held = call.transaction(self, |txn| {
            let lease = txn.get(&leases, name)?.map(Lease::decode).transpose()?;
            match ttl {
                _ if lease.is_none_or(|lease| lease.token != token) => Ok(false),
                Some(ttl) => txn.expire(&leases, name, ttl),
                None => txn.delete(&leases, name).map(|()| true),
            }
        })?;
        if was_held && ttl.is_some() {
            self.state.sync(call)?;
        }
        Ok(was_held)
    }

    pub(super) fn lease_in(&self, call: Call<'_>, name: &str) -> Result<Option<Lease>> {
        let Some(leases) = self.leases(call, name)? else { return Ok(None) };
        let lease = call.on(&leases).get(name.as_bytes())?.map(Lease::decode).transpose()?;
        lease.map(|lease| self.state.sync(call).map(|()| lease)).transpose()
    }

    fn leases(&self, call: Call<'_>, name: &str) -> Result<Option<Family>> {
        limits::check_name("lease", name)?;
        self.find_family(call, FAMILY, Kind::Internal)
    }

    /// The last token that it has given, or 0.
    pub(crate) fn last_lease_token(&self) -> Result<u64> {
        let leases = self.find_family(Call::BLOCKING, FAMILY, Kind::Internal)?;
        let last = leases.map(|leases| leases.get(LAST_TOKEN)).transpose()?.flatten();
        Ok(last.and_then(|text| str::from_utf8(&text).ok()?.parse().ok()).unwrap_or(0))
    }

    /// For a repair that cannot tell which tokens were given. The next token will be above the time
    /// in microseconds, which tokens that go up by one for each sync never reach.
    pub(crate) fn raise_lease_tokens(&self) -> Result<()> {
        let leases = self.open_family(Call::BLOCKING, FAMILY, Kind::Internal)?;
        let now_us = i64::try_from(leases.now_us()).unwrap_or(i64::MAX);
        let last = leases.incr(LAST_TOKEN, 0)?;
        leases.set(LAST_TOKEN, last.max(now_us).to_string())
    }
}
