//! The states in which a crash may leave one tenant.

use crate::model::{Contents, State, look_alike};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crash {
    Kill,
    PowerLoss,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    /// After every write that was acknowledged.
    pub current: State,
    /// The earlier states to which power loss may still take it, oldest first.
    unsynced: Vec<State>,
    /// After a write that is under way, or that failed: it may have happened or not.
    doubtful: Vec<State>,
    /// Not used since a kill, so the store has not looked at its log yet.
    pub dormant: bool,
    /// After a failed write, it could not be read to see whether the write had happened.
    pub unreadable: bool,
}

impl History {
    pub fn settled(current: State) -> History {
        History { current, ..History::default() }
    }

    pub fn begin(&mut self, next: State) {
        self.doubtful.push(next);
    }

    /// The last write to begin changed nothing.
    pub fn withdraw(&mut self) {
        self.doubtful.pop();
    }

    pub fn acknowledge(&mut self, next: State) {
        self.unsynced.push(std::mem::replace(&mut self.current, next));
        self.unsynced.append(&mut self.doubtful);
    }

    /// Reads show `next`, although its write has failed before it reached the log's file.
    pub fn show_unlogged(&mut self, next: State) {
        self.doubtful.push(std::mem::replace(&mut self.current, next));
    }

    pub fn mark_synced(&mut self) {
        self.unsynced.clear();
        self.dormant = false;
    }

    /// Power loss may no longer take it to any earlier state but these.
    pub fn keep_unsynced(&mut self, is_kept: impl Fn(&State) -> bool) {
        self.unsynced.retain(is_kept);
    }

    /// The state that `found` is. It panics if `crash` could not have left any such.
    pub fn identify(&self, name: &str, found: &State, crash: Crash, now_s: u64) -> State {
        let lost = if crash == Crash::PowerLoss { &self.unsynced[..] } else { &[] };
        let allowed = || lost.iter().chain([&self.current]).chain(&self.doubtful);
        // A tenant that was dropped and made again can look as it did before, but its tokens begin
        // afresh. Only the lowest count of them is certain.
        let last_token = |state: &&State| state.as_ref().map(|contents| contents.last_token);
        let alike = allowed().filter(|state| look_alike(state, found, now_s));
        let Some(state) = alike.min_by_key(last_token) else {
            let allowed = String::from_iter(allowed().map(|state| format!("\n  {state:?}")));
            panic!(
                "after {crash:?} at {now_s} s, tenant {name} holds\n  {found:?}\nand not one of{allowed}"
            )
        };
        state.clone()
    }

    /// Carries on from `found`, in a new process.
    pub fn resume(&mut self, found: State, crash: Crash) {
        match crash {
            Crash::Kill => self.acknowledge(found),
            Crash::PowerLoss => *self = History::settled(found),
        }
        (self.dormant, self.unreadable) = (true, false);
    }
}

#[test]
fn a_tenant_made_again_is_not_held_to_the_tokens_of_its_namesake() {
    let mut history = History::settled(Some(Contents { last_token: 1, ..Contents::default() }));
    history.acknowledge(None);
    history.acknowledge(Some(Contents::default()));
    let found = history.identify("a", &Some(Contents::default()), Crash::PowerLoss, 0);
    assert_eq!(found.unwrap().last_token, 0);
}
