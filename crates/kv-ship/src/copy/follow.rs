//! A follower, without its thread. It asks for the next pack by name, and applies it.
//!
//! Each tenant stores its own position with its rows, so after any failure it is enough to compare
//! those with the newest catalog.

use super::tenants::{bring_up, new_store};
use crate::format::{Note, Pack, Seen, floor_of_follower};
use crate::read::{Catalog, Log};
use crate::settings::Settings;
use data_bridge_kv::internal::{Link, Replica, Role};
use data_bridge_kv::{Error, ErrorKind, Options, Result};
use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

/// A store that takes its changes from a copy.
#[derive(derive_more::Debug)]
#[debug("Follow({})", log.url)]
pub struct Follow {
    /// The store.
    pub replica: Replica,
    pub(crate) log: Log,
    pub(crate) settings: Settings,
    pub(crate) note: Note,
    /// Whether every tenant has got at least as far as the pack that the note has seen.
    trusts_note: bool,
    /// The pack that all tenants are at, and its catalog. `None` after a failure.
    at: Option<(Pack, Catalog)>,
}

impl Follow {
    /// Opens or makes the store, and brings it up to the newest pack.
    pub(crate) fn start(
        (log, settings): (Log, &Settings),
        (dir, options): (Option<&Path>, Options),
    ) -> Result<Follow> {
        let head = log.existing_head()?;
        match dir.map(|dir| Replica::exists(&options, dir)).transpose()? {
            Some(true) => {
                Follow::resume((log, settings), Replica::open(options, dir, false)?, head)
            }
            _ => Follow::make((log, settings), (dir, options), head),
        }
    }

    fn new((log, settings): (Log, &Settings), replica: Replica, note: Note) -> Follow {
        let settings = settings.fitted_to(replica.budget_bytes());
        Follow { replica, log, settings, note, trusts_note: false, at: None }
    }

    pub(crate) fn make(
        source: (Log, &Settings),
        place: (Option<&Path>, Options),
        head: Pack,
    ) -> Result<Follow> {
        new_store(place, |replica| {
            let note = Note { history: head.header.history, ..Note::default() };
            let mut follow = Follow::new(source, replica.clone(), note);
            follow.catch_up_to(head)?;
            replica.finish(Some(follow.link())).map(|()| follow)
        })
    }

    /// The note of a store that holds nothing but what has come from this copy.
    pub(crate) fn admit(log: &Log, link: Option<&Link>, head: &Pack) -> Result<Note> {
        let url = &log.url;
        let refuse = |why: String| {
            let advice = "check the URL, or give an empty directory to restore into";
            Err(Error::new(ErrorKind::Conflict, format!("the store {why}; {advice}")))
        };
        let Some(link) = link else {
            return refuse(format!("is from another history than the one at {url}"));
        };
        let note = Note::of(link)?;
        note.check_copy(url, &head.header)?;
        match link.role {
            Role::Shipping | Role::Fenced => {
                refuse(format!("has been a writer, and may hold changes that {url} lacks"))
            }
            Role::Restored if !link.is_settled => {
                refuse(format!("has been written to since it was restored from {url}"))
            }
            Role::Restored | Role::Following => Ok(note),
        }
    }

    pub(crate) fn resume(source: (Log, &Settings), replica: Replica, head: Pack) -> Result<Follow> {
        let link = replica.link();
        let note = Follow::admit(&source.0, link.as_ref(), &head)?;
        let mut follow = Follow::new(source, replica, note);
        follow.trusts_note = link.is_some_and(|link| link.is_settled);
        follow.replica.save_link(follow.link())?;
        follow.catch_up_to(head).map(|()| follow)
    }

    pub(crate) fn link(&self) -> Link {
        self.note.link(Role::Following, &self.log.url, 0)
    }

    /// Applies the next pack. `false` if there is none yet.
    pub fn step(&mut self) -> Result<bool> {
        let Some((tip, _)) = &self.at else { return self.look_again() };
        let Some(next) = self.log.find_pack(tip.header.number + 1)? else { return Ok(false) };
        let Some((_, mut catalog)) = self.at.take().filter(|(tip, _)| next.follows(tip)) else {
            return self.look_again();
        };
        let pages = self.log.pages(&next)?;
        let changed =
            pages.iter().flat_map(|page| &page.records).filter(|it| !it.events.is_empty());
        let names = changed.map(|record| record.name.clone()).collect();
        catalog.add(&next.header, pages);
        self.go_to(next, catalog, &names).map(|()| true)
    }

    /// As [`Follow::step`], unless the pack that it is at has been deleted.
    pub fn check_and_step(&mut self) -> Result<bool> {
        let number = self.at.as_ref().map(|(tip, _)| tip.header.number);
        let found = number.map(|number| self.log.find_pack(number)).transpose()?.flatten();
        if found.is_some() { self.step() } else { self.look_again() }
    }

    /// Goes straight to the newest pack, as retention may have removed the next. `false` if it is there already.
    pub fn look_again(&mut self) -> Result<bool> {
        let head = self.log.existing_head()?;
        if self.at.as_ref().is_some_and(|(tip, _)| tip.sum == head.sum) {
            return Ok(false);
        }
        self.catch_up_to(head).map(|()| true)
    }

    pub(crate) fn catch_up_to(&mut self, head: Pack) -> Result<()> {
        self.at = None;
        self.note.check_copy(&self.log.url, &head.header)?;
        let catalog = Catalog::as_of(&self.log, &head)?;
        let mut unchanged_up_to = None;
        if let Some(seen) = self.note.seen.filter(|_| self.trusts_note) {
            let found = self.log.find_pack(seen.number)?;
            unchanged_up_to = found.filter(|pack| pack.sum == seen.sum).map(|_| seen.number);
        }
        self.trusts_note = unchanged_up_to.is_some();
        let changed = catalog.entries.iter().filter(|(_, it)| Some(it.last_pack) > unchanged_up_to);
        let mut names = BTreeSet::from_iter(changed.map(|(name, _)| name.clone()));
        let here = self.replica.store.tenants()?;
        names.extend(here.into_iter().filter(|name| !catalog.entries.contains_key(name)));
        self.go_to(head, catalog, &names)
    }

    fn go_to(&mut self, pack: Pack, catalog: Catalog, names: &BTreeSet<String>) -> Result<()> {
        self.replica.raise_floor(floor_of_follower(pack.header.high_water))?;
        bring_up(&self.replica, (&self.log, &self.settings), &catalog, names)?;
        (self.note.seen, self.trusts_note) = (Some(Seen::of(&pack)), true);
        self.at = Some((pack, catalog));
        Ok(())
    }

    /// For how long the tenant that has waited longest for a snapshot has done so.
    pub(crate) fn longest_break(&self) -> Duration {
        let since_us = self.at.as_ref().and_then(|(_, catalog)| catalog.first_break_us());
        Duration::from_micros(since_us.map_or(0, |it| self.replica.now_us().saturating_sub(it)))
    }

    /// Notes how far all tenants have got, so that the next start opens only those that have changed.
    pub fn settle(&self) -> Result<()> {
        self.replica.store.checkpoint()?;
        self.replica.save_link(Link { is_settled: self.trusts_note, ..self.link() })
    }
}
