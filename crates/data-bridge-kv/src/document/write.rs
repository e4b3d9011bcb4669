//! Every change to a document, with its index entries, inside one transaction.
//!
//! A change does all that can refuse it before its first write, so a caller that handles the error
//! can still commit its transaction.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use smallvec::SmallVec;

use super::index::entry::{self, Entries, Entry};
use super::index::schema::{Index, Schema, State};
use super::json::Patch;
use super::json::order::Key;
use super::record::{self, Document, Draft};
use super::version::Version;
use crate::model::Expiry;
use crate::observe::{Effect, Operation};
use crate::{Error, ErrorKind, Family, Result, Transaction, Value};

/// A document's row and expiry.
type Row<'a> = (&'a [u8], Expiry);

pub(crate) struct Writer<'a> {
    txn: &'a mut Transaction,
    family: &'a Family,
    pub(super) schema: Schema,
    schema_changed: bool,
}

/// The writes to indexes that one change needs. An entry without a row is deleted.
type EntryWrites = SmallVec<[(Key, Option<SmallVec<[u8; 24]>>); 4]>;

impl<'a> Writer<'a> {
    pub(super) fn new(txn: &'a mut Transaction, family: &'a Family) -> Result<Writer<'a>> {
        let schema = Schema::load(txn, family)?;
        Ok(Writer { txn, family, schema, schema_changed: false })
    }

    pub(super) fn put(
        &mut self,
        id: &str,
        draft: &mut Draft,
        ttl: Option<Duration>,
    ) -> Result<Version> {
        let (key, old) = self.read(id)?;
        self.note(&key, Effect::new(Operation::Set, draft.json_bytes()).until(ttl));
        self.store(&key, old.as_ref(), draft, self.expiry(ttl))
    }

    /// A `put` that skips the read if no index needs the old document. Without the read it cannot
    /// detect a concurrent write with a greater version, so the caller must be the only writer.
    pub(super) fn overwrite(&mut self, id: &str, draft: &mut Draft) -> Result<()> {
        if self.schema.live().next().is_some() {
            return self.put(id, draft, None).map(drop);
        }
        self.store(&record::checked_key(id)?, None, draft, Expiry::NEVER).map(drop)
    }

    pub(super) fn insert(
        &mut self,
        id: &str,
        draft: &mut Draft,
        ttl: Option<Duration>,
    ) -> Result<Version> {
        let (key, None) = self.read(id)? else {
            let name = self.family.name();
            let message = format!("collection {name:?} already has a document {id:?}");
            return Err(Error::new(ErrorKind::AlreadyExists, message));
        };
        self.note(&key, Effect::new(Operation::Create, draft.json_bytes()).until(ttl));
        self.store(&key, None, draft, self.expiry(ttl))
    }

    pub(super) fn add(&mut self, draft: &mut Draft, ttl: Option<Duration>) -> Result<String> {
        loop {
            let id = format!("{:016x}", u64::from(self.next_version()));
            if let (key, None) = self.read(&id)? {
                self.note(&key, Effect::new(Operation::Create, draft.json_bytes()).until(ttl));
                self.store(&key, None, draft, self.expiry(ttl))?;
                return Ok(id);
            }
        }
    }

    pub(super) fn replace(
        &mut self,
        id: &str,
        expected: Version,
        draft: &mut Draft,
    ) -> Result<Option<Version>> {
        let (key, old) = self.read(id)?;
        self.note(&key, Effect::new(Operation::Modify, draft.json_bytes()));
        match old {
            Some(old) if record::version_in(&old.0) == Some(expected) => {
                self.store(&key, Some(&old), draft, old.1).map(Some)
            }
            _ => Ok(None),
        }
    }

    pub(super) fn patch(&mut self, id: &str, patch: &Patch) -> Result<Document> {
        let (key, Some(old)) = self.read(id)? else {
            let message = format!("collection {:?} has no document {id:?}", self.family.name());
            return Err(Error::new(ErrorKind::NotFound, message));
        };
        let mut draft = Draft::patched(&old.0, patch)?;
        self.note(&key, Effect::new(Operation::Modify, draft.json_bytes()));
        let version = self.store(&key, Some(&old), &mut draft, old.1)?;
        Document::new(id.as_bytes(), draft.stamp(version))
    }

    pub(super) fn delete(&mut self, id: &str) -> Result<bool> {
        let (key, old) = self.read(id)?;
        self.note(&key, Effect::new(Operation::Delete, 0));
        let Some((row, expiry)) = old else { return Ok(false) };
        self.change(&key, Some((&row, expiry)), None)?;
        Ok(true)
    }

    /// Sets or removes the expiry, keeping the version. Returns whether there was anything to change.
    pub(super) fn expire(&mut self, id: &str, ttl: Option<Duration>) -> Result<bool> {
        let (key, old) = self.read(id)?;
        self.note(&key, Effect::new(Operation::Expire, 0).until(ttl));
        match old {
            Some((row, old)) if ttl.is_some() || old != Expiry::NEVER => {
                self.change(&key, Some((&row, old)), Some((&row, self.expiry(ttl))))?;
                Ok(true)
            }
            _ => Ok(false),
        }
    }

    /// Gives the document at `key`, if it still exists, its entries in the index at `position`.
    pub(super) fn backfill(&mut self, position: usize, key: &[u8]) -> Result<()> {
        let Some((row, expiry)) = self.txn.get_row(self.family, key)? else { return Ok(()) };
        let mut writes = EntryWrites::new();
        self.plan_entries(position, record::id_in(key), None, Some((&row, expiry)), &mut writes)?;
        self.save_schema()?;
        self.apply(&writes, expiry)
    }

    fn read(&mut self, id: &str) -> Result<(Key, Option<(Value, Expiry)>)> {
        let key = record::checked_key(id)?;
        let old = self.txn.get_row(self.family, &key)?;
        Ok((key, old))
    }

    fn note(&self, key: &[u8], effect: Effect) {
        let effect = || Effect { indexes: self.schema.live().count(), ..effect };
        self.family.note(&self.txn.trail, key, effect);
    }

    fn expiry(&self, ttl: Option<Duration>) -> Expiry {
        ttl.map_or(Expiry::NEVER, |ttl| self.txn.expiry_in(ttl))
    }

    fn next_version(&mut self) -> Version {
        let before = self.schema.grant;
        let version =
            self.schema.grant.next(self.family.tenant.state.env.remote.floor.load(SeqCst));
        self.schema_changed |= self.schema.grant != before;
        version
    }

    fn store(
        &mut self,
        key: &[u8],
        old: Option<&(Value, Expiry)>,
        draft: &mut Draft,
        expiry: Expiry,
    ) -> Result<Version> {
        let version = self.next_version();
        let old = old.map(|(row, expiry)| (&**row, *expiry));
        self.change(key, old, Some((draft.stamp(version), expiry)))?;
        Ok(version)
    }

    fn change(&mut self, key: &[u8], old: Option<Row>, new: Option<Row>) -> Result<()> {
        let mut writes = EntryWrites::new();
        for position in 0..self.schema.indexes.len() {
            self.plan_entries(position, record::id_in(key), old, new, &mut writes)?;
        }
        let entries =
            writes.iter().map(|(key, row)| (&key[..], row.as_deref().unwrap_or_default()));
        self.save_schema()?;
        self.txn.check_room(entries.chain([(key, new.map_or(&[][..], |(row, _)| row))]))?;
        self.apply(&writes, new.map_or(Expiry::NEVER, |(_, expiry)| expiry))?;
        match new {
            Some((row, expiry)) if old.is_some_and(|(old, _)| old == row) => {
                self.txn.renew_row(self.family, crate::model::Row::new(key, row, expiry))
            }
            Some((row, expiry)) => self.txn.set_row(self.family, key, row, expiry),
            None => self.txn.delete(self.family, key),
        }
    }

    fn plan_entries(
        &mut self,
        position: usize,
        id: &[u8],
        old: Option<Row>,
        new: Option<Row>,
        writes: &mut EntryWrites,
    ) -> Result<()> {
        let index = &mut self.schema.indexes[position];
        if index.state == State::Dropped {
            return Ok(());
        }
        // A document that an unfinished index refuses has no entries there, and may be mended.
        let (before, after) =
            (entries_of(index, id, old).unwrap_or_default(), entries_of(index, id, new)?);
        for (flag, applies) in [
            (&mut index.has_several, after.len() > 1),
            (&mut index.has_long, after.iter().any(|entry| entry.is_long)),
            (&mut index.has_forked, after.iter().any(|entry| entry.is_forked)),
        ] {
            self.schema_changed |= applies && !*flag;
            *flag |= applies;
        }

        for gone in before.iter().filter(|entry| find(&after, entry).is_none()) {
            // Until a build has reached this document, its value may be claimed by another.
            if gone.is_claim() && index.state == State::Building {
                let held = self.txn.get(self.family, &gone.key)?;
                if held.is_none_or(|held| *held != *gone.row) {
                    continue;
                }
            }
            writes.push((gone.key.clone(), None));
        }
        let same_expiry = old.map(|(_, expiry)| expiry) == new.map(|(_, expiry)| expiry);
        for entry in after {
            if same_expiry && find(&before, &entry).is_some_and(|kept| kept.row == entry.row) {
                continue;
            }
            if entry.is_claim() {
                let held = self.txn.get(self.family, &entry.key)?;
                entry::check_claim(index, &entry, id, held.as_deref())?;
            }
            writes.push((entry.key, Some(entry.row)));
        }
        Ok(())
    }

    /// It may come before the last check, as a change to the schema is harmless without its write.
    fn save_schema(&mut self) -> Result<()> {
        if std::mem::take(&mut self.schema_changed) {
            self.schema.save(self.txn, self.family)?;
        }
        Ok(())
    }

    fn apply(&mut self, writes: &EntryWrites, expiry: Expiry) -> Result<()> {
        writes.iter().try_for_each(|(key, row)| match row {
            Some(row) => self.txn.set_row(self.family, key, row, expiry),
            None => self.txn.delete(self.family, key),
        })
    }
}

fn entries_of<'a>(index: &Index, id: &[u8], row: Option<Row<'a>>) -> Result<Entries<'a>> {
    row.map_or(Ok(Entries::new()), |(row, _)| entry::entries(index, id, record::json_in(row)))
}

fn find<'a, 'b>(sorted: &'a [Entry<'b>], wanted: &Entry) -> Option<&'a Entry<'b>> {
    sorted.binary_search_by(|entry| entry.key.cmp(&wanted.key)).ok().map(|at| &sorted[at])
}
