//! Runs a workload on `data-bridge-kv`, and tells you where its time goes.
//!
//! A [`Workload`] is a preset, a file of settings or a trace. It can be inspected, run, or diagnosed; each result prints
//! as text and serializes as the JSON of the `kv-bench` command.
//!
//! ```no_run
//! use kv_bench::{Settings, Workload};
//!
//! let mut settings = Settings::default();
//! settings.tenants = Some(8);
//! let diagnosis = Workload::load("ycsb-a")?.diagnose(&settings)?;
//! println!("{diagnosis}");
//! # Ok::<(), kv_bench::Error>(())
//! ```

#![forbid(unsafe_code)]

mod cli;
mod diagnose;
mod error;
#[doc(hidden)]
pub mod internal;
mod report;
mod run;
mod system;
mod target;
mod text;
mod workload;

pub use diagnose::Diagnosis;
pub use error::{Error, Result};
pub use run::Run;
pub use system::interrupt::stop_on_signals;
pub use workload::{Inspection, Settings, Workload};
