//! Finding, making, clearing and dropping families.
//!
//! A family switches tables under the log's mutex. So every write either comes before the record
//! of that change, and goes with the old table, or comes after it.

use super::change::{Change, with_catalog_lock};
use crate::engine::{Call, FamilyState, Generation, TenantState};
use crate::model::catalog::Listing;
use crate::model::{Error, Kind, Layout, Result, Seq, TableId, limits};
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// Opens the tenant's volume if it has never been open, to learn its families.
pub fn load(call: Call<'_>, tenant: &TenantState) -> Result<()> {
    tenant.check_usable()?;
    if tenant.listings.is_loaded.load(Ordering::Acquire) {
        Ok(())
    } else {
        tenant.pin(call).map(drop)
    }
}

pub fn find(
    call: Call<'_>,
    tenant: &TenantState,
    name: &str,
    kind: Kind,
) -> Result<Option<Arc<FamilyState>>> {
    limits::check_name(kind.noun(), name)?;
    load(call, tenant)?;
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

pub fn names(call: Call<'_>, tenant: &TenantState, kind: Kind) -> Result<Vec<String>> {
    load(call, tenant)?;
    let families = tenant.namespace(kind).read();
    let of_kind = families.values().filter(|family| family.kind == kind);
    Ok(of_kind.map(|family| family.name.clone()).collect())
}

pub fn find_or_create(
    call: Call<'_>,
    tenant: &TenantState,
    name: &str,
    kind: Kind,
) -> Result<Arc<FamilyState>> {
    // One that is being dropped is still listed, so this waits for the lock and looks again.
    if let Some(family) = find(call, tenant, name, kind)?.filter(|family| family.table().is_ok()) {
        return Ok(family);
    }
    with_catalog_lock(call, tenant, |call, id| {
        find(call, tenant, name, kind)?
            .map_or_else(|| create(call, tenant, (name, kind), TableId(id)), Ok)
    })
}

/// The caller holds the catalog lock, and the name is free.
pub fn create(
    call: Call<'_>,
    tenant: &TenantState,
    (name, kind): (&str, Kind),
    id: TableId,
) -> Result<Arc<FamilyState>> {
    let family = Arc::new(FamilyState::new(name, kind));
    start_table(call, tenant, &family, id, None)?;
    tenant.namespace(kind).write().insert(name.to_owned(), family.clone());
    tenant.new_collections.fetch_add((kind == Kind::Collection).into(), Ordering::Release);
    Ok(family)
}

pub fn clear(call: Call<'_>, tenant: &TenantState, family: &FamilyState) -> Result<()> {
    tenant.give_way(call)?;
    with_catalog_lock(call, tenant, |call, id| {
        start_table(call, tenant, family, TableId(id), Some(family.table()?.id))
    })
}

/// `false` if there was no such family.
pub fn remove(call: Call<'_>, tenant: &TenantState, name: &str, kind: Kind) -> Result<bool> {
    with_catalog_lock(call, tenant, |call, _| {
        let Some(family) = find(call, tenant, name, kind)? else { return Ok(false) };
        unlist(call, tenant, &family).map(|()| true)
    })
}

/// The caller holds the catalog lock.
pub fn unlist(call: Call<'_>, tenant: &TenantState, family: &FamilyState) -> Result<()> {
    let table = family.table()?.id;
    let change = Change {
        unlisted: vec![listing(tenant, family, table)],
        dropped_tables: vec![table],
        on_append: Some(&|seq| switch_table(tenant, family, seq, None)),
        ..Change::default()
    };
    change.write(call, tenant)?;
    tenant.forget(family);
    Ok(())
}

fn start_table(
    call: Call<'_>,
    tenant: &TenantState,
    family: &FamilyState,
    id: TableId,
    old: Option<TableId>,
) -> Result<()> {
    let cache_id = tenant.env.memory.new_cache_id();
    let switch = |born| {
        family.sync_mark.note(born, call.syncs(&tenant.env), tenant.env.syncs);
        switch_table(tenant, family, born, Some(Generation { id, cache_id, born }));
    };
    let change = Change {
        listed: vec![listing(tenant, family, id)],
        dropped_tables: Vec::from_iter(old),
        on_append: Some(&switch),
        ..Change::default()
    };
    change.write(call, tenant)
}

pub(super) fn switch_table(
    tenant: &TenantState,
    family: &FamilyState,
    seq: Seq,
    next: Option<Generation>,
) {
    if family.check_alive().is_ok() && family.kind != Kind::Internal {
        tenant.usage.note_dropped_table();
    }
    family.succeed(seq, next, tenant.oldest_snapshot().map(|(oldest, _)| oldest));
    if let Some(feed) = family.feed.get() {
        tenant.set_feed(next.map(|_| feed.clone()));
    }
}

pub(super) fn listing<'a>(
    tenant: &TenantState,
    family: &'a FamilyState,
    table: TableId,
) -> Listing<'a> {
    let tenant = if tenant.env.layout == Layout::SingleFile { tenant.id } else { 0 };
    Listing::Family { tenant, name: &family.name, kind: family.kind, table }
}
