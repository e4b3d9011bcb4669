//! One seed's machines, and the steps that they take in turn.

use super::machine::Machine;
use super::past::{Past, State, brief};
use super::writes::Write;
use crate::objects::Server;
use crate::support::{LAYOUTS, contents};
use data_bridge_kv::internal::{run_job, tick};
use data_bridge_kv::{Error, ErrorKind, Store};
use fastrand::Rng;
use kv_ship::Restore;
use kv_ship::internal::{Done, Follow, Job, Settings, Writer};
use kv_wal::sim::SimDisk;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

pub const MUST_HAPPEN: [&str; 13] = [
    "writer restarted",
    "writer closed",
    "start died",
    "take-over by a new machine",
    "take-over by the follower",
    "old writer fenced",
    "tenant behind",
    "follower restarted",
    "follower current",
    "restore died",
    "restore of the present",
    "restore of an exact moment",
    "objects deleted",
];
const TENANTS: [&str; 4] = ["a", "b", "c", "d"];
const STEPS: usize = 500;
const DIR: &str = "/store";

/// A writer, with the job that it has begun or that has ended.
struct Shipping {
    machine: Machine,
    writer: Writer,
    job: Option<Job>,
    done: Option<Done>,
}

impl Shipping {
    fn store(&self) -> &Store {
        &self.writer.replica.store
    }

    fn advance_job(&mut self) {
        if let Some(done) = self.done.take() {
            self.writer.finish_job(done);
        } else if let Some(job) = self.job.take() {
            self.done = Some(job.run());
        } else {
            self.job = self.writer.next_job();
        }
    }
}

pub struct World {
    rng: Rng,
    server: Arc<Mutex<Server>>,
    settings: Settings,
    clock_us: Arc<AtomicU64>,
    pasts: [Past; TENANTS.len()],
    /// Writers that have been replaced, and may not know it.
    stalled: Vec<Shipping>,
    follower: Option<(Machine, Follow)>,
    /// The disk of a follower that is not running.
    follower_disk: Option<SimDisk>,
    tally: BTreeMap<&'static str, u64>,
    is_verbose: bool,
}

fn states(store: &Store) -> [State; TENANTS.len()] {
    TENANTS.map(|name| store.existing_tenant(name).unwrap().map(|tenant| contents(&tenant)))
}

fn upkeep(store: &Store) {
    tick(store);
    while run_job(store) {}
}

impl World {
    pub fn new(seed: u64, is_verbose: bool) -> World {
        let mut rng = Rng::with_seed(seed);
        let settings = Settings {
            interval: Duration::from_millis(50),
            retention: Duration::from_secs([2, 10, 1000][rng.usize(..3)]),
            backlog_bytes: [4 << 10, 1 << 30][rng.usize(..2)],
            object_bytes: [2 << 10, 1 << 20][rng.usize(..2)],
            directory_packs: rng.u64(2..30),
            page_tenants: rng.usize(1..4),
            least_snapshot_bytes: [0, 1 << 30][rng.usize(..2)],
            ..Settings::new("sim://copy".into())
        };
        World {
            rng,
            server: Arc::default(),
            settings,
            clock_us: Arc::new(AtomicU64::new(1_000_000_000)),
            pasts: TENANTS.map(|_| Past::new()),
            stalled: Vec::new(),
            follower: None,
            follower_disk: None,
            tally: BTreeMap::new(),
            is_verbose,
        }
    }

    fn note(&mut self, what: &'static str) {
        self.say(format_args!("{what}"));
        *self.tally.entry(what).or_default() += 1;
    }

    fn say(&self, what: std::fmt::Arguments<'_>) {
        if self.is_verbose {
            println!("{}: {what}", self.now_us());
        }
    }

    fn now_us(&self) -> u64 {
        self.clock_us.load(SeqCst)
    }

    fn machine(&mut self, disk: Option<SimDisk>) -> Machine {
        let is_new = disk.is_none();
        let disk = disk.unwrap_or_else(|| SimDisk::new(self.rng.u64(..)));
        let mut machine =
            Machine::new(disk, (&self.server, &self.settings), &self.clock_us, &mut self.rng);
        if is_new {
            machine.options = machine.options.layout(LAYOUTS[self.rng.usize(..2)]);
        }
        machine
    }

    /// Half of all machines die or meet faults in what they do next.
    fn unlucky_machine(&mut self, disk: Option<SimDisk>) -> Machine {
        let machine = self.machine(disk);
        match self.rng.u8(..4) {
            0 => machine.doom(self.rng.u32(1..250)),
            1 => machine.set_faults(10),
            _ => {}
        }
        machine
    }

    #[track_caller]
    fn excuse(&self, machine: &Machine, error: &Error) {
        self.say(format_args!("  {error}"));
        let is_of_request = error.kind() == ErrorKind::Io && machine.has_faults();
        assert!(machine.is_dead() || is_of_request, "{error:?}");
    }

    pub fn run(mut self) -> BTreeMap<&'static str, u64> {
        let first = self.first_store();
        let mut shipping = self.start(first, false);
        for _ in 0..STEPS {
            self.clock_us.fetch_add(self.rng.u64(1..100_000), SeqCst);
            shipping = self.step(shipping);
            if shipping.machine.is_dead() {
                shipping = self.replace(shipping);
            }
        }
        let disk = self.stop(shipping);
        let mut shipping = self.start_on(Some(disk), false, false).map_err(drop).unwrap();
        self.settle(&mut shipping);
        self.check_restore(None, false);
        self.check_follower_catches_up();
        self.verify();
        if self.server.lock().deleted > 0 {
            self.note("objects deleted");
        }
        self.tally
    }

    /// Some stores have data from before they were shipped.
    fn first_store(&mut self) -> Option<SimDisk> {
        let machine = self.machine(None);
        let store = self.rng.bool().then(|| machine.options.clone().open(DIR).unwrap())?;
        for _ in 0..30 {
            self.write(&machine, &store);
        }
        store.close().unwrap();
        Some(machine.remains())
    }

    fn step(&mut self, mut shipping: Shipping) -> Shipping {
        match self.rng.u8(..100) {
            0..40 => self.write(&shipping.machine, shipping.store()),
            40..55 => self.pass(&mut shipping),
            55..70 => shipping.advance_job(),
            70..72 => upkeep(shipping.store()),
            72..75 => drop(shipping.store().checkpoint()),
            75..78 => shipping.machine.set_faults([0, 0, 0, 30, 100][self.rng.usize(..5)]),
            78..80 => shipping.machine.doom(self.rng.u32(1..60)),
            80 => return self.close_and_start(shipping),
            81 if self.rng.bool() => return self.take_over(shipping),
            81..84 => self.wake_stalled_writer(),
            84..87 => self.deliver_late_request(),
            87..96 => self.step_follower(),
            96..98 => self.check_restore(None, true),
            _ => {
                let back_us = self.rng.u64(..micros(self.settings.retention).min(20_000_000));
                self.check_restore(Some(self.now_us() - back_us), false);
            }
        }
        shipping
    }

    fn write(&mut self, machine: &Machine, store: &Store) {
        let (nth, now_us) = (self.rng.usize(..TENANTS.len()), self.now_us());
        let write = Write::draw(&mut self.rng, self.pasts[nth].current());
        self.say(format_args!("{}: {write:?}", TENANTS[nth]));
        if let Write::DropTenant = write {
            self.pasts[nth].note_drop(now_us);
        }
        let next = write.after(self.pasts[nth].current());
        self.pasts[nth].push(now_us, next);
        if let Err(error) = write.make(store, TENANTS[nth]) {
            assert!(machine.is_dead(), "{error:?}");
        }
    }

    fn pass(&mut self, shipping: &mut Shipping) {
        self.say(format_args!("pass after {}", shipping.writer.number()));
        match shipping.writer.pass() {
            Ok(()) if !shipping.machine.is_dead() => {
                let behind = shipping.writer.behind();
                assert!(
                    !shipping.writer.has_unreadable_tenant(),
                    "{:?}",
                    shipping.writer.trouble()
                );
                for (nth, name) in TENANTS.into_iter().enumerate() {
                    if behind.contains(name) || !shipping.writer.is_whole() {
                        self.note("tenant behind");
                    } else {
                        self.pasts[nth].mark_shipped();
                    }
                }
            }
            Ok(()) => {}
            Err(error) => self.excuse(&shipping.machine, &error),
        }
    }

    /// With no faults, it ships everything in a few steps.
    fn settle(&mut self, shipping: &mut Shipping) {
        shipping.machine.set_faults(0);
        for _ in 0..60 {
            self.clock_us.fetch_add(50_000, SeqCst);
            self.pass(shipping);
            if shipping.machine.is_dead() || shipping.writer.behind().is_empty() {
                return;
            }
            shipping.advance_job();
        }
        panic!("it stays behind: {:?}", shipping.writer.trouble());
    }

    fn stop(&mut self, shipping: Shipping) -> SimDisk {
        self.say(format_args!("the writer ends; it was {:?}", shipping.machine.durability));
        shipping.machine.remains()
    }

    fn close_and_start(&mut self, mut shipping: Shipping) -> Shipping {
        shipping.writer.replica.stop_writes();
        self.settle(&mut shipping);
        if shipping.machine.is_dead() || shipping.writer.close().is_err() {
            return shipping;
        }
        self.note("writer closed");
        let _ = shipping.store().clone().close();
        let disk = Some(self.stop(shipping)).filter(|_| self.rng.bool());
        self.start(disk, false)
    }

    /// Whether a restore could succeed, as the first writer has shipped every tenant once.
    fn is_whole(&mut self) -> bool {
        self.machine(None).copy.verify().is_ok_and(|report| report.since.is_some())
    }

    fn replace(&mut self, shipping: Shipping) -> Shipping {
        if self.rng.u8(..4) == 0 && self.is_whole() {
            return self.take_over(shipping);
        }
        self.note("writer restarted");
        let disk = self.stop(shipping);
        self.start(Some(disk), false)
    }

    fn take_over(&mut self, old: Shipping) -> Shipping {
        if !self.is_whole() {
            return old;
        }
        self.stalled.extend((!old.machine.is_dead()).then_some(old));
        self.stop_follower();
        let disk = self.follower_disk.take_if(|_| self.rng.bool());
        self.note(if disk.is_some() {
            "take-over by the follower"
        } else {
            "take-over by a new machine"
        });
        self.start(disk, true)
    }

    /// Tries until a writer runs.
    fn start(&mut self, mut disk: Option<SimDisk>, takes_over: bool) -> Shipping {
        loop {
            match self.start_on(disk, takes_over, true) {
                Ok(shipping) => return shipping,
                Err(remains) => disk = Some(remains),
            }
            self.note("start died");
            self.deliver_late_request();
        }
    }

    fn start_on(
        &mut self,
        disk: Option<SimDisk>,
        takes_over: bool,
        is_unlucky: bool,
    ) -> Result<Shipping, SimDisk> {
        let mut machine = if is_unlucky { self.unlucky_machine(disk) } else { self.machine(disk) };
        machine.copy.settings.takes_over = takes_over;
        let writer = match machine.copy.ship(machine.options.clone(), Path::new(DIR)) {
            Ok(writer) if !machine.is_dead() => writer,
            started => {
                started.err().inspect(|error| self.excuse(&machine, error));
                return Err(machine.remains());
            }
        };
        // Some tenants are left unopened, with whatever their logs hold.
        let mut reader = self.machine(Some(machine.disk_now()));
        reader.options = reader.options.clone().read_only(true);
        let (found, now_us) = (states(&reader.options.clone().open(DIR).unwrap()), self.now_us());
        for ((past, name), state) in self.pasts.iter_mut().zip(TENANTS).zip(&found) {
            past.go_back_to(name, state, now_us);
        }
        Ok(Shipping { machine, writer, job: None, done: None })
    }

    /// Whatever an old writer does, it must not get a pack into the history.
    fn wake_stalled_writer(&mut self) {
        let Some(mut old) = self.stalled.pop_if(|_| self.rng.bool()) else { return };
        old.machine.set_faults(0);
        (0..3).for_each(|_| old.advance_job());
        let write = || old.store().tenant("a")?.family("stale")?.set("k", "v");
        let (written, passed) = (write(), old.writer.pass());
        if !old.machine.is_dead() {
            written.unwrap();
            assert_eq!(passed.unwrap_err().kind(), ErrorKind::ReadOnly);
            let refusal = old.store().tenant("a").unwrap().family("stale").unwrap().set("k", "w");
            let refusal = refusal.unwrap_err().to_string();
            assert!(refusal.contains("fenced") || old.machine.is_dead(), "{refusal}");
            self.note("old writer fenced");
        }
        old.machine.remains();
    }

    fn deliver_late_request(&mut self) {
        let mut server = self.server.lock();
        if !server.late.is_empty() {
            let nth = self.rng.usize(..server.late.len());
            let request = server.late.swap_remove(nth);
            server.carry_out(&request);
        }
    }

    fn stop_follower(&mut self) {
        if let Some((machine, follow)) = self.follower.take() {
            if self.rng.bool() && follow.settle().is_ok() {
                let _ = follow.replica.store.clone().close();
            }
            self.follower_disk = Some(machine.remains());
        }
    }

    fn start_follower(&mut self, is_unlucky: bool) {
        let disk = self.follower_disk.take();
        if disk.is_some() {
            self.note("follower restarted");
        }
        let machine = if is_unlucky { self.unlucky_machine(disk) } else { self.machine(disk) };
        match machine.copy.follow(machine.options.clone(), Path::new(DIR)) {
            Ok(follow) => self.follower = Some((machine, follow)),
            Err(error) => {
                self.excuse(&machine, &error);
                self.follower_disk = Some(machine.remains());
            }
        }
    }

    fn step_follower(&mut self) {
        let Some((machine, mut follow)) = self.follower.take() else {
            return self.start_follower(true);
        };
        match self.rng.u8(..12) {
            0 => machine.doom(self.rng.u32(1..30)),
            1 => upkeep(&follow.replica.store),
            _ => {}
        }
        for _ in 0..self.rng.u8(1..8) {
            let outcome = if self.rng.u8(..20) == 0 { follow.look_again() } else { follow.step() };
            match outcome {
                // Retention may have removed what a follower needs that is far behind.
                Err(error) if error.kind() == ErrorKind::Corrupt => {}
                Err(error) => self.excuse(&machine, &error),
                Ok(_) => {}
            }
        }
        let is_dead = machine.is_dead();
        if is_dead {
            let reader = self.machine(Some(machine.remains().after_kill()));
            self.check_follower(&reader.options.read_only(true).open(DIR).unwrap());
        } else {
            machine.pausing(|| self.check_follower(&follow.replica.store));
        }
        self.follower = Some((machine, follow));
        if is_dead || self.rng.u8(..12) == 0 {
            self.stop_follower();
        }
    }

    fn check_follower(&self, store: &Store) {
        for ((past, name), state) in self.pasts.iter().zip(TENANTS).zip(states(store)) {
            assert!(past.has_had(&state), "the follower's {name} never was {}", brief(&state));
        }
    }

    fn check_follower_catches_up(&mut self) {
        self.stop_follower();
        self.start_follower(false);
        let (_, follow) = self.follower.take().unwrap();
        for (past, state) in self.pasts.iter().zip(states(&follow.replica.store)) {
            assert!(state == *past.current(), "{} is not {}", brief(&state), brief(past.current()));
        }
        assert_eq!(follow.replica.store.verify().unwrap().damage, []);
        self.note("follower current");
    }

    fn check_restore(&mut self, time_us: Option<u64>, is_unlucky: bool) {
        let only = self.rng.bool().then(|| TENANTS[self.rng.usize(..TENANTS.len())]);
        self.say(format_args!("restore of {only:?} at {time_us:?}"));
        let at = |time_us| SystemTime::UNIX_EPOCH + Duration::from_micros(time_us);
        let what = time_us.map(at).into_iter().fold(Restore::new(), Restore::at);
        let what = only.into_iter().fold(what, Restore::tenant);
        let machine = if is_unlucky { self.unlucky_machine(None) } else { self.machine(None) };
        let outcome = machine.copy.restore(&what, machine.options.clone(), Path::new(DIR));
        let was_dead = machine.is_dead();
        let reader = self.machine(Some(machine.remains()));
        let opened = reader.options.create(false).open(DIR);
        let (found, behind) = match (outcome, opened) {
            (Ok(report), opened) => (states(&opened.unwrap()), report.behind),
            (Err(error), _) if error.to_string().contains("has no tenant") => Default::default(),
            (Err(error), _) if error.kind() == ErrorKind::NotFound && !was_dead => {
                return self.check_reach(&error, time_us);
            }
            // It may have died between becoming whole and saying so.
            (Err(_), Ok(store)) if was_dead => (states(&store), Vec::new()),
            (Err(error), opened) => {
                assert!(opened.is_err() && (was_dead || machine.has_faults()), "{error:?}");
                return self.note("restore died");
            }
        };
        for (nth, name) in TENANTS.into_iter().enumerate() {
            let is_behind = behind.iter().any(|(other, _)| other == name);
            match only.is_none_or(|only| only == name) {
                true => self.check_restored(nth, &found[nth], time_us, is_behind),
                false => assert_eq!(found[nth], None),
            }
        }
    }

    fn check_restored(&mut self, nth: usize, state: &State, time_us: Option<u64>, is_behind: bool) {
        let (past, name) = (&self.pasts[nth], TENANTS[nth]);
        let Some(time_us) = time_us else {
            // A tenant that awaits its first snapshot is absent, and has been since its name was free.
            past.place_of(name, state);
            return self.note("restore of the present");
        };
        assert!(past.had_by(state, time_us), "{name} had not been {} by then", brief(state));
        if let Some(exact) = past.exactly_at(time_us).filter(|_| !is_behind) {
            assert!(state == exact, "{name} is {}, not {}", brief(state), brief(exact));
            self.note("restore of an exact moment");
        }
    }

    /// Within the retention, only the time before the first whole copy is out of reach.
    fn check_reach(&mut self, error: &Error, time_us: Option<u64>) {
        self.say(format_args!("  {error}"));
        if error.to_string().contains("reaches back") {
            let since = self.machine(None).copy.verify().unwrap().since.unwrap();
            let since_us = micros(since.duration_since(SystemTime::UNIX_EPOCH).unwrap());
            let has_deleted = self.server.lock().deleted > 0;
            assert!(time_us.unwrap() < since_us && !has_deleted, "{error}");
        }
    }

    fn verify(&mut self) {
        while !self.server.lock().late.is_empty() {
            self.deliver_late_request();
        }
        assert_eq!(self.machine(None).copy.verify().unwrap().damage, [""; 0]);
    }
}

fn micros(duration: Duration) -> u64 {
    duration.as_micros() as u64
}
