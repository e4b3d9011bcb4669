//! One seed's machines, and the steps that they take in turn.

mod follower;
mod restores;
mod writers;

use super::machine::Machine;
use super::past::{Past, State};
use super::writes::Write;
use crate::objects::Server;
use crate::support::{LAYOUTS, contents};
use data_bridge_kv::internal::{run_job, tick};
use data_bridge_kv::{Error, ErrorKind, Store};
use fastrand::Rng;
use kv_ship::internal::{Follow, Settings};
use kv_wal::sim::SimDisk;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;
use writers::Shipping;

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

    fn deliver_late_request(&mut self) {
        let mut server = self.server.lock();
        if !server.late.is_empty() {
            let nth = self.rng.usize(..server.late.len());
            let request = server.late.swap_remove(nth);
            server.carry_out(&request);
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
