//! Opens what a crash has left, and compares it with the states that the promises allow.

use super::World;
use crate::DIR;
use crate::heritage::{self, Heritage};
use crate::history::{Crash, History};
use crate::model::{State, look_alike};
use crate::perform::read_back;
use crate::step::TENANTS;
use crate::support::contents;
use crate::tally::Event;
use crate::watcher::{Watcher, Wreck};
use data_bridge_kv::{ErrorKind, Store};
use kv_wal::sim::{Fault, SimDisk};

impl World {
    pub(super) fn examine(&mut self, label: &'static str, wreck: Wreck) {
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

    pub(super) fn identify(&self, store: &Store, crash: Crash) -> [State; TENANTS.len()] {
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

/// A store whose disk is of no more interest, and which closes at no cost by failing to.
pub struct Doomed(pub Store, pub SimDisk);

impl Drop for Doomed {
    fn drop(&mut self) {
        self.1.set_hook(|_, _| Some(Fault::Io));
    }
}
