//! Ships a data-bridge-kv store to object storage, restores it to any moment, and follows it.
//!
//! ```
//! use data_bridge_kv::{Options, Store};
//! use kv_ship::{Remote, Restore};
//! use std::time::Duration;
//!
//! # let temporary = tempfile::tempdir()?;
//! # let url = format!("file://{}/copy", temporary.path().display());
//! # let (dir, other_dir) = (temporary.path().join("data"), temporary.path().join("other"));
//! let remote = Remote::new(&url)?; // file:///PATH or s3://BUCKET/PREFIX
//! let shipper = remote.ship(Options::new(), dir)?;
//! shipper.store().tenant("acme")?.family("orders")?.set("1001", "paid")?;
//! shipper.wait(Duration::from_secs(30))?; // From here on the machine may be lost.
//!
//! remote.restore(&Restore::new(), Options::new(), &other_dir)?;
//! let orders = Store::open(other_dir)?.tenant("acme")?.family("orders")?;
//! assert_eq!(orders.get("1001")?.unwrap(), "paid");
//! shipper.close(Duration::from_secs(30))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! `docs/replication.md` takes an operator through a fail-over, and says what can be lost.

// Imports run one way: asynchronous, remote, running, write, copy, read, and then format and objects.

#![forbid(unsafe_code)]

mod asynchronous;
mod copy;
mod format;
#[doc(hidden)]
pub mod internal;
mod objects;
mod read;
mod remote;
mod running;
mod settings;
mod time;
mod write;

pub use asynchronous::{AsyncFollower, AsyncRemote, AsyncShipper};
pub use copy::{Restore, Restored};
pub use read::Verified;
pub use remote::Remote;
pub use running::{Follower, Shipper};
