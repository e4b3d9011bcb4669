//! A volume: one log, one base, and the header through which the base is read.

use super::FamilyState;
use super::budget::Room;
use super::checkpoint::Unfinished;
use super::delta::Delta;
use super::family::Table;
use super::gaps::Gaps;
use super::health::Setback;
use super::long_write::LongAppend;
use super::reclaim::Thrift;
use super::recover::{Detached, Recovered};
use super::waiters::Waiters;
use crate::base::{Base, Header, Tables};
use crate::model::{CacheId, Error, Kind, Result, Seq, TableId};
use arc_swap::{ArcSwap, ArcSwapOption, Guard};
use kv_wal::Log;
use parking_lot::{Mutex, RwLock};
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// What a volume has done since the store was opened.
#[derive(Clone, Debug, Default)]
pub(crate) struct Totals {
    pub syncs: u64,
    pub synced_records: u64,
    pub largest_group: u64,
    pub checkpoints: u64,
    pub stalls: u64,
    pub stalled_us: u64,
    pub opens: u64,
    /// As of the last header.
    pub tables: Arc<Tables>,
}

impl Totals {
    pub(super) fn add_syncs(&mut self, counts: kv_wal::SyncCounts) {
        self.syncs += counts.syncs;
        self.synced_records += counts.records;
        self.largest_group = self.largest_group.max(counts.largest_group);
    }
}

/// The part that stays while the files are closed.
#[derive(Debug)]
pub(super) struct Volume {
    /// `None` in memory.
    pub dir: Option<PathBuf>,
    /// Every reference to the open volume is a pin: the pool closes it only when it has the last.
    pub open: ArcSwapOption<OpenVolume>,
    /// Held while the volume opens or closes.
    pub gate: Mutex<()>,
    /// Whether its catalog has been read into its tenants.
    pub listed: AtomicBool,
    /// The catalog lock: held through each change, until that is durable.
    pub changing: Mutex<()>,
    pub catalog: FamilyState,
    /// The pool's clock when it was last used.
    pub last_used: AtomicU64,
    pub totals: Arc<Mutex<Totals>>,
}

impl Volume {
    pub fn new(dir: Option<PathBuf>, cache_id: CacheId) -> Volume {
        let catalog = FamilyState::new("catalog", Kind::Internal);
        catalog.succeed(Seq(0), Some(Table { id: TableId::CATALOG, cache_id, born: Seq(0) }), None);
        Volume {
            dir,
            open: ArcSwapOption::empty(),
            gate: Mutex::default(),
            listed: AtomicBool::new(false),
            changing: Mutex::default(),
            catalog,
            last_used: AtomicU64::new(0),
            totals: Arc::default(),
        }
    }
}

/// What changes in the order of the log's records. The log's mutex guards it.
#[derive(Debug, Default)]
#[repr(C)]
pub(super) struct Order {
    /// The part of `granted` that is unspent. Every write changes it, so it comes first, in the
    /// mutex's cache line.
    pub credit: Room,
    /// Why the volume takes no more writes.
    pub refusal: Option<Error>,
    /// Why it takes no new values for now.
    pub setback: Option<Box<Setback>>,
    /// The last record of the last checkpoint to begin.
    pub cut: Seq,
    /// The newest snapshot's sequence, whether or not it is still open.
    pub newest_snapshot: Seq,
    /// For the records after `cut`.
    pub active: Arc<Delta>,
    /// For those up to `cut`, until their checkpoint has marked them all clean.
    pub frozen: Option<Arc<Delta>>,
    /// The checkpoint of `frozen`.
    pub unfinished: Option<Unfinished>,
    /// Tables that were dropped after `cut`.
    pub dropped: Vec<TableId>,
    /// Room from the budget since `cut`.
    pub granted: Room,
    pub gaps: Gaps,
}

impl Order {
    /// Whether an open snapshot may read the version `seq`, which is after the cut.
    #[inline]
    pub fn is_read_by_snapshot(&self, seq: Seq) -> bool {
        seq <= self.newest_snapshot && Arc::strong_count(&self.active) > 1
    }
}

/// The kinds of background job. Each is queued at most once for a volume.
#[derive(Clone, Copy, Debug)]
pub(super) enum Task {
    Sync,
    PrepareSegment,
    /// The budget wants room back.
    Relieve,
    /// The volume is idle, or has work left over.
    Tidy,
    /// Keys have expired.
    Sweep,
    /// The last snapshot of a base that compaction has replaced is gone.
    Retire,
    /// It has had a setback, or the disk is full.
    Mend,
}

/// What background work saw when it last looked.
#[derive(Debug)]
pub(super) struct Seen {
    pub seq: Seq,
    pub written: Instant,
    pub swept: Instant,
    pub stalls: u64,
}

#[derive(Debug)]
pub(super) struct OpenVolume {
    pub log: Log<Order>,
    pub header: ArcSwap<Header>,
    /// The header's position. It is stored before any entry that it covers is marked clean.
    position: AtomicU64,
    /// The newest cut or snapshot. It is stored under the log's mutex.
    watched: AtomicU64,
    /// Held through a checkpoint. `None` once closed.
    pub base: Mutex<Option<Base>>,
    /// Bases that compaction has replaced. They are kept so that no snapshot is the last to hold
    /// one, and has to close it.
    pub retired: Mutex<Vec<Base>>,
    pub waiters: Waiters,
    /// Read-locked from a long write's append until it is installed, and write-locked to cut.
    pub installing: RwLock<()>,
    pub long_append: LongAppend,
    /// Read-locked to prepare a segment, so that no file appears after closing. `true` while open.
    pub files: RwLock<bool>,
    /// Set while its log has been replayed into memory only. It changes under the base's mutex.
    pub detached: Mutex<Option<Detached>>,
    pub thrift: Mutex<Thrift>,
    /// `None` in memory.
    pub dir: Option<PathBuf>,
    /// The error that has stopped its writes for good.
    pub failure: OnceLock<Error>,
    /// Its account with the budget.
    pub account: u64,
    /// For each task, how often it has been asked for since its job was queued.
    pub requests: [AtomicU64; 7],
    pub seen: Mutex<Seen>,
    pub totals: Arc<Mutex<Totals>>,
    /// For messages: the tenant's name, if the volume is its own.
    pub name: String,
}

impl OpenVolume {
    pub fn new(
        volume: &Volume,
        name: &str,
        Recovered { log, base, header, detached }: Recovered,
        account: u64,
    ) -> OpenVolume {
        let now = Instant::now();
        log.lock().cut = header.position;
        volume.totals.lock().tables = header.states.clone();
        OpenVolume {
            log,
            position: AtomicU64::new(header.position.0),
            watched: AtomicU64::new(header.position.0),
            seen: Mutex::new(Seen { seq: header.position, written: now, swept: now, stalls: 0 }),
            header: ArcSwap::from_pointee(header),
            base: Mutex::new(Some(base)),
            retired: Mutex::default(),
            waiters: Waiters::default(),
            installing: RwLock::new(()),
            long_append: LongAppend::default(),
            files: RwLock::new(true),
            detached: Mutex::new(detached),
            thrift: Mutex::default(),
            dir: volume.dir.clone(),
            failure: OnceLock::new(),
            account,
            requests: Default::default(),
            totals: volume.totals.clone(),
            name: name.to_owned(),
        }
    }

    #[inline]
    pub fn position(&self) -> Seq {
        Seq(self.position.load(Ordering::Acquire))
    }

    /// Notes, under the log's mutex, that a snapshot or a checkpoint reads as of `seq`.
    pub fn watch_up_to(&self, seq: Seq) {
        if self.is_unwatched(seq) {
            self.watched.store(seq.0, Ordering::SeqCst);
        }
    }

    /// Whether the record `seq` is later than every snapshot and cut. One that is being made now
    /// takes a key's shard lock before it reads the key, so under that lock the answer holds.
    #[inline]
    pub fn is_unwatched(&self, seq: Seq) -> bool {
        seq.0 > self.watched.load(Ordering::SeqCst)
    }

    /// The caller holds the base's mutex.
    pub fn publish(&self, header: Header) {
        let position = header.position;
        self.totals.lock().tables = header.states.clone();
        self.header.store(Arc::new(header));
        self.position.store(position.0, Ordering::Release);
    }

    /// Closes the replaced bases that are `done`.
    pub fn close_retired(&self, done: impl Fn(&Base) -> bool) {
        let closing = Vec::from_iter(self.retired.lock().extract_if(.., |base| done(base)));
        closing.into_iter().for_each(|mut base| base.abandon());
    }

    pub fn is_detached(&self) -> bool {
        self.detached.lock().is_some()
    }

    /// Fails if it will never take a write again.
    pub fn check_writable(&self) -> Result<()> {
        self.log.lock().refusal.clone().map_or(Ok(()), Err)
    }

    pub fn make_room(&self, stored_bytes: usize) -> Result<()> {
        self.while_open(|log| log.make_room(stored_bytes))
    }

    pub fn prepare_log(&self) -> Result<()> {
        self.while_open(Log::prepare)
    }

    fn while_open(&self, work: impl FnOnce(&Log<Order>) -> kv_wal::Result<()>) -> Result<()> {
        let open = self.files.read();
        if *open { work(&self.log).map_err(Error::log) } else { Ok(()) }
    }
}

/// Keeps a volume open, without writing to any cache line that other threads use.
#[derive(Debug)]
pub(super) struct Pinned(Guard<Option<Arc<OpenVolume>>>);

impl Pinned {
    #[inline]
    pub fn new(open: Guard<Option<Arc<OpenVolume>>>) -> Option<Pinned> {
        open.is_some().then_some(Pinned(open))
    }

    pub fn owning(open: Arc<OpenVolume>) -> Pinned {
        Pinned(Guard::from_inner(Some(open)))
    }
}

impl Deref for Pinned {
    type Target = Arc<OpenVolume>;

    #[inline]
    fn deref(&self) -> &Arc<OpenVolume> {
        self.0.as_ref().expect("both constructors check that it is there")
    }
}
