//! The steps that keep each tenant's [`Follower`], and what a recovered store owes it.

use super::{Alive, Process, World};
use crate::follower::Follower;
use crate::model::State;
use crate::step::TENANTS;
use crate::tally::Event;
use crate::{pick, quota};
use data_bridge_kv::{ErrorKind, Store};

impl World {
    /// Starts a follower, or lets one catch up. What it is given must survive power loss.
    pub(super) fn follow(&mut self, process: &mut Process, store: &Store) -> Alive {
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
    pub(super) fn check_services(&mut self, store: &Store, found: &[State]) {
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
}
