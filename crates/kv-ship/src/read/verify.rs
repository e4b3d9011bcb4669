//! Reads every object of a copy, and checks that none is missing.

use super::catalog::Catalog;
use super::log::{Log, MARKER_TEXT, trailer_of};
use crate::format::{BLOBS, BlobId, Extent, Header, LOG, Object, Pack, Page, What, checksum};
use crate::objects::{Found, MARKER, Part};
use crate::settings::Settings;
use crate::time::to_system;
use data_bridge_kv::{Error, ErrorKind, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

const OBJECTS_AT_ONCE: usize = 64;

/// What [`Remote::verify`](crate::Remote::verify) found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Verified {
    /// The objects that were read.
    pub objects: u64,
    /// Their size.
    pub bytes: u64,
    /// A line for each object that is missing, cut or altered. Empty if the copy is sound.
    pub damage: Vec<String>,
    /// The earliest moment that can be restored. `None` until every tenant has been shipped once.
    pub since: Option<SystemTime>,
    /// When the newest object was made.
    pub newest: Option<SystemTime>,
}

pub fn verify(log: &Log, settings: &Settings) -> Result<Verified> {
    let mut tries = 0;
    loop {
        let mut check = Check { log, report: Verified::default(), needed: BTreeMap::new() };
        let head = check.all(settings)?;
        tries += 1;
        // A writer's retention may have removed what was needed when the check began.
        let has_moved = |head: Header| {
            log.head().ok().flatten().is_some_and(|now| now.header.horizon != head.horizon)
        };
        if check.report.damage.is_empty() || tries == 5 || !head.is_some_and(has_moved) {
            return Ok(check.report);
        }
    }
}

struct Check<'a> {
    log: &'a Log,
    report: Verified,
    /// The parts of blobs that a restore could need.
    needed: BTreeMap<Object, BTreeSet<Extent>>,
}

impl Check<'_> {
    /// Takes damage as a finding, and passes any other error on.
    fn noting<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                self.note(&error);
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    fn note(&mut self, error: &Error) {
        self.report.damage.push(error.to_string());
    }

    /// Returns the newest header that can be read.
    fn all(&mut self, settings: &Settings) -> Result<Option<Header>> {
        let (log, mut sizes) = (self.log, BTreeMap::new());
        // A listing may miss what is made while it runs, so the end is fixed first.
        let newest = log.newest_number()?;
        for folder in log.folders()? {
            sizes.append(&mut log.list(&folder)?);
        }
        sizes.retain(|object, _| Some(*object) <= newest.map(Object::Pack));
        let head = self.newest_header(&sizes)?;
        sizes.append(&mut log.list(BLOBS)?);
        if sizes.is_empty() {
            return Err(log.no_store());
        }
        self.check_marker()?;
        let floor = head.as_ref().map_or(0, |head| head.horizon.floor);
        match newest {
            Some(_) => self.note_gaps(floor, &sizes),
            None => self.note(&log.fault(LOG, "is missing")),
        }
        let oldest_directory = head.as_ref().map_or(0, |head| head.horizon.directory);
        let (mut previous, mut catalog) = (None::<Pack>, None);
        self.read_each(settings, &sizes, |check, object, found| match (object, found) {
            (Object::Pack(number), None) if number >= floor => Err(log.missing(object)),
            (_, None) => Ok(()),
            (Object::Blob(id), Some(found)) => check.blob(id, &found.bytes),
            (Object::Pack(number), Some(found)) => {
                let before = previous.take().filter(|it| it.header.number + 1 == number);
                let known = catalog.take().filter(|_| before.is_some());
                let (pack, pages) = check.pack(number, &found)?;
                if number > floor && before.is_some_and(|before| !pack.follows(&before)) {
                    return Err(log.fault(&object.name(), "does not follow the object before it"));
                }
                if number >= oldest_directory {
                    catalog = check.index(known, &pack.header, pages)?;
                }
                previous = Some(pack);
                Ok(())
            }
        })?;
        std::mem::take(&mut self.needed).into_keys().for_each(|it| self.note(&log.missing(it)));
        self.report.since = head.as_ref().and_then(|head| head.since_us).map(to_system);
        self.report.newest = head.as_ref().map(|head| to_system(head.time_us));
        Ok(head)
    }

    fn newest_header(&self, sizes: &BTreeMap<Object, u64>) -> Result<Option<Header>> {
        for (object, _) in sizes.iter().rev().filter(|(_, bytes)| **bytes > 0) {
            let Object::Pack(number) = object else { continue };
            match self.log.pack(*number) {
                Err(error) if error.kind() == ErrorKind::Corrupt => {}
                pack => return Ok(Some(pack?.header)),
            }
        }
        Ok(None)
    }

    fn check_marker(&mut self) -> Result<()> {
        match self.log.read(MARKER.to_owned(), Part::Whole)? {
            Some(found) if found.bytes == MARKER_TEXT => self.count(&found),
            Some(_) => self.note(&self.log.fault(MARKER, "is cut short or altered")),
            None => self.note(&self.log.fault(MARKER, "is missing")),
        }
        Ok(())
    }

    fn count(&mut self, found: &Found) {
        self.report.objects += 1;
        self.report.bytes += found.size_bytes;
    }

    fn note_gaps(&mut self, floor: u64, sizes: &BTreeMap<Object, u64>) {
        let mut expected = floor;
        for (object, _) in sizes.range(Object::Pack(floor)..) {
            let Object::Pack(number) = *object else { break };
            let name = Object::Pack(expected).name();
            match number - expected {
                0 => {}
                1 => self.note(&self.log.fault(&name, "is missing")),
                count => {
                    let what = format!("is missing, with the {} after it", count - 1);
                    self.note(&self.log.fault(&name, &what));
                }
            }
            expected = number + 1;
        }
    }

    /// Packs come before blobs, each kind in its order.
    fn read_each(
        &mut self,
        settings: &Settings,
        sizes: &BTreeMap<Object, u64>,
        mut check: impl FnMut(&mut Self, Object, Option<Found>) -> Result<()>,
    ) -> Result<()> {
        let (total_bytes, mut done_bytes) = (sizes.values().sum(), 0);
        let mut unread = sizes.iter().peekable();
        while unread.peek().is_some() {
            let (mut batch, end_bytes) = (Vec::new(), done_bytes + settings.object_bytes as u64);
            while let Some((object, bytes)) =
                unread.next_if(|_| done_bytes < end_bytes && batch.len() < OBJECTS_AT_ONCE)
            {
                done_bytes += bytes;
                batch.push(*object);
            }
            let parts = batch.iter().map(|object| (object.name(), Part::Whole)).collect();
            for (object, found) in batch.into_iter().zip(self.log.objects.start_reading(parts)()?) {
                found.iter().for_each(|found| self.count(found));
                let outcome = check(self, object, found);
                self.noting(outcome)?;
            }
            settings.progress.iter().for_each(|tell| tell(done_bytes, total_bytes));
        }
        Ok(())
    }

    fn pack(&self, number: u64, found: &Found) -> Result<(Pack, Vec<Page>)> {
        let pack = self.log.pack_in(number, found)?;
        if checksum(&pack.body_end.0) != pack.header.body_sum {
            return Err(self.log.damaged(Object::Pack(number)));
        }
        self.log.pages(&pack).map(|pages| (pack, pages))
    }

    /// Notes the snapshots that the pack names. A directory must say what the events add up to.
    fn index(
        &mut self,
        mut known: Option<Catalog>,
        header: &Header,
        pages: Vec<Page>,
    ) -> Result<Option<Catalog>> {
        let records = || pages.iter().flat_map(|page| &page.records);
        for record in records() {
            let new = record.events.iter().filter_map(|event| match &event.what {
                What::Snapshot(snapshot) if known.is_some() => Some(snapshot),
                _ => None,
            });
            let snapshots = new.chain(record.entry.iter().flat_map(|entry| &entry.base));
            for extent in snapshots.flat_map(|snapshot| &snapshot.extents) {
                self.needed.entry(extent.object).or_default().insert(*extent);
            }
        }
        if let Some(catalog) = known.as_mut().filter(|_| header.is_directory()) {
            catalog.note_writer(header);
            records().for_each(|record| catalog.add_events(header, record));
            let listed = records().filter_map(|it| Some((&it.name, it.entry.as_ref()?)));
            if !listed.eq(&catalog.entries) {
                let name = Object::Pack(header.number).name();
                return Err(self.log.fault(&name, "disagrees with the objects before it"));
            }
        }
        let mut catalog = known.or_else(|| header.is_directory().then(Catalog::default));
        if let Some(catalog) = &mut catalog {
            catalog.add(header, pages);
        }
        Ok(catalog)
    }

    fn blob(&mut self, id: BlobId, bytes: &[u8]) -> Result<()> {
        let needed = self.needed.remove(&Object::Blob(id)).unwrap_or_default();
        let is_sound = bytes.split_last_chunk().is_some_and(|(body, trailer)| {
            *trailer == trailer_of(id, body) && needed.iter().all(|it| it.within(body, 0).is_some())
        });
        if is_sound { Ok(()) } else { Err(self.log.damaged(Object::Blob(id))) }
    }
}
