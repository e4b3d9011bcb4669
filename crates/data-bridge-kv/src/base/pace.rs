//! How much of a round of collection each checkpoint does.
//!
//! A round should end just as the other files come to hold the garbage that is allowed. Rounds then
//! follow each other without a pause, and every checkpoint does about the same work.

#[derive(Debug)]
pub(super) struct Pace {
    work_bytes: u64,
    /// What the round will free.
    gain_bytes: u64,
    done_bytes: u64,
}

impl Pace {
    pub fn new(work_bytes: u64, gain_bytes: u64) -> Pace {
        Pace { work_bytes, gain_bytes: gain_bytes.max(1), done_bytes: 0 }
    }

    /// The work that is due after a checkpoint of `written_bytes`, if the other files may take
    /// `room_bytes` more of garbage. A round that is behind frees at most twice what is written, so
    /// that it does not stop the writers.
    pub fn due_bytes(&self, room_bytes: u64, written_bytes: u64) -> u64 {
        let work_for =
            |bytes: u64| (bytes as f64 * self.work_bytes as f64 / self.gain_bytes as f64) as u64;
        let most_bytes = work_for(2 * written_bytes);
        // The work is an estimate, so a round that has no room left goes on until it ends.
        if room_bytes == 0 {
            return most_bytes;
        }
        let left_bytes = self.work_bytes.saturating_sub(self.done_bytes);
        left_bytes.saturating_sub(work_for(room_bytes)).min(most_bytes)
    }

    pub fn advance(&mut self, bytes: u64) {
        self.done_bytes = self.done_bytes.saturating_add(bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::Pace;

    /// The steps of a round that moves 1,000 bytes to free 2,000, while each checkpoint writes 200.
    fn steps(mut room_bytes: u64, new_garbage_bytes: u64) -> Vec<u64> {
        let (mut pace, mut steps) = (Pace::new(1000, 2000), Vec::new());
        while pace.done_bytes < 1000 {
            room_bytes = room_bytes.saturating_sub(new_garbage_bytes);
            let due_bytes = pace.due_bytes(room_bytes, 200);
            pace.advance(due_bytes);
            steps.push(due_bytes);
        }
        steps
    }

    #[test]
    fn a_round_frees_garbage_as_fast_as_it_is_made() {
        assert_eq!(steps(2000, 100)[..19], [50; 19]);
        assert_eq!(steps(2000, 200)[..9], [100; 9]);
    }

    #[test]
    fn a_round_that_is_behind_catches_up_in_bounded_steps() {
        assert_eq!(steps(0, 0), [200; 5]);
        assert_eq!(steps(1000, 100)[..5], [200, 200, 200, 100, 50]);
    }
}
