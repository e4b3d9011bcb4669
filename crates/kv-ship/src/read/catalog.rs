//! The tenants of a copy as of some pack: a directory, with the events of the later packs added.

use super::log::Log;
use crate::format::{Entry, Header, Object, Pack, Page, Record, What};
use data_bridge_kv::Result;
use std::collections::{BTreeMap, BTreeSet};

/// The packs whose indexes are fetched side by side.
const PACKS_AT_ONCE: u64 = 32;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Catalog {
    pub entries: BTreeMap<String, Entry>,
    /// Whose store the entries' local parts are of.
    writer: u64,
}

impl Catalog {
    /// The tenants as of `time_us`, or only the one named. A piece may still hold later commits.
    pub fn read(log: &Log, head: &Pack, time_us: u64, only: Option<&str>) -> Result<Catalog> {
        let last_whole = log.last_pack_at(head, time_us)?.header;
        let (mut catalog, mut ended, mut previous) = (Catalog::default(), BTreeSet::new(), None);
        let mut next = last_whole.directory;
        while next <= head.header.number {
            let packs = log.packs(next..(next + PACKS_AT_ONCE).min(head.header.number + 1))?;
            next += PACKS_AT_ONCE;
            for (stored, pack) in log.stored_pages(&packs, only)?.into_iter().zip(packs) {
                let (header, mut pages) = (&pack.header, log.decode_pages(stored)?);
                if header.history != head.header.history
                    || previous.as_ref().is_some_and(|previous| !pack.follows(previous))
                {
                    let name = Object::Pack(header.number).name();
                    return Err(log.fault(&name, "does not belong with the objects around it"));
                }
                for page in &mut pages {
                    page.records.retain(|record| only.is_none_or(|name| record.name == name));
                }
                if header.number <= last_whole.number {
                    catalog.add(header, pages);
                } else {
                    for record in pages.into_iter().flat_map(|page| page.records) {
                        catalog.add_up_to(header, record, time_us, &mut ended);
                    }
                }
                if header.number >= last_whole.number && header.complete_us > time_us {
                    return Ok(catalog);
                }
                previous = Some(pack);
            }
        }
        Ok(catalog)
    }

    /// The tenants as of `pack`.
    pub fn as_of(log: &Log, pack: &Pack) -> Result<Catalog> {
        Catalog::read(log, pack, u64::MAX, None)
    }

    /// Goes on to the next pack.
    pub fn add(&mut self, header: &Header, pages: Vec<Page>) {
        self.note_writer(header);
        if !header.is_directory() {
            pages.iter().flat_map(|page| &page.records).for_each(|it| self.add_events(header, it));
            return;
        }
        self.entries.clear();
        for Page { extent, records } in pages {
            let kept = |it: Record| Some((it.name, it.entry?.kept_in(extent)));
            self.entries.extend(records.into_iter().filter_map(kept));
        }
    }

    pub fn note_writer(&mut self, header: &Header) {
        if std::mem::replace(&mut self.writer, header.writer) != header.writer {
            self.entries.values_mut().for_each(|entry| entry.local = None);
        }
    }

    pub fn add_events(&mut self, header: &Header, record: &Record) {
        let after = |entry, event| Entry::after(entry, event, (header.number, header.run));
        if let Some(entry) = record.events.iter().fold(self.entries.remove(&record.name), after) {
            let local = record.local.or(entry.local);
            self.entries.insert(record.name.clone(), Entry { local, ..entry });
        }
    }

    /// Once a tenant has had an event that is too late, it is among the `ended` and takes no more.
    fn add_up_to(
        &mut self,
        header: &Header,
        mut record: Record,
        time_us: u64,
        ended: &mut BTreeSet<String>,
    ) {
        let mut has_ended = ended.contains(&record.name);
        record.events.retain(|event| {
            let is_taken = !has_ended && event.time_us <= time_us;
            has_ended = !is_taken
                || matches!(event.what, What::Changes { last_us, .. } if last_us > time_us);
            is_taken
        });
        self.add_events(header, &record);
        ended.extend(has_ended.then_some(record.name));
    }

    /// The tenants that lack changes until their next snapshot, each with the time since when.
    pub fn broken(&self) -> impl Iterator<Item = (&String, u64)> {
        self.entries.iter().filter_map(|(name, entry)| Some((name, entry.broken?.1)))
    }

    /// The earliest of those times.
    pub fn first_break_us(&self) -> Option<u64> {
        self.broken().map(|(_, since_us)| since_us).min()
    }
}
