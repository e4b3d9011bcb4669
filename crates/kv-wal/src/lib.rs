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

mod commit;
mod config;
#[doc(hidden)]
pub mod envelope;
mod error;
pub mod fs;
mod log;
mod manifest;
mod record;
mod replay;
#[doc(hidden)]
pub mod salvage;
mod segment;
mod shelf;
#[cfg(feature = "sim")]
pub mod sim;
mod tail;
mod window;

pub use commit::SyncCounts;
pub use config::{Config, Mode, Sizing};
pub use error::{Error, Result};
pub use log::Log;
pub use record::{MAX_RECORD_BYTES, Payload, Seq};
pub use replay::Recovery;
pub use tail::{Cut, SpareClaim, Tail};
