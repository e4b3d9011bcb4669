//! Finds where a workload's time goes, which layout suits it, and what to change.
//!
//! ```sh
//! cargo run --release --example diagnose_contention              # the built-in `crud` workload
//! cargo run --release --example diagnose_contention -- FILE      # your own settings or trace
//! ```

use std::process::ExitCode;

use kv_bench::{Diagnosis, Settings, Workload};

fn diagnose() -> kv_bench::Result<Diagnosis> {
    let workload = Workload::load(std::env::args_os().nth(1).unwrap_or_else(|| "crud".into()))?;
    kv_bench::stop_on_signals()?;
    let mut settings = Settings::default();
    // Each run goes on until it is steady. `settings.quick` gives bursts, in a fraction of the time.
    settings.progress = true;
    workload.diagnose(&settings)
}

fn main() -> ExitCode {
    match diagnose() {
        Ok(diagnosis) => {
            print!("{diagnosis}");
            ExitCode::from(u8::from(diagnosis.errors() > 0))
        }
        Err(error) => {
            eprintln!("{error}");
            ExitCode::from(2)
        }
    }
}
