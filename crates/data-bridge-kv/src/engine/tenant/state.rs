//! A tenant: its families, the way to its volume, and what its snapshots and transactions share.
//! It outlives the closing of its volume, so handles stay valid.

use super::family::FamilyState;
use super::listings::{Listings, for_each_listing, malformed};
use super::long_write_lock::{Exclusive, LongWriteLock};
use super::priority::Priority;
use super::recent_writes::RecentWrites;
use super::usage::Usage;
use crate::base::Header;
use crate::engine::env::threads::Lane;
use crate::engine::memory::feed::Feed;
use crate::engine::memory::gaps::Moment;
use crate::engine::volume::attach::ListedTables;
use crate::engine::volume::pool::Pinned;
use crate::engine::{Call, Env, LogState, OpenVolume, PendingSync, Unsynced, Volume, VolumePool};
use crate::model::catalog::{Listing, internal};
use crate::model::{Error, ErrorKind, Kind, Layout, Result, Seq, TableId};
use crate::observe::{Counter, Counters, Meter, Place, Stage};
use crate::shard::Address;
use arc_swap::ArcSwapOption;
use kv_wal::Tail;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

type Families = BTreeMap<String, Arc<FamilyState>>;

#[derive(Debug)]
pub struct TenantState {
    pub name: String,
    pub id: u64,
    /// Besides its own counts, it has those of the families that it has dropped.
    pub counters: Counters,
    pub meter: Meter,
    /// How many collections it has made since the store was opened.
    pub new_collections: AtomicU64,
    pub env: Arc<Env>,
    pub pool: Arc<VolumePool>,
    pub volume: Arc<Volume>,
    pub listings: Arc<Listings>,
    /// The user's families and the engine's own. They change under the catalog lock.
    families: [RwLock<Families>; 2],
    /// Set under the log's mutex, or before the tenant's own volume is closed.
    dropped: AtomicBool,
    /// When it was made or the store opened, and when it was dropped, by the store's clock.
    pub made_us: AtomicU64,
    pub dropped_us: AtomicU64,
    /// Whether it is being filled, and has no name yet.
    pub is_loading: AtomicBool,
    /// Before this time, no count of its rows makes a checkpoint.
    #[cfg_attr(not(feature = "documents"), expect(dead_code))]
    pub count_rest_us: AtomicU64,
    /// The rows that such counts have had to look at.
    pub counted_rows: AtomicU64,
    /// Whether it keeps its name when it is dropped, until its successor takes that.
    pub has_successor: AtomicBool,
    /// How many of its families a follower has made or dropped.
    pub applied_listings: AtomicU64,
    /// Its last record in the outbox since the store was opened.
    pub last_outgoing: AtomicU64,
    /// For each moment that open snapshots are at: how many, and when the first was made.
    snapshots: Mutex<BTreeMap<Moment, (usize, Instant)>>,
    /// Its volume's count of checkpoints, and its own bytes in the log, as of a recent checkpoint.
    written_mark: Mutex<(u64, u64)>,
    pub long_write: LongWriteLock,
    pub recent_writes: RecentWrites,
    pub priority: Priority,
    pub usage: Usage,
    /// The feed that takes its records, and whether there is one, which is cheaper to ask. They
    /// change under the log's mutex.
    feed: ArcSwapOption<Feed>,
    has_feed: AtomicBool,
    /// Bounds the blocking threads that its tasks take, and queues them in order.
    #[cfg(feature = "tokio")]
    pub threads: Arc<tokio::sync::Semaphore>,
}

impl TenantState {
    pub fn new(
        (name, id): (&str, u64),
        pool: &Arc<VolumePool>,
        volume: Arc<Volume>,
        listings: Arc<Listings>,
    ) -> Arc<TenantState> {
        Arc::new(TenantState {
            name: name.to_owned(),
            id,
            counters: Counters::default(),
            meter: Meter::new(name),
            new_collections: AtomicU64::new(0),
            env: pool.env.clone(),
            pool: pool.clone(),
            volume,
            listings,
            families: Default::default(),
            dropped: AtomicBool::new(false),
            made_us: pool.env.clock.now_us().into(),
            dropped_us: AtomicU64::new(0),
            is_loading: AtomicBool::new(false),
            count_rest_us: AtomicU64::new(0),
            counted_rows: AtomicU64::new(0),
            has_successor: AtomicBool::new(false),
            applied_listings: AtomicU64::new(0),
            last_outgoing: AtomicU64::new(0),
            snapshots: Mutex::default(),
            written_mark: Mutex::default(),
            long_write: LongWriteLock::default(),
            recent_writes: RecentWrites::default(),
            priority: Priority::default(),
            usage: Usage::default(),
            feed: ArcSwapOption::empty(),
            has_feed: AtomicBool::new(false),
            #[cfg(feature = "tokio")]
            threads: Arc::new(tokio::sync::Semaphore::new(16)),
        })
    }

    #[inline]
    pub fn check_alive(&self) -> Result<()> {
        match self.dropped.load(Ordering::Acquire) {
            true => Err(Error::dropped("tenant", &self.name)),
            false => Ok(()),
        }
    }

    /// Fails if the store has closed, or the tenant was dropped.
    #[inline]
    pub fn check_usable(&self) -> Result<()> {
        self.env.check_open()?;
        self.check_alive()
    }

    pub fn mark_dropped(&self) {
        self.dropped_us.store(self.env.clock.now_us(), Ordering::SeqCst);
        self.dropped.store(true, Ordering::Release);
    }

    /// Opens its volume if need be. The volume stays open while the result lives.
    #[inline]
    pub fn pin(&self, call: Call<'_>) -> Result<Pinned> {
        self.pool.pin_if_open(&self.volume).map_or_else(|| self.open_volume(call), Ok)
    }

    #[cold]
    fn open_volume(&self, call: Call<'_>) -> Result<Pinned> {
        self.env.check_open()?;
        call.check_may_block()?;
        let read_catalog = |header: &Header| {
            if !self.listings.is_loaded.load(Ordering::Acquire) {
                self.load_families(header)?;
            }
            Ok(self.tables())
        };
        self.pool.open((&self.volume, &self.meter), || self.check_alive(), read_catalog)
    }

    /// Reads the catalog of its own volume, which lists nothing but its families.
    fn load_families(&self, header: &Header) -> Result<()> {
        let mut is_sound = true;
        for_each_listing(&self.volume, header, |listing| match listing {
            Listing::Family { tenant: 0, name, kind, table } => self.add_stored(name, kind, table),
            _ => is_sound = false,
        })?;
        self.listings.is_loaded.store(is_sound, Ordering::Release);
        if is_sound { Ok(()) } else { Err(malformed(&self.volume)) }
    }

    /// Adds a family that the catalog lists.
    pub fn add_stored(&self, name: &str, kind: Kind, table: TableId) {
        let family = FamilyState::stored(name, kind, table, self.env.memory.new_cache_id());
        family.feed.get().inspect(|feed| self.set_feed(Some(Arc::clone(feed))));
        if (kind, name) == (Kind::Internal, internal::QUOTA) {
            self.usage.note_new_quota();
        }
        self.namespace(kind).write().insert(name.to_owned(), Arc::new(family));
    }

    #[inline]
    pub fn has_feed(&self) -> bool {
        self.has_feed.load(Ordering::SeqCst)
    }

    #[inline]
    pub fn feed(&self) -> Option<Arc<Feed>> {
        if self.has_feed() { self.feed.load_full() } else { None }
    }

    /// Ends the feed that it had, if any.
    pub fn set_feed(&self, feed: Option<Arc<Feed>>) {
        self.has_feed.store(feed.is_some(), Ordering::SeqCst);
        if let Some(old) = self.feed.swap(feed) {
            old.end();
            self.wake_watchers(old);
        }
    }

    /// Wakes the tasks that wait for `feed`, from a thread that holds no lock.
    pub fn wake_watchers(&self, feed: Arc<Feed>) {
        self.env.threads.submit(Lane::Log, Box::new(move || feed.wake_tasks()));
    }

    /// One of the engine's own families. Its catalog has been read.
    pub fn internal_family(&self, name: &str) -> Option<Arc<FamilyState>> {
        self.namespace(Kind::Internal).read().get(name).cloned()
    }

    /// The families among whose names one of `kind` must be unique.
    pub fn namespace(&self, kind: Kind) -> &RwLock<Families> {
        &self.families[usize::from(kind == Kind::Internal)]
    }

    pub fn all_families(&self) -> Vec<Arc<FamilyState>> {
        self.families
            .iter()
            .flat_map(|names| Vec::from_iter(names.read().values().cloned()))
            .collect()
    }

    /// The live tables of its families, and its volume's catalog.
    pub fn tables(&self) -> ListedTables {
        let families = self.all_families().into_iter().chain([self.listings.rows.clone()]);
        families.map(|family| (family.table_id(), family as _)).collect()
    }

    /// Where the profile charges a wait for this key.
    #[inline]
    pub fn place<'a>(&'a self, family: &'a FamilyState, at: &Address<'a>) -> Place<'a> {
        Place { meter: &self.meter, key: Some((&family.name, at.key)), shard: Some(at.shard()) }
    }

    /// Runs `wait`, and charges the time to this tenant.
    #[inline]
    pub fn time<T>(&self, stage: Stage, wait: impl FnOnce() -> T) -> T {
        self.env.observer.time(stage, self.meter.place(), wait)
    }

    /// Waits while a transaction has priority. Every write calls this first.
    #[inline]
    pub fn give_way(&self, call: Call<'_>) -> Result<()> {
        match self.priority.is_held() {
            true => self.time(Stage::Conflict, || self.priority.wait_for_holder(call)),
            false => Ok(()),
        }
    }

    #[inline]
    pub fn lock_log<'a>(&self, open: &'a OpenVolume) -> Tail<'a, LogState> {
        open.log.try_lock().unwrap_or_else(|| self.time(Stage::LogLock, || open.log.lock()))
    }

    /// Whether it shares its volume, and has lately written little for each checkpoint.
    pub fn is_quiet(&self, open: &OpenVolume) -> bool {
        if self.env.layout != Layout::SingleFile || self.env.directory.is_none() {
            return false;
        }
        let (checkpoints, bytes) =
            (open.totals.lock().checkpoints, self.counters.total(Counter::LogBytes));
        let mut mark = self.written_mark.lock();
        let (passed, written_bytes) =
            (checkpoints.saturating_sub(mark.0), bytes.saturating_sub(mark.1));
        let is_quiet = written_bytes / passed.max(1) <= self.env.memory.shares.quiet_bytes();
        // A busy tenant keeps its mark for longer, or each checkpoint would make it quiet for a while.
        if passed >= if is_quiet { 1 } else { 16 } {
            *mark = (checkpoints, bytes);
        }
        is_quiet
    }

    /// Makes all of its writes so far durable, whatever the store's durability.
    pub fn sync(&self, call: Call<'_>) -> Result<()> {
        let open = Arc::clone(&*self.pin(call)?);
        let sync = PendingSync { seq: open.log.last_seq(), open };
        Unsynced(self.env.directory.is_some().then_some(sync)).wait(call, &self.meter)
    }

    /// Takes the tenant for a long write. Each earlier write holds its shard locks until it is
    /// installed, and no later one begins while the result lives.
    pub fn begin_long_write(&self, open: &OpenVolume) -> Exclusive<'_> {
        let exclusive = self.time(Stage::ShardLock, || self.long_write.exclusive());
        let log = self.lock_log(open);
        exclusive.begin_at(log.last_seq().next());
        exclusive
    }

    /// Waits for the tenant's long write to end. No other begins while the result lives.
    #[cold]
    pub fn await_long_write(&self, call: Call<'_>) -> Result<RwLockReadGuard<'_, ()>> {
        call.check_may_block()?;
        Ok(self.time(Stage::ShardLock, || self.long_write.shared()))
    }

    /// The caller holds the log's mutex.
    pub fn add_snapshot(&self, at: Moment) {
        self.snapshots.lock().entry(at).or_insert_with(|| (0, Instant::now())).0 += 1;
    }

    pub fn remove_snapshot(&self, at: Moment) {
        let mut snapshots = self.snapshots.lock();
        match snapshots.get_mut(&at) {
            Some((count, _)) if *count > 1 => *count -= 1,
            _ => drop(snapshots.remove(&at)),
        }
    }

    pub fn has_snapshot_in(&self, moments: Range<Moment>) -> bool {
        self.snapshots.lock().range(moments).next().is_some()
    }

    pub fn oldest_snapshot(&self) -> Option<(Seq, Duration)> {
        self.snapshots.lock().first_key_value().map(|(at, (_, made))| (at.seq, made.elapsed()))
    }
}

/// Turns `Dropped` into `None`. A pass over all tenants does not fail because one has gone.
pub fn unless_dropped<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Dropped => Ok(None),
        outcome => outcome.map(Some),
    }
}
