//! Tells how a running store is doing: its metrics, and where its calls wait.
//!
//! A [`window`] covers a stretch of time. Its [`evidence`] is what the [`rules`] judge, and each
//! cause that they name has its [`advice`]. `kv-bench` does the same for the runs that it makes.

pub mod advice;
pub mod census;
mod curve;
pub mod diagnosis;
pub mod evidence;
mod metrics;
pub mod rules;
mod scheduler;
pub mod text;
pub mod window;

pub use curve::BudgetPoint;
pub use diagnosis::{Diagnosis, Finding};
pub use evidence::WaitShares;
pub use rules::Cause;
