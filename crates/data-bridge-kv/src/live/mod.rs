//! Lets other processes work on an open store, through a Unix socket in its directory.
//!
//! Whatever `dbkv` does is a [`request`]. It runs the same code whether `dbkv` has opened the store
//! itself or has sent the request to the process that has, so the output is the same.

#[cfg(unix)]
mod address;
#[cfg(unix)]
mod connection;
#[cfg(not(unix))]
mod no_connection;
pub mod request;
#[cfg(unix)]
mod server;
pub mod session;
#[cfg(unix)]
mod wire;
