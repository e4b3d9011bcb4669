//! A volume whose files are open.
//!
//! Every write is in the header, or else is dirty in the shards and listed in a delta. A header is
//! published before the entries that it holds are marked clean.

use super::recovery::{Detached, Recovered};
use super::state::{LastSeen, LogState, ReclaimState, Setback, Totals};
use super::sync_mark::SyncMark;
use crate::base::{Base, Header, Zeal};
use crate::engine::disk::volume_files;
use crate::engine::memory::budget::AccountId;
use crate::engine::memory::outbox::Outbox;
use crate::engine::memory::range_deletions::RangeDeletions;
use crate::engine::{Directory, Env, Note};
use crate::model::{CacheId, Error, Pointer, Result, Row, Seq, Span, TableId};
use crate::values::{ValueFile, ValueFiles};
use arc_swap::{ArcSwap, ArcSwapOption};
use kv_wal::Log;
use parking_lot::{Mutex, RwLock};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::Instant;

/// Which volume this is. It stays the same however often the volume is closed and opened.
#[derive(Debug)]
pub struct Identity {
    /// The tenant whose own volume it is, or empty for the root.
    pub name: String,
    /// `None` in memory.
    pub dir: Option<PathBuf>,
    pub outbox: Outbox,
}

#[derive(Debug)]
pub struct OpenVolume {
    pub env: Arc<Env>,
    pub identity: Arc<Identity>,
    pub account: AccountId,
    pub totals: Arc<Mutex<Totals>>,

    pub log: Log<LogState>,
    /// Held for writing while a long record is copied into the log. Short writers wait here, with
    /// no shard lock.
    pub long_append: RwLock<()>,
    pub is_appending_long: AtomicBool,
    /// Held for reading from a long write's append until it is installed, and for writing to cut.
    pub installing: RwLock<()>,
    /// Held for reading to make a segment, so that no file appears after closing.
    pub may_make_files: RwLock<bool>,
    /// The record of the newest cut or snapshot. It is stored under the log's mutex.
    newest_reader: AtomicU64,

    pub sync_mark: SyncMark,

    /// They change under the log's mutex.
    pub range_deletions: ArcSwapOption<RangeDeletions>,
    pub values: Arc<ValueFiles>,
    pub header: ArcSwap<Header>,
    /// A copy of the header's position, which is cheaper to read.
    position: AtomicU64,
    /// Held through a checkpoint. `None` once closed.
    pub base: Mutex<Option<Base>>,
    /// Bases that compaction has replaced. They are kept so that no snapshot is the last to hold
    /// one, and has to close it.
    pub retired: Mutex<Vec<Base>>,
    /// Set while its log has been replayed into memory only. It changes under the base's mutex.
    pub detached: Mutex<Option<Detached>>,
    pub reclaim: Mutex<ReclaimState>,
    /// The error that has stopped its writes for good.
    pub failure: OnceLock<Error>,

    /// For each kind of task, how often it has been asked for since its job was queued.
    pub requests: [AtomicU64; 11],
    /// The async calls that wait for a record to be synced.
    pub waiters: Mutex<Vec<(Seq, Waker)>>,
    pub last_seen: Mutex<LastSeen>,
}

impl OpenVolume {
    pub fn new(
        env: Arc<Env>,
        identity: Arc<Identity>,
        totals: Arc<Mutex<Totals>>,
        account: AccountId,
        Recovered { log, base, header, detached }: Recovered,
    ) -> OpenVolume {
        let (now, seq) = (Instant::now(), header.position);
        log.lock().cut = seq;
        log.lock().refusal.clone_from(&env.read_only);
        totals.lock().take_sizes(&header);
        if let Some(table) = header
            .states
            .get(&TableId::OUTBOX)
            .filter(|_| identity.outbox.marks().opened_at.is_none())
        {
            env.remote.note_stored(&identity.name, table.bytes);
        }
        identity.outbox.open_at(seq);
        OpenVolume {
            env,
            identity,
            account,
            totals,
            log,
            long_append: RwLock::new(()),
            is_appending_long: AtomicBool::new(false),
            installing: RwLock::new(()),
            may_make_files: RwLock::new(true),
            newest_reader: AtomicU64::new(seq.0),
            sync_mark: SyncMark::default(),
            range_deletions: ArcSwapOption::empty(),
            values: base.resources().values.clone(),
            header: ArcSwap::from_pointee(header),
            position: AtomicU64::new(seq.0),
            base: Mutex::new(Some(base)),
            retired: Mutex::default(),
            detached: Mutex::new(detached),
            reclaim: Mutex::default(),
            failure: OnceLock::new(),
            requests: Default::default(),
            waiters: Mutex::default(),
            last_seen: Mutex::new(LastSeen {
                seq,
                written: now,
                swept: now,
                checkpointed: now,
                clean: now,
                copied: None,
                stalls: 0,
            }),
        }
    }

    /// The last record that the header covers.
    #[inline]
    pub fn position(&self) -> Seq {
        Seq(self.position.load(Ordering::Acquire))
    }

    /// Makes `header` the one that reads use. The caller holds the base's mutex.
    pub fn publish(&self, header: Header) {
        let position = header.position;
        self.totals.lock().take_sizes(&header);
        self.header.store(Arc::new(header));
        self.position.store(position.0, Ordering::Release);
    }

    /// Notes, under the log's mutex, that a snapshot or a checkpoint reads as of `seq`.
    pub fn add_reader_at(&self, seq: Seq) {
        if self.is_after_all_readers(seq) {
            self.newest_reader.store(seq.0, Ordering::SeqCst);
        }
    }

    /// Whether the record `seq` is later than every snapshot and cut. A reader that begins now locks
    /// a key's shard before it reads the key, so the answer holds for as long as that lock is held.
    #[inline]
    pub fn is_after_all_readers(&self, seq: Seq) -> bool {
        seq.0 > self.newest_reader.load(Ordering::SeqCst)
    }

    /// The caller holds the log's mutex.
    pub fn add_tombstone(&self, table: (CacheId, TableId), span: Span, seq: Seq) {
        // In memory a write may take over its key's old sequence. That must stop before anyone can
        // see the tombstone, which would hide such a write.
        self.add_reader_at(seq);
        let before = self.range_deletions.load_full().unwrap_or_default();
        self.range_deletions.store(Some(Arc::new(before.with(table, span, seq))));
    }

    /// Holds the file that `row` points into, if any. Something else must hold it during the call.
    #[inline]
    pub fn hold_file_of(&self, row: Row<'_>) -> Option<Arc<ValueFile>> {
        Pointer::of(row).map(|pointer| self.values.hold(pointer.block.file))
    }

    /// Commits a step of collection, as `Base::collect`, and deletes the files that it has emptied.
    pub fn collect(
        &self,
        base: &mut Base,
        zeal: Zeal,
        (least_bytes, written_bytes): (u64, u64),
    ) -> Result<()> {
        // A reader of the commit before may have kept the last step from giving its space back.
        base.punch_if_cramped(self.env.room_bytes())?;
        let room_bytes = self.env.room_bytes();
        base.collect((zeal, room_bytes), (least_bytes, written_bytes), self.env.clock.now_us())?;
        self.publish(base.header()?);
        base.remove_unheld_files();
        base.punch_if_cramped(room_bytes)
    }

    /// Closes the retired bases that are `done`.
    pub fn close_retired(&self, done: impl Fn(&Base) -> bool) {
        let closing = Vec::from_iter(self.retired.lock().extract_if(.., |base| done(base)));
        closing.into_iter().for_each(|mut base| base.abandon());
    }

    /// How many keys of a table await a checkpoint.
    pub fn dirty_rows(&self, table: CacheId) -> u64 {
        let log = self.log.lock();
        let deltas = log.frozen.iter().chain([&log.active]);
        let indexes = Vec::from_iter(deltas.filter_map(|delta| delta.keys(table)));
        drop(log);
        indexes.iter().map(|keys| keys.count() as u64).sum()
    }

    pub fn is_detached(&self) -> bool {
        self.detached.lock().is_some()
    }

    pub fn setback(&self) -> Option<Setback> {
        self.log.lock().setback.as_deref().cloned()
    }

    pub fn check_not_failed(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Fails if it will never take a write again: it has failed or closed, or is read-only.
    pub fn check_writable(&self) -> Result<()> {
        self.log.lock().refusal.clone().map_or(Ok(()), Err)
    }

    /// Runs work on the log that may make a segment, unless the volume has closed.
    pub fn make_segment(
        &self,
        work: impl FnOnce(&Log<LogState>) -> kv_wal::Result<()>,
    ) -> Result<()> {
        let is_open = self.may_make_files.read();
        if *is_open {
            self.env.prepare_to_write()?;
            work(&self.log).map_err(Error::log)?;
        }
        Ok(())
    }

    /// The store's directory and the volume's own. `None` in memory.
    pub fn dirs(&self) -> Option<(&Directory, &Path)> {
        self.env.directory.as_ref().zip(self.identity.dir.as_deref())
    }

    /// What its manifest says. `dir` is its own directory.
    pub fn note(&self, dir: &Path) -> Result<Note> {
        let detached = self.detached.lock().as_ref().map(|detached| detached.note.clone());
        let note = detached.or_else(|| Note::decode(&self.log.note()));
        note.ok_or_else(|| volume_files::names_no_base(dir))
    }

    /// Tests whether its base's file takes writes again, without disturbing its readers.
    pub fn probe_base(&self) -> Result<()> {
        let Some((directory, dir)) = self.dirs() else { return Ok(()) };
        self.note(dir)?.base_file(directory, dir).probe()
    }

    /// Deletes the copy that a failed compaction has left.
    pub fn remove_stray_bases(&self) -> Result<()> {
        let Some((directory, dir)) = self.dirs() else { return Ok(()) };
        volume_files::remove_stray_bases(directory, dir, &self.note(dir)?)
    }
}
