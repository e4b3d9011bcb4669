//! When the requests of a trace were made.

use std::collections::BTreeMap;

const SECOND_US: u64 = 1_000_000;
/// A time that is this far before the latest belongs to another log, which was joined on.
const LOG_BREAK_US: u64 = 60 * SECOND_US;
/// Seconds are counted one by one for up to a week.
const MOST_SECONDS: usize = 7 * 24 * 3600;

/// Reads seconds that may have a fraction.
pub(super) fn from_seconds(field: &[u8]) -> Option<u64> {
    let seconds: f64 = str::from_utf8(field).ok()?.parse().ok()?;
    (0.0..1e12).contains(&seconds).then(|| (seconds * 1e6).round() as u64)
}

/// Makes times count from the trace's first, and puts logs that were joined one after another.
#[derive(Debug, Default)]
pub(super) struct Clock {
    /// The first time of the present log, and where that log starts in the whole.
    origin_us: Option<(u64, u64)>,
    latest_us: u64,
}

impl Clock {
    pub fn relative(&mut self, time_us: u64) -> u64 {
        let place =
            |(first_us, start_us): (u64, u64)| (start_us + time_us) as i64 - first_us as i64;
        let known =
            self.origin_us.filter(|it| place(*it) + LOG_BREAK_US as i64 >= self.latest_us as i64);
        let origin = *self.origin_us.insert(known.unwrap_or((time_us, self.latest_us)));
        let relative_us = (place(origin).max(0) as u64).min(u64::MAX / 4000);
        self.latest_us = self.latest_us.max(relative_us);
        relative_us
    }
}

#[derive(Debug, Default)]
pub(crate) struct Times {
    lacks_some: bool,
    has_fractions: bool,
    latest_us: u64,
    /// The lines in each second, for as long as all times are whole seconds.
    by_second: BTreeMap<u64, u32>,
}

impl Times {
    pub(super) fn add(&mut self, time_us: Option<u64>) {
        let Some(time_us) = time_us else { return self.lacks_some = true };
        self.latest_us = self.latest_us.max(time_us);
        self.has_fractions |= !time_us.is_multiple_of(SECOND_US);
        if self.has_fractions {
            self.by_second.clear();
        } else if self.by_second.len() < MOST_SECONDS {
            *self.by_second.entry(time_us).or_default() += 1;
        }
    }

    pub(crate) fn are_known(&self) -> bool {
        !self.lacks_some
    }

    /// How long one pass over the trace takes.
    pub(crate) fn length_us(&self) -> u64 {
        self.latest_us + if self.has_fractions { 1 } else { SECOND_US }
    }

    /// When the `nth` line with this time is due. A trace that gives only whole seconds has its lines
    /// spread over each, as they did not all come at its start.
    pub(crate) fn due_us(&self, time_us: u64, nth: u32) -> u64 {
        let lines = self.by_second.get(&time_us);
        time_us + lines.map_or(0, |lines| SECOND_US * u64::from(nth % lines) / u64::from(*lines))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_that_starts_much_earlier_follows_the_one_before_it() {
        let mut clock = Clock::default();
        let seconds =
            [500, 503, 502, 499, 7, 9].map(|it| clock.relative(it * SECOND_US) / SECOND_US);
        assert_eq!(seconds, [0, 3, 2, 0, 3, 5]);
    }

    #[test]
    fn the_lines_of_a_whole_second_are_spread_over_it() {
        let mut times = Times::default();
        [0, 0, 0, 0, SECOND_US].into_iter().for_each(|time_us| times.add(Some(time_us)));
        assert_eq!((times.due_us(0, 3), times.length_us()), (750_000, 2 * SECOND_US));
        times.add(Some(SECOND_US + 1));
        assert_eq!(times.due_us(0, 3), 0);
    }
}
