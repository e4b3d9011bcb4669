//! Making and dropping tenants. The root volume's catalog lists them.
//!
//! A tenant with files of its own has them made first, and is then listed. To drop it, it is
//! listed as doomed, and then its files go. So a directory that is neither listed nor doomed was
//! made just before a crash, or lost its listing with the log's last records: it is listed again.

use super::catalog::{Amendment, each_listing, succeed};
use super::directory::Directory;
use super::volume::{OpenVolume, Volume};
use super::{Engine, TenantState, call, recover};
use crate::model::catalog::Listing;
use crate::model::{Error, Layout, Result, Seq, limits};
use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// A tenant's directory, by id, that should be gone.
#[derive(Clone, Copy, Debug)]
pub(super) enum Leftover {
    /// Its tenant was dropped, and the catalog lists it as doomed.
    Doomed(u64),
    /// Making its tenant failed. If the name were then made again and dropped, the next opening
    /// would take this directory for that tenant. So no tenant is dropped while it is there.
    Unlisted(u64),
}

impl Engine {
    /// The store's directory, if each tenant has its own volume there.
    fn own_volumes(&self) -> Option<&Directory> {
        self.directory.as_ref().filter(|_| self.layout == Layout::FilePerTenant)
    }

    pub(super) fn new_tenant(&self, name: &str, id: u64) -> Arc<TenantState> {
        let own = |directory: &Directory| {
            Volume::new(Some(directory.tenant_volume(id)), self.new_cache_id())
        };
        let volume =
            self.own_volumes().map_or_else(|| self.root.volume.clone(), |at| Arc::new(own(at)));
        Arc::new(TenantState::new(name, id, volume))
    }

    pub fn find_tenant(&self, name: &str) -> Result<Option<Arc<TenantState>>> {
        limits::check_name("tenant", name)?;
        let found = self.tenants.read().get(name).cloned();
        self.check_open().map(|()| found)
    }

    /// In the order of their names.
    pub fn all_tenants(&self) -> Result<Vec<Arc<TenantState>>> {
        let tenants = self.tenants.read().values().cloned().collect();
        self.check_open().map(|()| tenants)
    }

    pub fn tenant(&self, name: &str) -> Result<Arc<TenantState>> {
        if let Some(tenant) = self.find_tenant(name)?.filter(|tenant| tenant.check_alive().is_ok())
        {
            return Ok(tenant);
        }
        self.with_catalog(&self.root, |id| {
            if let Some(tenant) = self.find_tenant(name)? {
                return Ok(tenant);
            }
            let Some(directory) = self.own_volumes() else { return self.list_tenant(name, id) };
            let open = self.pin(&self.root)?;
            self.make_writable(&open)?;
            let id = self.spare_tenant_id.fetch_max(id, Ordering::Relaxed).max(id);
            self.spare_tenant_id.store(id + 1, Ordering::Relaxed);
            let dir = directory.tenant_volume(id);
            let made = recover::create_volume(directory, &dir, name);
            made.and_then(|()| self.list_tenant(name, id)).inspect_err(|_| {
                // If the root has failed, the listing may be in its log.
                if open.check_writable().is_ok() {
                    self.remove_or_keep(directory, Leftover::Unlisted(id));
                }
            })
        })
    }

    fn list_tenant(&self, name: &str, id: u64) -> Result<Arc<TenantState>> {
        let listed = vec![Listing::Tenant { name, id }];
        self.amend(&self.root, &Amendment { listed, ..Amendment::default() })?;
        if self.own_volumes().is_some() {
            self.sync_tenant(&self.root)?;
        }
        let tenant = self.new_tenant(name, id);
        self.tenants.write().insert(name.to_owned(), tenant.clone());
        Ok(tenant)
    }

    pub fn drop_tenant(&self, name: &str) -> Result<bool> {
        self.with_catalog(&self.root, |_| {
            let Some(tenant) = self.find_tenant(name)? else { return Ok(false) };
            let end_families = |seq| {
                tenant.dropped.store(true, Ordering::Release);
                tenant.all_families().iter().for_each(|family| succeed(&tenant, family, seq, None));
            };
            let unlisted = vec![Listing::Tenant { name, id: tenant.id }];
            let mut amendment = Amendment { unlisted, ..Amendment::default() };
            let Some(directory) = self.own_volumes() else {
                let families = tenant.all_families();
                for family in &families {
                    let table = family.table()?.id;
                    amendment.unlisted.push(self.listing(&tenant, family, table));
                    amendment.dropped_tables.push(table);
                }
                amendment.on_append = Some(&end_families);
                self.amend(&self.root, &amendment)?;
                self.tenants.write().remove(name);
                return Ok(true);
            };
            amendment.listed.push(Listing::Doomed { id: tenant.id });
            let root = self.pin(&self.root)?;
            root.check_writable()?;
            self.clear_leftovers(directory)?;
            let doomed =
                self.amend(&self.root, &amendment).and_then(|()| self.sync_tenant(&self.root));
            // If the root's log failed, the next opening may find the record and remove the tenant,
            // which must therefore acknowledge no more writes.
            if doomed.is_ok() || root.check_writable().is_err() {
                tenant.dropped.store(true, Ordering::Release);
            }
            doomed?;
            self.discard_volume(&tenant);
            let changing = tenant.volume.changing.lock();
            end_families(Seq(0));
            drop(changing);
            self.tenants.write().remove(name);
            self.remove_or_keep(directory, Leftover::Doomed(tenant.id));
            Ok(true)
        })
    }

    /// What cannot be removed now is tried again at each tick, and at the next opening.
    fn remove_or_keep(&self, directory: &Directory, leftover: Leftover) {
        if self.read_only.is_none()
            && let Err(error) = self.remove_leftover(directory, leftover)
        {
            tracing::warn!(?leftover, %error, "could not remove a tenant's files yet");
            self.leftovers.lock().push(leftover);
        }
    }

    fn remove_leftover(&self, directory: &Directory, leftover: Leftover) -> Result<()> {
        // It must be done even if the caller has gone.
        call::plain(|| match leftover {
            Leftover::Doomed(id) => self.bury(directory, id),
            Leftover::Unlisted(id) => remove_unlisted(directory, &directory.tenant_volume(id)),
        })
    }

    pub(super) fn remove_leftovers(&self) -> Result<()> {
        let Some(directory) = self.own_volumes() else { return Ok(()) };
        self.with_catalog(&self.root, |_| self.clear_leftovers(directory))
    }

    /// Fails if an unlisted directory is still there. The caller holds the root's catalog lock.
    fn clear_leftovers(&self, directory: &Directory) -> Result<()> {
        let (leftovers, mut outcome) = (std::mem::take(&mut *self.leftovers.lock()), Ok(()));
        for leftover in leftovers {
            if let Err(error) = self.remove_leftover(directory, leftover) {
                self.leftovers.lock().push(leftover);
                if let Leftover::Unlisted(_) = leftover {
                    outcome = Err(error);
                }
            }
        }
        outcome
    }

    fn bury(&self, directory: &Directory, id: u64) -> Result<()> {
        directory.remove_dir(&directory.tenant_volume(id))?;
        self.amend(
            &self.root,
            &Amendment { unlisted: vec![Listing::Doomed { id }], ..Amendment::default() },
        )
    }

    /// Finishes what a crash left half done between the root's catalog and the directories.
    pub(super) fn reconcile_tenants(&self, root: &OpenVolume) -> Result<()> {
        let Some(directory) = self.own_volumes() else { return Ok(()) };
        let (mut listed, mut doomed) = (BTreeSet::new(), Vec::new());
        each_listing(&self.root.volume, &root.header.load(), |listing| match listing {
            Listing::Tenant { id, .. } => drop(listed.insert(id)),
            Listing::Doomed { id } => doomed.push(id),
            Listing::Family { .. } => {}
        })?;
        doomed.iter().for_each(|id| self.remove_or_keep(directory, Leftover::Doomed(*id)));
        let found = BTreeSet::from_iter(directory.tenant_ids()?);
        let last_id = found.iter().chain(&listed).chain(&doomed).max().copied().unwrap_or(0);
        self.spare_tenant_id.store(last_id.saturating_add(1), Ordering::Relaxed);
        for &id in found.iter().rev().filter(|id| !listed.contains(id) && !doomed.contains(id)) {
            self.adopt(directory, id)?;
        }
        Ok(())
    }

    fn adopt(&self, directory: &Directory, id: u64) -> Result<()> {
        let dir = directory.tenant_volume(id);
        let reader = directory.read_only();
        if kv_wal::Recovery::exists(&*reader.fs, &dir).map_err(Error::log)? {
            let (_, note) = recover::open_log(&reader, &dir)?;
            // If the name is taken, listing this directory failed and the caller made another.
            if self.find_tenant(&note.tenant)?.is_none() {
                return self.list_found(directory, &note.tenant, id);
            }
        }
        self.remove_or_keep(directory, Leftover::Unlisted(id));
        Ok(())
    }

    /// While the catalog cannot be written, each opening finds the tenant anew.
    fn list_found(&self, directory: &Directory, name: &str, id: u64) -> Result<()> {
        let synced =
            directory.sync(&directory.tenant_volume(id)).and(directory.sync(&directory.tenants()));
        synced.or_else(|error| if error.is_unwritable() { Ok(()) } else { Err(error) })?;
        match self.list_tenant(name, id) {
            Err(error)
                if self.read_only.is_some() || error.is_disk_full() || error.is_unwritable() =>
            {
                self.tenants.write().insert(name.to_owned(), self.new_tenant(name, id));
                Ok(())
            }
            listed => listed.map(drop),
        }
    }
}

/// The manifest goes first: a directory that has one is listed again, whatever else it lacks.
fn remove_unlisted(directory: &Directory, dir: &Path) -> Result<()> {
    if directory.fs.list(dir).is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound) {
        return Ok(());
    }
    kv_wal::Recovery::abandon(&*directory.fs, dir).map_err(Error::log)?;
    directory.remove_dir(dir)
}
