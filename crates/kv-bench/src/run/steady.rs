//! Tells when a run has settled, from samples of its progress and of its store. It does no I/O.
//!
//! A store has settled once each thing that comes and goes has done so, or is too slight to matter:
//! its cache is full or no longer fills, it has made checkpoints, and it has collected garbage. A run
//! is steady if its store had settled, and its throughput is level.

use data_bridge_kv::internal::census::Vitals;

use crate::text::units::ratio;

/// What would not happen within this long is not waited for.
const HORIZON_S: f64 = 60.0;
const LEAST_WARM_UP_S: f64 = 1.0;
const MOST_WARM_UP_S: f64 = 24.0;
/// No shorter run is called steady.
const LEAST_LEVEL_S: f64 = 2.5;
const LEAST_MEASURED_S: f64 = 6.0;
const MOST_MEASURED_S: f64 = 12.0;
/// The halves of a level run differ by no more than this share, or than the calmer half's noise.
const LEVEL_SHARE: f64 = 0.15;
/// The store collects once garbage is this share of the live bytes.
const GARBAGE_SHARE: f64 = 0.45;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sample {
    pub at_s: f64,
    /// The requests that have succeeded so far.
    pub done: u64,
    /// All are 0 if the store is in another process.
    pub vitals: Vitals,
}

/// The samples of one run, oldest first.
#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    pub samples: Vec<Sample>,
    /// The index of the sample at which the warm-up ended.
    pub measured_from: Option<usize>,
}

fn length_s(samples: &[Sample]) -> f64 {
    samples.first().zip(samples.last()).map_or(0.0, |(first, last)| last.at_s - first.at_s)
}

/// How fast a figure rose, on average.
fn rate(samples: &[Sample], figure: impl Fn(&Sample) -> u64) -> f64 {
    let ends = samples.first().zip(samples.last());
    ratio(
        ends.map_or(0.0, |(first, last)| figure(last) as f64 - figure(first) as f64),
        length_s(samples),
    )
}

fn checkpoints(samples: &[Sample]) -> f64 {
    (rate(samples, |it| it.vitals.checkpoints) * length_s(samples)).round()
}

/// Whether the writes take enough memory or log for their checkpoints to cost anything.
fn has_heavy_writes(samples: &[Sample]) -> bool {
    let is_heavy =
        |bytes: f64| samples.first().is_some_and(|it| bytes > it.vitals.budget_bytes as f64 / 32.0);
    is_heavy(rate(samples, |it| it.vitals.log_bytes))
        || samples.iter().any(|it| is_heavy(it.vitals.dirty_bytes as f64))
}

/// What the store has not done yet, by the last of these samples.
fn unsettled(samples: &[Sample]) -> Option<&'static str> {
    let Sample { at_s, vitals: now, .. } = samples.last()?;
    let lately = &samples[samples.partition_point(|it| it.at_s < at_s - 1.0).saturating_sub(1)..];
    let has_been_full =
        samples.iter().any(|it| it.vitals.cached_bytes >= now.cache_limit_bytes / 10 * 9);
    let room_bytes = now.cache_limit_bytes.saturating_sub(now.cached_bytes) as f64;
    if !has_been_full && rate(lately, |it| it.vitals.cached_bytes) * HORIZON_S > room_bytes / 4.0 {
        return Some("the cache was still filling");
    }
    // The first checkpoint is often unlike the others, but the second can be long in coming.
    if has_heavy_writes(samples) && checkpoints(samples) < if *at_s < 8.0 { 2.0 } else { 1.0 } {
        return Some("checkpoints had not cycled");
    }
    let has_collected =
        samples.windows(2).any(|it| it[1].vitals.garbage_bytes < it[0].vitals.garbage_bytes);
    let soon = |figure: fn(&Vitals) -> u64| {
        figure(now) as f64 + rate(samples, |it| figure(&it.vitals)) * HORIZON_S / 2.0
    };
    let allowed_bytes =
        GARBAGE_SHARE * soon(|it| it.value_file_bytes.saturating_sub(it.garbage_bytes)) + 1e6;
    (!has_collected && soon(|it| it.garbage_bytes) > allowed_bytes)
        .then_some("garbage had not been collected")
}

impl History {
    fn measured(&self) -> &[Sample] {
        self.measured_from.map_or(&[], |from| &self.samples[from..])
    }

    /// The throughput of each of up to `count` parts of the measured time.
    pub fn parts(&self, count: usize) -> Vec<f64> {
        let (samples, steps) = (self.measured(), self.measured().len().saturating_sub(1));
        let (count, done) = (count.min(steps), |sample: &Sample| sample.done);
        (0..count)
            .map(|part| rate(&samples[steps * part / count..=steps * (part + 1) / count], done))
            .collect()
    }

    fn is_level(&self) -> bool {
        let [a, b, c, d, e, f] = self.parts(6)[..] else { return false };
        let halves = [[a, b, c], [d, e, f]].map(|half| {
            let mean = half.iter().sum::<f64>() / 3.0;
            (mean, half.iter().map(|rate| (rate - mean).powi(2)).sum::<f64>() / 6.0)
        });
        // A burst or a collapse within one half would pass for that half's noise.
        let ([(first, _), (second, _)], noise) =
            (halves, (2.0 * halves[0].1.min(halves[1].1)).sqrt());
        (first - second).abs() <= (LEVEL_SHARE * first.max(second)).max(2.0 * noise)
    }

    /// Whether a run that is to last until it is steady should now end its warm-up.
    pub fn is_warm(&self) -> bool {
        let length_s = length_s(&self.samples);
        length_s >= MOST_WARM_UP_S
            || (length_s >= LEAST_WARM_UP_S && unsettled(&self.samples).is_none())
    }

    /// Whether such a run has been measured for long enough.
    pub fn is_enough(&self) -> bool {
        let (measured, length_s) = (self.measured(), length_s(self.measured()));
        let has_cycled = !has_heavy_writes(measured) || checkpoints(measured) >= 2.0;
        length_s >= MOST_MEASURED_S
            || (length_s >= LEAST_MEASURED_S && has_cycled && self.is_level())
    }

    /// Why the measured part of a finished run was not steady, if it was not.
    pub fn unsteadiness(&self) -> Option<&'static str> {
        if length_s(self.measured()) < LEAST_LEVEL_S {
            return Some("it was too short");
        }
        let midway = self.samples.len() - self.measured().len() / 2;
        let warm_up = &self.samples[..=self.measured_from.unwrap_or(0)];
        let was_settled = length_s(warm_up) >= LEAST_WARM_UP_S && unsettled(warm_up).is_none();
        let reason = unsettled(&self.samples[..midway]).filter(|_| !was_settled);
        reason.or_else(|| (!self.is_level()).then_some("its throughput was not level"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: f64 = (1 << 20) as f64;

    /// Runs until it is steady, four samples a second. Returns the warm-up's length, and the outcome.
    fn run(
        speed: impl Fn(f64) -> f64,
        store: impl Fn(f64, &mut Vitals),
    ) -> (f64, Option<&'static str>) {
        let (mut history, mut done) = (History::default(), 0.0);
        while !history.is_enough() {
            let at_s = history.samples.len() as f64 / 4.0;
            let mut vitals = Vitals {
                budget_bytes: 256 << 20,
                cache_limit_bytes: 192 << 20,
                ..Vitals::default()
            };
            store(at_s, &mut vitals);
            history.samples.push(Sample { at_s, done: done as u64, vitals });
            done += speed(at_s) / 4.0;
            if history.measured_from.is_none() && history.is_warm() {
                history.measured_from = Some(history.samples.len() - 1);
            }
        }
        (history.measured()[0].at_s, history.unsteadiness())
    }

    #[test]
    fn a_run_that_changes_nothing_is_steady_at_once() {
        assert_eq!(run(|_| 1000.0, |_, _| {}), (1.0, None));
    }

    #[test]
    fn the_warm_up_lasts_until_the_cache_is_full_and_checkpoints_and_collection_have_cycled() {
        let fills = |mib_per_s: f64| {
            move |at_s: f64, it: &mut Vitals| it.cached_bytes = (at_s * mib_per_s * MIB) as u64
        };
        assert_eq!(run(|_| 1000.0, fills(20.0)), (8.75, None));
        assert_eq!(run(|_| 1000.0, fills(2.0)), (24.0, Some("the cache was still filling")));

        let writes = |at_s: f64, it: &mut Vitals| {
            (it.log_bytes, it.checkpoints) = ((at_s * 50.0 * MIB) as u64, at_s as u64 / 3);
        };
        assert_eq!(run(|_| 1000.0, writes), (6.0, None));
        let overwrites = |at_s: f64, it: &mut Vitals| {
            it.garbage_bytes = (at_s % 10.0 * 5.0 * MIB) as u64;
            it.value_file_bytes = it.garbage_bytes + (100 << 20);
        };
        assert_eq!(run(|_| 1000.0, overwrites), (10.0, None));
    }

    #[test]
    fn a_burst_at_the_start_or_a_collapse_at_the_end_is_not_level() {
        for rates in [[1000, 100, 100, 100, 100, 100], [100, 100, 100, 100, 10, 10]] {
            let sample = |at: usize| Sample {
                at_s: at as f64,
                done: rates[..at].iter().sum(),
                ..Sample::default()
            };
            let history =
                History { samples: Vec::from_iter((0..=6).map(sample)), measured_from: Some(0) };
            assert!(!history.is_level(), "{rates:?}");
        }
    }

    #[test]
    fn a_run_that_keeps_slowing_is_never_steady_and_a_noisy_one_is() {
        assert_eq!(
            run(|at_s| 1000.0 * 0.9_f64.powf(at_s), |_, _| {}).1,
            Some("its throughput was not level")
        );
        assert_eq!(
            run(|at_s| if (at_s as u64).is_multiple_of(2) { 500.0 } else { 1500.0 }, |_, _| {}).1,
            None
        );
    }
}
