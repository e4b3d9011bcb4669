//! A writer, without its threads. A pass ships everything that had happened when it began.
//!
//! - A pack that has been sealed is tried again, with the same bytes, until it is stored or its
//!   number turns out to be another writer's. So none is ever skipped.
//! - The store's link names a pack before that is tried, and its outboxes keep the pack's records
//!   until it is stored.

use super::gather::Gatherer;
use super::jobs::{Done, Job, Jobs, RETENTION_STEPS};
use crate::format::{BLOBS, Entry, Extent, Header, Note, Object, Pack, Record, Seen};
use crate::read::{Catalog, Log};
use crate::settings::Settings;
use crate::time::micros;
use bytes::Bytes;
use data_bridge_kv::internal::{Link, Replica, Role, Source};
use data_bridge_kv::{Error, ErrorKind, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A catalog holds each piece until the next directory, so that comes sooner where many tenants are busy.
const MOST_RECENT_RECORDS: usize = 200_000;

struct Sealed {
    pack: Pack,
    bytes: Bytes,
    /// The volumes that it ships, each with how far.
    positions: Vec<(Source, u64)>,
}

/// A store that ships to a copy.
#[derive(derive_more::Debug)]
#[debug("Writer({})", log.url)]
pub struct Writer {
    /// The store.
    pub replica: Replica,
    /// The time of the oldest change that a pass has found and a restore would miss, or `u64::MAX`.
    pub unshipped_us: Arc<AtomicU64>,
    log: Log,
    settings: Settings,
    note: Note,
    /// The newest pack that is stored, and the one after it, if that has been made.
    tip: Pack,
    sealed: Option<Sealed>,
    /// The tenants as of the later of those two.
    catalog: Catalog,
    /// The records that it has taken since the last directory.
    recent_records: usize,
    gatherer: Gatherer,
    jobs: Jobs,
    /// Whether the last pass has failed, and whether it has needed more than one pack.
    is_unfinished: bool,
    is_pressed: bool,
    /// The highest lease token or version that has come with a snapshot.
    high_water: u64,
}

impl Writer {
    /// Goes on from `fence`, which this run has just stored.
    pub(super) fn after(
        fence: Pack,
        (log, settings): (Log, &Settings),
        (replica, note): (Replica, Note),
        is_settled: bool,
    ) -> Result<Writer> {
        let settings = settings.fitted_to(replica.budget_bytes());
        let catalog = Catalog::as_of(&log, &fence)?;
        let reached = (fence.header.shared_seq.max(note.start_seq), fence.header.complete_us);
        let limits = (is_settled, settings.object_bytes);
        let mut gatherer = Gatherer::new(&replica, (&catalog, &note), reached, limits)?;
        for tenant in without_snapshot(&log, &catalog)? {
            tracing::warn!(tenant, "its snapshot is missing from the copy, so it is shipped again");
            gatherer.add_break(tenant, 0);
        }
        Ok(Writer {
            gatherer,
            jobs: Jobs::new(&settings, &fence.header, replica.now_us()),
            unshipped_us: Arc::new(replica.now_us().into()),
            replica,
            log,
            settings,
            note,
            tip: fence,
            sealed: None,
            catalog,
            recent_records: 0,
            is_unfinished: false,
            is_pressed: false,
            high_water: 0,
        })
    }

    /// Whether a pass would have anything to do.
    pub fn has_work(&self) -> bool {
        self.is_unfinished
            || self.is_catching_up()
            || !self.jobs.taken.is_empty()
            || !self.gatherer.failed.is_empty()
            || self.replica.news_since_us().is_some()
    }

    /// Whether the next pass should not wait for the end of the interval.
    pub fn is_catching_up(&self) -> bool {
        let heals = |name| self.catalog.entries.get(name).is_some_and(|it| it.broken.is_some());
        self.is_pressed
            || self.gatherer.has_unchecked()
            || self.jobs.taken.iter().any(|taken| heals(&taken.name))
    }

    /// The tenants of which the last pass could not ship everything.
    pub fn behind(&self) -> BTreeSet<String> {
        let broken = self.catalog.broken().map(|(name, _)| name);
        broken.chain(self.gatherer.unread()).cloned().collect()
    }

    /// Whether every tenant has been shipped once, so that the copy can be restored.
    pub fn is_whole(&self) -> bool {
        self.tip.header.since_us.is_some()
    }

    /// What is failing, although passes succeed.
    pub fn trouble(&self) -> Option<Error> {
        let of_tenant = self.gatherer.failed.first_key_value().map(|(name, error)| {
            Error::new(error.kind(), format!("cannot ship tenant {name:?}: {error}"))
        });
        of_tenant.or_else(|| self.jobs.trouble())
    }

    /// Whether the last pass has failed to read some tenant's volume.
    pub fn has_unreadable_tenant(&self) -> bool {
        !self.gatherer.failed.is_empty()
    }

    /// The number of the newest pack.
    pub fn number(&self) -> u64 {
        self.tip.header.number
    }

    /// Ships all that has happened, but for the tenants that are then [behind](Writer::behind).
    pub fn pass(&mut self) -> Result<()> {
        (self.is_unfinished, self.is_pressed) = (true, false);
        self.send()?;
        let began_us = self.replica.now_us();
        self.unshipped_us.fetch_min(self.replica.news_since_us().unwrap_or(began_us), Relaxed);
        self.gatherer.begin_pass(&self.jobs.taken)?;
        while !self.gatherer.fill()? {
            self.is_pressed = true;
            self.seal(None)?;
            self.send()?;
        }
        for taken in mem::take(&mut self.jobs.taken) {
            self.high_water = self.high_water.max(taken.highest_number);
            self.gatherer.register(taken);
        }
        let has_read_all = self.gatherer.unread().next().is_none();
        let is_first_whole = !self.is_whole() && self.behind().is_empty();
        if !self.gatherer.draft.is_empty() || is_first_whole {
            self.seal(has_read_all.then_some(began_us))?;
            self.send()?;
        }
        if has_read_all {
            self.gatherer.passed_us = began_us;
            self.unshipped_us.store(self.catalog.first_break_us().unwrap_or(u64::MAX), Relaxed);
        }
        self.is_unfinished = false;
        Ok(())
    }

    /// With `passed_us`, the pack ends a pass that began then and has read every volume.
    fn seal(&mut self, passed_us: Option<u64>) -> Result<()> {
        let draft = mem::take(&mut self.gatherer.draft);
        let (first_us, last_us) = draft.span_us.unwrap_or((u64::MAX, 0));
        self.unshipped_us.fetch_min(first_us, Relaxed);
        (self.jobs.is_active, self.jobs.has_breaks) = (true, true);
        let mut header = self.next_header(last_us);
        let (body, mut records) = draft.lay_out(header.number)?;
        for record in &mut records {
            record.local = self.gatherer.local(&record.name);
            self.catalog.add_events(&header, record);
        }
        let positions = self.gatherer.positions(records.iter().map(|record| &record.name));
        header.shared_seq = self.gatherer.shared_seq;
        if let Some(passed_us) = passed_us {
            let first_break_us = self.catalog.first_break_us();
            header.complete_us = passed_us.min(first_break_us.unwrap_or(u64::MAX));
            header.since_us =
                header.since_us.or(first_break_us.is_none().then_some(header.time_us));
        }
        self.recent_records += records.len();
        if header.number - header.directory >= self.settings.directory_packs
            || self.recent_records > MOST_RECENT_RECORDS
            || header.time_us - header.directory_us
                >= micros(self.settings.retention / RETENTION_STEPS)
        {
            (header.directory, header.directory_us) = (header.number, header.time_us);
            (records, self.recent_records) = (self.with_all_entries(records), 0);
        }
        let (pack, pages, bytes) = Pack::seal(header, body, (records, self.settings.page_tenants));
        if pack.header.is_directory() {
            self.catalog.add(&pack.header, pages);
        }
        self.sealed = Some(Sealed { pack, bytes, positions });
        Ok(())
    }

    fn next_header(&mut self, last_event_us: u64) -> Header {
        let mut header = self.tip.next_header(self.replica.now_us().max(last_event_us));
        header.high_water =
            header.high_water.max(self.high_water).max(self.replica.highest_number());
        self.jobs.publish(&mut header);
        header
    }

    fn with_all_entries(&self, records: Vec<Record>) -> Vec<Record> {
        let mut all = BTreeMap::from_iter(records.into_iter().map(|it| (it.name.clone(), it)));
        for (name, entry) in &self.catalog.entries {
            let blank = || Record { name: name.clone(), ..Record::default() };
            all.entry(name.clone()).or_insert_with(blank).entry = Some(entry.clone());
        }
        all.into_values().collect()
    }

    fn link(&self, role: Role) -> Link {
        let link = self.note.link(role, &self.log.url, self.settings.backlog_bytes);
        Link { shipped_seq: self.tip.header.shared_seq, ..link }
    }

    fn send(&mut self) -> Result<()> {
        let Some(Sealed { pack, bytes, .. }) = &self.sealed else { return Ok(()) };
        if pack.header.is_directory() {
            self.log.check_marker()?;
        }
        self.note.intents = vec![(pack.header.run, pack.header.number)];
        self.replica.save_link(self.link(Role::Shipping))?;
        if !self.log.create(Object::Pack(pack.header.number), bytes)? {
            // The store refuses writes even if this cannot be saved.
            let _ = self.replica.save_link(self.link(Role::Fenced));
            return Err(fenced(&self.log.url));
        }
        if let Some(Sealed { pack, positions, .. }) = self.sealed.take() {
            positions.iter().for_each(|(volume, seq)| volume.release(*seq));
            (self.note.seen, self.tip) = (Some(Seen::of(&pack)), pack);
        }
        Ok(())
    }

    /// Whether another writer has taken over. No pass can succeed after that.
    pub fn is_fenced(&self) -> bool {
        self.replica.link().is_some_and(|link| link.role == Role::Fenced)
    }

    /// The job that is due, unless the last has not been [finished](Writer::finish_job).
    pub fn next_job(&mut self) -> Option<Job> {
        let (tenants, now_us) = ((&self.catalog, &self.gatherer), self.replica.now_us());
        (!self.is_unfinished).then(|| self.jobs.next((&self.log, &self.tip), tenants, now_us))?
    }

    /// The next pack tells of what the job has done.
    pub fn finish_job(&mut self, done: Done) {
        self.jobs.finish(done, self.replica.now_us());
    }

    /// Says that the next writer need not take over. The store has [stopped its
    /// writes](Replica::stop_writes), and a pass has then left no tenant behind.
    pub fn close(&mut self) -> Result<()> {
        if self.sealed.is_none() && !self.tip.header.is_closed {
            let header = Header { is_closed: true, ..self.next_header(0) };
            let (pack, bytes) = Pack::seal_empty(header);
            self.sealed = Some(Sealed { pack, bytes, positions: Vec::new() });
        }
        self.send()?;
        self.replica.save_link(Link { is_settled: true, ..self.link(Role::Shipping) })
    }
}

/// The tenants whose snapshots are in blobs that are missing or cut short.
fn without_snapshot<'a>(log: &Log, catalog: &'a Catalog) -> Result<Vec<&'a String>> {
    let sizes = log.list(BLOBS)?;
    let is_lost = |it: &Extent| sizes.get(&it.object).is_none_or(|bytes| *bytes < it.end());
    let has_lost = |entry: &Entry| entry.base.iter().flat_map(|base| &base.extents).any(is_lost);
    Ok(catalog.entries.iter().filter(|(_, entry)| has_lost(entry)).map(|(name, _)| name).collect())
}

pub(super) fn fenced(url: &str) -> Error {
    let message = format!(
        "the store is stale and fenced, as another writer has taken over {url}; whatever it \
         had not shipped is missing there. Set it aside, and give an empty directory to restore into"
    );
    Error::new(ErrorKind::ReadOnly, message)
}
