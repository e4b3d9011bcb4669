//! Watches the calls on a disk: copies it as a crash would leave it, and makes calls fail.

use crate::history::Crash;
use crate::pick;
use crate::support::is;
use fastrand::Rng;
use kv_wal::sim::{Call, Fault, Op, SimDisk};
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

/// A disk after a crash.
pub struct Wreck {
    pub disk: SimDisk,
    pub crash: Crash,
    /// The call that it came before.
    pub place: String,
}

impl Wreck {
    pub fn of(disk: &SimDisk, rng: &mut Rng, place: String) -> Wreck {
        match rng.u8(..4) {
            0 => Wreck { disk: disk.after_kill(), crash: Crash::Kill, place },
            _ => Wreck { disk: disk.after_power_loss(rng.u64(..)), crash: Crash::PowerLoss, place },
        }
    }
}

#[derive(Default)]
pub struct Watch {
    rng: Rng,
    /// One call in this many is crashed at, or fails. None is if it is 0.
    pub crash_odds: u32,
    pub fault_odds: u32,
    pub faults: u64,
    pub wrecks: Vec<Wreck>,
    /// For each segment made so far, whether it has been opened and then written.
    segments: BTreeMap<PathBuf, (bool, bool)>,
    /// How often a segment that held records was opened to take more.
    pub recycled: u64,
    pub value_files_made: u64,
    pub value_files_removed: u64,
    pub value_files_punched: u64,
    /// Of every call.
    pub trace: DefaultHasher,
}

impl Watch {
    fn happens(&mut self, odds: u32) -> bool {
        odds > 0 && self.rng.u32(..odds) == 0
    }

    fn see(&mut self, disk: &SimDisk, call: Call<'_>) -> Option<Fault> {
        (call.op as u8, call.path.as_os_str()).hash(&mut self.trace);
        if call.path.extension().is_some_and(|extension| extension == "log") {
            self.follow_segment(call);
        }
        self.value_files_made += u64::from(is(call, Op::Create, "values"));
        self.value_files_removed += u64::from(is(call, Op::Remove, "values"));
        self.value_files_punched += u64::from(is(call, Op::Punch, "values"));
        // Writes are most of the calls, and a crash before the sync that follows them covers them.
        let rarity = if matches!(call.op, Op::Write | Op::Store | Op::Read) { 4 } else { 1 };
        if call.op.changes_disk() && self.happens(self.crash_odds * rarity) {
            let place = format!("{:?} {}", call.op, call.path.display());
            self.wrecks.push(Wreck::of(disk, &mut self.rng, place));
        }
        let fails = call.op != Op::Store && self.happens(self.fault_odds * rarity);
        self.faults += u64::from(fails);
        fails.then(|| pick(&mut self.rng, &[Fault::Io, Fault::Full]))
    }

    fn follow_segment(&mut self, call: Call<'_>) {
        match (call.op, self.segments.get_mut(call.path)) {
            (Op::Create, _) => drop(self.segments.insert(call.path.to_owned(), (false, false))),
            (Op::Open, Some((opened, _))) if !*opened => *opened = true,
            (Op::Open, Some((_, used))) => self.recycled += u64::from(std::mem::take(used)),
            // Only replay and verification ask for a segment's size.
            (Op::Size, Some(_)) => {
                self.recycled = self.recycled.saturating_sub(1);
                self.segments.remove(call.path);
            }
            (Op::Write | Op::Store, Some((true, used))) => *used = true,
            _ => {}
        }
    }
}

#[derive(Clone)]
pub struct Watcher(Arc<Mutex<Watch>>);

impl Watcher {
    pub fn install(disk: &SimDisk, rng: Rng, crash_odds: u32, fault_odds: u32) -> Watcher {
        let watch = Watch { rng, crash_odds, fault_odds, ..Watch::default() };
        let watcher = Watcher(Arc::new(Mutex::new(watch)));
        let hook = watcher.clone();
        disk.set_hook(move |disk, call| hook.lock().see(disk, call));
        watcher
    }

    pub fn lock(&self) -> MutexGuard<'_, Watch> {
        self.0.lock().unwrap()
    }

    pub fn take_wrecks(&self) -> Vec<Wreck> {
        std::mem::take(&mut self.lock().wrecks)
    }

    pub fn digest(&self) -> u64 {
        self.lock().trace.finish()
    }
}
