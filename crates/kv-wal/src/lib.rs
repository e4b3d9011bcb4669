//! A write-ahead log of opaque records.
//!
//! Records are checksummed and numbered, and live in preallocated segments that are recycled.
//! Threads that wait for durability share one sync. Replay tells a torn tail from damage. The log
//! starts no thread of its own, and all of its I/O goes through [`fs::Fs`].
//!
//! ```
//! use kv_wal::{Config, Recovery, fs::OsFs};
//! use std::sync::Arc;
//!
//! let dir = tempfile::tempdir()?;
//! let log = Recovery::create(Arc::new(OsFs), dir.path(), b"")?.finish(Config::default(), ())?;
//! let seq = log.append(b"hello")?;
//! log.wait_durable(seq)?;
//! drop(log);
//!
//! let mut recovery = Recovery::open(Arc::new(OsFs), dir.path())?;
//! assert_eq!(recovery.next_record()?, Some((seq, &b"hello"[..])));
//! assert_eq!(recovery.next_record()?, None);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod append;
mod config;
mod error;
mod format;
pub mod fs;
#[doc(hidden)]
pub mod hints;
mod log;
mod recovery;
#[doc(hidden)]
pub mod salvage;
#[cfg(feature = "sim")]
pub mod sim;

pub use append::group_commit::SyncCounts;
pub use append::tail::{Cut, SpareClaim, Tail};
pub use config::{Config, Mode, Sizing};
pub use error::{Error, Result};
#[doc(hidden)]
pub use format::envelope;
pub use format::record::{MAX_RECORD_BYTES, Payload, Seq};
pub use log::Log;
pub use recovery::Recovery;
