//! Turns what has happened in the store into events.
//!
//! - A tenant's events come in the order of its log, and only once that is durable.
//! - A volume's position moves only together with the draft, so a pack says how far it reaches.
//! - Changes that the outbox has given up become a break. Nothing is ever passed over in silence.

use super::draft::Draft;
use super::snapshots::Taken;
use crate::format::{Local, Note, What};
use crate::read::Catalog;
use data_bridge_kv::internal::{Fetched, Record as Commit, Replica, Source};
use data_bridge_kv::{Error, ErrorKind, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::mem;

/// After a crash every volume has to be opened, and so many are in each pass.
const CHECKS_IN_A_PASS: usize = 256;

/// A tenant that the log has, or the draft.
#[derive(Debug)]
struct Known {
    local: Local,
    /// `None` if it was dropped before the store was opened.
    source: Option<Source>,
    /// Where this pass stops in its own volume.
    end: Option<u64>,
    /// It is new after each break, and for each tenant of this name.
    epoch: u64,
    /// The time of its last commit in this run.
    last_us: u64,
}

#[derive(Debug)]
pub struct Gatherer {
    replica: Replica,
    pub draft: Draft,
    limit_bytes: usize,
    inherited_below: u64,
    /// The volume that all tenants share, if they do, with its position and where this pass stops.
    shared: Option<Source>,
    pub shared_seq: u64,
    shared_end: u64,
    known: BTreeMap<String, Known>,
    names: BTreeMap<u64, String>,
    epochs: u64,
    /// The store's tenants that are not known, by their ids, and the known ones that it has lost.
    coming: BTreeMap<u64, Source>,
    ending: BTreeSet<String>,
    wants_tenants: bool,
    /// Own volumes: those that this pass has still to read, those that may have records from before
    /// the store was opened, and those that could not be read.
    written: BTreeSet<String>,
    unchecked: BTreeSet<String>,
    pub failed: BTreeMap<String, Error>,
    /// When the last pass began that has read everything.
    pub passed_us: u64,
    /// What happened earlier, at a time that is not known, counts as happening then.
    opened_us: u64,
}

impl Gatherer {
    /// `is_settled` says that no volume has anything to ship from before the store was opened.
    pub fn new(
        replica: &Replica,
        (catalog, note): (&Catalog, &Note),
        (shared_seq, passed_us): (u64, u64),
        (is_settled, limit_bytes): (bool, usize),
    ) -> Result<Gatherer> {
        let mut gatherer = Gatherer {
            replica: replica.clone(),
            draft: Draft::default(),
            limit_bytes,
            inherited_below: note.inherited_below,
            shared: replica.shared_volume(),
            shared_seq,
            shared_end: shared_seq,
            known: BTreeMap::new(),
            names: BTreeMap::new(),
            epochs: 0,
            coming: BTreeMap::new(),
            ending: BTreeSet::new(),
            wants_tenants: true,
            written: BTreeSet::new(),
            unchecked: BTreeSet::new(),
            failed: BTreeMap::new(),
            passed_us,
            opened_us: replica.now_us(),
        };
        let tenants = replica.tenants()?;
        let here = BTreeMap::from_iter(tenants.iter().map(|source| (source.name(), source)));
        for (name, entry) in &catalog.entries {
            let source = here.get(&**name).copied();
            let inherited = source.map(Source::id).filter(|id| *id < note.inherited_below);
            let local = entry.local.unwrap_or(Local { id: inherited.unwrap_or(0), seq: 0 });
            let source = source.filter(|source| source.id() == local.id).cloned();
            if source.is_some() && gatherer.shared.is_none() && !is_settled {
                gatherer.unchecked.insert(name.clone());
            }
            gatherer.know(name, local, source);
        }
        gatherer.shared.iter().for_each(|volume| volume.release(shared_seq));
        Ok(gatherer)
    }

    fn know(&mut self, name: &str, local: Local, source: Option<Source>) {
        self.epochs += 1;
        self.names.insert(local.id, name.to_owned());
        let known = Known { local, source, end: None, epoch: self.epochs, last_us: 0 };
        self.known.insert(name.to_owned(), known);
    }

    pub fn local(&self, name: &str) -> Option<Local> {
        self.known.get(name).map(|known| known.local)
    }

    /// The tenant to dump, and what to show [`Gatherer::register`] afterwards.
    pub fn source(&self, name: &str) -> Option<(Source, u64)> {
        let known = self.known.get(name).filter(|_| !self.failed.contains_key(name))?;
        Some((known.source.clone()?, known.epoch))
    }

    /// The volumes that a pack with events of these tenants has shipped, each with how far.
    pub fn positions<'a>(&self, names: impl Iterator<Item = &'a String>) -> Vec<(Source, u64)> {
        let own = |known: &Known| Some((known.source.clone()?, known.local.seq));
        match &self.shared {
            Some(volume) => vec![(volume.clone(), self.shared_seq)],
            None => names.filter_map(|name| own(self.known.get(name)?)).collect(),
        }
    }

    pub fn has_unchecked(&self) -> bool {
        self.wants_tenants || !self.unchecked.is_empty()
    }

    /// The tenants whose volumes the last pass has not read.
    pub fn unread(&self) -> impl Iterator<Item = &String> {
        self.unchecked.iter().chain(self.failed.keys())
    }

    /// Starts a pass, which will read everything that has happened so far.
    pub fn begin_pass(&mut self, taken: &[Taken]) -> Result<()> {
        let census = self.replica.census(mem::replace(&mut self.wants_tenants, false));
        let census = census.inspect_err(|_| self.wants_tenants = true)?;
        self.shared_end = census.root_end;
        if let Some(tenants) = census.tenants {
            self.ending = self.known.keys().cloned().collect();
            self.coming.clear();
            for source in tenants {
                if self.local(source.name()).is_some_and(|local| local.id == source.id()) {
                    self.ending.remove(source.name());
                } else {
                    self.coming.insert(source.id(), source);
                }
            }
        }
        if self.shared.is_none() {
            self.written.extend(census.written);
            self.written.extend(mem::take(&mut self.failed).into_keys());
            self.written.extend(self.ending.iter().cloned());
            self.written.extend(self.coming.values().map(|source| source.name().to_owned()));
            self.written.extend(taken.iter().map(|taken| taken.name.clone()));
            self.written.extend(self.unchecked.iter().take(CHECKS_IN_A_PASS).cloned());
            for name in &self.written {
                self.known.get_mut(name).into_iter().for_each(|known| known.end = None);
            }
        }
        Ok(())
    }

    /// Goes on with the pass. `false` if the draft is full, and must be shipped first.
    pub fn fill(&mut self) -> Result<bool> {
        if let Some(volume) = self.shared.clone() {
            let mut reached = self.shared_seq;
            let outcome = self.drain(&volume, &mut reached, self.shared_end);
            self.shared_seq = reached;
            if outcome? { self.begin_and_end_all().map(|()| true) } else { Ok(false) }
        } else {
            self.fill_from_own_volumes()
        }
    }

    fn begin_and_end_all(&mut self) -> Result<()> {
        while let Some(id) = self.coming.keys().next().copied() {
            self.begin(id)?;
        }
        self.ending.clone().iter().for_each(|name| self.end(name));
        Ok(())
    }

    fn fill_from_own_volumes(&mut self) -> Result<bool> {
        let coming = self.coming.iter().map(|(id, source)| (source.name().to_owned(), *id));
        let coming = BTreeMap::from_iter(coming);
        while let Some(name) = self.written.first().cloned() {
            let mut outcome = self.drain_own(&name);
            if matches!(outcome, Ok(true)) {
                self.end(&name);
                if let Some(id) = coming.get(&name) {
                    outcome = self.begin(*id).and_then(|()| self.drain_own(&name));
                }
            }
            match outcome {
                Ok(false) => return Ok(false),
                Ok(true) => {}
                Err(error) if error.kind() == ErrorKind::Closed => return Err(error),
                // One tenant's trouble does not hold up the others.
                Err(error) => drop(self.failed.insert(name.clone(), error)),
            }
            self.unchecked.remove(&name);
            self.written.remove(&name);
        }
        Ok(true)
    }

    fn drain_own(&mut self, name: &str) -> Result<bool> {
        let Some(Known { source: Some(volume), local, end, .. }) = self.known.get_mut(name) else {
            return Ok(true);
        };
        let (volume, mut reached) = (volume.clone(), local.seq);
        let end = end.map_or_else(|| volume.opened_at().map(|_| *end.insert(volume.end())), Ok);
        if self.unchecked.remove(name) {
            volume.release(reached);
        }
        let outcome = end.and_then(|end| self.drain(&volume, &mut reached, end));
        self.known.get_mut(name).into_iter().for_each(|known| known.local.seq = reached);
        match outcome {
            // Its last changes have gone with its files.
            Err(_) if volume.dropped_us().is_some() => {
                self.add_break(name, 0);
                Ok(true)
            }
            outcome => outcome,
        }
    }

    /// Takes the volume's records after `reached` and up to `end`. `false` if the draft is full.
    fn drain(&mut self, volume: &Source, reached: &mut u64, end: u64) -> Result<bool> {
        if *reached != end {
            volume.make_durable(end)?;
        }
        while *reached != end {
            if self.draft.bytes >= self.limit_bytes {
                return Ok(false);
            }
            let before = *reached;
            // A volume that ends before its position has been exchanged for an older one.
            match if before < end { volume.fetch(before)? } else { Fetched::Gap } {
                Fetched::Records(bytes) => {
                    for commit in volume.records(&bytes).filter(|commit| commit.seq > before) {
                        if commit.seq <= end {
                            self.add_commit(volume, &commit)?;
                        }
                        *reached = commit.seq.min(end);
                    }
                }
                // The outbox of a dropped tenant keeps only its oldest records.
                Fetched::NothingUpTo(u64::MAX)
                    if (before + 1..=end).contains(&volume.last_seq()) => {}
                Fetched::NothingUpTo(seq) => *reached = seq.min(end),
                Fetched::Gap => {}
            }
            if *reached == before {
                tracing::warn!("unshipped changes were given up, so their tenants need snapshots");
                self.add_breaks(volume, before, before > end)?;
                *reached = end;
            }
        }
        Ok(true)
    }

    fn add_commit(&mut self, volume: &Source, commit: &Commit<'_>) -> Result<()> {
        let id = if self.shared.is_some() { commit.tenant } else { volume.id() };
        self.begin(id)?;
        // A tenant that has come and gone between two passes is never shipped.
        let Some(name) = self.names.get(&id) else { return Ok(()) };
        if !commit.can_be_shipped() {
            self.add_break(&name.clone(), 0);
            return Ok(());
        }
        self.known.get_mut(name).into_iter().for_each(|known| known.last_us = commit.time_us);
        self.draft.add_commit(name, commit)
    }

    /// Adds a break for each tenant of the volume that may have had a record after `reached`.
    fn add_breaks(&mut self, volume: &Source, reached: u64, is_for_all: bool) -> Result<()> {
        if self.shared.is_none() {
            self.add_break(volume.name(), 0);
            return Ok(());
        }
        let is_for_all = is_for_all || reached < volume.opened_at()?;
        let is_hit = |source: &Source| is_for_all || source.last_seq() > reached;
        let hit = |known: &BTreeMap<String, Known>| {
            let hit = known.iter().filter(|(_, it)| it.source.as_ref().map_or(is_for_all, is_hit));
            Vec::from_iter(hit.map(|(name, _)| name.clone()))
        };
        hit(&self.known).iter().for_each(|name| self.add_break(name, 0));
        for source in Vec::from_iter(self.coming.values().filter(|it| is_hit(it)).cloned()) {
            self.begin(source.id())?;
            self.add_break(source.name(), source.made_us());
        }
        Ok(())
    }

    /// The tenant is known to be whole up to `time_us`, if not longer.
    pub fn add_break(&mut self, name: &str, time_us: u64) {
        if let Some(known) = self.known.get_mut(name) {
            self.epochs += 1;
            known.epoch = self.epochs;
            self.draft.add(name, time_us.max(known.last_us).max(self.passed_us), What::Break);
        }
    }

    /// Makes the tenant known, if it is among the coming ones.
    fn begin(&mut self, id: u64) -> Result<()> {
        let Some(source) = self.coming.get(&id).cloned() else { return Ok(()) };
        let is_inherited = id < self.inherited_below;
        let is_empty = !is_inherited && !source.was_loaded()?;
        let has_old_records = is_inherited && self.shared.is_none();
        let seq = if has_old_records { source.opened_at().map(|_| source.end())? } else { 0 };
        if has_old_records {
            source.make_durable(seq)?;
        }
        let (name, made_us) = (source.name(), source.made_us());
        self.end(name);
        self.coming.remove(&id);
        self.know(name, Local { id, seq }, Some(source.clone()));
        self.draft.add(name, made_us, What::Create { is_empty });
        if !is_empty {
            self.add_break(name, made_us);
        }
        Ok(())
    }

    /// Forgets the tenant, if it is among the ending ones.
    fn end(&mut self, name: &str) {
        if let Some(known) = self.ending.remove(name).then(|| self.known.remove(name)).flatten() {
            self.names.remove(&known.local.id);
            let dropped_us = known.source.and_then(|source| source.dropped_us());
            let time_us = dropped_us.unwrap_or(self.opened_us);
            self.draft.add(name, time_us, What::Drop);
        }
    }

    /// Adds a snapshot that was finished before this pass began, once the pass has read everything.
    pub fn register(&mut self, Taken { name, epoch, time_us, snapshot, .. }: Taken) {
        let is_current = self.known.get(&name).is_some_and(|known| known.epoch == epoch);
        if is_current && !self.failed.contains_key(&name) {
            self.draft.add(&name, time_us, What::Snapshot(snapshot));
        }
    }
}
