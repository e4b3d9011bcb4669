//! Finds the damaged volumes, and stages their replacements.
//!
//! The new volumes first form a store of their own, which lists every tenant and has the files of
//! only those that were rebuilt. The caller opens it to restore what is derived from the rows.

use super::catalog::{self, Catalog};
use super::rebuild::{Repair, Tallies};
use super::remains::{Remains, names_in};
use super::swap::Swap;
use crate::engine::disk::directory::{Contents, REMOTE, REPAIR, STORE, UNFINISHED};
use crate::engine::disk::link::Link;
use crate::engine::disk::volume_files::base_number;
use crate::engine::env::clock::Clock;
use crate::engine::memory::shares::Shares;
use crate::engine::{Directory, Note, Settings};
use crate::maintenance::report::{Damage, RepairReport};
use crate::maintenance::volume_builder::VolumeBuilder;
use crate::model::catalog::Listing;
use crate::model::{Error, ErrorKind, Layout, Result};
use std::path::Path;

/// `restore` is given the store that the rebuilt volumes form, before they are put in place.
pub(crate) fn repair(
    settings: &Settings,
    dir: &Path,
    restore: impl FnOnce(&Path, &Tallies, &mut RepairReport) -> Result<()>,
) -> Result<RepairReport> {
    settings.check()?;
    if settings.mode.read_only {
        let message = "a repair writes to the store; repair it without read_only";
        return Err(Error::new(ErrorKind::ReadOnly, message));
    }
    let directory = &Directory::new(settings.fs.clone(), dir)?.keeping_owner();
    check_is_store(directory)?;
    let _lock = directory.lock()?;
    let swap = Swap(directory);
    let mut report = RepairReport::default();
    if let Some(earlier) = swap.interrupted()? {
        report = RepairReport { originals: Some(swap.finish()?), ..earlier };
    }
    let known = report.damage.len();
    let layout = layout_of(directory, &mut report)?;
    let is_linked = match Link::read(directory) {
        Err(error) if error.kind() == ErrorKind::Corrupt => {
            report.damage.push(Damage::new(error.reason()).in_file(&directory.path.join(REMOTE)));
            true
        }
        link => link?.is_some(),
    };
    swap.discard()?;
    let shares = Shares::new(settings.budget_bytes, settings.durability);
    let mut repair = Repair {
        directory,
        staging: &swap.staging(),
        layout,
        now_us: Clock::new(settings.clock.clone()).now_us(),
        tuning: (shares.commit_bytes(None), settings.compression),
        batch_bytes: shares.budget_bytes / 2,
        report,
        tallies: Tallies::new(),
    };
    let staged = repair.stage(known).and_then(|staged| {
        if staged {
            restore(&repair.staging.path, &repair.tallies, &mut repair.report)?;
        }
        Ok(staged)
    });
    let mut report = repair.report;
    if staged.inspect_err(|_| drop(swap.discard()))? {
        if is_linked {
            // Rebuilt volumes number their records anew, and may lack some that were shipped.
            let reason =
                "its link to object storage is gone; restore from there, or ship to a new URL";
            report.lost.push(Damage::new(reason));
            Link::remove(directory)?;
        }
        swap.commit(&report)?;
        report.originals = Some(swap.finish()?);
    }
    Ok(report)
}

/// A store that has lost files still counts. A directory of other things does not.
fn check_is_store(directory: &Directory) -> Result<()> {
    let error = match directory.contents() {
        Ok(Contents::Store) => return Ok(()),
        Ok(Contents::Vacant) => return Err(directory.not_found()),
        Err(error) => error,
    };
    let names = names_in(directory, &directory.path).map_err(|_| error.clone())?;
    let has = |name: &str| names.iter().any(|found| found == name);
    let volume = names_in(directory, &directory.root_volume()).unwrap_or_default();
    let has_base = volume.iter().any(|name| base_number(name).is_some());
    let damaged = has(REPAIR) || has_base || error.kind() == ErrorKind::Corrupt;
    if damaged && !has(UNFINISHED) { Ok(()) } else { Err(error) }
}

fn layout_of(directory: &Directory, report: &mut RepairReport) -> Result<Layout> {
    let names = names_in(directory, &directory.path)?;
    let has_tenants = names.iter().any(|name| directory.path.join(name) == directory.tenants());
    match directory.read_layout() {
        Err(error) if error.kind() == ErrorKind::Corrupt => {
            let damage = Damage::new("the file is damaged or missing");
            report.damage.push(damage.in_file(&directory.path.join(STORE)));
            Ok(if has_tenants { Layout::FilePerTenant } else { Layout::SingleFile })
        }
        Ok(Layout::FilePerTenant) if !has_tenants => {
            let damage = Damage::new("the directory is missing");
            report.damage.push(damage.in_file(&directory.tenants()));
            Ok(Layout::FilePerTenant)
        }
        layout => layout,
    }
}

impl Repair<'_> {
    /// `false` if there is no damage beyond the `known` entries of the report.
    fn stage(&mut self, known: usize) -> Result<bool> {
        let (directory, staging) = (self.directory, self.staging);
        let root = Remains::read(directory, &directory.root_volume())?;
        check_owner(&root, "", &directory.root_volume())?;
        let mut catalog = Catalog::read(&root, "")?;
        if self.layout == Layout::FilePerTenant {
            self.find_tenants(&mut catalog)?;
            for (id, name) in &catalog.tenants {
                self.stage_tenant(*id, name)?;
            }
        }
        if root.is_sound() && self.report.damage.len() == known {
            return Ok(false);
        }
        staging.create_dir(&staging.path)?;
        staging.create(self.layout, || {
            let mut builder =
                VolumeBuilder::create(staging, staging.root_volume(), "", self.tuning)?;
            catalog
                .tenants
                .iter()
                .for_each(|(&id, name)| builder.list(Listing::Tenant { name, id }));
            self.rebuild(&root, &catalog, "", &mut builder)?;
            builder.finish()
        })?;
        // The new root does not mark them as dropped, and so would take them for tenants.
        let dropping = catalog.dropping.iter().filter(|_| self.layout == Layout::FilePerTenant);
        let mut dropping = dropping.map(|id| directory.tenant_volume(*id));
        dropping.try_for_each(|dir| directory.remove_dir(&dir)).map(|()| true)
    }

    /// Lists the tenant directories that the root does not, as opening the store would.
    fn find_tenants(&mut self, root: &mut Catalog) -> Result<()> {
        let directory = self.directory;
        if names_in(directory, &directory.tenants())?.is_empty() {
            return Ok(());
        }
        let mut ids = directory.tenant_ids()?;
        ids.retain(|id| !root.tenants.contains_key(id) && !root.dropping.contains(id));
        ids.sort_unstable();
        for id in ids.into_iter().rev() {
            let dir = directory.tenant_volume(id);
            let was_made = kv_wal::Recovery::exists(&*directory.fs, &dir).map_err(Error::log)?;
            let log = kv_wal::salvage::Salvage::open(directory.fs.clone(), &dir);
            let name = match log.map_err(Error::log)?.note().and_then(Note::decode) {
                Some(note) if root.tenants.values().any(|name| *name == note.tenant) => continue,
                Some(note) => note.tenant,
                None if was_made || root.is_partial => {
                    let name = catalog::found_name(id, root.tenants.values());
                    root.lost.push(Damage::new(catalog::RENAMED).of(&name, ""));
                    name
                }
                None => continue,
            };
            root.tenants.insert(id, name);
        }
        Ok(())
    }

    fn stage_tenant(&mut self, id: u64, name: &str) -> Result<()> {
        let dir = self.directory.tenant_volume(id);
        let remains = Remains::read(self.directory, &dir)?;
        check_owner(&remains, name, &dir)?;
        if remains.is_sound() {
            return Ok(());
        }
        let staged = self.staging.tenant_volume(id);
        let mut builder = VolumeBuilder::create(self.staging, staged, name, self.tuning)?;
        self.rebuild(&remains, &Catalog::read(&remains, name)?, name, &mut builder)?;
        builder.finish()
    }
}

fn check_owner(remains: &Remains, tenant: &str, dir: &Path) -> Result<()> {
    match &remains.note {
        Some(note) if note.tenant != tenant => {
            Err(Error::misplaced(dir, &format!("belongs to tenant {:?}", note.tenant)))
        }
        _ => Ok(()),
    }
}
