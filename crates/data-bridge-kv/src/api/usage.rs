//! A tenant's usage, and its quota.

use super::tenant::Tenant;
use crate::engine::Call;
use crate::engine::catalog::families;
use crate::engine::read::sizes;
use crate::engine::write::weigh::{self, QUOTA_KEY};
use crate::model::catalog::internal;
use crate::model::{Durability, Kind, Result, Row};

impl Tenant {
    /// The bytes of its keys and values, with those of its documents and their indexes, before
    /// compression. Every write that has returned is in it.
    ///
    /// The first call counts the recent writes. Later ones cost nothing for as long as it is read
    /// now and then, and meanwhile each write of the tenant looks up the size of what it replaces.
    pub fn usage(&self) -> Result<u64> {
        self.usage_in(Call::BLOCKING)
    }

    /// The most that its [`usage`](Tenant::usage) may grow to, if there is a limit.
    pub fn quota(&self) -> Result<Option<u64>> {
        self.quota_in(Call::BLOCKING)
    }

    /// Stores a quota in bytes, or with `None` removes it. A write that would grow the tenant past
    /// its quota is `QuotaExceeded`. Reads, deletions and other writes that add nothing go on.
    ///
    /// ```
    /// use data_bridge_kv::{ErrorKind, Store};
    ///
    /// let tenant = Store::in_memory()?.tenant("acme")?;
    /// tenant.set_quota(Some(1000))?;
    /// let files = tenant.family("files")?;
    /// files.set("a", [0; 600])?;
    /// assert_eq!(files.set("b", [0; 600]).unwrap_err().kind(), ErrorKind::QuotaExceeded);
    /// assert_eq!(tenant.usage()?, 601);
    /// # Ok::<(), data_bridge_kv::Error>(())
    /// ```
    pub fn set_quota(&self, bytes: Option<u64>) -> Result<()> {
        self.set_quota_in(Call::BLOCKING, bytes)
    }

    pub(super) fn usage_in(&self, call: Call<'_>) -> Result<u64> {
        families::load(call, &self.state)?;
        sizes::usage(call, &self.state)
    }

    pub(super) fn quota_in(&self, call: Call<'_>) -> Result<Option<u64>> {
        families::load(call, &self.state)?;
        let (quota, unsynced) = weigh::quota(call, &self.state)?;
        unsynced.wait(call, &self.state.meter).map(|()| quota)
    }

    pub(super) fn set_quota_in(&self, call: Call<'_>, bytes: Option<u64>) -> Result<()> {
        let family = self.with_durability(Durability::Sync).open_family(
            call,
            internal::QUOTA,
            Kind::Internal,
        )?;
        let text = bytes.map(|bytes| bytes.to_string());
        let row = text
            .as_ref()
            .map_or(Row::deleted(QUOTA_KEY), |text| Row::lasting(QUOTA_KEY, text.as_bytes()));
        // A write whose sync has failed is read all the same.
        let outcome = call.on(&family).put(row);
        self.state.usage.note_new_quota();
        outcome
    }
}
