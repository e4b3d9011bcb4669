//! Making, clearing and dropping families.
//!
//! Each is one record of catalog rows and dropped tables, on the ordinary write path. The family
//! switches tables under the log's mutex, so every write is either before that record, and goes
//! with the old table, or after it. Names are listed and unlisted only once the record is durable.

use super::family::Table;
use super::volume::Volume;
use super::write::Rider;
use super::{Engine, FamilyState, TenantState, Write, call};
use crate::base::Header;
use crate::model::catalog::Listing;
use crate::model::{
    Bounds, CacheId, Direction, Error, Kind, Layout, Merge, Result, Row, Seq, TableId, limits,
};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// One atomic change to a volume's catalog.
#[derive(Default)]
pub(super) struct Amendment<'a> {
    pub listed: Vec<Listing<'a>>,
    pub unlisted: Vec<Listing<'a>>,
    pub dropped_tables: Vec<TableId>,
    /// Runs under the log's mutex.
    pub on_append: Option<&'a dyn Fn(Seq)>,
}

impl Rider for &Amendment<'_> {
    fn dropped_tables(&self) -> &[TableId] {
        &self.dropped_tables
    }

    fn removes(&self) -> bool {
        !self.dropped_tables.is_empty() || !self.unlisted.is_empty()
    }

    fn appended(&mut self, seq: Seq) {
        self.on_append.inspect(|on_append| on_append(seq));
    }
}

impl Engine {
    /// The caller holds the volume's catalog lock, and waits for its own syncs.
    pub(super) fn amend(&self, tenant: &TenantState, amendment: &Amendment<'_>) -> Result<()> {
        let listed = amendment.listed.iter().map(|listing| (listing.key(), Some(listing.value())));
        let rows: Vec<_> =
            listed.chain(amendment.unlisted.iter().map(|listing| (listing.key(), None))).collect();
        let writes = rows.iter().map(|(key, value)| Write {
            family: &tenant.volume.catalog,
            row: value.as_ref().map_or(Row::deleted(key), |value| Row::lasting(key, value)),
        });
        let owed = self.write_with(tenant, &Vec::from_iter(writes), &mut &*amendment)?;
        self.settle(tenant, owed.unwrap_or_default())
    }

    /// Runs a change to the catalog of the tenant's volume. `change` can draw one new id.
    pub(super) fn with_catalog<T>(
        &self,
        tenant: &TenantState,
        change: impl FnOnce(u64) -> Result<T>,
    ) -> Result<T> {
        call::may_block()?;
        let _changing = tenant.volume.changing.lock();
        self.check_open()?;
        tenant.check_alive()?;
        // Whatever takes an id appends a record, so the log is past every id that it has held.
        let open = self.pin(tenant)?;
        let id = open.log.cut().seq().next().0;
        call::blocking(|| change(id))
    }

    pub(super) fn listing<'a>(
        &self,
        tenant: &TenantState,
        family: &'a FamilyState,
        table: TableId,
    ) -> Listing<'a> {
        let tenant = if self.layout == Layout::SingleFile { tenant.id } else { 0 };
        Listing::Family { tenant, name: &family.name, kind: family.kind, table }
    }

    fn check_listed(&self, tenant: &TenantState) -> Result<()> {
        self.check_open()?;
        tenant.check_alive()?;
        if tenant.volume.listed.load(Ordering::Acquire) {
            Ok(())
        } else {
            self.pin(tenant).map(drop)
        }
    }

    pub fn find_family(
        &self,
        tenant: &TenantState,
        name: &str,
        kind: Kind,
    ) -> Result<Option<Arc<FamilyState>>> {
        limits::check_name(kind.noun(), name)?;
        self.check_listed(tenant)?;
        match tenant.namespace(kind).read().get(name) {
            Some(family) if family.kind != kind => Err(Error::invalid(format!(
                "{name:?} in tenant {:?} is a {}, not a {}",
                tenant.name,
                family.kind.noun(),
                kind.noun()
            ))),
            found => Ok(found.cloned()),
        }
    }

    pub fn family_names(&self, tenant: &TenantState, kind: Kind) -> Result<Vec<String>> {
        self.check_listed(tenant)?;
        let families = tenant.namespace(kind).read();
        Ok(families
            .values()
            .filter(|family| family.kind == kind)
            .map(|family| family.name.clone())
            .collect())
    }

    pub fn family(&self, tenant: &TenantState, name: &str, kind: Kind) -> Result<Arc<FamilyState>> {
        if let Some(family) =
            self.find_family(tenant, name, kind)?.filter(|family| family.table().is_ok())
        {
            return Ok(family);
        }
        self.with_catalog(tenant, |id| {
            if let Some(family) = self.find_family(tenant, name, kind)? {
                return Ok(family);
            }
            let family = Arc::new(FamilyState::new(name, kind));
            self.start_table(tenant, &family, TableId(id), None)?;
            tenant.namespace(kind).write().insert(name.to_owned(), family.clone());
            Ok(family)
        })
    }

    pub fn clear(&self, tenant: &TenantState, family: &FamilyState) -> Result<()> {
        tenant.ticket.give_way()?;
        self.with_catalog(tenant, |id| {
            self.start_table(tenant, family, TableId(id), Some(family.table()?.id))
        })
    }

    fn start_table(
        &self,
        tenant: &TenantState,
        family: &FamilyState,
        id: TableId,
        old: Option<TableId>,
    ) -> Result<()> {
        let cache_id = self.new_cache_id();
        let switch = |born| succeed(tenant, family, born, Some(Table { id, cache_id, born }));
        let amendment = Amendment {
            listed: vec![self.listing(tenant, family, id)],
            dropped_tables: Vec::from_iter(old),
            on_append: Some(&switch),
            ..Amendment::default()
        };
        self.amend(tenant, &amendment)
    }

    pub fn drop_family(&self, tenant: &TenantState, name: &str, kind: Kind) -> Result<bool> {
        self.with_catalog(tenant, |_| {
            let Some(family) = self.find_family(tenant, name, kind)? else { return Ok(false) };
            let table = family.table()?.id;
            let amendment = Amendment {
                unlisted: vec![self.listing(tenant, &family, table)],
                dropped_tables: vec![table],
                on_append: Some(&|seq| succeed(tenant, &family, seq, None)),
                ..Amendment::default()
            };
            self.amend(tenant, &amendment)?;
            tenant.namespace(kind).write().remove(name);
            Ok(true)
        })
    }

    /// Every table of the volume that `owner` has opened, with its id in the shards.
    pub(super) fn tables_of(&self, owner: &TenantState) -> BTreeMap<TableId, CacheId> {
        let mut families = owner.all_families();
        if self.layout == Layout::SingleFile {
            families.extend(self.tenants.read().values().flat_map(|tenant| tenant.all_families()));
        }
        let families = families.iter().map(|family| &**family).chain([&owner.volume.catalog]);
        families.map(|family| (family.table_id(), family.cache_id())).collect()
    }

    /// Fills in the tenants and families of a volume that opens for the first time.
    pub(super) fn read_catalog(&self, owner: &TenantState, header: &Header) -> Result<()> {
        let mut tenants = BTreeMap::new();
        let mut families = Vec::new();
        each_listing(&owner.volume, header, |listing| match listing {
            Listing::Tenant { name, id } => drop(tenants.insert(id, self.new_tenant(name, id))),
            Listing::Family { tenant, name, kind, table } => {
                let family = Arc::new(FamilyState::new(name, kind));
                family.succeed(
                    Seq(0),
                    Some(Table { id: table, cache_id: self.new_cache_id(), born: Seq(0) }),
                    None,
                );
                families.push((tenant, family));
            }
            Listing::Doomed { .. } => {}
        })?;
        for (id, family) in families {
            let tenant =
                if id == 0 { Some(owner) } else { tenants.get(&id).map(|tenant| &**tenant) };
            let tenant = tenant.ok_or_else(|| malformed(&owner.volume))?;
            tenant.namespace(family.kind).write().insert(family.name.clone(), family);
        }
        if !tenants.is_empty() {
            self.tenants
                .write()
                .extend(tenants.into_values().map(|tenant| (tenant.name.clone(), tenant)));
        }
        Ok(())
    }
}

pub(super) fn succeed(tenant: &TenantState, family: &FamilyState, seq: Seq, next: Option<Table>) {
    family.succeed(seq, next, tenant.oldest_snapshot().map(|(oldest, _)| oldest));
}

fn malformed(volume: &Volume) -> Error {
    Error::corrupt(volume.dir.as_deref().unwrap_or("memory".as_ref()), "its catalog is malformed")
}

pub(super) fn each_listing(
    volume: &Volume,
    header: &Header,
    mut visit: impl FnMut(Listing<'_>),
) -> Result<()> {
    let layers = header.scan(TableId::CATALOG, &Bounds::ALL, Direction::Ascending)?;
    for entry in Merge::new(layers, Direction::Ascending) {
        let entry = entry?;
        if entry.expiry.is_live(|| 0) {
            visit(Listing::decode(entry.row()).ok_or_else(|| malformed(volume))?);
        }
    }
    Ok(())
}
