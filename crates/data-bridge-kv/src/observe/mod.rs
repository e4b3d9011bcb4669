//! What the engine tells about itself: counters, and the hooks of the profile and the recorder.

mod counters;
mod observer;

pub(crate) use counters::{Counter, Counters};
pub(crate) use observer::{Observer, Operation, Place, Stage};
