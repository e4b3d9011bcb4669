//! Verifying reads a store's files from the disk, past every cache, while the store is in use.
//!
//! The base's mutex keeps the log from being truncated, and redb's own lists in place, while those
//! are read. The tables are read without it: a header pins their pages and value files.

use super::report::{Damage, Owner, VerifyReport};
use super::{indexes, values};
use crate::Store;
use crate::base::salvage::Salvage;
use crate::engine::disk::link::Link;
use crate::engine::volume::health;
use crate::engine::{Call, Directory, OpenVolume, TenantState, Tenants, unless_dropped};
use crate::model::{Compression, Error, Result, TableId};
use crate::values::{ValueFiles, ValueSetup};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

impl Store {
    /// Checks every checksum and structure on the disk, and each index against its documents,
    /// while the store is in use. Damage is in the report; an error means that it could not look.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// let store = data_bridge_kv::Store::open(&dir)?;
    /// for damage in store.verify()?.damage {
    ///     eprintln!("{damage}");
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn verify(&self) -> Result<VerifyReport> {
        let mut report = verify_files(&self.engine.tenants)?;
        for state in self.engine.tenants.all()? {
            indexes::verify(&self.handle(state), &mut report)?;
        }
        Ok(report)
    }
}

fn verify_files(tenants: &Tenants) -> Result<VerifyReport> {
    let (env, owners, mut report) =
        (&tenants.root.env, tenants.volume_owners()?, VerifyReport::default());
    let Some(directory) = &env.directory.as_ref().map(Directory::read_only) else {
        return Ok(report);
    };
    report.note(directory.read_layout().map(drop), "", "")?;
    report.note(Link::read(directory).map(drop), "", "")?;
    for owner in &owners {
        let mut found = VerifyReport::default();
        let outcome = verify_volume(directory, tenants, owner, &mut found);
        env.check_open()?;
        if unless_dropped(owner.check_alive())?.is_some() {
            report.checked_rows += found.checked_rows;
            report.damage.append(&mut found.damage);
            report.note(outcome, &owner.name, "")?;
        }
    }
    Ok(report)
}

fn verify_volume(
    directory: &Directory,
    tenants: &Tenants,
    owner: &Arc<TenantState>,
    report: &mut VerifyReport,
) -> Result<()> {
    let open = owner.pin(Call::BLOCKING)?;
    let Some(dir) = &open.identity.dir else { return Ok(()) };
    // A volume that cannot sync is verified as far as it has.
    let _ = health::guarded(&open, || open.log.sync().map_err(Error::log));
    let sound = report.damage.len();
    for holds_still in [false, true] {
        let guard = open.base.lock();
        let position = guard.as_ref().ok_or_else(Error::closed)?.position();
        let position = open.detached.lock().as_ref().map_or(position, |it| it.stored_position);
        // What a failed change of the manifest has left is no damage.
        open.log.restore_manifest().map_err(Error::log)?;
        let (header, note) = (open.header.load_full(), open.note(dir)?);
        verify_log(directory, dir, &open, report)?;
        let file = note.base_file(directory, dir);
        let env = open.env.clone();
        // Closing the store waits for a verification that has come through its socket.
        let base = Salvage::open(&*file.fs, &file.path, Some(file.salt), None)?
            .until(move || env.check_open().is_err());
        let values =
            ValueFiles::none(ValueSetup::alone(directory.fs.clone(), Compression::None), dir);
        let _guard = holds_still.then_some(guard);
        let in_base = |reason: &str| Damage::new(reason).in_file(&file.path).of(&owner.name, "");
        report.damage.extend(base.faults.iter().map(|reason| in_base(reason)));
        if base.position().is_some_and(|found| found < position) {
            report.damage.push(in_base("it has lost its last checkpoint"));
        }
        let rows = verify_tables((&base, &values), tenants, owner, report)?;
        // A header of a base that was reopened pins nothing, so pages may have been reused.
        if holds_still || !header.is_stale() {
            // A detached volume has replayed rows that only its log holds.
            let served = header.states.values().map(|table| table.rows).sum::<u64>();
            let is_ahead = open.is_detached() && header.position > position;
            report.checked_rows += if is_ahead { served + header.run_rows } else { rows };
            break;
        }
        report.damage.truncate(sound);
    }
    Ok(())
}

fn verify_tables(
    (base, values): (&Salvage, &ValueFiles),
    tenants: &Tenants,
    owner: &Arc<TenantState>,
    report: &mut VerifyReport,
) -> Result<u64> {
    let mut owners = BTreeMap::new();
    for tenant in tenants.sharing_volume_with(owner) {
        for family in tenant.all_families() {
            let (tenant, name) = (tenant.name.clone(), family.name.clone());
            owners.insert(family.table_id(), Owner { tenant, family: name, kind: family.kind });
        }
    }
    let mut rows = 0;
    for id in base.table_ids() {
        let table = base.check(id);
        rows += table.rows();
        let unlisted = Owner::unlisted(&owner.name, id);
        let owner = owners.get(&id).filter(|_| id != TableId::CATALOG).unwrap_or(&unlisted);
        report.damage.extend(owner.claim_all(&table, &base.path));
        report.damage.extend(values::report(&values::check(base, &table, values)?, owner, values));
    }
    Ok(rows)
}

fn verify_log(
    directory: &Directory,
    dir: &Path,
    open: &OpenVolume,
    report: &mut VerifyReport,
) -> Result<()> {
    // Read first, so that the manifest lists every segment that holds a record up to here.
    let durable = open.log.durable();
    let mut log = kv_wal::salvage::Salvage::open(directory.fs.clone(), dir).map_err(Error::log)?;
    if let Some(truncated) = log.truncated() {
        log.outline(truncated, Some(durable)).map_err(Error::log)?;
    }
    report
        .damage
        .extend(log.faults.iter().map(|fault| Damage::in_log(fault).of(&open.identity.name, "")));
    Ok(())
}
