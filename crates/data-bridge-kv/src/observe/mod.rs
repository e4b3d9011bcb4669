//! What the engine tells about itself: counters, the contention profile and the trace recorder.

mod counters;
mod observer;
mod profile;
mod profiler;
mod recorder;
mod sampler;
mod sketch;
mod trace;

pub(crate) use counters::{Counter, Counters};
pub(crate) use observer::{Observer, Operation, Place, Stage, Use};
pub use profile::{HotKey, Profile, ShardProfile, TenantProfile, Wait, Waits};
pub use recorder::{RecordOptions, Recording};
