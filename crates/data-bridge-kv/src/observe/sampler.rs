//! Picks the operations that a profile looks at: all of them while they are few, and some tens of thousands a second
//! for each thread when they are many. Skipping one costs a thread-local decrement.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// The gap between samples grows while they come closer than this, and shrinks when they are four times as far apart.
const CLOSEST: Duration = Duration::from_micros(20);
const LONGEST_GAP: u32 = 1024;
/// A sample never stands for more than this part of the operations before it, which bounds the error of a count.
const GAP_DIVISOR: u32 = 128;

/// Counts the profiles started in this process, so that each begins by looking at every operation.
static ROUND: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy)]
struct Pace {
    /// The operations that the next sample stands for.
    weight: u32,
    gap: u32,
    seen: u32,
    random: u32,
    last: Option<Instant>,
}

const FIRST_PACE: Pace = Pace { weight: 1, gap: 1, seen: 0, random: 0x9e37_79b9, last: None };

thread_local! {
    /// The round, and the operations left to skip.
    static SKIP: Cell<(u32, u32)> = const { Cell::new((0, 0)) };
    static PACE: Cell<Pace> = const { Cell::new(FIRST_PACE) };
}

pub(super) fn restart() {
    ROUND.fetch_add(1, Relaxed);
}

/// Whether this operation is passed over. If it is not, the caller must call [`take`].
#[inline]
pub(super) fn skip() -> bool {
    let (round, left) = SKIP.get();
    let skips = left > 0 && round == ROUND.load(Relaxed);
    if skips {
        SKIP.set((round, left - 1));
    }
    skips
}

/// Samples this operation, and returns how many operations it stands for.
pub(super) fn take() -> u64 {
    let (round, now) = (ROUND.load(Relaxed), Instant::now());
    let before = if SKIP.get().0 == round { PACE.get() } else { FIRST_PACE };
    let seen = before.seen.saturating_add(before.weight);
    let gap = match before.last.map(|last| now - last) {
        Some(apart) if apart < CLOSEST => before.gap * 2,
        Some(apart) if apart < 4 * CLOSEST => before.gap,
        _ => before.gap / 2,
    };
    let gap = gap.min(seen / GAP_DIVISOR).clamp(1, LONGEST_GAP);
    // An even gap could fall in step with a loop in the caller, and always meet the same key.
    let random = before.random.wrapping_mul(747_796_405).wrapping_add(2_891_336_453);
    let weight = gap - gap / 2 + (random >> 16) % (gap / 2 * 2 + 1);
    PACE.set(Pace { weight, gap, seen, random, last: Some(now) });
    SKIP.set((round, weight - 1));
    before.weight.into()
}
