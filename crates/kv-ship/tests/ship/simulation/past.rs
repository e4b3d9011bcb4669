//! The states that one tenant's name has had, in the history of the present writer.

use crate::support::Contents;

/// `None` while there is no such tenant.
pub type State = Option<Contents>;

#[derive(Clone, Debug)]
pub struct Past {
    /// Each with the time at which it began.
    states: Vec<(u64, State)>,
    /// The states before this one have been reported shipped over.
    shipped: usize,
    /// The times at which a copy may be older: the writer has died or was cut off, before it had shipped.
    pub vague_us: Vec<(u64, u64)>,
}

impl Past {
    pub fn new() -> Past {
        Past { states: vec![(0, None)], shipped: 0, vague_us: Vec::new() }
    }

    pub fn current(&self) -> &State {
        &self.states[self.states.len() - 1].1
    }

    pub fn push(&mut self, time_us: u64, state: State) {
        if state != *self.current() {
            self.states.push((time_us, state));
        }
    }

    pub fn mark_shipped(&mut self) {
        self.shipped = self.states.len() - 1;
    }

    pub fn has_had(&self, state: &State) -> bool {
        self.states.iter().any(|(_, had)| had == state)
    }

    /// The latest place of `state`, which must hold all that was reported shipped.
    #[track_caller]
    pub fn place_of(&self, name: &str, state: &State) -> usize {
        let place = self.states.iter().rposition(|(_, had)| had == state);
        let place = place.unwrap_or_else(|| panic!("{name} never held {}", brief(state)));
        assert!(place >= self.shipped, "{name} is at {place}, but {} was shipped", self.shipped);
        place
    }

    /// A recovery or a take-over has lost what came after `state`.
    #[track_caller]
    pub fn go_back_to(&mut self, name: &str, state: &State, now_us: u64) {
        self.states.truncate(self.place_of(name, state) + 1);
        self.vague_us.push((self.states[self.shipped].0, now_us));
    }

    /// The state at `time_us`, if all up to then is known to have been shipped as it happened.
    pub fn exactly_at(&self, time_us: u64) -> Option<&State> {
        let place = self.states.partition_point(|(began_us, _)| *began_us <= time_us) - 1;
        let is_vague = self.vague_us.iter().any(|(from, to)| (*from..=*to).contains(&time_us));
        (place <= self.shipped && !is_vague).then_some(&self.states[place].1)
    }

    pub fn had_by(&self, state: &State, time_us: u64) -> bool {
        self.states.iter().any(|(began_us, had)| *began_us <= time_us && had == state)
    }

    /// The tenant is dropped. If it had never been shipped, it never will be.
    pub fn note_drop(&mut self, now_us: u64) {
        self.vague_us.push((self.states[self.shipped].0, now_us));
    }
}

pub fn brief(state: &State) -> String {
    let row = |(key, value): (&Vec<u8>, &Vec<u8>)| {
        format!("{}={}", key.escape_ascii(), value[..value.len().min(8)].escape_ascii())
    };
    let families = state.iter().flatten();
    let rows = families.map(|(name, rows)| (name, Vec::from_iter(rows.iter().map(row))));
    format!("{:?}", state.as_ref().map(|_| Vec::from_iter(rows)))
}
