//! What is left of a volume's catalog. Rows whose listing is lost are kept under a made-up name.

use super::remains::Remains;
use crate::maintenance::report::{Damage, Owner};
use crate::model::catalog::Listing;
use crate::model::op::Op;
use crate::model::{Entry, Kind, Result, TableId};
use std::collections::{BTreeMap, BTreeSet};

const FOUND: &str = "lost+found";
pub(super) const RENAMED: &str = "its name is lost, so it has this one";

#[derive(Debug, Default)]
pub(super) struct Catalog {
    pub tenants: BTreeMap<u64, String>,
    pub dropping: BTreeSet<u64>,
    /// Each with the id of its tenant, which is 0 in a tenant's own volume.
    pub families: BTreeMap<TableId, (u64, Owner)>,
    /// Whether listings may be missing.
    pub is_partial: bool,
    pub lost: Vec<Damage>,
}

/// A name for the tenant or family with this id, which none of `taken` has.
pub(super) fn found_name<'a>(id: u64, taken: impl Iterator<Item = &'a String> + Clone) -> String {
    let mut name = format!("{FOUND}-{id}");
    while taken.clone().any(|other| *other == name) {
        name.push('+');
    }
    name
}

impl Catalog {
    /// `tenant` is the name of the volume's own, or empty for the root.
    pub fn read(remains: &Remains, tenant: &str) -> Result<Catalog> {
        let (mut rows, mut tables) = (BTreeMap::new(), remains.base.table_ids());
        let table = &remains.tables[&TableId::CATALOG];
        for entry in remains.base.entries(table, &|| ()).into_iter().flatten() {
            let entry = entry?;
            rows.insert(entry.key().to_vec(), entry);
        }
        remains.replay(|op, sure| {
            match op {
                Op::Put(TableId::CATALOG, row) => {
                    drop(rows.insert(row.key.to_vec(), Entry::new(row)))
                }
                Op::Put(id, _) | Op::DeleteRange(id, ..) => tables.extend(sure.then_some(id)),
                Op::DropTable(id) => drop(tables.remove(&id)),
            }
            Ok(())
        })?;
        let mut catalog = Catalog::default();
        let live = rows.values().filter(|entry| entry.expiry.is_live(|| 0));
        for listing in live.filter_map(|entry| Listing::decode(entry.row())) {
            match listing {
                Listing::Tenant { name, id } => drop(catalog.tenants.insert(id, name.to_owned())),
                Listing::Dropping { id } => drop(catalog.dropping.insert(id)),
                Listing::Family { tenant: id, name, kind, table } => {
                    let owner = Owner { tenant: tenant.to_owned(), family: name.to_owned(), kind };
                    catalog.families.insert(table, (id, owner));
                }
            }
        }
        if table.lost().next().is_some() && !remains.log_covers(TableId::CATALOG) {
            let reason = "tenants and families may be missing, as part of their list is lost";
            catalog.lost.push(Damage::new(reason).of(tenant, ""));
        }
        catalog.is_partial = remains.lost_writes() || !catalog.lost.is_empty();
        tables.retain(|id| {
            ![TableId::CATALOG, TableId::OUTBOX].contains(id) && !catalog.families.contains_key(id)
        });
        // A tenant that is marked as dropped was being loaded.
        let is_wanted = |id: &u64, it: &Owner| {
            !catalog.dropping.contains(id) && !it.kind.is_bound_to_log(&it.family)
        };
        catalog.families.retain(|_, (id, owner)| is_wanted(id, owner));
        catalog.adopt(&tables, tenant);
        Ok(catalog)
    }

    fn adopt(&mut self, unlisted: &BTreeSet<TableId>, tenant: &str) {
        // In a shared volume they need a tenant too, and no tenant has a table's id.
        let foster = unlisted.first().filter(|_| tenant.is_empty()).map_or(0, |first| first.0);
        for &table in unlisted {
            let family = found_name(table.0, self.families.values().map(|(_, own)| &own.family));
            let owner = Owner { tenant: tenant.to_owned(), family, kind: Kind::Bytes };
            self.families.insert(table, (foster, owner));
        }
        for (table, (id, owner)) in &mut self.families {
            if *id != 0 && !self.tenants.contains_key(id) {
                let name = found_name(*id, self.tenants.values());
                self.lost.push(Damage::new(RENAMED).of(&name, ""));
                self.tenants.insert(*id, name);
            }
            self.tenants.get(id).inspect(|name| owner.tenant.clone_from(name));
            if unlisted.contains(table) {
                self.lost.push(owner.claim(Damage::new(RENAMED), None));
            }
        }
    }
}
