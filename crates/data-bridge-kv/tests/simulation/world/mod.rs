//! One seeded simulation: a store that lives through several processes.
//!
//! A process takes random steps. During each, the disk is copied as a crash would leave it; each
//! copy is then opened, read in full, and compared with the states that the promises allow. The
//! next process starts on one of those copies, or on what closing the store left, and sometimes on
//! what a repair has made of that.

mod following;
mod upkeep;
mod wrecks;

pub use wrecks::Doomed;

use crate::follower::Follower;
use crate::heritage::{self, Heritage};
use crate::history::{Crash, History};
use crate::model::{self, Answer, Contents, State, live, look_alike};
use crate::perform::{perform_with, read_back};
use crate::step::{Action, Edit, LARGE_BYTES, Load, TENANTS};
use crate::tally::{Event, Tally};
use crate::watcher::{Watcher, Wreck};
use crate::{DIR, DURABILITIES, LAYOUTS, options, pick, quota};
use data_bridge_kv::{
    Compression, Durability, ErrorKind, Family, Layout, Result, Snapshot, Store, Watch, internal,
};
use fastrand::Rng;
use kv_wal::sim::SimDisk;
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
            // The first such write to a volume can be read at once, and is only then written out.
            Some(found)
                if durability == Durability::Buffered && process.durability != durability =>
            {
                history.show_unlogged(found);
            }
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
