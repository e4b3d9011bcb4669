//! Repair inside the simulation: of whatever a crash has left, with one byte damaged, and crashed
//! in turn at any of its calls.

use crate::history::Crash;
use crate::watcher::{Watcher, Wreck};
use crate::world::{Doomed, World};
use crate::{DIR, heritage};
use data_bridge_kv::ErrorKind;
use kv_wal::sim::SimDisk;

impl World {
    /// Flips a byte that the checksums can mend. `false` if the store has no files yet.
    fn damage(&mut self, disk: &SimDisk) -> bool {
        let mut files = disk.files();
        files.retain(|(path, _)| {
            path.starts_with(DIR)
                && (path.ends_with("STORE")
                    || path.extension().is_some_and(|it| it == "base" || it == "values"))
        });
        if !files.iter().any(|(path, _)| path.ends_with("STORE")) {
            return false;
        }
        let (path, _) = &files[self.rng.usize(..files.len())];
        let bytes = disk.read(path).unwrap();
        let written = Vec::from_iter((0..bytes.len()).filter(|at| bytes[*at] != 0));
        let Some(offset) = self.rng.choice(written) else { return false };
        self.note(format_args!("  repairing after a flip at byte {offset} of {}", path.display()));
        disk.flip(path, offset as u64, self.rng.u8(1..)).unwrap();
        true
    }

    /// Leaves `wreck` repaired, and checks each crash on the way.
    pub fn damage_and_repair(&mut self, wreck: &Wreck) {
        if !self.damage(&wreck.disk) {
            return;
        }
        self.excuse_gaps();
        let watcher = Watcher::install(&wreck.disk, self.rng.fork(), 25, 0);
        let report = self.options(&wreck.disk).repair(DIR).expect("a repair failed");
        wreck.disk.clear_hook();
        heritage::is_of_format_1(&wreck.disk);
        assert_eq!(report.lost, [], "a repair lost what it could have mended");
        self.tally.repairs += u64::from(report.originals.is_some());
        for inner in watcher.take_wrecks() {
            self.note(format_args!("  {:?} in the repair, before {}", inner.crash, inner.place));
            *self.tally.crashes.entry("repair").or_default() += 1;
            let crash = if wreck.crash == Crash::Kill { inner.crash } else { wreck.crash };
            let copy = inner.disk.after_kill();
            if let Err(error) = self.options(&copy).open(DIR).map(|store| Doomed(store, copy)) {
                assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}");
            }
            let report = self.options(&inner.disk).repair(DIR).expect("a second repair failed");
            assert_eq!(report.lost, [], "a second repair lost what the first would have kept");
            let (store, _) = self.recover(&inner.disk, crash);
            assert_eq!(store.0.verify().unwrap().damage, []);
        }
    }
}
