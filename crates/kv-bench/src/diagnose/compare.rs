//! Tells a difference in throughput from noise.

use serde::Serialize;

use crate::text::units::ratio;

/// No difference this small is claimed, however steady the rounds.
const LEAST_NOISE: f64 = 0.05;

/// The throughput of each round of one configuration.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Rounds(pub Vec<f64>);

impl Rounds {
    pub(crate) fn median_round(&self) -> usize {
        let mut order: Vec<usize> = (0..self.0.len()).collect();
        order.sort_by(|&a, &b| self.0[a].total_cmp(&self.0[b]));
        order.get(order.len() / 2).copied().unwrap_or(0)
    }

    pub(crate) fn median(&self) -> f64 {
        self.0.get(self.median_round()).copied().unwrap_or(0.0)
    }

    fn range(&self) -> (f64, f64) {
        self.0
            .iter()
            .fold((f64::MAX, 0.0), |(low, high), round| (low.min(*round), high.max(*round)))
    }

    /// From the slowest round to the fastest, as a share of the median.
    pub(crate) fn spread(&self) -> f64 {
        let (low, high) = self.range();
        ratio(high - low, self.median())
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Comparison {
    /// The second's median throughput over the first's.
    pub gain: f64,
    pub noise: f64,
    pub within_noise: bool,
}

impl Comparison {
    /// A difference is real if every round of one beats every round of the other, by more than the rounds spread.
    pub(crate) fn new(first: &Rounds, second: &Rounds) -> Comparison {
        let (slower, faster) =
            if first.median() <= second.median() { (first, second) } else { (second, first) };
        let noise = first.spread().max(second.spread()).max(LEAST_NOISE);
        let apart = faster.range().0 > slower.range().1
            && faster.median() > slower.median() * (1.0 + noise);
        Comparison { gain: ratio(second.median(), first.median()), noise, within_noise: !apart }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(first: [f64; 3], second: [f64; 3]) -> Comparison {
        Comparison::new(&Rounds(first.to_vec()), &Rounds(second.to_vec()))
    }

    #[test]
    fn only_a_difference_beyond_the_spread_is_real() {
        let real = compare([101.0, 100.0, 99.0], [125.0, 120.0, 118.0]);
        assert_eq!((real.gain, real.within_noise), (1.2, false));
        assert!(!compare([125.0, 120.0, 118.0], [101.0, 100.0, 99.0]).within_noise);
        assert!(compare([100.0; 3], [104.0; 3]).within_noise);
        assert!(compare([80.0, 100.0, 110.0], [115.0, 120.0, 125.0]).within_noise);
        assert!(compare([100.0, 100.0, 100.0], [99.0, 300.0, 300.0]).within_noise);
        assert!(compare([0.0; 3], [0.0; 3]).within_noise);
    }
}
