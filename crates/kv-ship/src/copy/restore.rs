//! Restores a store, or some of its tenants, as of one moment.

use super::tenants::{load, new_store};
use crate::format::{Note, Pack, Seen, floor_above};
use crate::read::{Catalog, Log, Wanted, for_each_plan};
use crate::settings::Settings;
use crate::time::{from_system, to_system, written};
use data_bridge_kv::internal::{History, Link, Role};
use data_bridge_kv::{Error, ErrorKind, Options, Result};
use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::time::SystemTime;

/// What to restore. By default it is every tenant, with all that has been shipped.
#[derive(Clone, Debug, Default)]
pub struct Restore {
    time_us: Option<u64>,
    /// Its name in the copy, and its name in the store.
    tenant: Option<(String, String)>,
}

impl Restore {
    /// Every tenant, with all that has been shipped.
    #[must_use]
    pub fn new() -> Restore {
        Restore::default()
    }

    /// Leaves out every commit after `time`, by the writer's clock.
    #[must_use]
    pub fn at(self, time: SystemTime) -> Restore {
        Restore { time_us: Some(from_system(time)), ..self }
    }

    /// Only this tenant.
    #[must_use]
    pub fn tenant(self, name: &str) -> Restore {
        self.tenant_as(name, name)
    }

    /// Only this tenant, under another name.
    #[must_use]
    pub fn tenant_as(self, name: &str, new_name: &str) -> Restore {
        Restore { tenant: Some((name.to_owned(), new_name.to_owned())), ..self }
    }

    fn until_us(&self) -> u64 {
        self.time_us.unwrap_or(u64::MAX)
    }

    fn name_for<'a>(&'a self, name: &'a str) -> &'a str {
        self.tenant.as_ref().map_or(name, |(_, new_name)| new_name)
    }
}

/// What a restore has made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Restored {
    /// How many tenants.
    pub tenants: u64,
    /// The size of what was fetched for them.
    pub bytes: u64,
    /// The moment that was asked for, or that of the newest object if it is earlier.
    pub time: SystemTime,
    /// The tenants that were waiting for a snapshot at that moment. Each is as it was at the time
    /// beside it, or is absent if it had never been shipped.
    pub behind: Vec<(String, SystemTime)>,
}

/// The tenants that a restore is of.
struct Found {
    head: Pack,
    catalog: Catalog,
}

impl Found {
    fn read(log: &Log, what: &Restore) -> Result<Found> {
        let (head, url) = (log.existing_head()?, &log.url);
        let not_found = |message| Err(Error::new(ErrorKind::NotFound, message));
        match head.header.since_us {
            None => return Err(log.not_whole()),
            Some(since_us) if what.until_us() < since_us => {
                let (asked, since) = (written(what.until_us()), written(since_us));
                return not_found(format!("{url} reaches back to {since}, and not to {asked}"));
            }
            Some(_) => {}
        }
        let only = what.tenant.as_ref().map(|(name, _)| &**name);
        let catalog = Catalog::read(log, &head, what.until_us(), only)?;
        let when = what.time_us.map(|it| format!(" as of {}", written(it))).unwrap_or_default();
        match only.map(|name| (name, catalog.entries.get(name))) {
            Some((name, None)) => not_found(format!("{url} has no tenant {name:?}{when}")),
            Some((name, Some(entry))) if entry.base.is_none() => {
                not_found(format!("{url} has no snapshot of tenant {name:?} yet{when}"))
            }
            _ => Ok(Found { head, catalog }),
        }
    }

    fn wanted(&self) -> Vec<Wanted<'_>> {
        let entries = self.catalog.entries.iter();
        entries.filter_map(|(name, entry)| Wanted::new(name, entry, None)).collect()
    }

    fn report(&self, what: &Restore) -> Restored {
        let behind = |(name, since_us): (&String, u64)| (name.clone(), to_system(since_us));
        Restored {
            tenants: self.wanted().len() as u64,
            bytes: self.catalog.entries.values().map(|entry| entry.bytes()).sum(),
            time: to_system(what.until_us().min(self.head.header.time_us)),
            behind: self.catalog.broken().map(behind).collect(),
        }
    }
}

/// Makes a new store in `dir`. One that has all that was shipped can later follow or take over.
pub fn restore(
    (log, settings): (&Log, &Settings),
    what: &Restore,
    (dir, options): (&Path, Options),
) -> Result<Restored> {
    let found = Found::read(log, what)?;
    let replica = new_store((Some(dir), options), |replica| {
        let settings = settings.fitted_to(replica.budget_bytes());
        for_each_plan((log, &settings), &found.wanted(), |plan, fetcher| {
            load(replica, (plan, what.name_for(plan.name)), what.until_us(), fetcher)
        })?;
        replica.raise_floor(floor_above(found.head.header.high_water, replica.now_us()))?;
        let (history, seen) = (found.head.header.history, Some(Seen::of(&found.head)));
        let link = Note { history, seen, ..Note::default() }.link(Role::Restored, &log.url, 0);
        let is_whole = what.tenant.is_none() && what.time_us.is_none();
        replica.finish(is_whole.then_some(Link { is_settled: true, ..link }))?;
        Ok(replica.clone())
    })?;
    replica.store.close().map(|()| found.report(what))
}

/// Has `load` make each tenant, under the name that it is given, in a store that is in use.
pub fn restore_with(
    source: (&Log, &Settings),
    what: &Restore,
    taken_names: &[String],
    mut load: impl FnMut(&str, History, &mut dyn io::Read) -> Result<()>,
) -> Result<Restored> {
    let found = Found::read(source.0, what)?;
    let wanted = found.wanted();
    let names = BTreeSet::from_iter(wanted.iter().map(|it| what.name_for(it.name)));
    if let Some(name) = taken_names.iter().find(|name| names.contains(name.as_str())) {
        let advice = "drop it, or restore under another name";
        let message = format!("the store has a tenant {name:?} already; {advice}");
        return Err(Error::new(ErrorKind::AlreadyExists, message));
    }
    let floor = floor_above(found.head.header.high_water, from_system(SystemTime::now()));
    for_each_plan(source, &wanted, |plan, fetcher| {
        let history = plan.history(what.until_us(), floor);
        let name = what.name_for(plan.name);
        fetcher.stream(plan.extents().count(), |input| load(name, history, input))
    })?;
    Ok(found.report(what))
}
