//! Recovery brings a volume back from its files, after a close or a crash.
//!
//! The log is replayed straight into the base, in bounded batches, and then emptied. So what was
//! replayed is durable before it is served, and an open volume starts with nothing dirty.
//!
//! Where the files must not or cannot be written, the same replay goes into a base whose changes
//! stay in memory. The volume is then detached: it has no log, and takes no write.

use super::feed_rows;
use super::replayed_feeds::ReplayedFeeds;
use super::state::LogState;
use crate::base::{Access, Base, Change, Commit, Effort, Header, Resources};
use crate::engine::disk::volume_files::{open_log, remove_stray_bases};
use crate::engine::{Directory, Env, Note};
use crate::model::op::Op;
use crate::model::{Durability, Entry, Error, Result, Seq, Span, TableId, Tombstones};
use crate::shard::footprint;
use kv_wal::{Log, Recovery};
use std::collections::BTreeMap;
use std::path::Path;

pub struct Recovered {
    pub log: Log<LogState>,
    pub base: Base,
    pub header: Header,
    pub detached: Option<Detached>,
}

/// What a detached volume's files hold. It has no log to ask, and its base in memory is further on.
#[derive(Clone, Debug)]
pub struct Detached {
    pub note: Note,
    pub stored_position: Seq,
}

impl Recovered {
    /// The one volume of a store that has no files.
    pub fn without_files(resources: &Resources) -> Result<Recovered> {
        let (log, base) = (Log::null(Seq(0), LogState::default()), Base::in_memory(resources)?);
        Ok(Recovered { log, header: base.header()?, base, detached: None })
    }
}

/// Recovers the volume in `dir`.
#[derive(Clone, Copy)]
pub struct Recoverer<'a> {
    pub env: &'a Env,
    pub directory: &'a Directory,
    pub dir: &'a Path,
    /// The tenant whose own volume it should be, or empty for the root.
    pub tenant: &'a str,
    pub resources: &'a Resources,
}

impl Recoverer<'_> {
    /// If the volume is detached though the store is not read-only, it also returns the cause.
    pub fn recover(self) -> Result<(Recovered, Option<Error>)> {
        if self.env.read_only.is_some() {
            return Ok((self.detached(false)?, None));
        }
        let mut recovered = self.on_disk();
        if let Some(error) = recovered.as_ref().err().filter(|error| error.is_disk_full()) {
            // Giving up the reserve may make enough space.
            self.env.note_if_full(error);
            recovered = self.on_disk();
        }
        match recovered {
            // A full disk can still make the log durable, as that overwrites it in place.
            Err(cause) if cause.is_disk_full() || cause.is_unwritable() => {
                Ok((self.detached(cause.is_disk_full())?, Some(cause)))
            }
            recovered => Ok((recovered?, None)),
        }
    }

    pub fn on_disk(self) -> Result<Recovered> {
        let (mut recovery, note, mut base) = self.open_files(Access::ReadWrite)?;
        remove_stray_bases(self.directory, self.dir, &note)?;
        self.replay(&mut recovery, &mut base, true).inspect_err(|error| {
            if error.is_disk_full() {
                let _ = base.reopen(Access::ReadWrite).and_then(|()| base.punch());
            }
        })?;
        let log = self.finish_log(recovery)?;
        log.release(log.cut()).map_err(Error::log)?;
        base.remove_unheld_files();
        Ok(Recovered { log, header: base.header()?, base, detached: None })
    }

    /// With `syncs_log` it makes the records that it replays durable. Otherwise it writes nothing.
    pub fn detached(self, syncs_log: bool) -> Result<Recovered> {
        let read_only = self.directory.read_only();
        let directory = if syncs_log { self.directory } else { &read_only };
        let (mut recovery, note, mut base) =
            Recoverer { directory, ..self }.open_files(Access::ReadOnly)?;
        let detached = Some(Detached { note, stored_position: base.position() });
        self.replay(&mut recovery, &mut base, syncs_log)?;
        let log = Log::null(base.position(), LogState::default());
        Ok(Recovered { log, header: base.header()?, base, detached })
    }

    pub fn open_files(self, access: Access) -> Result<(Recovery, Note, Base)> {
        let (recovery, note) = open_log(self.directory, self.dir)?;
        if note.tenant != self.tenant {
            let reason = format!("it belongs to tenant {:?}", note.tenant);
            return Err(Error::corrupt(self.dir, reason));
        }
        let file = note.base_file(self.directory, self.dir);
        let base = Base::open(file.clone(), self.resources, access)?;
        if base.position() < recovery.truncated() {
            return Err(Error::corrupt(&file.path, "it is older than the start of the log"));
        }
        Ok((recovery, note, base))
    }

    /// Turns a log that has been read to its end into one that takes records.
    pub fn finish_log(self, recovery: Recovery) -> Result<Log<LogState>> {
        let mut config = kv_wal::Config::default();
        config.sizing = self.env.memory.shares.segments.clone();
        if self.env.settings.durability == Durability::Buffered {
            config.mode = kv_wal::Mode::Buffered;
        }
        recovery.finish(config, LogState::default()).map_err(Error::log)
    }

    fn replay(self, recovery: &mut Recovery, base: &mut Base, syncs_log: bool) -> Result<()> {
        let (env, dir, start) = (self.env, self.dir, base.position());
        // The base must never hold a record that the log could still lose.
        let commit = |replayed: &mut Replayed, recovery: &mut Recovery, base: &mut Base, last| {
            if syncs_log {
                recovery.secure().map_err(Error::log)?;
            }
            replayed.commit(env, base, last)
        };
        let limit_bytes = env.memory.shares.dirty_limit().memory_bytes;
        let (mut replayed, mut last) = (Replayed::default(), recovery.truncated());
        while let Some((seq, record)) = recovery.next_record().map_err(Error::log)? {
            last = seq;
            if seq > start {
                replayed.add(self, base, seq, record)?;
            }
            if replayed.bytes > limit_bytes {
                replayed.condense();
                if replayed.bytes > limit_bytes / 2 {
                    commit(&mut replayed, recovery, base, last)?;
                }
            }
        }
        if last < start {
            return Err(Error::corrupt(dir, "its log ends before its base does"));
        }
        if last > base.position() {
            replayed.condense();
            commit(&mut replayed, recovery, base, last)?;
        }
        if last > start {
            tracing::info!(dir = %dir.display(), records = last.0 - start.0, "replayed the log");
        }
        Ok(())
    }
}

/// Replayed operations that await a commit.
#[derive(Debug, Default)]
pub struct Replayed {
    /// The entries are in the log's order.
    pub tables: BTreeMap<TableId, Change>,
    /// The ranges that have been deleted since it was last condensed. The entries of their table
    /// are numbered from 1, and each range has the number of the next.
    tombstones: BTreeMap<TableId, Tombstones>,
    pub dropped: Vec<TableId>,
    pub bytes: u64,
    /// `None` until the first record. They outlast each commit.
    pub feeds: Option<ReplayedFeeds>,
    /// The part of `bytes` that is in those.
    feed_bytes: u64,
}

impl Replayed {
    /// Adds the record `seq` of the volume's log, which `base` does not cover.
    pub fn add(
        &mut self,
        volume: Recoverer<'_>,
        base: &Base,
        seq: Seq,
        whole: &[u8],
    ) -> Result<()> {
        let (Recoverer { env, dir, tenant, .. }, mut record) = (volume, whole);
        let malformed = || Error::corrupt(dir, format!("log record {} is malformed", seq.0));
        while !record.is_empty() {
            match Op::decode(&mut record).ok_or_else(malformed)? {
                Op::Put(table, row) => {
                    self.bytes += entry_bytes(row.key.len() + row.value.len());
                    self.change(table).entries.push(Entry::new(row));
                }
                Op::DeleteRange(table, start, end) => {
                    let (span, next) =
                        (Span::new(start, end), self.change(table).entries.len() as u64 + 1);
                    self.bytes += entry_bytes(span.bytes());
                    self.tombstones.entry(table).or_default().add(span, Seq(next));
                }
                Op::DropTable(table) => self.dropped.push(table),
            }
        }
        let feeds = match &mut self.feeds {
            Some(feeds) => feeds,
            none => {
                none.insert(ReplayedFeeds::new((env, tenant), &base.header()?, BTreeMap::new())?)
            }
        };
        let bytes = feeds.add(seq, whole, base.position());
        (self.bytes, self.feed_bytes) = (self.bytes + bytes, self.feed_bytes + bytes);
        Ok(())
    }

    fn change(&mut self, table: TableId) -> &mut Change {
        self.tables.entry(table).or_insert_with(|| Change::of(table, Vec::new()))
    }

    /// Sorts, and keeps the last version of each key unless a range has deleted it.
    pub fn condense(&mut self) {
        self.bytes = self.feed_bytes;
        for Change { table, spans, entries } in self.tables.values_mut() {
            if let Some(tombstones) = self.tombstones.remove(table) {
                let mut numbers = (1..).map(Seq);
                entries.retain(|it| {
                    numbers.next().and_then(|nth| tombstones.deleter(it.key(), nth)).is_none()
                });
                spans.extend(tombstones.after(Seq(0)).map(|(span, _)| span.clone()));
            }
            entries.sort_by(|a, b| a.key().cmp(b.key()));
            entries.dedup_by(|later, kept| {
                later.key() == kept.key() && {
                    std::mem::swap(later, kept);
                    true
                }
            });
            let sizes =
                entries.iter().map(|entry| entry.bytes.len()).chain(spans.iter().map(Span::bytes));
            self.bytes += sizes.map(entry_bytes).sum::<u64>();
        }
    }

    /// It must have been condensed, and is empty afterwards.
    fn commit(&mut self, env: &Env, base: &mut Base, position: Seq) -> Result<()> {
        let next = Replayed { feeds: self.feeds.take(), ..Replayed::default() };
        let Replayed { mut tables, dropped, .. } = std::mem::replace(self, next);
        dropped.iter().for_each(|table| drop(tables.remove(table)));
        let (mut changes, header) = (Vec::from_iter(tables.into_values()), base.header()?);
        let of_feeds =
            self.feeds.iter().flat_map(|it| it.take_changes(env, &header, position)).collect();
        drop(header);
        let _held = feed_rows::separate(base, &mut changes, of_feeds)?;
        let (changes, dropped, now_us) = (&changes[..], &dropped[..], env.clock.now_us());
        base.commit(Commit { position, changes, dropped, now_us, effort: Effort::Least })
    }
}

fn entry_bytes(bytes: usize) -> u64 {
    (footprint(bytes) + 2 * size_of::<Entry>()) as u64
}
