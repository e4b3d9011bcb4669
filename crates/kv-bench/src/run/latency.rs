//! The latencies of one operation: exact count, mean and extremes, and percentiles to within 1%.

use hdrhistogram::Histogram;
use serde::Serialize;

use crate::text::units::ratio;

#[derive(Clone, Debug)]
pub(crate) struct Latencies {
    histogram: Histogram<u64>,
    sum_ns: u64,
    min_ns: u64,
    max_ns: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Latency {
    pub ops: u64,
    pub ops_per_s: f64,
    pub p50_us: f64,
    pub p95_us: f64,
    pub p99_us: f64,
    pub p999_us: f64,
    pub mean_us: f64,
    pub min_us: f64,
    pub max_us: f64,
}

impl Default for Latencies {
    fn default() -> Latencies {
        let histogram = Histogram::new(2).expect("two significant figures are allowed");
        Latencies { histogram, sum_ns: 0, min_ns: u64::MAX, max_ns: 0 }
    }
}

impl Latencies {
    #[inline]
    pub(crate) fn record(&mut self, nanos: u64) {
        // The histogram grows to take any value.
        let _ = self.histogram.record(nanos);
        self.sum_ns += nanos;
        self.min_ns = self.min_ns.min(nanos);
        self.max_ns = self.max_ns.max(nanos);
    }

    pub(crate) fn merge(&mut self, other: &Latencies) {
        let _ = self.histogram.add(&other.histogram);
        self.sum_ns += other.sum_ns;
        self.min_ns = self.min_ns.min(other.min_ns);
        self.max_ns = self.max_ns.max(other.max_ns);
    }

    pub(crate) fn summary(&self, seconds: f64) -> Latency {
        let ops = self.histogram.len();
        if ops == 0 {
            return Latency::default();
        }
        let at = |quantile| {
            self.histogram.value_at_quantile(quantile).clamp(self.min_ns, self.max_ns) as f64 / 1e3
        };
        Latency {
            ops,
            ops_per_s: ratio(ops as f64, seconds),
            p50_us: at(0.5),
            p95_us: at(0.95),
            p99_us: at(0.99),
            p999_us: at(0.999),
            mean_us: self.sum_ns as f64 / ops as f64 / 1e3,
            min_us: self.min_ns as f64 / 1e3,
            max_us: self.max_ns as f64 / 1e3,
        }
    }
}

impl Latency {
    pub(crate) const COLUMNS: [&str; 7] = ["p50", "p95", "p99", "p99.9", "mean", "min", "max"];

    pub(crate) fn micros(&self) -> [f64; 7] {
        [
            self.p50_us,
            self.p95_us,
            self.p99_us,
            self.p999_us,
            self.mean_us,
            self.min_us,
            self.max_us,
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_latencies_give_the_percentiles_of_all() {
        let (mut odd, mut even) = (Latencies::default(), Latencies::default());
        (1..=1000).for_each(|us| {
            if us % 2 == 1 { odd.record(us * 1000) } else { even.record(us * 1000) }
        });
        odd.merge(&even);
        let latency = odd.summary(2.0);
        assert_eq!((latency.ops, latency.ops_per_s), (1000, 500.0));
        for (found, expected) in
            latency.micros().into_iter().zip([500.0, 950.0, 990.0, 999.0, 500.5, 1.0, 1000.0])
        {
            assert!((found / expected - 1.0).abs() < 0.01, "{found} for {expected}");
        }
    }
}
