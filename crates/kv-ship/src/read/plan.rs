//! Works out which extents bring each tenant to the latest place in its entry.
//!
//! Tenants are planned in groups, in the order of their names. Neighbours by name are neighbours
//! in every pack, so a group takes few requests.

use super::fetcher::Fetcher;
use super::log::Log;
use crate::format::{Entry, Extent, Mark, Snapshot};
use crate::settings::Settings;
use data_bridge_kv::Result;
use data_bridge_kv::internal::History;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, VecDeque};

/// A group ends with the tenant that takes it to either of these.
const GROUP_TENANTS: usize = 1024;
const GROUP_PIECES: u64 = 100_000;
const PAGES_AT_ONCE: usize = 16;

/// How far a copy of a tenant has got. It is stored with the tenant's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub mark: Mark,
    /// The checksum of the next piece, and how many of its commits have been applied.
    pub partly: Option<(u64, u64)>,
}

impl Position {
    pub fn at(mark: Mark) -> Position {
        Position { mark, partly: None }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Wanted<'a> {
    pub name: &'a str,
    pub entry: &'a Entry,
    base: &'a Snapshot,
    position: Option<Position>,
}

impl<'a> Wanted<'a> {
    /// `None` for a tenant that awaits its first snapshot.
    pub fn new(name: &'a str, entry: &'a Entry, position: Option<Position>) -> Option<Wanted<'a>> {
        let base = entry.base.as_ref()?;
        let kept = base.from.pieces..=entry.whole().pieces;
        let position = position.filter(|it| kept.contains(&it.mark.pieces));
        Some(Wanted { name, entry, base, position })
    }

    fn start(&self) -> Mark {
        self.position.map_or(self.base.from, |position| position.mark)
    }

    fn bytes(&self) -> u64 {
        let after = |it: Position| self.entry.whole().bytes.saturating_sub(it.mark.bytes);
        self.position.map_or(self.entry.bytes(), after)
    }
}

#[derive(Debug)]
pub struct Plan<'a> {
    pub name: &'a str,
    /// Where the copy goes on from. Without one, the tenant is made anew.
    pub position: Option<Position>,
    pub snapshot: &'a [Extent],
    pub pieces: Vec<Extent>,
    pub end: Mark,
}

impl Plan<'_> {
    /// What the extents hold, for a tenant that is made anew.
    pub fn history(&self, until_us: u64, floor: u64) -> History {
        let (has_dump, pieces) = (!self.snapshot.is_empty(), self.pieces.len() as u64);
        History { has_dump, pieces, until_us, floor }
    }

    pub fn extents(&self) -> impl Iterator<Item = Extent> {
        self.snapshot.iter().chain(&self.pieces).copied()
    }
}

/// Gives `carry_out` each tenant's plan, and a fetcher from which it must take all of that plan's extents.
pub fn for_each_plan(
    (log, settings): (&Log, &Settings),
    mut wanted: &[Wanted<'_>],
    mut carry_out: impl FnMut(&Plan<'_>, &mut Fetcher<'_>) -> Result<()>,
) -> Result<()> {
    let total_bytes = wanted.iter().map(Wanted::bytes).fold(0, u64::saturating_add);
    let mut done_bytes = 0;
    let mut progress = |bytes| {
        done_bytes += bytes;
        settings.progress.iter().for_each(|tell| tell(done_bytes, total_bytes.max(done_bytes)));
    };
    while !wanted.is_empty() {
        let mut pieces = 0_u64;
        let has_room = |it: &&Wanted<'_>| {
            let more = it.entry.tip.pieces.saturating_sub(it.start().pieces).min(GROUP_PIECES);
            pieces += more;
            pieces - more < GROUP_PIECES
        };
        let (group, rest) =
            wanted.split_at(wanted.iter().take(GROUP_TENANTS).take_while(has_room).count());
        let plans = plans(log, group)?;
        let extents = plans.iter().flat_map(Plan::extents).collect();
        let mut fetcher = Fetcher::new(log, (extents, settings.object_bytes), &mut progress);
        plans.iter().try_for_each(|plan| carry_out(plan, &mut fetcher))?;
        wanted = rest;
    }
    Ok(())
}

fn plans<'a>(log: &Log, group: &[Wanted<'a>]) -> Result<Vec<Plan<'a>>> {
    let mut planned = Vec::new();
    for (wanted, pieces) in group.iter().zip(pieces_of(log, group)?) {
        let Wanted { name, entry, base, position } = *wanted;
        let partly = position.and_then(|it| it.partly);
        let fits = pieces.iter().fold(wanted.start(), Mark::after) == entry.whole()
            && partly.is_none_or(|(sum, _)| pieces.first().is_some_and(|next| next.sum == sum));
        match position {
            _ if fits => {
                let snapshot = if position.is_some() { &[][..] } else { &base.extents };
                planned.push(Plan { name, position, snapshot, pieces, end: entry.whole() });
            }
            // The copy is of an earlier tenant with this name, or from before a break.
            Some(_) => planned.extend(plans(log, &[Wanted { position: None, ..*wanted }])?),
            None => return Err(log.fault("log", &format!("lacks changes of tenant {name:?}"))),
        }
    }
    Ok(planned)
}

/// Follows each entry back through the directories, as far as its start.
fn pieces_of(log: &Log, group: &[Wanted<'_>]) -> Result<Vec<Vec<Extent>>> {
    struct Walk {
        pieces: VecDeque<Extent>,
        /// How many pieces come before those.
        first: u64,
        next_page: Option<Extent>,
    }
    let next_page = |wanted: &Wanted<'_>, entry: &Entry| {
        entry.earlier.filter(|_| entry.first_recent() > wanted.start().pieces)
    };
    let mut walks = Vec::from_iter(group.iter().map(|it| Walk {
        pieces: it.entry.recent.clone().into(),
        first: it.entry.first_recent(),
        next_page: next_page(it, it.entry),
    }));
    loop {
        // Taking the newest first lets the walks meet, so that no page is read twice.
        let needed = BTreeSet::from_iter(walks.iter().filter_map(|walk| walk.next_page));
        let extents = Vec::from_iter(needed.into_iter().rev().take(PAGES_AT_ONCE));
        if extents.is_empty() {
            break;
        }
        let stored = log.start_fetching(extents.clone())()?;
        for page in log.decode_pages(extents.into_iter().zip(stored).collect())? {
            let walks = group.iter().zip(&mut walks);
            for (wanted, walk) in walks.filter(|(_, walk)| walk.next_page == Some(page.extent)) {
                let record = page.records.iter().find(|record| record.name == wanted.name);
                let entry = record
                    .and_then(|record| record.entry.as_ref())
                    .filter(|it| it.tip.pieces == walk.first && it.first_recent() < walk.first)
                    .ok_or_else(|| log.damaged(page.extent.object))?;
                entry.recent.iter().rev().for_each(|piece| walk.pieces.push_front(*piece));
                (walk.first, walk.next_page) = (entry.first_recent(), next_page(wanted, entry));
            }
        }
    }
    let trimmed = |(wanted, walk): (&Wanted<'_>, Walk)| {
        let needed = wanted.start().pieces..wanted.entry.whole().pieces;
        let numbered = walk.pieces.into_iter().zip(walk.first..=u64::MAX);
        numbered.filter(|(_, nth)| needed.contains(nth)).map(|(piece, _)| piece).collect()
    };
    Ok(group.iter().zip(walks).map(trimmed).collect())
}
