//! The follower, which may show only states that the writer has had.

use super::{DIR, TENANTS, World, states, upkeep};
use crate::simulation::past::brief;
use data_bridge_kv::{ErrorKind, Store};
use std::path::Path;

impl World {
    pub(super) fn stop_follower(&mut self) {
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

    pub(super) fn step_follower(&mut self) {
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

    pub(super) fn check_follower_catches_up(&mut self) {
        self.stop_follower();
        self.start_follower(false);
        let (_, follow) = self.follower.take().unwrap();
        for (past, state) in self.pasts.iter().zip(states(&follow.replica.store)) {
            assert!(state == *past.current(), "{} is not {}", brief(&state), brief(past.current()));
        }
        assert_eq!(follow.replica.store.verify().unwrap().damage, []);
        self.note("follower current");
    }
}
