//! Stands in for parking_lot, so that shuttle may switch threads before each lock is taken and
//! after it is released. Shuttle's threads take turns on one real thread, so none ever blocks on
//! the locks of `std` that hold the data here: it parks, and tries again.
#![forbid(unsafe_code)]

mod condvar;
mod lock;
mod schedule;

pub use condvar::Condvar;
pub use lock::{Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use schedule::{interleave, switch};
