//! What the engine tells about itself: counters, the contention profile and the trace recorder.
//!
//! With the profile and the recorder off, a hook costs one relaxed load. No hook does I/O.

mod counters;
mod event;
mod observer;
mod profile;
mod profiler;
mod recorder;
mod sampler;
mod sketch;
mod trace;

pub(crate) use counters::{Counter, Counters};
pub(crate) use event::{Operation, Place, Stage, Use};
pub(crate) use observer::Observer;
pub use profile::{HotKey, Profile, ShardProfile, TenantProfile, Wait, Waits};
pub use recorder::{RecordOptions, Recording};
