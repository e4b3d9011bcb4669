//! Chance at a power loss or a failed sync.

use fastrand::Rng;

/// Decides which unsynced changes survive. The odds vary, as the cases that find faults are those
/// where nearly all of the changes survive, or nearly none.
pub(super) struct Luck {
    rng: Rng,
    percent_kept: u8,
}

impl Luck {
    pub fn draw(rng: &mut Rng) -> Luck {
        Luck { percent_kept: [0, 0, 10, 50, 50, 90, 98, 100][rng.usize(..8)], rng: rng.fork() }
    }

    pub fn keeps(&mut self) -> bool {
        self.rng.u8(..100) < self.percent_kept
    }
}
