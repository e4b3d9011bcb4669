//! Holds all feeds together to the store's bound, and ends those that nobody has read for long.
//!
//! The feeds that keep most give way first, so a busy tenant does not take a quiet one's changes.

use crate::engine::catalog::change::with_catalog_lock;
use crate::engine::catalog::families;
use crate::engine::memory::feed::Feed;
use crate::engine::read::point;
use crate::engine::volume::feed_rows::{self, WANTED};
use crate::engine::write::range::delete_range;
use crate::engine::write::write_unweighed;
use crate::engine::{
    Call, Cursor, FamilyState, Purpose, TenantState, Tenants, View, Write, unless_dropped,
};
use crate::model::catalog::internal;
use crate::model::{Bounds, Direction, Expiry, Kind, Layout, Result, Row};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

/// What each feed keeps in its base, by the id of its tenant.
type Sizes = BTreeMap<u64, u64>;

const CALL: Call<'static> = Call::BLOCKING;

/// Whether any tenant may have a feed.
pub fn is_needed(tenants: &Tenants) -> bool {
    tenants.root.internal_family(internal::FEED_SIZES).is_some()
        || tenants.all().is_ok_and(|all| all.iter().any(|it| it.has_feed()))
}

/// One tenant's error does not keep the work from the others.
pub fn run(tenants: &Tenants) -> Result<()> {
    let (root, all) = (&tenants.root, tenants.all()?);
    let noted = noted_sizes(root)?;
    let size = |tenant: &Arc<TenantState>| match tenant.feed() {
        Some(feed) => Some((
            tenant.id,
            tenant.volume.totals.lock().tables.get(&feed.table).map_or(0, |it| it.bytes),
        )),
        None if tenant.listings.is_loaded.load(Acquire) => None,
        None => noted.get(&tenant.id).map(|bytes| (tenant.id, *bytes)),
    };
    let sizes = Sizes::from_iter(all.iter().filter_map(size));
    let share_bytes = share_bytes(root.env.settings.kept_bytes, sizes.values().copied().collect());
    root.env.feed_share_bytes.store(share_bytes, Relaxed);
    let tend = |tenant: &Arc<TenantState>| {
        if sizes.get(&tenant.id).is_some_and(|bytes| *bytes > share_bytes) {
            trim(tenant, share_bytes)?;
        }
        tenant.feed().map_or(Ok(()), |feed| keep_or_end(tenant, &feed))
    };
    let tended =
        all.iter().map(|tenant| unless_dropped(tend(tenant)).map(drop)).fold(Ok(()), Result::and);
    tended.and(note_sizes(root, &noted, &sizes))
}

/// The most that a feed may keep, if the smaller ones keep all that they have.
fn share_bytes(mut left_bytes: u64, mut sizes: Vec<u64>) -> u64 {
    sizes.sort_unstable_by(|a, b| b.cmp(a));
    while let [_, .., least] = sizes[..]
        && least <= left_bytes / sizes.len() as u64
    {
        left_bytes -= least;
        sizes.pop();
    }
    left_bytes / sizes.len().max(1) as u64
}

fn family_of(tenant: &TenantState) -> Option<Arc<FamilyState>> {
    tenant.namespace(Kind::Internal).read().values().find(|it| it.feed.get().is_some()).cloned()
}

fn trim(tenant: &TenantState, share_bytes: u64) -> Result<()> {
    let open = tenant.pin(CALL)?;
    // An earlier deletion does not show in the header until its checkpoint.
    let Some(family) = family_of(tenant).filter(|it| it.tombstones(&open, it.cache_id()).is_none())
    else {
        return Ok(());
    };
    let excess = feed_rows::excess(&open.header.load_full(), family.table_id(), share_bytes)?;
    excess.map_or(Ok(()), |span| delete_range(CALL, tenant, &family, &span).map(drop))
}

/// Sees to it that the feed is kept for the store's whole age of changes from now.
pub fn keep_wanted(tenant: &TenantState, feed: &Feed) -> Result<()> {
    let (age, now_us) = (tenant.env.settings.kept_age, tenant.env.clock.now_us());
    if feed.wanted_until_us.load(Relaxed) < Expiry::after(now_us, age).0
        && let Some(family) = family_of(tenant)
    {
        let until = Expiry::after(now_us, age.saturating_add(age / 8));
        drop(write_unweighed(
            CALL,
            tenant,
            &[Write::new(&family, Row::new(WANTED, &[], until))],
            &mut (),
        )?);
        feed.wanted_until_us.store(until.0, Relaxed);
    }
    Ok(())
}

/// A closed volume's feed costs no write anything, and is left until that opens again.
fn keep_or_end(tenant: &TenantState, feed: &Feed) -> Result<()> {
    if !feed.readers().is_empty() {
        return keep_wanted(tenant, feed);
    }
    if tenant.env.clock.now_us() < feed.wanted_until_us.load(Relaxed)
        || tenant.volume.open.load().is_none()
    {
        return Ok(());
    }
    with_catalog_lock(CALL, tenant, |call, _| {
        let Some(family) = family_of(tenant).filter(|_| feed.readers().is_empty()) else {
            return Ok(());
        };
        match point::describe(call, tenant, &family, WANTED)? {
            Some((_, until)) => feed.wanted_until_us.store(until.0, Relaxed),
            None => families::unlist(call, tenant, &family)?,
        }
        Ok(())
    })
}

/// The root notes the size of each feed, as nothing else tells it for a volume that has not been opened.
fn noted_sizes(root: &Arc<TenantState>) -> Result<Sizes> {
    let (mut sizes, Some(family)) = (Sizes::new(), root.internal_family(internal::FEED_SIZES))
    else {
        return Ok(Sizes::new());
    };
    let mut rows = Cursor::new(View::new(CALL, root, Purpose::Count)?, family, Bounds::ALL, None)?;
    while let Some(lent) = rows.next_row(Direction::Ascending)? {
        let [id, bytes] =
            [lent.key, lent.row().value].map(|it| it.try_into().map(u64::from_be_bytes).ok());
        sizes.extend(id.zip(bytes));
    }
    Ok(sizes)
}

fn note_sizes(root: &TenantState, noted: &Sizes, sizes: &Sizes) -> Result<()> {
    let has_changed = |(id, bytes): &(&u64, &u64)| {
        noted.get(id).copied().unwrap_or(0).abs_diff(**bytes) > **bytes / 8
    };
    let changed =
        sizes.iter().filter(has_changed).map(|(id, bytes)| (id, Some(bytes.to_be_bytes())));
    let gone = noted.keys().filter(|id| !sizes.contains_key(id)).map(|id| (id, None));
    let rows = Vec::from_iter(changed.chain(gone).map(|(id, bytes)| (id.to_be_bytes(), bytes)));
    if rows.is_empty() || root.env.layout == Layout::SingleFile {
        return Ok(());
    }
    let family = families::find_or_create(CALL, root, internal::FEED_SIZES, Kind::Internal)?;
    let writes = rows.iter().map(|(id, bytes)| {
        Write::new(&family, bytes.as_ref().map_or(Row::deleted(id), |it| Row::lasting(id, it)))
    });
    write_unweighed(CALL, root, &Vec::from_iter(writes), &mut ()).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_feeds_share_what_the_others_leave() {
        for (sizes, share) in [
            (vec![], 100),
            (vec![500], 100),
            (vec![1, 2, 3], 97),
            (vec![10, 70, 900], 45),
            (vec![60; 4], 25),
        ] {
            assert_eq!(share_bytes(100, sizes), share);
        }
    }
}
