//! The pool of open volumes.
//!
//! A tenant's own volume opens on first use, and the least recently used one closes to make room.
//! A volume that is pinned or has failed is passed over, and the pool exceeds its limit rather than
//! wait. The root volume is open for as long as the store is.

use super::attach::{ListedTables, attach_unreplayed};
use super::checkpoint::{Scope, checkpoint, resume};
use super::open::{Identity, OpenVolume};
use super::recovery::{Recovered, Recoverer};
use super::state::Totals;
use super::{close, health, upkeep};
use crate::base::{Effort, Header, Resources, Zeal};
use crate::engine::env::threads::Lane;
use crate::engine::{Directory, Env};
use crate::model::{Error, Expiry, Layout, Result};
use crate::observe::{Meter, Stage};
use crate::values::ValueFiles;
use arc_swap::{ArcSwapOption, Guard};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};
use std::time::Duration;

/// A closed volume is left alone for this long, as its tenant may come back.
const UPKEEP_DELAY: Duration = Duration::from_secs(10);

/// A volume, whether or not its files are open.
#[derive(Debug)]
pub struct Volume {
    pub identity: Arc<Identity>,
    /// Every reference to the open volume is a pin: the pool closes it only when it has the last.
    pub open: ArcSwapOption<OpenVolume>,
    pub totals: Arc<Mutex<Totals>>,
    /// Held while the volume opens or closes.
    gate: Mutex<()>,
    /// The pool's clock when it was last used.
    last_used: AtomicU64,
    /// When it will have space to give back, as of its last closing.
    upkeep_due: AtomicU64,
}

impl Volume {
    pub fn new(name: &str, dir: Option<PathBuf>) -> Arc<Volume> {
        let identity =
            Arc::new(Identity { name: name.to_owned(), dir, outbox: Default::default() });
        let (open, totals, gate, last_used, upkeep_due) = Default::default();
        Arc::new(Volume { identity, open, totals, gate, last_used, upkeep_due })
    }

    /// Whether it is being opened or closed.
    pub fn is_at_gate(&self) -> bool {
        self.gate.is_locked()
    }

    /// Its syncs, the records that they covered, and its checkpoints.
    pub fn counts(&self) -> (u64, u64, u64) {
        let mut totals = self.totals.lock();
        let now = self.open.load().as_ref().map(|open| open.log.sync_counts()).unwrap_or_default();
        // While it closes, its log is gone and has not been added to the totals yet.
        let (syncs, records) = totals.most_seen;
        totals.most_seen =
            (syncs.max(totals.syncs + now.syncs), records.max(totals.synced_records + now.records));
        (totals.most_seen.0, totals.most_seen.1, totals.checkpoints)
    }
}

/// Keeps a volume open, without writing to any cache line that other threads use.
#[derive(Debug)]
pub struct Pinned(Guard<Option<Arc<OpenVolume>>>);

impl Deref for Pinned {
    type Target = Arc<OpenVolume>;

    #[inline]
    fn deref(&self) -> &Arc<OpenVolume> {
        self.0.as_ref().expect("only an open volume is pinned")
    }
}

#[derive(Debug)]
pub struct VolumePool {
    pub env: Arc<Env>,
    pub root: Arc<Volume>,
    /// The tenants' own volumes that are open.
    volumes: Mutex<Vec<Arc<Volume>>>,
    /// How many more are being opened.
    opening: AtomicUsize,
    is_trim_queued: AtomicBool,
    /// The tenants whose closed volumes will have space to give back, by when they will.
    untidy: Mutex<BTreeSet<(Expiry, String)>>,
    /// It advances only when a volume opens and at each tick, so that most uses write nothing.
    clock: AtomicU64,
}

impl VolumePool {
    pub fn new(env: Arc<Env>) -> VolumePool {
        let root = Volume::new("", env.directory.as_ref().map(Directory::root_volume));
        let (volumes, opening, is_trim_queued, untidy, clock) = Default::default();
        VolumePool { env, root, volumes, opening, is_trim_queued, untidy, clock }
    }

    /// Pins a volume if it is open. It never waits.
    #[inline]
    pub fn pin_if_open(&self, volume: &Volume) -> Option<Pinned> {
        let now = self.clock.load(Relaxed);
        if volume.last_used.load(Relaxed) != now {
            volume.last_used.store(now, Relaxed);
        }
        let open = volume.open.load();
        open.is_some().then_some(Pinned(open))
    }

    /// Opens and pins a volume, unless `check_alive` says that its tenant is gone. `read_catalog`
    /// gets the recovered header before anyone else can use the volume.
    pub fn open(
        &self,
        (volume, meter): (&Arc<Volume>, &Meter),
        check_alive: impl FnOnce() -> Result<()>,
        read_catalog: impl FnOnce(&Header) -> Result<ListedTables>,
    ) -> Result<Pinned> {
        let open = self.env.observer.time(Stage::TenantOpen, meter.place(), || {
            let _gate = volume.gate.lock();
            self.env.check_open()?;
            check_alive()?;
            if let Some(open) = volume.open.load_full() {
                return Ok(open);
            }
            self.opening.fetch_add(1, Relaxed);
            self.trim();
            let opened = self.load(volume, read_catalog);
            self.opening.fetch_sub(1, Relaxed);
            opened
        });
        Ok(Pinned(Guard::from_inner(Some(open?))))
    }

    /// The caller holds the volume's gate.
    fn load(
        &self,
        volume: &Arc<Volume>,
        read_catalog: impl FnOnce(&Header) -> Result<ListedTables>,
    ) -> Result<Arc<OpenVolume>> {
        let (env, Identity { name, dir, .. }) = (&self.env, &*volume.identity);
        let is_root = Arc::ptr_eq(volume, &self.root);
        // In this layout the root holds only the list of tenants.
        let is_small_root = is_root && env.layout == Layout::FilePerTenant;
        let commit_bytes = env.memory.shares.commit_bytes(match is_root {
            true => is_small_root.then_some((usize::MAX, 64)),
            false => Some((self.open_tenants(), env.settings.max_open_tenants)),
        });
        let (recovered, setback) = match env.directory.as_ref().zip(dir.as_deref()) {
            Some((directory, dir)) => {
                let values = ValueFiles::open(env.values.clone(), dir)?;
                let resources = &Resources { commit_bytes, values };
                Recoverer { env, directory, dir, tenant: name, resources }.recover()?
            }
            None => {
                let values = ValueFiles::none(env.values.clone(), "".as_ref());
                (Recovered::without_files(&Resources { commit_bytes, values })?, None)
            }
        };
        let tables = read_catalog(&recovered.header)?;
        let open = Arc::new_cyclic(|open: &Weak<OpenVolume>| {
            let account = env.memory.budget.open_account(open.clone());
            let (identity, totals) = (volume.identity.clone(), volume.totals.clone());
            OpenVolume::new(env.clone(), identity, totals, account, recovered)
        });
        if let Some(cause) = setback {
            // The list of tenants is read through the header alone, so it must stay replayed.
            if cause.is_disk_full() && !is_small_root {
                // If this fails too, the volume stays detached.
                let _ = attach_unreplayed(&open, &tables);
            }
            health::stop_writes(&open, &cause);
        }
        volume.totals.lock().opens += 1;
        volume.last_used.store(self.clock.fetch_add(1, Relaxed), Relaxed);
        volume.open.store(Some(open.clone()));
        if !is_root {
            self.change_volumes(|volumes| volumes.push(volume.clone()));
        }
        Ok(open)
    }

    /// Closes a volume, whoever has it pinned. Later writes get `reason`.
    pub fn close(&self, volume: &Arc<Volume>, reason: Error, keeps_data: bool) -> Result<()> {
        let _gate = volume.gate.lock();
        let Some(open) = volume.open.swap(None) else { return Ok(()) };
        let outcome = close::close(&open, reason, keeps_data);
        self.remove(volume);
        outcome
    }

    fn remove(&self, volume: &Arc<Volume>) {
        self.change_volumes(|volumes| volumes.retain(|other| !Arc::ptr_eq(other, volume)));
    }

    fn change_volumes(&self, change: impl FnOnce(&mut Vec<Arc<Volume>>)) {
        let mut volumes = self.volumes.lock();
        change(&mut volumes);
        self.env.memory.shares.share_log_between(volumes.len());
    }

    pub fn open_tenants(&self) -> usize {
        self.volumes.lock().len()
    }

    pub fn advance_clock(&self) {
        self.clock.fetch_add(1, Relaxed);
    }

    fn is_over_limit(&self) -> bool {
        self.open_tenants() + self.opening.load(Relaxed) > self.env.settings.max_open_tenants
    }

    /// Closes idle volumes until the pool is within its limit. It never waits for a gate.
    fn trim(&self) {
        if !self.is_over_limit() {
            return;
        }
        let mut candidates = self.volumes.lock().clone();
        candidates.sort_by_cached_key(|volume| volume.last_used.load(Relaxed));
        for volume in candidates.iter().take_while(|_| self.is_over_limit()) {
            let Some(_gate) = volume.gate.try_lock() else { continue };
            // Swapping turns every borrowed pin into a counted one. Until the volume is put back
            // or closed, callers find it missing and wait at the gate.
            let Some(open) = volume.open.swap(None) else { continue };
            let file_bytes = open.header.load().file_bytes().unwrap_or(0);
            if Arc::strong_count(&open) > 1 || !close::close_idle(&open) {
                volume.open.store(Some(open));
            } else {
                self.remove(volume);
                self.plan_upkeep(volume, upkeep_due(&open, file_bytes));
            }
        }
    }

    fn plan_upkeep(&self, volume: &Volume, due: Expiry) {
        let (mut untidy, name) = (self.untidy.lock(), &volume.identity.name);
        untidy.remove(&(Expiry(volume.upkeep_due.swap(due.0, Relaxed)), name.clone()));
        untidy.extend(
            (due != Expiry::NEVER && self.env.read_only.is_none()).then(|| (due, name.clone())),
        );
    }

    /// A tenant whose volume was closed, and has space to give back by now.
    pub fn take_untidy(&self) -> Option<String> {
        let mut untidy = self.untidy.lock();
        untidy.first().filter(|(due, _)| !due.is_live(|| self.env.clock.now_us()))?;
        untidy.pop_first().map(|(_, name)| name)
    }

    pub fn schedule_trim(self: &Arc<Self>) {
        if self.is_over_limit() && !self.is_trim_queued.swap(true, SeqCst) {
            let pool = self.clone();
            let trim = move || {
                pool.is_trim_queued.store(false, SeqCst);
                pool.trim();
            };
            self.env.threads.submit(Lane::Checkpoint, Box::new(trim));
        }
    }

    /// The open volumes, the root first. With `wait` it also finds those that are being considered
    /// for closing, so any that it leaves out has closed, with all of its writes in its base.
    pub fn open_volumes(&self, wait: bool) -> impl Iterator<Item = Arc<OpenVolume>> {
        let volumes = self.volumes.lock().clone();
        std::iter::once(self.root.clone()).chain(volumes).filter_map(move |volume| {
            volume.open.load_full().or_else(|| {
                let _gate = wait.then(|| volume.gate.lock());
                volume.open.load_full()
            })
        })
    }

    /// Tries to resume `open`. While the disk is full it tries the others too, as they may free space.
    pub fn resume_with_others(&self, open: &OpenVolume) {
        // Each volume keeps its own error.
        let _ = resume(open);
        for other in self.open_volumes(false).take_while(|_| self.env.reserve.is_spent()) {
            let _ = resume(&other);
        }
        // What the others have freed may be what this one lacked.
        let _ = resume(open);
    }

    /// Makes every write so far survive power loss.
    pub fn sync_all(&self) -> Result<()> {
        self.for_each(|open| health::guarded(open, || open.log.sync().map_err(Error::log)))
    }

    /// Checkpoints every open volume. A closed one has nothing in its log.
    pub fn checkpoint_all(&self) -> Result<()> {
        self.for_each(|open| match self.env.read_only {
            None => checkpoint(open, Scope::Writes, Effort::Full),
            // All that a caller can want of a read-only checkpoint is exact counts.
            Some(_) => {
                let tables = open.header.load().recount(self.env.clock.now_us())?;
                open.totals.lock().tables = Arc::new(tables);
                Ok(())
            }
        })
    }

    /// One volume's error does not keep the work from the others.
    fn for_each(&self, work: impl Fn(&OpenVolume) -> Result<()>) -> Result<()> {
        self.env.check_open()?;
        let outcomes = self.open_volumes(true).map(|open| work(&open));
        outcomes.fold(Ok(()), Result::and).and(self.env.check_open())
    }
}

/// When a volume that has just closed will be worth opening for its upkeep alone.
fn upkeep_due(open: &OpenVolume, base_bytes: u64) -> Expiry {
    let (header, soon) = (open.header.load(), Expiry::after(open.env.clock.now_us(), UPKEEP_DELAY));
    let is_mostly_free =
        upkeep::is_mostly_free(open, (&header, base_bytes), open.last_seen.lock().copied);
    if is_mostly_free || header.inventory.has_work(Zeal::Eager, || open.env.room_bytes()) {
        soon
    } else {
        header.first_expiry.max(soon)
    }
}
