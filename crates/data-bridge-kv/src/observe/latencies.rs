//! A histogram of the times that calls took.

use std::ops::{AddAssign, Sub};

/// The longest time in each bucket. One more bucket takes all that is longer.
pub(crate) const BOUNDS_NS: [u64; 24] = {
    let (mut bounds, mut at) = ([250, 500, 1000], 0);
    let mut all = [0; 24];
    while at < all.len() {
        all[at] = bounds[at % 3];
        bounds[at % 3] *= 10;
        at += 1;
    }
    all
};
pub(super) const BUCKETS: usize = BOUNDS_NS.len() + 1;

#[inline]
pub(super) fn bucket(time_ns: u64) -> usize {
    BOUNDS_NS.partition_point(|bound_ns| *bound_ns < time_ns)
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Latencies {
    pub counts: [u64; BUCKETS],
    pub total_ns: u64,
}

impl Latencies {
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// The time that this share of the calls kept within, as far as the buckets tell.
    pub fn quantile_ns(&self, share: f64) -> f64 {
        let (mut rank, mut low_ns) = (share * self.count() as f64, 0.0);
        for (count, high_ns) in self.counts.iter().zip(BOUNDS_NS) {
            let (count, high_ns) = (*count as f64, high_ns as f64);
            if rank <= count {
                return low_ns + (high_ns - low_ns) * rank / count.max(1.0);
            }
            (rank, low_ns) = (rank - count, high_ns);
        }
        low_ns
    }
}

impl AddAssign for Latencies {
    fn add_assign(&mut self, more: Latencies) {
        self.counts.iter_mut().zip(more.counts).for_each(|(count, more)| *count += more);
        self.total_ns = self.total_ns.saturating_add(more.total_ns);
    }
}

impl Sub for Latencies {
    type Output = Latencies;

    fn sub(self, earlier: Latencies) -> Latencies {
        let counts = std::array::from_fn(|at| self.counts[at].saturating_sub(earlier.counts[at]));
        Latencies { counts, total_ns: self.total_ns.saturating_sub(earlier.total_ns) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantile_lies_within_the_bucket_of_its_calls() {
        let mut latencies = Latencies::default();
        assert_eq!(latencies.quantile_ns(0.5), 0.0);
        latencies.counts[bucket(1000)] = 98;
        latencies.counts[bucket(3_000_000)] = 2;
        assert!((500.0..=1000.0).contains(&latencies.quantile_ns(0.5)));
        assert_eq!(latencies.quantile_ns(0.99), 3_750_000.0);
        latencies.counts[bucket(u64::MAX)] = 900;
        assert_eq!(latencies.quantile_ns(0.5), 10e9);
    }
}
