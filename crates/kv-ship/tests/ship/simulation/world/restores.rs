//! Restores, and what each must hold.

use super::{DIR, TENANTS, World, micros, states};
use crate::simulation::past::{State, brief};
use data_bridge_kv::{Error, ErrorKind};
use kv_ship::Restore;
use std::path::Path;
use std::time::{Duration, SystemTime};

impl World {
    pub(super) fn check_restore(&mut self, time_us: Option<u64>, is_unlucky: bool) {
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
}
