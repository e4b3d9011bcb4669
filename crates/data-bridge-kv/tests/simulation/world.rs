//! One seeded simulation: a store that lives through several processes.
//!
//! A process takes random steps. During each, the disk is copied as a crash would leave it; each
//! copy is then opened, read in full, and compared with the states that the promises allow. The
//! next process starts on one of those copies, or on what closing the store left, and sometimes on
//! what a repair has made of that.

use crate::follower::Follower;
use crate::heritage::{self, Heritage};
use crate::history::{Crash, History};
use crate::model::{self, Answer, Contents, State, live, look_alike};
use crate::perform::{perform_with, read_back, scanned};
use crate::step::{Action, Edit, LARGE_BYTES, Load, TENANTS};
use crate::support::{contents, tick};
use crate::tally::{Event, Tally};
use crate::watcher::{Watcher, Wreck};
use crate::{DIR, DURABILITIES, LAYOUTS, options, pick, quota};
use data_bridge_kv::{
    Compression, Durability, ErrorKind, Family, Layout, Result, Snapshot, Store, VolumeState,
    Watch, internal,
};
use fastrand::Rng;
use kv_wal::sim::{Fault, SimDisk};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

const PROCESSES: usize = 5;
const COMPRESSIONS: [Compression; 2] = [Compression::Lz4, Compression::None];

pub struct World {
    pub rng: Rng,
    layout: Layout,
    load: Load,
    clock_s: Arc<AtomicU64>,
    histories: [History; TENANTS.len()],
    followers: [Option<Follower>; TENANTS.len()],
    heritage: Heritage,
    pub tally: Tally,
    verbose: bool,
}

struct Process {
    disk: SimDisk,
    watcher: Watcher,
    durability: Durability,
    compression: Compression,
    keeps_few_changes: bool,
    /// A snapshot, its tenant, and the rows that it must go on showing.
    snapshot: Option<(Snapshot, usize, Family, Answer)>,
    /// The watcher of each follower that has one open.
    watches: [Option<Watch>; TENANTS.len()],
}

/// Unwinds a process that has crashed, with the disk that it left.
type Alive<T = ()> = std::result::Result<T, Wreck>;

impl World {
    pub fn run(seed: u64, verbose: bool) -> Tally {
        let tally = Tally::default();
        let mut rng = Rng::with_seed(seed);
        let mut disk = SimDisk::new(rng.u64(..));
        disk.set_mappable(rng.u8(..3) > 0);
        let (layout, load) = (pick(&mut rng, &LAYOUTS), Load::draw(&mut rng));
        let (clock_s, histories) = (Arc::new(AtomicU64::new(1000)), Default::default());
        let (followers, heritage) = Default::default();
        let mut world =
            World { rng, layout, load, clock_s, histories, followers, heritage, tally, verbose };
        if seed % 6 == 1 {
            world.inherit(&disk);
        }
        world.note(format_args!("{:?}, {load:?}", world.layout));
        for _ in 0..PROCESSES {
            let wreck = world.run_process(disk);
            world.note(format_args!("carrying on after {:?} at {}", wreck.crash, wreck.place));
            if world.rng.u8(..6) == 0 {
                world.damage_and_repair(&wreck);
            }
            // Looking at a copy leaves the real recovery to the next process.
            let found = world.recover(&wreck.disk.after_kill(), wreck.crash).1;
            for (history, found) in world.histories.iter_mut().zip(found) {
                history.resume(found, wreck.crash);
            }
            disk = wreck.disk;
        }
        world.tally
    }

    /// Starts on a store of format 1.
    fn inherit(&mut self, disk: &SimDisk) {
        self.layout = Heritage::install(disk, &mut self.rng);
        self.clock_s.store(heritage::START_S, Relaxed);
        self.heritage = Heritage::of(&self.options(disk).read_only(true).open(DIR).unwrap());
        self.note(format_args!("{} tenants of format 1", self.heritage.tenants()));
    }

    pub fn note(&self, line: std::fmt::Arguments<'_>) {
        if self.verbose {
            eprintln!("{:.400}", line.to_string());
        }
    }

    fn now_s(&self) -> u64 {
        self.clock_s.load(Relaxed)
    }

    pub fn options(&mut self, disk: &SimDisk) -> data_bridge_kv::Options {
        let clock_s = self.clock_s.clone();
        let clock = move || Duration::from_secs(clock_s.load(Relaxed));
        let options = options(disk).compression(pick(&mut self.rng, &COMPRESSIONS));
        internal::simulated(internal::with_clock(options, clock), self.rng.u64(..))
    }

    /// A store moves to the new format in a few calls, so it crashes more often until it has.
    fn crash_odds(&self, disk: &SimDisk) -> u32 {
        if heritage::is_of_format_1(disk) { 2 } else { 12 }
    }

    fn run_process(&mut self, disk: SimDisk) -> Wreck {
        let (crash_odds, fault_odds) =
            (self.crash_odds(&disk), pick(&mut self.rng, &[0, 0, 0, 40, 200]));
        let watcher = Watcher::install(&disk, self.rng.fork(), crash_odds, fault_odds);
        let durability = pick(&mut self.rng, &DURABILITIES);
        let compression = pick(&mut self.rng, &COMPRESSIONS);
        self.note(format_args!(
            "a new process: {durability:?}, {compression:?}, fault odds {fault_odds}"
        ));
        let (keeps_few_changes, snapshot, watches) = Default::default();
        let mut process = Process {
            disk,
            watcher,
            durability,
            compression,
            keeps_few_changes,
            snapshot,
            watches,
        };
        let wreck = self.live(&mut process).err().unwrap_or_else(|| {
            let place = "the end of the process".to_owned();
            Wreck::of(&process.disk, &mut self.rng, place)
        });
        self.tally.digest = self.tally.digest.rotate_left(1) ^ process.watcher.digest();
        self.tally.faults += process.watcher.lock().faults;
        self.tally.recycled_segments += process.watcher.lock().recycled;
        let made = match compression {
            Compression::None => Event::PlainValueFile,
            _ => Event::CompressedValueFile,
        };
        self.tally.count(made, process.watcher.lock().value_files_made);
        wreck
    }

    fn live(&mut self, process: &mut Process) -> Alive {
        let options =
            self.options(&process.disk).layout(self.layout).durability(process.durability);
        let mut options = options.compression(process.compression);
        if self.rng.u8(..4) == 0 {
            options = options.keep_changes(1 << self.rng.u8(..16), Duration::from_secs(3600));
            process.keeps_few_changes = true;
        }
        let opened = options.max_open_tenants(self.rng.usize(1..=4)).open(DIR);
        let Some(store) = self.conclude(process, "open", opened)? else { return Ok(()) };
        let store = Doomed(store, process.disk.clone());
        for _ in 0..self.rng.u8(..100) {
            process.watcher.lock().crash_odds = self.crash_odds(&process.disk);
            match self.rng.u8(..5) {
                0 => self.upkeep(process, &store.0)?,
                _ => self.act(process, &store.0)?,
            }
            if process.watcher.lock().faults > 0 && self.rng.u8(..16) == 0 {
                self.resume(process, &store.0)?;
            }
        }
        if self.rng.bool() {
            process.snapshot = None;
            if self.conclude(process, "close", store.0.clone().close())?.is_some() {
                self.mark_synced();
            }
            assert_eq!(process.disk.open_files(), 0, "closing left files open");
        }
        Err(Wreck::of(&process.disk, &mut self.rng, "the end of the process".to_owned()))
    }

    fn mark_synced(&mut self) {
        self.histories.iter_mut().filter(|history| !history.dormant).for_each(History::mark_synced);
    }

    fn upkeep(&mut self, process: &mut Process, store: &Store) -> Alive {
        let (label, outcome) = match self.rng.u8(..26) {
            22.. => return self.follow(process, store),
            18..=20 => return self.collect(process, store),
            8 => return self.resume(process, store),
            // Another program fills the disk.
            9 if self.rng.bool() => {
                let free_bytes = pick(&mut self.rng, &[0, 0, 0, 20_000, 100_000, 500_000]);
                self.note(format_args!("the disk has {free_bytes} bytes left"));
                process.disk.set_capacity(Some(process.disk.used_bytes() + free_bytes));
                process.watcher.lock().faults += 1;
                return Ok(());
            }
            0 => ("sync", store.sync()),
            1 | 2 | 21 => ("checkpoint", store.checkpoint()),
            3 | 4 => {
                self.clock_s.fetch_add(self.rng.u64(..3), Relaxed);
                tick(store);
                let faultless = process.watcher.lock().faults == 0;
                self.conclude(process, "background", Ok(()))?;
                // One tick is all that `Buffered` may take to reach the disk.
                if faultless {
                    self.mark_synced();
                }
                return Ok(());
            }
            5 => return self.use_snapshot(process, store),
            6 if self.rng.bool() => return self.back_up(process, store),
            6 => return self.conclude(process, "compaction", store.compact()).map(drop),
            // A compaction that is left unfinished, so that writes and checkpoints overlap it.
            7 => {
                let tenant = store.existing_tenant(pick(&mut self.rng, &TENANTS));
                let step = |tenant| internal::compact_step(&tenant, self.rng.u64(1..2000));
                let stepped = tenant.and_then(|tenant| tenant.map(step).transpose());
                return self.conclude(process, "compaction", stepped).map(drop);
            }
            _ => {
                return self
                    .conclude(process, "background", Ok(internal::run_job(store)))
                    .map(drop);
            }
        };
        if self.conclude(process, label, outcome)?.is_some() {
            self.mark_synced();
        }
        Ok(())
    }

    /// Takes a few steps of collection. A round is often left unfinished, so that writes and
    /// checkpoints overlap it.
    fn collect(&mut self, process: &mut Process, store: &Store) -> Alive {
        let files = || {
            let watch = process.watcher.lock();
            (watch.value_files_made, watch.value_files_removed, watch.value_files_punched)
        };
        let name = pick(&mut self.rng, &[TENANTS[0], TENANTS[0], TENANTS[1]]);
        // With so little space it gives parts of files back, and cannot move the largest values.
        let is_cramped = self.rng.u8(..3) == 0;
        if is_cramped {
            let free_bytes = pick(&mut self.rng, &[80_000, 160_000]);
            process.disk.set_capacity(Some(process.disk.used_bytes() + free_bytes));
            process.watcher.lock().faults += 1;
        }
        for _ in 0..self.rng.u8(1..4) {
            let (before, bytes) = (files(), pick(&mut self.rng, &[1, 2000, 20_000, 1 << 20]));
            let step = |tenant| internal::collect_step(&tenant, bytes);
            let stepped = store.existing_tenant(name).and_then(|it| it.map(step).transpose());
            self.tally.count(Event::ValuesMoved, files().0 - before.0);
            self.tally.count(Event::FileCollected, files().1 - before.1);
            self.tally.count(Event::FilePunched, files().2 - before.2);
            self.conclude(process, "collection", stepped)?;
        }
        if is_cramped {
            process.disk.set_capacity(None);
        }
        Ok(())
    }

    /// Takes every cause of a fault away for one tick. Only a failed log may outlast that.
    fn resume(&mut self, process: &mut Process, store: &Store) -> Alive {
        let states = || {
            let stats = store.stats().unwrap();
            let volumes = stats.tenants.into_iter().map(|tenant| tenant.volume).chain([stats.root]);
            Vec::from_iter(volumes.map(|volume| (volume.state, volume.reason.unwrap_or_default())))
        };
        let fault_odds = std::mem::take(&mut process.watcher.lock().fault_odds);
        let before = states();
        process.disk.set_capacity(None);
        // A job that was queued before the cause was gone may have failed since.
        (0..2).for_each(|_| tick(store));
        for ((was, _), (is, reason)) in before.into_iter().zip(states()) {
            let log_failed = is == VolumeState::Failed && reason.contains(".log: ");
            assert!(is == VolumeState::Writable || log_failed, "a volume is {is:?}: {reason}");
            self.tally.resumed += u64::from(was != is && is == VolumeState::Writable);
        }
        process.watcher.lock().fault_odds = fault_odds;
        self.conclude(process, "resuming", Ok(())).map(drop)
    }

    /// A backup must either not open, or hold exactly what the store did.
    fn back_up(&mut self, process: &mut Process, store: &Store) -> Alive {
        let dir = format!("/backups/{}", self.rng.u64(..));
        let outcome = store.backup_as(&dir, pick(&mut self.rng, &LAYOUTS));
        let mut disks =
            Vec::from_iter(process.watcher.take_wrecks().into_iter().map(|w| (w.disk, false)));
        disks.push((process.disk.after_power_loss(self.rng.u64(..)), outcome.is_ok()));
        for (disk, finished) in disks {
            *self.tally.crashes.entry("backup").or_default() += 1;
            match self.options(&disk).create(false).open(&dir) {
                Ok(copy) => drop(self.identify(&Doomed(copy, disk).0, Crash::Kill)),
                Err(error) => assert!(!finished, "a backup did not open: {error:?}"),
            }
        }
        self.conclude(process, "backup", outcome).map(drop)
    }

    /// Starts a follower, or lets one catch up. What it is given must survive power loss.
    fn follow(&mut self, process: &mut Process, store: &Store) -> Alive {
        let index = pick(&mut self.rng, &[0, 0, 1, 2]);
        let history = &self.histories[index];
        let Some(contents) = history.current.clone().filter(|_| !history.unreadable) else {
            return Ok(());
        };
        let (known, open) = (self.followers[index].clone(), process.watches[index].take());
        let followed = store.tenant(TENANTS[index]).and_then(|tenant| {
            let follower = match known {
                Some(follower) => follower,
                None => Follower::new(tenant.snapshot_with_position()?.1, contents),
            };
            let mut watch = open.map_or_else(|| tenant.watch(Some(follower.position)), Ok)?;
            Ok((follower.caught_up(&mut watch)?, watch))
        });
        if followed.as_ref().is_err_and(|error| error.kind() == ErrorKind::FellBehind) {
            self.conclude(process, "watch", Ok(()))?;
            assert!(self.followers[index].take().unwrap().may_fall_behind, "{followed:?}");
            self.tally.count(Event::WatcherFellBehind, 1);
        } else if let Some((follower, watch)) = self.conclude(process, "watch", followed)? {
            let now_s = self.now_s();
            follower.assert_has(&self.histories[index].current, now_s);
            self.histories[index].keep_unsynced(|state| follower.has(state, now_s));
            (self.followers[index], process.watches[index]) = (Some(follower), Some(watch));
        }
        Ok(())
    }

    pub fn excuse_gaps(&mut self) {
        self.followers.iter_mut().flatten().for_each(|follower| follower.may_fall_behind = true);
    }

    /// Checks the changes and the usage of a store that was opened after a crash, and holds `found`.
    fn check_services(&mut self, store: &Store, found: &[State]) {
        for ((name, state), follower) in TENANTS.iter().zip(found).zip(self.followers.clone()) {
            let Some(contents) = state else { continue };
            let (tenant, now_s) = (store.existing_tenant(name).unwrap().unwrap(), self.now_s());
            let (usage, expected) = (tenant.usage().unwrap(), quota::usage(contents, now_s));
            assert!(expected.contains(&usage), "{name} uses {usage}, not {expected:?}");
            let Some(follower) = follower else { continue };
            let (may_fall_behind, watch) =
                (follower.may_fall_behind, tenant.watch(Some(follower.position)));
            match watch.and_then(|mut watch| follower.caught_up(&mut watch)) {
                Err(error) if error.kind() == ErrorKind::FellBehind && may_fall_behind => {}
                followed => {
                    followed.expect("a watcher could not go on").assert_has(state, now_s);
                    self.tally.count(Event::WatcherResumed, 1);
                }
            }
        }
    }

    fn draw_action(&mut self, index: usize) -> Action {
        let (source, now_s) = (self.rng.usize(..TENANTS.len()), self.now_s());
        let History { current: dumped, unreadable, .. } = &self.histories[source];
        match &self.histories[index].current {
            None if dumped.is_some() && !unreadable => {
                Action::Load(TENANTS[source], dumped.clone().filter(|_| self.rng.u8(..4) > 0))
            }
            // This makes room for the load of a tenant that has grown.
            Some(_) if index == 2 && self.rng.u8(..12) == 0 => Action::DropTenant,
            Some(Contents { quota: Some(_), .. }) if self.rng.u8(..10) == 0 => {
                Action::SetQuota(None)
            }
            Some(contents) if self.rng.u8(..50) == 0 => {
                Action::SetQuota(Some(self.rng.u64(..=2 * quota::usage(contents, now_s).end())))
            }
            state => self.load.action(&mut self.rng, state),
        }
    }

    /// Checks the snapshot that is open, or opens one.
    fn use_snapshot(&mut self, process: &mut Process, store: &Store) -> Alive {
        if let Some((snapshot, _, family, expected)) = process.snapshot.take() {
            let found = scanned(snapshot.iter(&family)).map(Answer::Rows);
            if found.as_ref().is_err_and(|error| error.kind() == ErrorKind::SnapshotLost) {
                return Ok(());
            }
            let found = self.conclude(process, "read", found)?;
            assert!(found.is_none_or(|found| found == expected), "a snapshot changed");
            return Ok(());
        }
        let index = self.rng.usize(..TENANTS.len());
        let history = &self.histories[index];
        let contents = history.current.as_ref().filter(|_| !history.unreadable);
        let Some((name, rows)) = contents.and_then(|c| c.families.first_key_value()) else {
            return Ok(());
        };
        let expected = live(rows, self.now_s()).map(|(k, row)| (*k, row.value.clone())).collect();
        let opened = store.tenant(TENANTS[index]).and_then(|tenant| {
            Ok((tenant.snapshot()?, index, tenant.family(name)?, Answer::Rows(expected)))
        });
        process.snapshot = self.conclude(process, "read", opened)?;
        Ok(())
    }

    fn act(&mut self, process: &mut Process, store: &Store) -> Alive {
        // The first tenant is the busiest.
        let (index, now_s) = (pick(&mut self.rng, &[0, 0, 0, 1, 1, 2]), self.now_s());
        if self.histories[index].unreadable {
            return Ok(());
        }
        let action = self.draw_action(index);
        let (name, history) = (TENANTS[index], &mut self.histories[index]);
        if let Action::DropTenant = action {
            process.snapshot.take_if(|(_, tenant, ..)| *tenant == index);
            process.watches[index] = None;
            self.followers[index].iter_mut().for_each(|follower| follower.may_fall_behind = true);
        }
        let (own, durability) = match action {
            Action::CreateTenant | Action::DropTenant => (None, process.durability),
            Action::Load(..) | Action::SetQuota(_) => (None, Durability::Sync),
            _ => {
                let own = (self.rng.u8(..8) == 0).then(|| pick(&mut self.rng, &DURABILITIES));
                (own, own.unwrap_or(process.durability))
            }
        };
        let mut next = history.current.clone();
        let mut expected = model::apply(&mut next, &action, now_s);
        let (outcome, event) =
            perform_and_observe(store, (name, own), &action, &history.current, now_s);
        let may_refuse =
            quota::may_refuse(&history.current, &action, self.load.has_few_rows(), now_s);
        if (may_refuse && matches!(outcome, Ok(Answer::OverQuota)))
            || quota::must_refuse(&history.current, &next, now_s)
        {
            (next, expected) = (history.current.clone(), Answer::OverQuota);
        }
        event.into_iter().for_each(|event| self.tally.count(event, 1));
        // A token is only promised to be higher than those that were given out.
        if let (Ok(Answer::Token(Some(token))), Answer::Token(Some(least)), Some(contents)) =
            (&outcome, &mut expected, &mut next)
        {
            *least = *token.max(least);
            (contents.lease, contents.last_token) = (Some(*least), *least);
        }
        history.begin(next.clone());
        self.note(format_args!("{name}, {durability:?}: {action:?} gives {outcome:?}"));
        let Some(answer) = self.conclude(process, action.label(), outcome)? else {
            return self.resolve(process, store, (index, durability));
        };
        assert_eq!(answer, expected, "{name}: {action:?}");
        let history = &mut self.histories[index];
        if history.dormant {
            history.mark_synced();
        }
        if look_alike(&history.current, &next, now_s) {
            history.withdraw();
            return Ok(());
        }
        history.acknowledge(next);
        if durability == Durability::Sync || matches!(answer, Answer::Token(Some(_))) {
            history.mark_synced();
        }
        Ok(())
    }

    /// After a failed write, reads must show that it happened whole or not at all.
    fn resolve(
        &mut self,
        process: &mut Process,
        store: &Store,
        (index, durability): (usize, Durability),
    ) -> Alive {
        let now_s = self.now_s();
        let found = read_back(store, TENANTS[index], now_s);
        let found = self.conclude(process, "read", found)?;
        let history = &mut self.histories[index];
        match found.map(|found| history.identify(TENANTS[index], &found, Crash::Kill, now_s)) {
            None => history.unreadable = true,
            Some(found) if look_alike(&found, &history.current, now_s) => {}
            Some(found) => {
                history.acknowledge(found);
                if durability == Durability::Sync {
                    history.mark_synced();
                }
            }
        }
        Ok(())
    }

    /// Checks the crashes during a step, and that it failed only with a cause. `None` if it failed.
    fn conclude<T>(
        &mut self,
        process: &Process,
        label: &'static str,
        outcome: Result<T>,
    ) -> Alive<Option<T>> {
        self.note(format_args!("  end of {label}: {:?}", outcome.as_ref().err()));
        if let Err(error) = &outcome {
            let kinds = [ErrorKind::Io, ErrorKind::Dropped, ErrorKind::SnapshotLost];
            let excused = process.watcher.lock().faults > 0 && kinds.contains(&error.kind());
            assert!(excused, "{label} failed with {error:?}");
        }
        if process.keeps_few_changes || process.watcher.lock().faults > 0 {
            self.excuse_gaps();
        }
        let mut wrecks = process.watcher.take_wrecks();
        let heir = (!wrecks.is_empty() && self.rng.u8(..50) == 0)
            .then(|| wrecks.swap_remove(self.rng.usize(..wrecks.len())));
        if self.rng.u8(..8) == 0 {
            wrecks.push(Wreck::of(&process.disk, &mut self.rng, format!("the end of {label}")));
        }
        wrecks.into_iter().for_each(|wreck| self.examine(label, wreck));
        heir.map_or(Ok(outcome.ok()), Err)
    }

    fn examine(&mut self, label: &'static str, wreck: Wreck) {
        self.note(format_args!("  {:?} before {}", wreck.crash, wreck.place));
        *self.tally.crashes.entry(label).or_default() += 1;
        if self.heritage.tenants() > 0 {
            let is_old = heritage::is_of_format_1(&wreck.disk);
            self.tally.count(
                if is_old { Event::CrashBeforeUpgrade } else { Event::CrashAfterUpgrade },
                1,
            );
        }
        let deeper = self.rng.u8(..12) == 0;
        let seen = (self.rng.u8(..8) == 0).then(|| self.read_only(&wreck)).flatten();
        let watcher = Watcher::install(&wreck.disk, self.rng.fork(), 10 * u32::from(deeper), 0);
        let (store, found) = self.recover(&wreck.disk, wreck.crash);
        for (seen, found) in seen.iter().flatten().zip(&found) {
            assert!(look_alike(seen, found, self.now_s()), "reading only showed another state");
        }
        let served = deeper.then(|| wreck.disk.after_power_loss(self.rng.u64(..)));
        watcher.lock().crash_odds = 0;
        if deeper {
            let damage = store.0.verify().unwrap().damage;
            assert!(damage.is_empty(), "verify takes a crash for damage: {damage:?}");
        }
        drop(store);
        for inner in watcher.take_wrecks() {
            let crash = if wreck.crash == Crash::Kill { inner.crash } else { wreck.crash };
            self.examine("recovery", Wreck { crash, ..inner });
        }
        if let Some(disk) = served {
            self.note(format_args!("  power loss after recovery"));
            let histories = std::mem::replace(&mut self.histories, found.map(History::settled));
            *self.tally.crashes.entry("recovery").or_default() += 1;
            self.recover(&disk, Crash::PowerLoss);
            self.histories = histories;
        }
    }

    /// What a crashed disk shows to a reader, who must change nothing. `None` if it has no store.
    fn read_only(&mut self, wreck: &Wreck) -> Option<[State; TENANTS.len()]> {
        let before = contents(&wreck.disk);
        wreck.disk.set_hook(|_, call| {
            assert!(!call.op.changes_disk(), "a reader made the call {call:?}");
            None
        });
        let store = match self.options(&wreck.disk).read_only(true).open(DIR) {
            Err(error) if error.kind() == ErrorKind::NotFound => return None,
            opened => opened.expect("a crashed store did not open for reading"),
        };
        let found = self.identify(&store, wreck.crash);
        self.check_services(&store, &found);
        assert_eq!(store.verify().unwrap().damage, [], "a reader takes a crash for damage");
        store.close().unwrap();
        assert!(contents(&wreck.disk) == before);
        Some(found)
    }

    /// Opens a crashed disk, and gives the state of each tenant, which must be one that is allowed.
    pub fn recover(&mut self, disk: &SimDisk, crash: Crash) -> (Doomed, [State; TENANTS.len()]) {
        let opened = self.options(disk).layout(self.layout).open(DIR);
        let store = Doomed(opened.expect("a crashed store did not open"), disk.clone());
        let found = self.identify(&store.0, crash);
        self.check_services(&store.0, &found);
        (store, found)
    }

    fn identify(&self, store: &Store, crash: Crash) -> [State; TENANTS.len()] {
        let found: [State; _] = std::array::from_fn(|index| {
            let (name, now_s) = (TENANTS[index], self.now_s());
            let found = read_back(store, name, now_s).expect("a crashed store did not read");
            self.histories[index].identify(name, &found, crash, now_s)
        });
        let tenants = found.iter().flatten().count() + self.heritage.tenants();
        assert_eq!(store.tenants().unwrap().len(), tenants);
        assert!(Heritage::of(store) == self.heritage, "rows of format 1 have changed");
        found
    }
}

/// Performs an action on a tenant that holds `state`, and tells if it did something rare.
fn perform_and_observe(
    store: &Store,
    (name, durability): (&str, Option<Durability>),
    action: &Action,
    state: &State,
    now_s: u64,
) -> (Result<Answer>, Option<Event>) {
    let rows = |family: &str| live(&state.as_ref().unwrap().families[family], now_s);
    let logged = || Some(store.existing_tenant(name).ok()??.stats().ok()?.log_bytes);
    let perform = || perform_with(store, (name, durability), action);
    match action {
        Action::Edit(family, key, Edit::Expire(_) | Edit::Persist)
            if rows(family).any(|(at, row)| at == key && row.value.0.len() >= LARGE_BYTES) =>
        {
            let (before, outcome, after) = (logged(), perform(), logged());
            let is_short = |(before, after)| (1..LARGE_BYTES as u64).contains(&(after - before));
            (outcome, before.zip(after).is_some_and(is_short).then_some(Event::PointerLogged))
        }
        Action::DeleteRange(family, keys) => {
            let outcome = perform();
            let has_several = rows(family).filter(|(key, _)| keys.contains(key)).count() > 1;
            let event = (has_several && outcome.is_ok()).then_some(Event::RangeDeleted);
            (outcome, event)
        }
        _ => match perform() {
            outcome @ Ok(Answer::OverQuota) => (outcome, Some(Event::QuotaRefused)),
            outcome @ Ok(Answer::Flag(true)) if matches!(action, Action::Load(..)) => {
                (outcome, Some(Event::TenantLoaded))
            }
            outcome => (outcome, None),
        },
    }
}

/// A store whose disk is of no more interest, and which closes at no cost by failing to.
pub struct Doomed(pub Store, pub SimDisk);

impl Drop for Doomed {
    fn drop(&mut self) {
        self.1.set_hook(|_, _| Some(Fault::Io));
    }
}
