//! Serves a store to other processes over the Redis protocol (RESP2 and RESP3). Unix only.
//!
//! A user name is a tenant, and a database number is one of its families. `dbkv serve` is this
//! crate behind a command line.
//!
//! ```
//! use data_bridge_kv::Store;
//! use kv_server::Config;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let dir = tempfile::tempdir()?;
//! # let (data, socket) = (dir.path().join("data"), dir.path().join("kv.sock"));
//! # let stop_signal = async {};
//! let store = Store::open(data)?;
//! let server = Config::new().socket(socket).bind(store.clone()).await?;
//! server.serve(stop_signal).await;
//! store.close()?;
//! # Ok(()) }
//! ```

// Imports run one way: server, net, session, commands, shared, tenant, lua, resp.

#![cfg(unix)]

mod commands;
mod config;
mod limits;
#[cfg(feature = "lua")]
mod lua;
mod net;
mod passwords;
mod resp;
mod server;
mod session;
mod shared;
mod tenant;
#[cfg(feature = "tls")]
mod tls;

pub use config::Config;
pub use server::{Reloader, Server};

/// Internal: for this project's own tests. Any of it may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::resp::parse_pieces;
}
