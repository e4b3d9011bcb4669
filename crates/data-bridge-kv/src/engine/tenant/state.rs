//! A tenant: its families, and what its snapshots and transactions share. It outlives the closing
//! of its volume, so handles stay valid.

use super::FamilyState;
use super::exclusive::TenantLock;
use super::gaps::Moment;
use super::ticket::Ticket;
use super::volume::Volume;
use super::watch::Watch;
use crate::model::{Error, Kind, Result, Seq};
use crate::observe::Counters;
use parking_lot::{Mutex, RwLock};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

pub(super) type Families = BTreeMap<String, Arc<FamilyState>>;

#[derive(Debug)]
pub(crate) struct TenantState {
    pub name: String,
    pub counters: Counters,
    pub(super) id: u64,
    pub(super) volume: Arc<Volume>,
    /// The user's and the engine's own. They change under the volume's catalog lock, once durable.
    families: [RwLock<Families>; 2],
    /// Set under the log's mutex, or under the gate of the tenant's own volume.
    pub(super) dropped: AtomicBool,
    /// For each moment that open snapshots are at: how many, and when the first was made.
    snapshots: Mutex<BTreeMap<Moment, (usize, Instant)>>,
    pub(super) lock: TenantLock,
    pub(super) watch: Watch,
    pub(super) ticket: Ticket,
    /// Bounds the blocking threads that its tasks take, and queues them in order.
    #[cfg(feature = "tokio")]
    pub threads: Arc<tokio::sync::Semaphore>,
}

impl TenantState {
    pub(super) fn new(name: &str, id: u64, volume: Arc<Volume>) -> TenantState {
        TenantState {
            name: name.to_owned(),
            counters: Counters::default(),
            id,
            volume,
            families: Default::default(),
            dropped: AtomicBool::new(false),
            snapshots: Mutex::default(),
            lock: TenantLock::default(),
            watch: Watch::default(),
            ticket: Ticket::default(),
            #[cfg(feature = "tokio")]
            threads: Arc::new(tokio::sync::Semaphore::new(16)),
        }
    }

    #[inline]
    pub fn check_alive(&self) -> Result<()> {
        match self.dropped.load(Ordering::Acquire) {
            true => Err(Error::dropped("tenant", &self.name)),
            false => Ok(()),
        }
    }

    /// The names among which one of `kind` must be unique.
    pub(super) fn namespace(&self, kind: Kind) -> &RwLock<Families> {
        &self.families[usize::from(kind == Kind::Internal)]
    }

    pub fn all_families(&self) -> Vec<Arc<FamilyState>> {
        self.families
            .iter()
            .flat_map(|names| Vec::from_iter(names.read().values().cloned()))
            .collect()
    }

    /// The caller holds the log's mutex.
    pub(super) fn add_snapshot(&self, at: Moment) {
        self.snapshots.lock().entry(at).or_insert_with(|| (0, Instant::now())).0 += 1;
    }

    pub(super) fn remove_snapshot(&self, at: Moment) {
        let mut snapshots = self.snapshots.lock();
        match snapshots.get_mut(&at) {
            Some((count, _)) if *count > 1 => *count -= 1,
            _ => drop(snapshots.remove(&at)),
        }
    }

    pub(super) fn has_snapshot_in(&self, moments: Range<Moment>) -> bool {
        self.snapshots.lock().range(moments).next().is_some()
    }

    pub fn oldest_snapshot(&self) -> Option<(Seq, Duration)> {
        self.snapshots.lock().first_key_value().map(|(at, (_, made))| (at.seq, made.elapsed()))
    }
}
