//! Internal: how high a tenant's versions have gone, for a store that may take its place.

use crate::document::index::schema::{KEY, Schema};
use crate::engine::unless_dropped;
use crate::model::Kind;
use crate::{Family, Result, Tenant};

/// No version that the tenant holds is higher. Its catalog has been read.
pub(crate) fn highest_held(tenant: &Tenant) -> Result<u64> {
    let mut highest = 0;
    for state in tenant.state.all_families().into_iter().filter(|it| it.kind == Kind::Collection) {
        let row = unless_dropped(Family { tenant: tenant.clone(), state }.get(KEY))?;
        highest = highest.max(Schema::decode(row.flatten())?.grant.ceiling);
    }
    Ok(highest)
}
