//! Finding, making and dropping tenants. The root volume's catalog lists them.
//!
//! A tenant with a volume of its own has its files made first, and is then listed. To drop it, the
//! catalog first marks it as dropped, and then its files go. So a directory of which the catalog
//! says nothing was made just before a crash, or lost its listing with the log's last records.
//! Opening the store lists it again.
//!
//! In a single file the same mark says that the tenant's bytes have yet to be erased. A tenant that
//! is being loaded has that mark from the start, so a crash leaves nothing of it.

use super::change::{Change, with_catalog_lock};
use super::families::{listing, switch_table};
use super::leftovers::{Leftover, Leftovers};
use crate::base::Header;
use crate::engine::disk::volume_files::{create_volume, open_log};
use crate::engine::tenant::listings::{Listings, for_each_listing, malformed};
use crate::engine::tenant::sums::Sums;
use crate::engine::volume::attach::ListedTables;
use crate::engine::write::make_writable;
use crate::engine::{Call, Directory, TenantState, Volume, VolumePool};
use crate::model::catalog::Listing;
use crate::model::{Error, Layout, Result, Seq, limits};
use parking_lot::{Mutex, MutexGuard, RwLock};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// How much of a dropped tenant's unshipped changes stays in memory, outside the budget, for the shipper.
const LAST_CHANGES_BYTES: usize = 1 << 20;

/// The store's tenants. All but `root` changes only under the root's catalog lock.
#[derive(Debug)]
pub struct Tenants {
    /// A tenant without a name, which stands for the store itself and owns the root volume.
    pub root: Arc<TenantState>,
    pub(super) by_name: RwLock<BTreeMap<String, Arc<TenantState>>>,
    /// Those that are being loaded, by their ids.
    pub(super) loading: Mutex<BTreeMap<u64, Arc<TenantState>>>,
    /// Those of a single file that are marked as dropped, until their erasure begins.
    pub(super) unerased: Mutex<Vec<Arc<TenantState>>>,
    /// Those of the dropped tenants. It is held while one leaves `by_name`, and is taken first.
    dropped: Mutex<Sums>,
    pub(super) leftovers: Leftovers,
    /// Above the id of every tenant's directory.
    next_id: AtomicU64,
}

impl Tenants {
    pub fn new(pool: &Arc<VolumePool>) -> Tenants {
        let root = TenantState::new(("", 0), pool, pool.root.clone(), Listings::new(&pool.env));
        let (by_name, loading, unerased, dropped, leftovers) = Default::default();
        Tenants { root, by_name, loading, unerased, dropped, leftovers, next_id: AtomicU64::new(1) }
    }

    /// Opens the root volume, and reads the tenants from it.
    pub fn open_root(&self) -> Result<()> {
        let root = &self.root;
        root.pool.open((&root.volume, &root.meter), || Ok(()), |header| self.load(header)).map(drop)
    }

    fn load(&self, header: &Header) -> Result<ListedTables> {
        let (root, mut by_id, mut families) = (&self.root, BTreeMap::new(), Vec::new());
        for_each_listing(&root.volume, header, |listing| match listing {
            Listing::Tenant { name, id } => drop(by_id.insert(id, self.add(name, id))),
            Listing::Family { tenant, name, kind, table } => {
                families.push((tenant, name.to_owned(), kind, table));
            }
            Listing::Dropping { id } if self.own_volumes().is_none() => {
                let tenant = self.new_tenant("(dropped)", id);
                self.unerased.lock().push(tenant.clone());
                by_id.insert(id, tenant);
            }
            Listing::Dropping { .. } => {}
        })?;
        by_id.insert(root.id, root.clone());
        for (id, name, kind, table) in families {
            by_id.get(&id).ok_or_else(|| malformed(&root.volume))?.add_stored(&name, kind, table);
        }
        root.listings.is_loaded.store(true, Ordering::Release);
        Ok(self.sharing_volume_with(root).iter().flat_map(|tenant| tenant.tables()).collect())
    }

    /// The store's directory, if each tenant has its own volume there.
    pub(super) fn own_volumes(&self) -> Option<&Directory> {
        let env = &self.root.env;
        env.directory.as_ref().filter(|_| env.layout == Layout::FilePerTenant)
    }

    /// Adds a tenant in memory.
    fn add(&self, name: &str, id: u64) -> Arc<TenantState> {
        self.name(self.new_tenant(name, id))
    }

    /// Lets a tenant be found by its name.
    pub(super) fn name(&self, tenant: Arc<TenantState>) -> Arc<TenantState> {
        self.by_name.write().insert(tenant.name.clone(), tenant.clone());
        self.root.env.remote.announce(None, tenant.made_us.load(Ordering::SeqCst));
        tenant
    }

    pub(super) fn new_tenant(&self, name: &str, id: u64) -> Arc<TenantState> {
        let root = &self.root;
        let (volume, listings) = match self.own_volumes() {
            Some(directory) => {
                (Volume::new(name, Some(directory.tenant_volume(id))), Listings::new(&root.env))
            }
            None => (root.volume.clone(), root.listings.clone()),
        };
        TenantState::new((name, id), &root.pool, volume, listings)
    }

    /// An id from `least` on that no tenant's directory has had. The caller holds the catalog lock.
    pub(super) fn new_id(&self, least: u64) -> u64 {
        let id = self.next_id.load(Ordering::Relaxed).max(least);
        self.next_id.store(id + 1, Ordering::Relaxed);
        id
    }

    pub fn find(&self, name: &str) -> Result<Option<Arc<TenantState>>> {
        limits::check_name("tenant", name)?;
        let found = self.by_name.read().get(name).cloned();
        self.root.env.check_open().map(|()| found)
    }

    /// In the order of their names, without the root.
    pub fn all(&self) -> Result<Vec<Arc<TenantState>>> {
        let tenants = self.by_name.read().values().cloned().collect();
        self.root.env.check_open().map(|()| tenants)
    }

    /// The sums of the tenants that have been dropped. No other is dropped while the result lives.
    pub(crate) fn dropped(&self) -> MutexGuard<'_, Sums> {
        self.dropped.lock()
    }

    fn forget(&self, tenant: &TenantState) {
        if !tenant.has_successor.load(Ordering::SeqCst) {
            self.pass_name(tenant, None);
        }
    }

    /// Takes its name from a tenant that has been dropped. Nobody finds the name free if it has a `successor`.
    pub(super) fn pass_name(&self, tenant: &TenantState, successor: Option<Arc<TenantState>>) {
        let mut dropped = self.dropped.lock();
        match successor {
            Some(successor) => self.by_name.write().insert(tenant.name.clone(), successor),
            None => self.by_name.write().remove(&tenant.name),
        };
        *dropped += tenant.sums();
        self.root.env.remote.announce(None, tenant.dropped_us.load(Ordering::SeqCst));
    }

    /// One tenant for each volume, through which to reach it. The root comes first.
    pub fn volume_owners(&self) -> Result<Vec<Arc<TenantState>>> {
        let others = self.all()?.into_iter().filter(|_| self.own_volumes().is_some());
        Ok([self.root.clone()].into_iter().chain(others).collect())
    }

    /// The owner of a volume, and the other tenants whose rows are in it.
    pub fn sharing_volume_with(&self, owner: &Arc<TenantState>) -> Vec<Arc<TenantState>> {
        match self.own_volumes() {
            Some(_) => vec![owner.clone()],
            None => self.by_name.read().values().chain([owner]).cloned().collect(),
        }
    }

    /// Forgets the tenants of a store that is closing, and returns them with the root last.
    pub fn take_all(&self) -> Vec<Arc<TenantState>> {
        // A tenant that is being made or dropped has files that no open volume accounts for.
        drop(self.root.listings.lock.lock());
        let tenants = std::mem::take(&mut *self.by_name.write());
        let loading = std::mem::take(&mut *self.loading.lock());
        tenants.into_values().chain(loading.into_values()).chain([self.root.clone()]).collect()
    }

    pub fn find_or_create(&self, call: Call<'_>, name: &str) -> Result<Arc<TenantState>> {
        if let Some(tenant) = self.find(name)?.filter(|tenant| tenant.check_alive().is_ok()) {
            return Ok(tenant);
        }
        with_catalog_lock(call, &self.root, |call, id| {
            if let Some(tenant) = self.find(name)? {
                return Ok(tenant);
            }
            call.check_not_refused(&self.root.env)?;
            let Some(directory) = self.own_volumes() else { return self.list(call, name, id) };
            let open = self.root.pin(call)?;
            make_writable(call, &self.root, &open)?;
            let id = self.new_id(id);
            let made = create_volume(directory, &directory.tenant_volume(id), name);
            made.and_then(|()| self.list(call, name, id)).inspect_err(|_| {
                // If the root has failed, the listing may be in its log, and the files must stay.
                if open.check_writable().is_ok() {
                    self.leftovers.remove_or_keep(&self.root, directory, Leftover::Unlisted(id));
                }
            })
        })
    }

    fn list(&self, call: Call<'_>, name: &str, id: u64) -> Result<Arc<TenantState>> {
        let listed = vec![Listing::Tenant { name, id }];
        Change { listed, ..Change::default() }.write(call, &self.root)?;
        if self.own_volumes().is_some() {
            self.root.sync(call)?;
        }
        Ok(self.add(name, id))
    }

    /// `false` if there was no such tenant.
    pub fn remove(&self, call: Call<'_>, name: &str) -> Result<bool> {
        with_catalog_lock(call, &self.root, |call, _| self.remove_locked(call, name))
    }

    /// The caller holds the root's catalog lock.
    pub(super) fn remove_locked(&self, call: Call<'_>, name: &str) -> Result<bool> {
        let Some(tenant) = self.find(name)? else { return Ok(false) };
        call.check_not_refused(&self.root.env)?;
        match self.own_volumes() {
            Some(directory) => self.remove_with_volume(call, &tenant, directory)?,
            None => {
                let listing = Listing::Tenant { name, id: tenant.id };
                self.remove_from_root(call, &tenant, Some(listing))?;
                self.forget(&tenant);
            }
        }
        Ok(true)
    }

    /// One record drops all of the tenant's tables, and marks it as dropped in place of `listed`.
    pub(super) fn remove_from_root(
        &self,
        call: Call<'_>,
        tenant: &Arc<TenantState>,
        listed: Option<Listing<'_>>,
    ) -> Result<()> {
        let (families, on_append) = (tenant.all_families(), |seq| end_tenant(tenant, seq));
        let mut change = Change {
            unlisted: Vec::from_iter(listed),
            on_append: Some(&on_append),
            ..Change::default()
        };
        for family in &families {
            let table = family.table()?.id;
            change.unlisted.push(listing(tenant, family, table));
            change.dropped_tables.push(table);
        }
        let has_files = self.root.env.directory.is_some();
        let marks = if has_files { &mut change.listed } else { &mut change.unlisted };
        marks.push(Listing::Dropping { id: tenant.id });
        change.write(call, &self.root)?;
        let mut unerased = self.unerased.lock();
        if has_files && !unerased.iter().any(|known| known.id == tenant.id) {
            unerased.push(tenant.clone());
        }
        Ok(())
    }

    /// Drops the tables that a load has left, when it failed or crashed.
    pub(super) fn drop_unerased_tables(&self) -> Result<()> {
        let unerased = self.unerased.lock().clone();
        unerased
            .iter()
            .filter(|tenant| tenant.check_alive().is_ok() && !tenant.all_families().is_empty())
            .try_for_each(|tenant| {
                with_catalog_lock(Call::BLOCKING, &self.root, |call, _| {
                    self.remove_from_root(call, tenant, None)
                })
            })
    }

    fn remove_with_volume(
        &self,
        call: Call<'_>,
        tenant: &TenantState,
        directory: &Directory,
    ) -> Result<()> {
        let (root, name, id) = (&self.root, &*tenant.name, tenant.id);
        let open = root.pin(call)?;
        open.check_writable()?;
        self.leftovers.retry(root, directory)?;
        let (listed, unlisted) =
            (vec![Listing::Dropping { id }], vec![Listing::Tenant { name, id }]);
        let marked = Change { listed, unlisted, ..Change::default() }.write(call, root);
        let marked = marked.and_then(|()| root.sync(call));
        // If the root's log failed, the next opening may find the record and remove the tenant,
        // which must therefore acknowledge no more writes.
        if marked.is_ok() || open.check_writable().is_err() {
            tenant.mark_dropped();
        }
        marked?;
        close_for_good(tenant);
        self.forget(tenant);
        self.leftovers.remove_or_keep(root, directory, Leftover::Dropped(id));
        Ok(())
    }

    pub fn has_leftovers(&self) -> bool {
        !self.leftovers.is_empty()
    }

    pub fn remove_leftovers(&self) -> Result<()> {
        let Some(directory) = self.own_volumes() else { return Ok(()) };
        with_catalog_lock(Call::BLOCKING, &self.root, |_, _| {
            self.leftovers.retry(&self.root, directory)
        })
    }

    /// Finishes what a crash left half done between the root's catalog and the directories.
    pub fn reconcile(&self) -> Result<()> {
        let (root, Some(directory)) = (&self.root, self.own_volumes()) else {
            // A store that takes no writes now drops them when it begins to erase them.
            let _ = self.drop_unerased_tables();
            return Ok(());
        };
        let (mut known, mut dropped) = (BTreeSet::new(), Vec::new());
        let header = root.pin(Call::BLOCKING)?.header.load_full();
        for_each_listing(&root.volume, &header, |listing| match listing {
            Listing::Tenant { id, .. } => drop(known.insert(id)),
            Listing::Dropping { id } => dropped.push(id),
            Listing::Family { .. } => {}
        })?;
        drop(header);
        for id in dropped {
            known.insert(id);
            self.leftovers.remove_or_keep(root, directory, Leftover::Dropped(id));
        }
        let found = BTreeSet::from_iter(directory.tenant_ids()?);
        let last_id = found.union(&known).max().copied().unwrap_or(0);
        self.next_id.store(last_id.saturating_add(1), Ordering::Relaxed);
        found
            .iter()
            .rev()
            .filter(|id| !known.contains(id))
            .try_for_each(|id| self.adopt(directory, *id))
    }

    /// Lists a directory of which the catalog says nothing, or removes it if it is no tenant's.
    fn adopt(&self, directory: &Directory, id: u64) -> Result<()> {
        let (dir, reader) = (directory.tenant_volume(id), directory.read_only());
        let was_made = kv_wal::Recovery::exists(&*reader.fs, &dir).map_err(Error::log)?;
        let name = match was_made.then(|| open_log(&reader, &dir)).transpose()? {
            // If the name is taken, listing this directory failed and the caller made another.
            Some((_, note)) if self.find(&note.tenant)?.is_none() => note.tenant,
            _ => {
                self.leftovers.remove_or_keep(&self.root, directory, Leftover::Unlisted(id));
                return Ok(());
            }
        };
        let synced = directory.sync(&dir).and(directory.sync(&directory.tenants()));
        synced.or_else(|error| if error.is_unwritable() { Ok(()) } else { Err(error) })?;
        let is_read_only = self.root.env.read_only.is_some();
        match self.list(Call::BLOCKING, &name, id) {
            // While the catalog cannot be written, each opening finds the tenant anew.
            Err(error) if is_read_only || error.is_disk_full() || error.is_unwritable() => {
                Ok(self.add(&name, id))
            }
            listed => listed,
        }
        .map(drop)
    }
}

/// Closes the volume of a tenant that is marked as dropped.
pub(super) fn close_for_good(tenant: &TenantState) {
    // Its files are about to go, so it does not matter how they closed.
    let _ = tenant.pool.close(&tenant.volume, Error::dropped("tenant", &tenant.name), false);
    tenant.volume.identity.outbox.cut_short(LAST_CHANGES_BYTES);
    tenant.env.remote.note_stored(&tenant.name, 0);
    let _lock = tenant.listings.lock.lock();
    end_tenant(tenant, Seq(0));
}

/// Makes the handles of the tenant and its families fail, from the record `seq` on.
fn end_tenant(tenant: &TenantState, seq: Seq) {
    tenant.mark_dropped();
    tenant.all_families().iter().for_each(|family| switch_table(tenant, family, seq, None));
}
