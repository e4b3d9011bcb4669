//! A tenant that is filled before it has its name, and so appears whole or not at all.

use super::change::{Change, with_catalog_lock};
use super::families;
use super::leftovers::Leftover;
use super::tenants::{Tenants, close_for_good};
use crate::base::Effort;
use crate::engine::disk::volume_files::create_volume;
use crate::engine::volume::checkpoint::{Scope, checkpoint};
use crate::engine::write::make_writable;
use crate::engine::{Call, TenantState};
use crate::model::catalog::{Listing, internal};
use crate::model::{Error, ErrorKind, Kind, Result};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

/// Gives a load up when it is dropped, whether by an error or by a panic of the user's reader.
struct Unfinished<'a>(&'a Tenants, Arc<TenantState>);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        // The mark stays, so the next opening removes whatever this could not.
        let _ = with_catalog_lock(Call::BLOCKING, &self.0.root, |call, _| {
            self.0.abandon(call, &self.1)
        });
    }
}

impl Tenants {
    /// Makes the tenant `name` with what `fill` writes to it. Nobody else finds it until then.
    ///
    /// A follower's takes the place of any tenant with that name, and is durable only in its turn.
    pub fn load_tenant(
        &self,
        call: Call<'_>,
        name: &str,
        fill: impl FnOnce(&Arc<TenantState>) -> Result<()>,
    ) -> Result<Arc<TenantState>> {
        let begun = Unfinished(
            self,
            with_catalog_lock(call, &self.root, |call, id| self.begin(call, name, id))?,
        );
        let (tenant, id) = (&begun.1, begun.1.id);
        fill(tenant)?;
        if tenant.env.remote.keeps_changes() {
            families::find_or_create(call, tenant, internal::LOADED, Kind::Internal)?;
            // A recovery would take the load's records for changes, and give them to the outbox.
            checkpoint(&*tenant.pin(Call::BLOCKING)?, Scope::Writes, Effort::Full)?;
        }
        let syncs = !call.is_applied || self.own_volumes().is_some();
        if syncs {
            tenant.sync(Call::BLOCKING)?;
        }
        with_catalog_lock(call, &self.root, |call, _| {
            self.check_vacant(call, name)?;
            let old = self.find(name)?;
            old.iter().for_each(|old| old.has_successor.store(true, SeqCst));
            let listed = self.remove_locked(call, name).and_then(|_| {
                let (listed, unlisted) =
                    (vec![Listing::Tenant { name, id }], vec![Listing::Dropping { id }]);
                Change { listed, unlisted, ..Change::default() }.write(call, &self.root)?;
                if syncs { self.root.sync(call) } else { Ok(()) }
            });
            old.iter().for_each(|old| old.has_successor.store(false, SeqCst));
            if let Some(old) = old.filter(|old| old.check_alive().is_err()) {
                self.pass_name(&old, listed.is_ok().then(|| tenant.clone()));
            }
            listed?;
            self.loading.lock().remove(&id);
            tenant.made_us.store(tenant.env.clock.now_us(), SeqCst);
            tenant.is_loading.store(false, SeqCst);
            Ok(self.name(tenant.clone()))
        })
    }

    fn check_vacant(&self, call: Call<'_>, name: &str) -> Result<()> {
        call.check_not_refused(&self.root.env)?;
        let taken = || {
            Error::new(
                ErrorKind::AlreadyExists,
                format!(
                    "the store has a tenant {name:?} already; drop it, or load under another name"
                ),
            )
        };
        self.find(name)?.filter(|_| !call.is_applied).map_or(Ok(()), |_| Err(taken()))
    }

    fn begin(&self, call: Call<'_>, name: &str, id: u64) -> Result<Arc<TenantState>> {
        self.check_vacant(call, name)?;
        make_writable(call, &self.root, &*self.root.pin(call)?)?;
        let id = if self.own_volumes().is_some() { self.new_id(id) } else { id };
        Change { listed: vec![Listing::Dropping { id }], ..Change::default() }
            .write(call, &self.root)?;
        if let Some(directory) = self.own_volumes() {
            // Without a durable mark, the next opening would take the directory for a tenant's.
            self.root.sync(call)?;
            create_volume(directory, &directory.tenant_volume(id), name).inspect_err(|_| {
                self.leftovers.remove_or_keep(&self.root, directory, Leftover::Dropped(id))
            })?;
        }
        let tenant = self.new_tenant(name, id);
        tenant.is_loading.store(true, SeqCst);
        self.loading.lock().insert(id, tenant.clone());
        Ok(tenant)
    }

    /// It does nothing to a tenant whose load has ended well.
    fn abandon(&self, call: Call<'_>, tenant: &Arc<TenantState>) -> Result<()> {
        // If the root has failed, the listing may be in its log, and the rows must stay.
        self.root.pin(call)?.check_writable()?;
        if self.loading.lock().remove(&tenant.id).is_none() {
            return Ok(());
        }
        let Some(directory) = self.own_volumes() else {
            self.unerased.lock().extend(tenant.env.directory.as_ref().map(|_| tenant.clone()));
            return self.remove_from_root(call, tenant, None);
        };
        tenant.mark_dropped();
        close_for_good(tenant);
        self.leftovers.remove_or_keep(&self.root, directory, Leftover::Dropped(tenant.id));
        Ok(())
    }
}
