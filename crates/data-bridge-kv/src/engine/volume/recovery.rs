//! Making a volume's files, and bringing them back after a close or a crash.
//!
//! Replay goes straight into the base, in bounded batches, and then the log is emptied. So what
//! was replayed is durable before it is served, and an open volume starts with nothing dirty.
//!
//! Where the files must not or cannot be written, the same replay goes into a base whose changes
//! stay in memory. The volume is then detached: it has no log, and takes no write.

use super::Engine;
use super::budget::Room;
use super::directory::Directory;
use super::volume::{OpenVolume, Order};
use crate::base::{Access, Base, BaseFile, Change, Commit, Effort, Header};
use crate::model::op::Op;
use crate::model::{CacheId, Durability, Entry, Error, Result, Seq, TableId};
use crate::shard::footprint;
use kv_wal::envelope::Fields;
use kv_wal::{Log, Recovery};
use std::collections::BTreeMap;
use std::path::Path;

/// What a volume keeps in its log's manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Note {
    /// Compaction moves to the next number.
    pub base_number: u64,
    pub salt: u64,
    /// The tenant whose own volume this is, or empty for the root.
    pub tenant: String,
}

impl Note {
    pub fn encode(&self) -> Vec<u8> {
        [&self.base_number.to_le_bytes(), &self.salt.to_le_bytes(), self.tenant.as_bytes()].concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Note> {
        let mut fields = Fields(bytes);
        let (base_number, salt) = (fields.u64()?, fields.u64()?);
        Some(Note { base_number, salt, tenant: str::from_utf8(fields.0).ok()?.to_owned() })
    }

    pub fn base_file(&self, directory: &Directory, dir: &Path) -> BaseFile {
        let path = dir.join(format!("{:08}.base", self.base_number));
        BaseFile { fs: directory.fs.clone(), path, salt: self.salt }
    }
}

/// What a detached volume's files hold. It has no log to ask, and its base in memory is further on.
#[derive(Clone, Debug)]
pub(super) struct Detached {
    note: Note,
    pub stored_position: Seq,
}

pub(super) struct Recovered {
    pub log: Log<Order>,
    pub base: Base,
    pub header: Header,
    pub detached: Option<Detached>,
}

/// Where a volume is, whose it is, and the cache that it gets.
#[derive(Clone, Copy)]
struct Site<'a> {
    dir: &'a Path,
    tenant: &'a str,
    cache_bytes: usize,
}

impl Site<'_> {
    fn open(self, directory: &Directory, access: Access) -> Result<(Recovery, Note, Base)> {
        let (recovery, note) = open_log(directory, self.dir)?;
        if note.tenant != self.tenant {
            return Err(Error::corrupt(
                self.dir,
                format!("it belongs to tenant {:?}", note.tenant),
            ));
        }
        let file = note.base_file(directory, self.dir);
        let base = Base::open(file.clone(), self.cache_bytes, access)?;
        if base.position() < recovery.truncated() {
            return Err(Error::corrupt(&file.path, "it is older than the start of the log"));
        }
        Ok((recovery, note, base))
    }
}

/// Makes an empty volume in place of whatever is at `dir`. The manifest comes last.
pub(super) fn create_volume(directory: &Directory, dir: &Path, tenant: &str) -> Result<()> {
    if directory.fs.list(dir).is_ok() {
        directory.remove_dir(dir)?;
    }
    directory.create_dir(dir)?;
    let note = Note { base_number: 1, salt: directory.fs.random(), tenant: tenant.to_owned() };
    Base::create(note.base_file(directory, dir), 1 << 20)?.close()?;
    directory.sync(dir)?;
    Recovery::create(directory.fs.clone(), dir, &note.encode()).map(drop).map_err(Error::log)
}

pub(super) fn open_log(directory: &Directory, dir: &Path) -> Result<(Recovery, Note)> {
    let recovery = Recovery::open(directory.fs.clone(), dir).map_err(Error::log)?;
    let note = Note::decode(recovery.note());
    Ok((recovery, note.ok_or_else(|| Error::corrupt(dir, "its manifest names no base"))?))
}

pub(super) fn note_of(open: &OpenVolume, dir: &Path) -> Result<Note> {
    let detached = open.detached.lock().as_ref().map(|detached| detached.note.clone());
    let note = detached.or_else(|| Note::decode(&open.log.note()));
    note.ok_or_else(|| Error::corrupt(dir, "its manifest names no base"))
}

/// Replayed operations that await a commit.
#[derive(Debug, Default)]
struct Replayed {
    /// In the log's order.
    tables: BTreeMap<TableId, Vec<Entry>>,
    dropped: Vec<TableId>,
    bytes: u64,
}

impl Replayed {
    /// `None` if the record is malformed.
    fn add(&mut self, mut record: &[u8]) -> Option<()> {
        while !record.is_empty() {
            match Op::decode(&mut record)? {
                Op::Put(table, row) => {
                    self.bytes += entry_bytes(row.key.len() + row.value.len());
                    self.tables.entry(table).or_default().push(Entry::new(row));
                }
                Op::DropTable(table) => self.dropped.push(table),
            }
        }
        Some(())
    }

    /// Sorts, and keeps the last version of each key.
    fn condense(&mut self) {
        for entries in self.tables.values_mut() {
            entries.sort_by(|a, b| a.key().cmp(b.key()));
            entries.dedup_by(|later, kept| {
                later.key() == kept.key() && {
                    std::mem::swap(later, kept);
                    true
                }
            });
        }
        self.bytes =
            self.tables.values().flatten().map(|entry| entry_bytes(entry.bytes.len())).sum();
    }

    /// It must be condensed.
    fn commit(self, base: &mut Base, position: Seq, now_us: u64) -> Result<()> {
        let change = |(table, entries): (TableId, Vec<Entry>)| Change {
            table,
            rows: entries.len() as u64,
            bytes: entries.iter().map(|entry| entry.bytes.len() as u64).sum(),
            entries: Box::new(entries.into_iter().map(Ok)),
        };
        let changes = self.tables.into_iter().map(change).collect();
        base.commit(Commit {
            position,
            changes,
            dropped: &self.dropped,
            now_us,
            effort: Effort::Least,
        })
    }
}

fn malformed(dir: &Path, seq: Seq) -> Error {
    Error::corrupt(dir, format!("log record {} is malformed", seq.0))
}

fn entry_bytes(bytes: usize) -> u64 {
    (footprint(bytes) + 2 * size_of::<Entry>()) as u64
}

impl Engine {
    /// Also gives the error for which the volume is detached, unless the store is read-only.
    pub(super) fn recover(
        &self,
        dir: Option<&Path>,
        tenant: &str,
        cache_bytes: usize,
    ) -> Result<(Recovered, Option<Error>)> {
        let Some((directory, dir)) = self.directory.as_ref().zip(dir) else {
            let (log, base) = (Log::null(Seq(0), Order::default()), Base::in_memory(cache_bytes)?);
            return Ok((Recovered { log, header: base.header()?, base, detached: None }, None));
        };
        let site = Site { dir, tenant, cache_bytes };
        if self.read_only.is_some() {
            return Ok((self.recover_in_memory(directory, site, false)?, None));
        }
        let mut recovered = self.recover_on_disk(directory, site);
        if let Some(error) = recovered.as_ref().err().filter(|error| error.is_disk_full()) {
            self.note_if_full(error);
            recovered = self.recover_on_disk(directory, site);
        }
        match recovered {
            Err(cause) if cause.is_disk_full() || cause.is_unwritable() => {
                // A full disk can still make the log durable, as that overwrites it in place.
                let secure = cause.is_disk_full();
                Ok((self.recover_in_memory(directory, site, secure)?, Some(cause)))
            }
            recovered => Ok((recovered?, None)),
        }
    }

    fn recover_on_disk(&self, directory: &Directory, site: Site<'_>) -> Result<Recovered> {
        let (mut recovery, note, mut base) = site.open(directory, Access::ReadWrite)?;
        super::ops::remove_stray_bases(directory, site.dir, &note)?;
        self.replay(&mut recovery, &mut base, site.dir, true).inspect_err(|error| {
            if error.is_disk_full() {
                let _ = base.reopen(Access::ReadWrite).and_then(|()| base.punch());
            }
        })?;
        let log = self.finish_log(recovery)?;
        log.release(log.cut()).map_err(Error::log)?;
        Ok(Recovered { log, header: base.header()?, base, detached: None })
    }

    fn finish_log(&self, recovery: Recovery) -> Result<Log<Order>> {
        let mut config = kv_wal::Config::default();
        config.sizing = self.sizes.segments.clone();
        if self.durability() == Durability::Buffered {
            config.mode = kv_wal::Mode::Buffered;
        }
        recovery.finish(config, Order::default()).map_err(Error::log)
    }

    /// Gives a volume whose log does not fit the disk its files all the same, with the log's rows
    /// as dirty ones, so that it takes deletions. Nothing else has the volume yet. `tables` has the
    /// tables that its catalog lists.
    pub(super) fn attach_unreplayed(
        &self,
        open: &OpenVolume,
        tables: &BTreeMap<TableId, CacheId>,
    ) -> Result<()> {
        let (mut slot, last) = (open.base.lock(), open.position());
        let place = self.directory.as_ref().zip(open.dir.as_deref());
        let ((directory, dir), base) = place.zip(slot.as_mut()).ok_or_else(Error::closed)?;
        let site = Site { dir, tenant: &open.name, cache_bytes: base.cache_bytes() };
        let (mut recovery, _, stored) = site.open(directory, Access::ReadWrite)?;
        let mut replayed = Replayed::default();
        while let Some((seq, record)) = recovery.next_record().map_err(Error::log)? {
            if seq > stored.position() {
                replayed.add(record).ok_or_else(|| malformed(dir, seq))?;
            }
        }
        replayed.condense();
        let (header, log) = (stored.header()?, self.finish_log(recovery)?);

        let active = open.log.lock().active.clone();
        let listed = replayed.tables.into_iter().filter(|(id, _)| tables.contains_key(id));
        for (id, entry) in
            listed.flat_map(|(id, entries)| entries.into_iter().map(move |it| (id, it)))
        {
            let address = self.shards.address(tables[&id], entry.key());
            active.mark_dirty(id, &address, entry.bytes.len());
            let mut shard = self.shards.get(address.shard()).write();
            shard.swap(&address, entry.bytes.clone(), entry.expiry, last);
        }
        let granted = Room { memory: replayed.bytes, log: log.disk_bytes() };
        open.log.adopt(log);
        let mut order = open.log.lock();
        (order.cut, order.dropped, order.granted) = (header.position, replayed.dropped, granted);
        drop(order);
        self.budget.settle(open.account, Room::default(), granted);
        open.publish(header);
        std::mem::replace(base, stored).abandon();
        *open.detached.lock() = None;
        Ok(())
    }

    /// With `secure` it makes what it replays durable, and otherwise it writes nothing.
    fn recover_in_memory(
        &self,
        directory: &Directory,
        site: Site<'_>,
        secure: bool,
    ) -> Result<Recovered> {
        let read_only = directory.read_only();
        let directory = if secure { directory } else { &read_only };
        let (mut recovery, note, mut base) = site.open(directory, Access::ReadOnly)?;
        let detached = Some(Detached { note, stored_position: base.position() });
        self.replay(&mut recovery, &mut base, site.dir, secure)?;
        let log = Log::null(base.position(), Order::default());
        Ok(Recovered { log, header: base.header()?, base, detached })
    }

    /// Recovers a detached volume again, on the disk if `access` allows. Its header is stale until
    /// this succeeds. The caller holds the base's mutex.
    pub(super) fn recover_again(
        &self,
        open: &OpenVolume,
        base: &mut Base,
        access: Access,
    ) -> Result<Header> {
        let (directory, dir) =
            self.directory.as_ref().zip(open.dir.as_deref()).ok_or_else(Error::closed)?;
        let site = Site { dir, tenant: &open.name, cache_bytes: base.cache_bytes() };
        base.abandon();
        let recovered = match access {
            Access::ReadWrite => self.recover_on_disk(directory, site)?,
            Access::ReadOnly => self.recover_in_memory(directory, site, false)?,
        };
        if recovered.header.position != open.position() {
            return Err(Error::corrupt(dir, "its files have changed since it was opened"));
        }
        open.log.adopt(recovered.log);
        (*base, *open.detached.lock()) = (recovered.base, recovered.detached);
        Ok(recovered.header)
    }

    /// Gives a detached volume its files, if they take writes again.
    pub(super) fn attach(&self, open: &OpenVolume, base: &mut Base) -> Result<()> {
        self.base_file(open)?.map_or(Ok(()), |file| file.probe())?;
        open.publish(self.recover_again(open, base, Access::ReadWrite)?);
        Ok(())
    }

    /// Deletes the copy that a failed compaction has left.
    pub(super) fn remove_stray_bases(&self, open: &OpenVolume) -> Result<()> {
        let Some((directory, dir)) = self.directory.as_ref().zip(open.dir.as_deref()) else {
            return Ok(());
        };
        super::ops::remove_stray_bases(directory, dir, &note_of(open, dir)?)
    }

    /// `None` in memory.
    pub(super) fn base_file(&self, open: &OpenVolume) -> Result<Option<BaseFile>> {
        let Some((directory, dir)) = self.directory.as_ref().zip(open.dir.as_deref()) else {
            return Ok(None);
        };
        Ok(Some(note_of(open, dir)?.base_file(directory, dir)))
    }

    fn replay(
        &self,
        recovery: &mut Recovery,
        base: &mut Base,
        dir: &Path,
        secure: bool,
    ) -> Result<()> {
        let secure = |recovery: &mut Recovery| {
            if secure { recovery.secure().map_err(Error::log) } else { Ok(()) }
        };
        let (limit_bytes, start) = (self.sizes.dirty_limit().memory, base.position());
        let (mut replayed, mut last) = (Replayed::default(), recovery.truncated());
        while let Some((seq, record)) = recovery.next_record().map_err(Error::log)? {
            last = seq;
            if seq > start && replayed.add(record).is_none() {
                return Err(malformed(dir, seq));
            }
            if replayed.bytes > limit_bytes {
                replayed.condense();
                if replayed.bytes > limit_bytes / 2 {
                    secure(recovery)?;
                    std::mem::take(&mut replayed).commit(base, seq, self.clock.now_us())?;
                }
            }
        }
        if last < start {
            return Err(Error::corrupt(dir, "its log ends before its base does"));
        }
        if last > base.position() {
            replayed.condense();
            secure(recovery)?;
            replayed.commit(base, last, self.clock.now_us())?;
        }
        if last > start {
            tracing::info!(dir = %dir.display(), records = last.0 - start.0, "replayed the log");
        }
        Ok(())
    }
}
