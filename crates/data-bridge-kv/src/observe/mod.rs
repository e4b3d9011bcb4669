//! What the engine tells about itself: counters, the timing of calls, the contention profile, the
//! reuse of keys, and the trace recorder.
//!
//! While nothing listens, a hook costs one relaxed load. No hook does I/O.

mod clients;
mod counters;
mod event;
mod latencies;
mod meter;
mod observed;
mod observer;
mod profile;
mod profiler;
mod recorder;
mod reuse;
mod sampler;
mod sketch;
mod trace;

pub(crate) use counters::{Counter, Counters};
#[cfg(feature = "documents")]
pub(crate) use event::Search;
pub(crate) use event::{Action, Effect, Operation, Stage, Step};
pub(crate) use latencies::{BOUNDS_NS, Latencies};
pub(crate) use meter::{Meter, Place, Timings};
pub(crate) use observed::{Observed, Trail};
pub(crate) use observer::{Listener, Observer};
pub use profile::{HotKey, Profile, ShardProfile, TenantProfile, Wait, Waits};
pub(crate) use profiler::Profiler;
pub use recorder::{RecordOptions, Recording};
pub(crate) use reuse::{Access, Depths, scales};
