//! Repair reads each volume of a store that is not open, and writes the damaged ones anew.
//!
//! The new volumes first form a store of their own, which lists every tenant and has the files of
//! only those that were rebuilt. The caller opens it to restore what is derived from the rows.

mod catalog;
mod rebuild;
mod remains;
mod swap;

use super::draft::Draft;
use super::report::{Damage, RepairReport};
use crate::engine::Settings;
use crate::engine::clock::Clock;
use crate::engine::directory::{Contents, Directory, REPAIR, STORE, UNFINISHED};
use crate::engine::recover::Note;
use crate::engine::sizes::Sizes;
use crate::model::catalog::Listing;
use crate::model::{Error, ErrorKind, Layout, Result};
use catalog::Catalog;
use remains::{Remains, names_in};
use std::collections::BTreeMap;
use std::path::Path;
use swap::Swap;

/// What a repair did to one tenant.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub healed_rows: u64,
    pub lost_rows: u64,
    pub losses: u64,
    /// Whether it may have given out lease tokens that it no longer knows of.
    pub leases_in_doubt: bool,
}

/// By name, the tenants whose volumes were rebuilt.
pub(crate) type Tallies = BTreeMap<String, Tally>;

struct Repair<'a> {
    directory: &'a Directory,
    staging: &'a Directory,
    layout: Layout,
    now_us: u64,
    cache_bytes: usize,
    batch_bytes: usize,
    report: RepairReport,
    tallies: Tallies,
}

/// `restore` is given the store that the rebuilt volumes form, before they are put in place.
pub(crate) fn repair(
    settings: &Settings,
    dir: &Path,
    restore: impl FnOnce(&Path, &Tallies, &mut RepairReport) -> Result<()>,
) -> Result<RepairReport> {
    settings.check()?;
    if settings.read_only {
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
    swap.discard()?;
    let sizes = Sizes::new(settings);
    let mut repair = Repair {
        directory,
        staging: &swap.staging(),
        layout,
        now_us: Clock::new(settings.clock.clone()).now_us(),
        cache_bytes: sizes.base_cache_bytes(None),
        batch_bytes: sizes.budget_bytes / 2,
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
    let has_base = volume.iter().any(|name| super::compact::base_number(name).is_some());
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
    fn is_shared(&self) -> bool {
        self.layout == Layout::SingleFile
    }

    /// `false` if there is no damage beyond the `known` entries of the report.
    fn stage(&mut self, known: usize) -> Result<bool> {
        let (directory, staging) = (self.directory, self.staging);
        let root = Remains::read(directory, &directory.root_volume())?;
        check_owner(&root, "", &directory.root_volume())?;
        let mut catalog = Catalog::read(&root, "")?;
        if !self.is_shared() {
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
            let mut draft = Draft::create(staging, staging.root_volume(), "", self.cache_bytes)?;
            catalog.tenants.iter().for_each(|(&id, name)| draft.list(Listing::Tenant { name, id }));
            self.rebuild(&root, &catalog, "", &mut draft)?;
            draft.finish()
        })?;
        // The new root does not list them as doomed, and so would take them for tenants.
        let mut doomed = catalog.doomed.iter().map(|id| directory.tenant_volume(*id));
        doomed.try_for_each(|dir| directory.remove_dir(&dir)).map(|()| true)
    }

    /// Lists the tenant directories that the root does not, as opening the store would.
    fn find_tenants(&mut self, root: &mut Catalog) -> Result<()> {
        let directory = self.directory;
        if names_in(directory, &directory.tenants())?.is_empty() {
            return Ok(());
        }
        let mut ids = directory.tenant_ids()?;
        ids.retain(|id| !root.tenants.contains_key(id) && !root.doomed.contains(id));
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
        let mut draft = Draft::create(self.staging, staged, name, self.cache_bytes)?;
        self.rebuild(&remains, &Catalog::read(&remains, name)?, name, &mut draft)?;
        draft.finish()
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
