//! The flags that shape a measurement. Every process of a run gets the same ones.

use anyhow::{Result, ensure};

#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    /// Only the cases whose name contains this, such as "8 threads".
    #[arg(long, default_value = "")]
    pub case: String,
    /// Length of the shortest timed case. The others keep their proportion: a steady row takes 20 times this.
    #[arg(long, default_value_t = 1.0)]
    pub seconds: f64,
    /// Multiplies the budgets and the data, for a quick trial.
    #[arg(long, default_value_t = 1.0)]
    pub scale: f64,
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        ensure!((0.01..=3600.0).contains(&self.seconds), "--seconds must be between 0.01 and 3600");
        ensure!((0.01..=100.0).contains(&self.scale), "--scale must be between 0.01 and 100");
        Ok(())
    }

    pub fn flags(&self) -> [String; 3] {
        [
            format!("--case={}", self.case),
            format!("--seconds={}", self.seconds),
            format!("--scale={}", self.scale),
        ]
    }
}
