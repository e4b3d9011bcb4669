//! A process with a disk. At its death the disk is copied, and all that it does afterwards fails.

use crate::objects::{Fate, Line, Server};
use data_bridge_kv::internal::{simulated, with_clock, with_fs};
use data_bridge_kv::{Durability, Options};
use fastrand::Rng;
use kv_ship::internal::{Settings, Simulated};
use kv_wal::sim::{Fault, SimDisk};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

struct Life {
    rng: Rng,
    /// It dies at the call that takes this to 0.
    calls_left: Option<u32>,
    remains: Option<SimDisk>,
    /// Of 100 requests, so many meet a fault.
    fault_percent: u8,
}

impl Life {
    fn die(&mut self, disk: &SimDisk) {
        if self.remains.is_none() {
            let (has_power, seed) = (self.rng.bool(), self.rng.u64(..));
            self.remains =
                Some(if has_power { disk.after_kill() } else { disk.after_power_loss(seed) });
        }
    }

    /// Whether it dies at this very call.
    fn spend(&mut self, disk: &SimDisk, calls: u32) -> bool {
        self.calls_left = self.calls_left.map(|left| left.saturating_sub(calls));
        let dies = self.calls_left == Some(0) && self.remains.is_none();
        if dies {
            self.die(disk);
        }
        dies
    }
}

pub struct Machine {
    disk: SimDisk,
    life: Arc<Mutex<Life>>,
    pub options: Options,
    pub durability: Durability,
    pub copy: Simulated,
}

impl Machine {
    pub fn new(
        disk: SimDisk,
        (server, settings): (&Arc<Mutex<Server>>, &Settings),
        clock_us: &Arc<AtomicU64>,
        rng: &mut Rng,
    ) -> Machine {
        let life = Life { rng: rng.fork(), calls_left: None, remains: None, fault_percent: 0 };
        let life = Arc::new(Mutex::new(life));
        let (of_disk, of_line, own_disk) = (life.clone(), life.clone(), disk.clone());
        disk.set_hook(move |disk, call| {
            let mut life = of_disk.lock();
            life.spend(disk, call.op.changes_disk().into());
            life.remains.is_some().then_some(Fault::Io)
        });
        let fate = move || {
            let mut life = of_line.lock();
            let failures =
                [Fate::Lost, Fate::Unanswered, Fate::Delayed, Fate::Repeated, Fate::Echoed];
            match (life.spend(&own_disk, 3), life.fault_percent) {
                (true, _) => failures[life.rng.usize(..3)],
                _ if life.remains.is_some() => Fate::Lost,
                (_, 100) => Fate::Lost,
                (_, percent) if life.rng.u8(..100) < percent => failures[life.rng.usize(..5)],
                _ => Fate::Served,
            }
        };
        let objects = Arc::new(Line { server: server.clone(), fate: Arc::new(fate) });
        let (clock_us, durability) =
            (clock_us.clone(), [Durability::Sync, Durability::Buffered][rng.usize(..2)]);
        let options =
            Options::new().memory_budget(1 << 20).durability(durability).max_open_tenants(2);
        let options = with_clock(options, move || Duration::from_micros(clock_us.load(SeqCst)));
        let options = simulated(with_fs(options, Arc::new(disk.clone())), rng.u64(..));
        let copy = Simulated { objects, settings: settings.clone() };
        Machine { disk, life, options, durability, copy }
    }

    pub fn doom(&self, calls: u32) {
        self.life.lock().calls_left.get_or_insert(calls);
    }

    pub fn set_faults(&self, percent: u8) {
        self.life.lock().fault_percent = percent;
    }

    pub fn has_faults(&self) -> bool {
        self.life.lock().fault_percent > 0
    }

    pub fn is_dead(&self) -> bool {
        self.life.lock().remains.is_some()
    }

    /// Looks at its store without bringing its death nearer.
    pub fn pausing<T>(&self, look: impl FnOnce() -> T) -> T {
        let calls_left = self.life.lock().calls_left.take();
        let seen = look();
        self.life.lock().calls_left = calls_left;
        seen
    }

    /// What a reader would find on its disk now.
    pub fn disk_now(&self) -> SimDisk {
        self.disk.after_kill()
    }

    /// Ends it, unless it is dead already, and gives the disk that it leaves.
    pub fn remains(&self) -> SimDisk {
        let mut life = self.life.lock();
        life.die(&self.disk);
        life.remains.as_ref().unwrap().clone()
    }
}
