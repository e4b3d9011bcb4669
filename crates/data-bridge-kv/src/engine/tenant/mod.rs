//! What the engine keeps in memory for a tenant and its families. Reads and writes start here.

pub mod family;
pub mod listings;
pub mod long_write_lock;
mod observing;
pub mod priority;
pub mod recent_writes;
pub mod state;
pub mod sums;
pub mod usage;
