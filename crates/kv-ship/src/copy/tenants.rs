//! Brings the tenants of a store to where a catalog has them.

use crate::format::{decode, encode};
use crate::read::{Catalog, Fetcher, Log, Plan, Position, Wanted, for_each_plan};
use crate::settings::Settings;
use data_bridge_kv::internal::Replica;
use data_bridge_kv::{Options, Result};
use std::collections::BTreeSet;
use std::path::Path;

/// Makes a store that nobody can open unless `fill` succeeds, and has finished it.
pub fn new_store<T>(
    (dir, options): (Option<&Path>, Options),
    fill: impl FnOnce(&Replica) -> Result<T>,
) -> Result<T> {
    let replica = Replica::open(options, dir, true)?;
    fill(&replica).inspect_err(|_| replica.abandon())
}

/// Makes, changes or drops each tenant in `names`. After a crash, each says how far it has got.
pub fn bring_up(
    replica: &Replica,
    source: (&Log, &Settings),
    catalog: &Catalog,
    names: &BTreeSet<String>,
) -> Result<()> {
    let mut wanted = Vec::new();
    for name in names {
        let Some(entry) = catalog.entries.get(name).filter(|entry| entry.base.is_some()) else {
            replica.drop_tenant(name)?;
            continue;
        };
        let position = replica.position(name)?.and_then(|stored| decode(&stored));
        if position != Some(Position::at(entry.whole())) {
            wanted.extend(Wanted::new(name, entry, position));
        }
    }
    for_each_plan(source, &wanted, |plan, fetcher| match plan.position {
        Some(position) => go_on(replica, plan, position, fetcher),
        None => load(replica, (plan, plan.name), u64::MAX, fetcher),
    })
}

/// Makes the tenant `name` as it was at `until_us`, in place of any that has the name.
pub fn load(
    replica: &Replica,
    (plan, name): (&Plan<'_>, &str),
    until_us: u64,
    fetcher: &mut Fetcher<'_>,
) -> Result<()> {
    let (history, position) = (plan.history(until_us, 0), encode(&Position::at(plan.end)));
    fetcher.stream(plan.extents().count(), |input| replica.load(name, history, input, &position))
}

fn go_on(
    replica: &Replica,
    plan: &Plan<'_>,
    mut position: Position,
    fetcher: &mut Fetcher<'_>,
) -> Result<()> {
    for piece in &plan.pieces {
        let (after, done) = (Position::at(position.mark.after(piece)), position.partly);
        let stream = (&fetcher.take()?[..], done.map_or(0, |(_, commits)| commits));
        replica.apply(plan.name, stream, |commits| {
            let partly = |commits| Position { partly: Some((piece.sum, commits)), ..position };
            encode(&commits.map_or(after, partly))
        })?;
        position = after;
    }
    Ok(())
}
