//! A backup writes a snapshot of each tenant into a new store.
//!
//! The new store's `STORE` file is written first, under another name, which no opening accepts.
//! Renaming it is the last step, so whatever stops a backup leaves nothing that opens.

use super::volume_builder::VolumeBuilder;
use crate::Store;
use crate::engine::catalog::saved_clock;
use crate::engine::disk::directory::UNFINISHED;
use crate::engine::disk::unfinished::{claim, remove_volumes};
use crate::engine::{Call, Cursor, Directory, FamilyState, Purpose, TenantState, Tenants, View};
use crate::model::catalog::Listing;
use crate::model::{Bounds, Direction, Entry, Error, ErrorKind, Layout, Result, TableId};
use std::path::Path;
use std::sync::Arc;

/// A tenant whose snapshot is lost is copied again from a new one.
const MAX_ATTEMPTS: usize = 3;

struct Backup<'a> {
    tenants: &'a Tenants,
    target: &'a Directory,
    last_id: u64,
}

impl Store {
    /// Copies the store into `dir`, while it is in use. To restore, open the copy.
    ///
    /// Each tenant is copied as of one moment, with its expiry times and leases. The copy is
    /// durable when this returns. One that was not finished never opens, and the next backup into
    /// its directory replaces it.
    ///
    /// ```
    /// use data_bridge_kv::Store;
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let store = Store::in_memory()?;
    /// store.family("users")?.set("ada", "admin")?;
    /// store.backup(&dir)?;
    /// assert_eq!(Store::open(&dir)?.family("users")?.get("ada")?.unwrap(), "admin");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// `AlreadyExists` if `dir` holds anything else. `Corrupt` if a row cannot be read.
    pub fn backup(&self, dir: impl AsRef<Path>) -> Result<()> {
        self.backup_as(dir, self.layout())
    }

    /// As [`Store::backup`], and the copy has the given layout.
    pub fn backup_as(&self, dir: impl AsRef<Path>, layout: Layout) -> Result<()> {
        let env = &self.engine.env;
        env.check_open()?;
        let target = Directory::new(env.settings.fs.clone(), dir.as_ref())?;
        if env.directory.as_ref().is_some_and(|own| own.is_among_volumes(&target.path)) {
            let path = target.path.display();
            return Err(Error::invalid(format!("{path} is among the store's own files")));
        }
        let _lock = claim(&target)?;
        let fill = || {
            remove_volumes(&target)?;
            if layout == Layout::FilePerTenant {
                target.create_dir(&target.tenants())?;
            }
            let filled =
                Backup { tenants: &self.engine.tenants, target: &target, last_id: 0 }.fill(layout);
            // The likeliest cause is a full disk, so the space is given back.
            filled.inspect_err(|_| drop(remove_volumes(&target)))
        };
        target.create_under(UNFINISHED, layout, fill)
    }
}

/// A snapshot of the tenant, and those of its families that a copy should have.
pub(super) fn view_and_families(
    tenant: &Arc<TenantState>,
) -> Result<(Arc<View>, Vec<Arc<FamilyState>>)> {
    let _catalog_lock = tenant.listings.lock.lock();
    let (view, mut families) =
        (View::new(Call::BLOCKING, tenant, Purpose::Snapshot)?, tenant.all_families());
    // A family whose drop failed to sync has no table, and keeps its name as it may come back.
    families.retain(|family| family.table().is_ok() && !family.kind.is_bound_to_log(&family.name));
    Ok((view, families))
}

impl Backup<'_> {
    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn fill(&mut self, layout: Layout) -> Result<()> {
        let (target, env) = (self.target, &self.tenants.root.env);
        let tuning = (env.memory.shares.commit_bytes(None) / 2, env.settings.compression);
        let mut root = VolumeBuilder::create(target, target.root_volume(), "", tuning)?;
        for tenant in self.tenants.all()? {
            let id = self.new_id();
            if layout == Layout::SingleFile {
                if self.copy_tenant(&tenant, id, &mut root)?.is_none() {
                    continue;
                }
            } else {
                let dir = target.tenant_volume(id);
                let mut own = VolumeBuilder::create(target, dir.clone(), &tenant.name, tuning)?;
                if self.copy_tenant(&tenant, 0, &mut own)?.is_none() {
                    drop(own);
                    target.remove_dir(&dir)?;
                    continue;
                }
                own.finish()?;
            }
            root.list(Listing::Tenant { name: &tenant.name, id });
        }
        // The times of expiry that were copied are by the store's clock.
        saved_clock::save_if_due(Call::BLOCKING, &self.tenants.root)?;
        self.copy_tenant(&self.tenants.root, 0, &mut root)?;
        root.finish()
    }

    /// `None` if the tenant was dropped meanwhile. `owner` is its id in the new volume's catalog.
    fn copy_tenant(
        &mut self,
        tenant: &Arc<TenantState>,
        owner: u64,
        builder: &mut VolumeBuilder<'_>,
    ) -> Result<Option<()>> {
        let mut attempts = 1;
        loop {
            let first_id = self.last_id + 1;
            let error = match self.copy_snapshot(tenant, owner, builder) {
                Ok(()) => return Ok(Some(())),
                Err(error)
                    if error.kind() == ErrorKind::Dropped && tenant.check_alive().is_err() =>
                {
                    None
                }
                Err(error) if error.kind() == ErrorKind::SnapshotLost => Some(error),
                Err(error) => return Err(error),
            };
            (first_id..=self.last_id).try_for_each(|id| builder.loader.drop_table(TableId(id)))?;
            match error {
                Some(_) if attempts < MAX_ATTEMPTS => attempts += 1,
                error => return error.map_or(Ok(None), Err),
            }
        }
    }

    /// Lists the families only once all of them are copied.
    fn copy_snapshot(
        &mut self,
        tenant: &Arc<TenantState>,
        owner: u64,
        builder: &mut VolumeBuilder<'_>,
    ) -> Result<()> {
        let (view, families) = view_and_families(tenant)?;
        let mut listings = Vec::new();
        for family in &families {
            let table = TableId(self.new_id());
            let mut cursor = Cursor::new(view.clone(), family.clone(), Bounds::ALL, None)?;
            let rows = std::iter::from_fn(|| {
                Some(
                    cursor
                        .next_row(Direction::Ascending)
                        .transpose()?
                        .map(|lent| Entry::new(lent.row())),
                )
            });
            builder.loader.copy(table, rows, view.now_us)?;
            let (name, kind) = (&*family.name, family.kind);
            listings.push(Listing::Family { tenant: owner, name, kind, table });
        }
        listings.into_iter().for_each(|listing| builder.list(listing));
        Ok(())
    }
}
