//! The times that single calls took.

use std::time::Instant;

use anyhow::Result;

#[derive(Default)]
pub struct Latencies(Vec<f64>);

impl Latencies {
    pub fn time<T>(&mut self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        let start = Instant::now();
        let answer = call()?;
        self.0.push(start.elapsed().as_secs_f64() * 1e6);
        Ok(answer)
    }

    /// The time within which `share` of the calls returned. At least one call must have been timed.
    pub fn quantile_us(&mut self, share: f64) -> f64 {
        self.0.sort_by(f64::total_cmp);
        self.0[((self.0.len() - 1) as f64 * share).round() as usize]
    }
}
