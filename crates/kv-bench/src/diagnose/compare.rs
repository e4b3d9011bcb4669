//! Tells a difference in throughput from noise, and gives an interval for it.

use serde::Serialize;

use crate::text::units::ratio;

/// No interval is narrower than this, however steady the samples.
const LEAST_NOISE: f64 = 0.05;
/// One round cannot show how much a machine's speed drifts from run to run.
const LEAST_NOISE_OF_ONE_ROUND: f64 = 0.15;
/// Two things are about as fast if the interval lies within this factor.
const ALIKE: f64 = 1.25;
/// Student's t for an interval of 95%, from 1 degree of freedom on. The last stands for more too.
const STUDENT: [f64; 10] = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23];

/// The throughput of each round of one configuration, which is what it serializes as.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(transparent)]
pub(crate) struct Rounds {
    pub rates: Vec<f64>,
    /// The rounds, or the parts of each if they are long.
    #[serde(skip)]
    samples: Vec<f64>,
}

impl FromIterator<f64> for Rounds {
    fn from_iter<I: IntoIterator<Item = f64>>(rates: I) -> Rounds {
        let rates = Vec::from_iter(rates);
        Rounds { samples: rates.clone(), rates }
    }
}

impl Rounds {
    pub(crate) fn add(&mut self, rate: f64, parts: &[f64]) {
        self.rates.push(rate);
        self.samples.extend_from_slice(if parts.is_empty() {
            std::slice::from_ref(&rate)
        } else {
            parts
        });
    }

    pub(crate) fn median_round(&self) -> usize {
        let mut order: Vec<usize> = (0..self.rates.len()).collect();
        order.sort_by(|&a, &b| self.rates[a].total_cmp(&self.rates[b]));
        order.get(order.len() / 2).copied().unwrap_or(0)
    }

    pub(crate) fn median(&self) -> f64 {
        self.rates.get(self.median_round()).copied().unwrap_or(0.0)
    }

    /// The mean of the samples' logarithms, its variance, and the degrees of freedom of that.
    fn mean_log(&self) -> (f64, f64, f64) {
        let (logs, count) =
            (self.samples.iter().map(|rate| rate.max(0.1).ln()), self.samples.len() as f64);
        let (mean, freedom) = (ratio(logs.clone().sum(), count), (count - 1.0).max(1.0));
        (mean, ratio(logs.map(|log| (log - mean).powi(2)).sum::<f64>() / freedom, count), freedom)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Outcome {
    Faster,
    Slower,
    Alike,
    TooNoisy,
}

/// How the second of two configurations does beside the first.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Comparison {
    /// The second's median throughput over the first's.
    pub gain: f64,
    /// The least and the greatest gain that the samples allow.
    pub interval: [f64; 2],
    /// How far that reaches above the ratio of the samples' geometric means, as a share of it.
    pub noise: f64,
    pub within_noise: bool,
    pub outcome: Outcome,
}

impl Comparison {
    /// The interval is Welch's, on the logarithms of the samples, and is widened to hold the gain.
    pub(crate) fn new(first: &Rounds, second: &Rounds) -> Comparison {
        let [(a_mean, a, a_freedom), (b_mean, b, b_freedom)] =
            [first, second].map(Rounds::mean_log);
        let freedom =
            ratio((a + b).powi(2), a * a / a_freedom + b * b / b_freedom).round() as usize;
        let measured = (STUDENT[freedom.clamp(1, STUDENT.len()) - 1] * (a + b).sqrt()).exp() - 1.0;
        let has_one_round = first.rates.len().min(second.rates.len()) < 2;
        let noise =
            measured.clamp(if has_one_round { LEAST_NOISE_OF_ONE_ROUND } else { LEAST_NOISE }, 1e6);
        let gain = second.median().max(0.1) / first.median().max(0.1);
        let centre = (b_mean - a_mean).exp();
        let interval @ [low, high] =
            [gain.min(centre / (1.0 + noise)), gain.max(centre * (1.0 + noise))];
        let outcome = if low > 1.0 {
            Outcome::Faster
        } else if high < 1.0 {
            Outcome::Slower
        } else if low >= 1.0 / ALIKE && high <= ALIKE {
            Outcome::Alike
        } else {
            Outcome::TooNoisy
        };
        let within_noise = matches!(outcome, Outcome::Alike | Outcome::TooNoisy);
        Comparison { gain, interval, noise, within_noise, outcome }
    }

    /// "1.20 times (1.09 to 1.32)".
    pub(crate) fn times(&self) -> String {
        format!("{:.2} times ({:.2} to {:.2})", self.gain, self.interval[0], self.interval[1])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(first: [f64; 3], second: [f64; 3]) -> Comparison {
        Comparison::new(&Rounds::from_iter(first), &Rounds::from_iter(second))
    }

    #[test]
    fn only_a_difference_beyond_the_interval_is_real() {
        let real = compare([101.0, 100.0, 99.0], [125.0, 120.0, 118.0]);
        assert_eq!((real.gain, real.outcome), (1.2, Outcome::Faster));
        assert_eq!(real.times(), "1.20 times (1.12 to 1.31)");
        assert_eq!(compare([125.0, 120.0, 118.0], [101.0, 100.0, 99.0]).outcome, Outcome::Slower);
        assert_eq!(compare([100.0; 3], [104.0; 3]).outcome, Outcome::Alike);
        assert_eq!(compare([0.0; 3], [0.0; 3]).outcome, Outcome::Alike);
        assert!(compare([80.0, 100.0, 110.0], [115.0, 120.0, 125.0]).within_noise);
    }

    #[test]
    fn the_better_of_two_rounds_does_not_move_the_interval() {
        let [first, second] = [[100.0, 100.0], [90.0, 130.0]].map(|rates| {
            let mut rounds = Rounds::default();
            rates.into_iter().for_each(|rate| rounds.add(rate, &[rate; 3]));
            rounds
        });
        let found = Comparison::new(&first, &second);
        assert_eq!(
            (found.outcome, &*found.times()),
            (Outcome::TooNoisy, "1.30 times (0.88 to 1.34)")
        );
    }

    #[test]
    fn a_large_difference_among_wild_rounds_is_too_noisy_to_tell() {
        assert_eq!(
            compare([450.0, 500.0, 1955.0], [900.0, 1379.0, 1500.0]).outcome,
            Outcome::TooNoisy
        );
        assert_eq!(compare([100.0, 100.0, 100.0], [99.0, 300.0, 300.0]).outcome, Outcome::TooNoisy);
    }
}
